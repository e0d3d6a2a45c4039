use askama::Template;
use axum::extract::{Path, State};
use axum::response::Response;
use axum_extra::extract::Query;
use itertools::Itertools;
use rapsheet_ingest::diagnosis::{Cause, Origin, OriginScope};
use rapsheet_ingest::nodes::Hostlist;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::assessments::{Concern, Freshness, Standing};
use crate::base::error::{Error, Result};
use crate::base::params;
use crate::base::text::format;
use crate::dashboard::blame::Recency;
use crate::dashboard::job::JobTriage;
use crate::dashboard::{blame, job, reply};
use crate::intake;
use crate::intake::CorrectionRequest;
use crate::jobs::corrections::Correction;
use crate::jobs::detail::{JobView, RunChoice};
use crate::jobs::excerpt::Mark;
use crate::jobs::{corrections, detail};
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::forms::edit::{Control, Edit, Field, Subject, version};
use crate::web::pages::parts::{blame_label, download_url, job_path, log_path};
use crate::web::pages::{Frame, render};

const NODES_SHOWN: usize = 20;
const RANKS_SHOWN: usize = 4;
const LOGS_SHOWN: usize = 100;
const HOSTLIST_SHOWN: usize = 200_000;

#[derive(Template)]
#[template(path = "jobs/job.html")]
struct Page {
    frame: Frame,
    job: JobView,
    triage: JobTriage,
    form: CorrectionForm,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CorrectionForm {
    origin: String,
    no_origin: bool,
    domain: String,
    blame: String,
    note: String,
}

pub async fn show(
    frame: Frame,
    State(app): State<App>,
    Path((_, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
) -> Result<Response> {
    let job = blame::job(&app.sources, frame.cluster()?, &job, choice, Recency::PAGE).await?;
    render(&Page::new(&app, frame, job).await?)
}

pub async fn correct(
    frame: Frame,
    State(app): State<App>,
    Path((_, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
    sent: Edit<CorrectionForm>,
) -> Result<Response> {
    let (staff, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let job = detail::get(&app.db, &app.names, cluster, &job, choice).await?;
    let (form, run_id) = (&sent.form, job.run_id);
    let subject = correction_subject(&frame, &job);
    let correcting = async {
        intake::correct(&app.intake, cluster, run_id, Some(form.request()?), &staff.name).await?;
        Ok(frame.redirect(job_path(&job, "") + "#blame"))
    };
    sent.save(&app, &frame, subject, form.fields(), stored_correction(&app, run_id), correcting).await
}

pub async fn delete(
    frame: Frame,
    State(app): State<App>,
    Path((_, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
) -> Result<Response> {
    let (admin, cluster) = (frame.require(Permission::Manage)?, frame.cluster()?);
    intake::delete_job(&app.intake, cluster, &job, choice, &admin.name).await?;
    Ok(frame.redirect(format_args!("/clusters/{}/jobs?deleted={}", cluster.name, format::segment(job))))
}

pub async fn withdraw_correction(
    frame: Frame,
    State(app): State<App>,
    Path((_, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
    sent: Edit<IgnoredAny>,
) -> Result<Response> {
    let (staff, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let job = detail::get(&app.db, &app.names, cluster, &job, choice).await?;
    let withdrawing = async {
        intake::correct(&app.intake, cluster, job.run_id, None, &staff.name).await?;
        Ok(frame.redirect(job_path(&job, "") + "#blame"))
    };
    let subject = correction_subject(&frame, &job);
    sent.save(&app, &frame, subject, Vec::new(), stored_correction(&app, job.run_id), withdrawing).await
}

fn correction_subject(frame: &Frame, job: &JobView) -> Subject {
    Subject {
        id: format!("correction {}", job.run_id),
        noun: format!("the correction of job {}", job.job_id),
        url: frame.url(job_path(job, "") + "#blame"),
    }
}

async fn stored_correction(app: &App, run_id: i64) -> Result<Vec<Field>> {
    Ok(fields_of(corrections::of_runs(&app.db, &[run_id]).await?.first()))
}

fn fields_of(correction: Option<&Correction>) -> Vec<Field> {
    correction.map(|correction| CorrectionForm::of(correction).fields()).unwrap_or_default()
}

impl CorrectionForm {
    fn fields(&self) -> Vec<Field> {
        vec![
            Field::new("origin", "It arose on", Control::Line, &self.origin),
            Field::new(
                "no_origin",
                "It arose on no node in particular",
                Control::Choice,
                &self.no_origin.to_string(),
            ),
            Field::new("domain", "Domain", Control::Choice, &self.domain),
            Field::new("blame", "Blame", Control::Choice, &self.blame),
            Field::new("note", "How you know", Control::Line, &self.note),
        ]
    }

    fn of(correction: &Correction) -> Self {
        Self {
            origin: correction.origin.iter().flatten().join(","),
            no_origin: correction.origin.as_ref().is_some_and(Vec::is_empty),
            domain: correction.domain.map(|domain| domain.to_string()).unwrap_or_default(),
            blame: correction.blame.map(|blame| blame.to_string()).unwrap_or_default(),
            note: correction.note.clone().unwrap_or_default(),
        }
    }

    fn request(&self) -> Result<CorrectionRequest> {
        let origin = match (self.origin.trim(), self.no_origin) {
            ("", nowhere) => nowhere.then(Vec::new),
            (typed, false) => Some(vec![params::field("origin", typed)?]),
            (_, true) => {
                return Err(Error::in_field("origin", "name a node or tick that it arose on none, not both"));
            }
        };
        let domain = params::filled(&self.domain).map(|text| params::field("domain", text)).transpose()?;
        let blame = params::filled(&self.blame).map(|text| params::field("blame", text)).transpose()?;
        Ok(CorrectionRequest { domain, origin, blame, note: Some(self.note.clone()) })
    }
}

impl Page {
    async fn new(app: &App, frame: Frame, job: JobView) -> Result<Self> {
        let triage = job::get(&app.sources, frame.cluster()?, &job, Freshness::Stored).await?;
        let form = job.correction.as_ref().map(CorrectionForm::of).unwrap_or_default();
        Ok(Self { frame, job, triage, form })
    }

    fn logged_cause(&self) -> Option<&Cause> {
        self.job.diagnosis.diagnosis.cause.as_ref().filter(|cause| cause.file.is_some())
    }

    fn is_victim(&self) -> bool {
        self.job.diagnosis.diagnosis.cause.as_ref().is_some_and(|cause| reply::is_victim(&self.job, cause))
    }

    /// The context shows only the start of a long line, which may not hold the cause.
    fn cause_is_cut(&self) -> bool {
        self.triage.context.iter().any(|line| line.mark == Some(Mark::Cause) && line.shortened)
    }

    fn may_open(&self, name: &str) -> bool {
        self.frame.may_read_logs() && !self.job.logs.iter().any(|log| log.name == name && log.expired)
    }

    fn log_url(&self, name: &str) -> String {
        self.frame.url(log_path(&self.job, name))
    }

    fn line_url(&self, name: &str, line: impl std::fmt::Display) -> String {
        format!("{}&line={line}#L{line}", self.log_url(name))
    }

    /// The log that holds the cause, else the first.
    fn main_log_url(&self) -> Option<String> {
        let of_cause = self.logged_cause().and_then(|cause| cause.file.as_ref());
        let name = of_cause.or(self.job.logs.first().map(|log| &log.name))?;
        self.may_open(name).then(|| self.log_url(name))
    }

    fn write_fix_url(&self, signature_id: &str) -> String {
        self.frame.signature_url(signature_id) + "&write=fix#fixes"
    }

    fn correction_version(&self) -> String {
        version(&fields_of(self.job.correction.as_ref()))
    }

    fn correction_url(&self, action: &str) -> String {
        self.frame.url(job_path(&self.job, format_args!("/correction{action}")))
    }

    fn delete_url(&self) -> String {
        self.frame.url(job_path(&self.job, "/delete"))
    }

    fn standing(&self, origin: &Origin) -> Option<&Standing> {
        self.triage.standings.iter().find(|standing| standing.node == origin.name)
    }

    fn bystanders(&self) -> Hostlist {
        Hostlist::fold_sorted(&self.job.diagnosis.diagnosis.bystanders)
    }
}

/// An origin's aliases, GPU and ranks.
pub fn particulars(origin: &Origin) -> String {
    let aliases = (!origin.aliases.is_empty()).then(|| format!("also {}", origin.aliases.iter().join(", ")));
    let ranks = match &origin.ranks[..] {
        [] => None,
        [rank] => Some(format!("rank {rank}")),
        ranks if ranks.len() <= RANKS_SHOWN => Some(format!("ranks {}", ranks.iter().join(", "))),
        ranks => Some(format::count(ranks.len(), "rank")),
    };
    [aliases, origin.gpu.as_ref().map(|gpu| format!("GPU {gpu}")), ranks].into_iter().flatten().join(" · ")
}
