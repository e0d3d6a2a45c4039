//! Pasted text and small files travel in the forms. A large file stays in the browser, whose script
//! sends it as the body of `review_file` and again of `save_file`.

use std::io::{Cursor, Read};

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;
use itertools::Itertools;
use rapsheet_ingest::diagnosis::OriginScope;
use rapsheet_ingest::job::ClusterName;
use rapsheet_ingest::ticket;
use serde::Deserialize;

use super::job::particulars;
use crate::base::error::{Error, Result};
use crate::base::text::format::segment;
use crate::clusters::Cluster;
use crate::intake::pasted::diagnose::{Answer, Examiner, Repeat};
use crate::intake::pasted::draft::{Draft, MAX_JOBS, PASTED_LOG};
use crate::intake::pasted::plan::{Plan, Planner};
use crate::intake::pasted::{diagnose, draft};
use crate::intake::{Stored, paste};
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::body::Upload;
use crate::web::pages::{Frame, render};

const NODES_SHOWN: usize = 6;

/// The fields of a form, in order: several jobs or files repeat theirs.
type Fields = Vec<(String, String)>;

#[derive(Template, Default)]
#[template(path = "jobs/diagnose.html")]
struct Page {
    frame: Frame,
    max_form_size: u64,
    pasted: String,
    reviews: Vec<(Draft, Answer)>,
    repeats: Vec<Repeat>,
    cluster: String,
    year: String,
    /// Why nothing was saved, each with the place of the job that it is about.
    refusals: Vec<(Option<usize>, String)>,
    /// What saving would change, each with the place of its job.
    plans: Vec<(usize, Plan)>,
    /// Sent back with the form, it shows that staff have seen these plans.
    fingerprint: String,
    /// Staff asked to save, and have yet to confirm the plans.
    is_asking: bool,
    is_new_cluster: bool,
    new_cluster: String,
}

/// The reviewed jobs, as staff send them to be saved.
#[derive(Default)]
struct Submission {
    cluster: String,
    year: String,
    drafts: Vec<Draft>,
    /// The fingerprint of the plans that the page showed.
    seen: String,
    /// The name of the cluster that staff agreed to create.
    new_cluster: String,
    is_new_cluster: bool,
    plans: Vec<(usize, Plan)>,
    refusals: Vec<(Option<usize>, String)>,
}

#[derive(Deserialize)]
pub struct Undo {
    /// The ids of pasted logs, with commas between.
    logs: String,
}

pub async fn ask(frame: Frame, State(app): State<App>) -> Result<Response> {
    render(&Page::new(&app, frame, Vec::new()))
}

pub async fn review(frame: Frame, State(app): State<App>, Form(fields): Form<Fields>) -> Result<Response> {
    let (mut file, mut pasted, mut drafts) = (None, String::new(), Vec::new());
    for (name, value) in fields {
        match (&*name, as_printed(&value)) {
            ("file", name) => file = Some(name),
            ("bytes", digits) => {
                let (file, mut bytes) = (file.take().unwrap_or(PASTED_LOG.into()), Vec::new());
                from_utf16(&*from_hex(&digits)?).read_to_end(&mut bytes)?;
                if !bytes.trim_ascii().is_empty() {
                    drafts.extend(Draft::of_bytes(&file, bytes));
                }
            }
            ("text", text) if text.trim().is_empty() => file = None,
            ("text", text) => {
                drafts.extend(split(file.as_deref().unwrap_or(PASTED_LOG), &text));
                if file.take().is_none() {
                    pasted = text;
                }
            }
            _ => {}
        }
    }
    let refusal = match drafts.len() {
        0 => "there is no text to diagnose".into(),
        1..=MAX_JOBS => {
            let reviews =
                Examiner::new(&app.intake, Some(&nearest_name(&frame))).await?.review(drafts).await?;
            return render(&Page { pasted, ..Page::proposing(&app, frame, reviews).await? });
        }
        count => format!("this holds {count} jobs: give at most {MAX_JOBS} at a time"),
    };
    Page { pasted, refusals: vec![(None, refusal)], ..Page::new(&app, frame, Vec::new()) }.refuse()
}

pub async fn review_file(frame: Frame, State(app): State<App>, body: Upload) -> Result<Response> {
    let file = Some(frame.param("file")).filter(|name| !name.is_empty()).unwrap_or(PASTED_LOG);
    let examiner = Examiner::new(&app.intake, Some(&nearest_name(&frame))).await?;
    let reviews = vec![examiner.review_file(file, &diagnose::scan(&app.intake, body).await?).await?];
    render(&Page::proposing(&app, frame, reviews).await?)
}

pub async fn save(frame: Frame, State(app): State<App>, Form(fields): Form<Fields>) -> Result<Response> {
    let by = frame.require(Permission::Record)?.name.clone();
    let mut submission = Submission::read(fields)?;
    submission.plan(&app, &frame).await?;
    if !submission.is_confirmed() {
        let examiner = Examiner::new(&app.intake, Some(&submission.cluster)).await?;
        let reviews = examiner.review(std::mem::take(&mut submission.drafts)).await?;
        return submission.ask(Page::new(&app, frame, reviews));
    }
    let mut stored = Vec::new();
    for (place, plan) in submission.plans {
        let content = std::mem::take(&mut submission.drafts[place]).content();
        stored.push(plan.save(&app.intake, Cursor::new(content), &by).await?);
    }
    show_saved(&frame, &stored)
}

pub async fn save_file(
    frame: Frame,
    State(app): State<App>,
    Query(fields): Query<Fields>,
    body: Upload,
) -> Result<Response> {
    let by = frame.require(Permission::Record)?.name.clone();
    let mut submission = Submission::read(fields)?;
    let draft = submission
        .drafts
        .iter()
        .exactly_one()
        .map_err(|_| Error::BadInput("a file is one job".into()))?
        .clone();
    submission.plan(&app, &frame).await?;
    if submission.is_confirmed() {
        let (_, plan) = submission.plans.remove(0);
        return show_saved(&frame, &[plan.save(&app.intake, from_utf16(body), &by).await?]);
    }
    let examiner = Examiner::new(&app.intake, Some(&submission.cluster)).await?;
    let (_, answer) = examiner.review_file(&draft.file, &diagnose::scan(&app.intake, body).await?).await?;
    submission.ask(Page::new(&app, frame, vec![(draft, answer)]))
}

pub async fn undo(frame: Frame, State(app): State<App>, Form(undo): Form<Undo>) -> Result<Response> {
    let staff = frame.require(Permission::Record)?;
    let log_ids: Vec<i64> = undo.logs.split(',').map(str::parse).try_collect().map_err(Error::bad_input)?;
    let jobs = paste::undo(&app.intake, &log_ids, &staff.name).await?;
    if jobs.is_empty() {
        return Err(Error::Gone("that save is undone already, or the job's own log has replaced it".into()));
    }
    Ok(frame.redirect("/diagnose?undone=yes"))
}

/// Leads to the job, or to what several have in common.
fn show_saved(frame: &Frame, stored: &[Stored]) -> Result<Response> {
    let runs = stored.iter().unique_by(|job| job.run_id).collect_vec();
    Ok(frame.redirect(match runs[..] {
        [job] => format!("/clusters/{}/jobs/{}?run={}", job.cluster, segment(&job.job_id), job.run_id),
        _ => {
            let logs = stored.iter().filter_map(|job| job.pasted_log).join(",");
            let runs = runs.iter().map(|job| format!("run={}", job.run_id)).join("&");
            format!("/compare?{runs}&saved=yes&logs={logs}")
        }
    }))
}

fn split(file: &str, text: &str) -> impl Iterator<Item = Draft> {
    ticket::split(text).into_iter().map(move |part| Draft::of_part(file, part))
}

/// A browser ends the lines of a form with CRLF.
fn as_printed(text: &str) -> String {
    text.replace("\r\n", "\n")
}

fn from_hex(digits: &str) -> Result<Vec<u8>> {
    hex::decode(digits).map_err(|error| Error::BadInput(format!("`bytes` is not hexadecimal: {error}")))
}

/// Logs are read as UTF-8. Any file but one in UTF-16 passes unchanged.
fn from_utf16<R: Read>(file: R) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file)
}

fn nearest_name(frame: &Frame) -> String {
    frame.nearest_cluster().map(|cluster| cluster.name.to_string()).unwrap_or_default()
}

impl Page {
    fn new(app: &App, frame: Frame, reviews: Vec<(Draft, Answer)>) -> Self {
        Self {
            max_form_size: app.limits.max_record_size.as_u64(),
            cluster: nearest_name(&frame),
            repeats: diagnose::repeats(&reviews),
            frame,
            reviews,
            ..Self::default()
        }
    }

    /// With the plans of those jobs that need nothing typed.
    async fn proposing(app: &App, frame: Frame, mut reviews: Vec<(Draft, Answer)>) -> Result<Self> {
        draft::propose(&mut reviews);
        let mut submission = Submission { cluster: nearest_name(&frame), ..Submission::default() };
        if frame.may_record() {
            submission.drafts = reviews.iter().map(|(draft, _)| draft.clone()).collect();
            submission.plan(app, &frame).await?;
        }
        let fingerprint = submission.fingerprint();
        Ok(Self { fingerprint, plans: submission.plans, ..Self::new(app, frame, reviews) })
    }

    fn refuse(&self) -> Result<Response> {
        Ok((StatusCode::UNPROCESSABLE_ENTITY, render(self)?).into_response())
    }

    fn refusal_of(&self, job: Option<usize>) -> Option<&str> {
        self.refusals.iter().find(|(about, _)| *about == job).map(|(_, reason)| &**reason)
    }

    fn plan_of(&self, job: usize) -> Option<&str> {
        self.plans.iter().find(|(about, _)| *about == job).map(|(_, plan)| &*plan.summary)
    }

    fn asks_for_year(&self) -> bool {
        self.reviews.iter().any(|(draft, _)| draft.lacks_year())
    }

    fn is_held_by_browser(&self) -> bool {
        self.reviews.iter().any(|(draft, _)| draft.text.is_none())
    }
}

impl Submission {
    /// Each `file` starts the fields of a job.
    fn read(fields: Fields) -> Result<Self> {
        let mut submission = Self::default();
        for (name, value) in fields {
            match (&*name, submission.drafts.last_mut()) {
                ("cluster", _) => submission.cluster = value.trim().into(),
                ("year", _) => submission.year = value.trim().into(),
                ("seen", _) => submission.seen = value,
                ("new_cluster", _) => submission.new_cluster = value,
                ("file", _) => submission.drafts.push(Draft { file: value, ..Draft::default() }),
                ("job_id", Some(draft)) => draft.job_id = value,
                ("date", Some(draft)) => draft.date = value,
                ("time", Some(draft)) => draft.time = value,
                ("heading_date", Some(draft)) => draft.heading_date = value,
                ("user", Some(draft)) => draft.user = value,
                ("name", Some(draft)) => draft.name = value,
                ("nodes", Some(draft)) => draft.nodes = value,
                ("text", Some(draft)) => draft.text = Some(as_printed(&value)),
                ("bytes", Some(draft)) => {
                    let bytes = from_hex(&value)?;
                    (draft.text, draft.bytes) = (Some(bytes.to_str_lossy().into_owned()), Some(bytes));
                }
                ("keep", Some(draft)) => draft.keep = true,
                _ => {}
            }
        }
        if submission.drafts.len() > MAX_JOBS {
            return Err(Error::BadInput(format!("save at most {MAX_JOBS} jobs at a time")));
        }
        Ok(submission)
    }

    /// Works out what saving each ticked job would change, or why it cannot be saved.
    async fn plan(&mut self, app: &App, frame: &Frame) -> Result<()> {
        let is_named = |cluster: &&Cluster| cluster.name.as_str().eq_ignore_ascii_case(&self.cluster);
        let known = frame
            .clusters
            .iter()
            .filter(is_named)
            .min_by_key(|cluster| cluster.name.as_str() != self.cluster);
        let name =
            match known.map_or_else(|| self.cluster.parse::<ClusterName>(), |known| Ok(known.name.clone())) {
                Ok(name) => name,
                Err(error) => {
                    self.refusals.push((None, error.to_string()));
                    return Ok(());
                }
            };
        self.cluster = name.to_string();
        self.is_new_cluster = known.is_none() && !frame.clusters.is_empty();
        if self.is_new_cluster && self.new_cluster != self.cluster {
            let names = frame.clusters.iter().map(|cluster| &cluster.name).join(", ");
            let reason =
                format!("there is no cluster named {name}: choose among {names}, or tick that it is new");
            self.refusals.push((None, reason));
        }
        let mut planner = Planner::new(&app.intake, name, known, self.year.parse().ok()).await?;
        for (place, draft) in self.drafts.iter().enumerate().filter(|(_, draft)| draft.keep) {
            match planner.plan(draft).await {
                Ok(plan) => self.plans.push((place, plan)),
                Err(Error::BadInput(reason)) => self.refusals.push((Some(place), reason)),
                Err(error) => return Err(error),
            }
        }
        if self.plans.is_empty() && self.refusals.is_empty() {
            self.refusals.push((None, "tick the jobs to save".into()));
        }
        Ok(())
    }

    fn fingerprint(&self) -> String {
        Plan::fingerprint(self.plans.iter().map(|(_, plan)| plan))
    }

    fn is_confirmed(&self) -> bool {
        self.refusals.is_empty() && self.seen == self.fingerprint()
    }

    /// Shows the plans for staff to confirm, and what stands in their way.
    fn ask(mut self, page: Page) -> Result<Response> {
        self.plans.retain(|(place, plan)| {
            let Some(node) = plan.rules_out(&page.reviews[*place].1) else { return true };
            let reason = format!("its log says that it failed on {node}, which this allocation lacks");
            self.refusals.push((Some(*place), reason));
            false
        });
        if !self.refusals.is_empty() {
            self.refusals.push((None, "nothing is saved yet: see the marked jobs".into()));
        }
        let fingerprint = self.fingerprint();
        let Self { cluster, year, refusals, plans, is_new_cluster, new_cluster, .. } = self;
        let is_asking = refusals.is_empty();
        let page = Page {
            cluster,
            year,
            refusals,
            plans,
            fingerprint,
            is_new_cluster,
            new_cluster,
            is_asking,
            ..page
        };
        if is_asking { render(&page) } else { page.refuse() }
    }
}
