//! What saving a pasted job would change, worked out before anything is stored.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::sync::Arc;

use bstr::ByteSlice;
use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use chrono_tz::Tz;
use itertools::Itertools;
use rapsheet_ingest::job::{ClusterName, JobId, JobRecord};
use rapsheet_ingest::nodes::{Hostlist, Location, NodeName};

use super::diagnose::Answer;
use super::draft;
use super::draft::Draft;
use super::wording::Wording;
use crate::base::error::{Error, Result};
use crate::base::text::format;
use crate::base::text::format::shortened;
use crate::clusters::Cluster;
use crate::intake::{Intake, LogName, Stored, paste, typed};
use crate::jobs::runs::{Run, Typed};
use crate::jobs::{logs, runs};
use crate::nodes::Directory;

/// A text is compared with this many earlier pastes, of up to this many bytes.
const EARLIER_PASTES: i64 = 500;
const EARLIER_PASTE_SIZE: i64 = 256 << 10;
const NODES_QUOTED: usize = 80;

pub struct Plan {
    /// The change, in sentences.
    pub summary: String,
    record: JobRecord,
    file: LogName,
    /// None for a new run.
    run_id: Option<i64>,
    changes_nothing: bool,
    /// The typed allocation, if the run will take it.
    allocation: Option<Hostlist>,
}

/// Plans the jobs of one ticket, in order.
pub struct Planner<'a> {
    intake: &'a Intake,
    name: ClusterName,
    /// None for a cluster that saving would create.
    cluster_id: Option<i32>,
    zone: Tz,
    year: Option<i32>,
    directory: Arc<Directory>,
    earlier_pastes: Vec<(Run, Wording)>,
    /// The new jobs so far, by id.
    planned: HashMap<String, JobRecord>,
}

impl<'a> Planner<'a> {
    pub async fn new(
        intake: &'a Intake,
        name: ClusterName,
        cluster: Option<&Cluster>,
        year: Option<i32>,
    ) -> Result<Self> {
        let (mut directory, mut earlier_pastes) = (Arc::default(), Vec::new());
        if let Some(cluster) = cluster {
            directory = intake.names.directory(&intake.db, cluster).await?;
            let pastes =
                logs::newest_pastes(&intake.db, cluster.id, EARLIER_PASTE_SIZE, EARLIER_PASTES).await?;
            let runs =
                runs::by_ids(&intake.db, &pastes.iter().map(|(run_id, _)| *run_id).collect_vec()).await?;
            let read = move || -> Result<_> {
                let mut read = Vec::new();
                for (run_id, chunk) in pastes {
                    let wording = Wording::of(&chunk.bytes()?.to_str_lossy());
                    read.extend(runs.iter().find(|run| run.id == run_id).map(|run| (run.clone(), wording)));
                }
                Ok(read)
            };
            earlier_pastes = tokio::task::spawn_blocking(read).await??;
        }
        Ok(Self {
            intake,
            name,
            cluster_id: cluster.map(|cluster| cluster.id),
            zone: cluster.map(|cluster| cluster.time_zone).unwrap_or_default(),
            year,
            directory,
            earlier_pastes,
            planned: HashMap::new(),
        })
    }

    pub async fn plan(&mut self, draft: &Draft) -> Result<Plan> {
        let file = LogName::new(draft.file.clone(), false)?;
        let mut record = draft.record(self.intake, &self.name, &self.directory)?;
        record.log_modified_at = draft.moment(self.zone, self.year)?;
        let text = draft.text.as_deref().unwrap_or_default();
        let wording = Wording::of(text);
        let run = if draft::is_stand_in(record.job_id.job()) {
            match self.pasted_before(&record, &wording, &Wording::quoted_in(text)) {
                Some(run) => Some(run.clone()),
                None => self.settle_stand_in(&mut record).await?,
            }
        } else {
            self.run_on_record(&record).await?
        };

        let Some(run) = run else { return self.plan_new_run(record, file, &wording) };
        record.job_id = run.job_id.parse().map_err(Error::bad_input)?;
        if !run.is_undated() {
            record.log_modified_at = None;
        }
        let filled = typed::fill(&mut run.clone(), &record);
        let holds_text = self.earlier_pastes.iter().any(|(of, held)| of.id == run.id && held.holds(&wording));
        let changes_nothing = holds_text && filled == 0;
        let mut summary = if changes_nothing {
            format!("Changes nothing: {} has this text already.", self.describe(&run))
        } else {
            format!("Adds this text as a log of {}{}.", self.describe(&run), self.facts(&record, filled))
        };
        let unused = typed::fill(&mut Run::default(), &JobRecord { log_modified_at: None, ..record.clone() });
        if unused & !filled != 0 {
            summary += " What is on record stays, whatever is typed here.";
        }
        let allocation = if Typed::Nodes.is_in(filled) { record.nodes.clone() } else { None };
        Ok(Plan { summary, record, file, run_id: Some(run.id), changes_nothing, allocation })
    }

    fn plan_new_run(&mut self, record: JobRecord, file: LogName, wording: &Wording) -> Result<Plan> {
        if record.log_modified_at.is_none() {
            return Err(Error::BadInput(
                "its text gives no full date: enter the day on which it failed".into(),
            ));
        }
        let id = record.job_id.job();
        let facts = self.facts(&record, typed::fill(&mut Run::default(), &record));
        let mut summary = format!("Adds job {id} to {}{facts}.", self.name);
        if draft::is_stand_in(id)
            && let Some((run, _)) = self.alike(wording).find(|(run, _)| have_one_user(run, &record))
        {
            summary += &format!(" It reads like {}: if it is that job, give its date.", self.describe(run));
        }
        self.planned.insert(id.into(), record.clone());
        Ok(Plan {
            summary,
            allocation: record.nodes.clone(),
            record,
            file,
            run_id: None,
            changes_nothing: false,
        })
    }

    /// The run that a ticket of that date is about. People write days after a job, and never before it.
    async fn run_on_record(&self, record: &JobRecord) -> Result<Option<Run>> {
        let mut runs = self.runs_of(&record.job_id).await?;
        if let Some(at) = record.log_modified_at {
            runs.retain(|run| run.is_undated() || distance(run, at) <= paste::REACH);
            let is_later = |run: &Run| self.day(run.started_at.unwrap_or(run.at)) > self.day(at);
            runs.sort_by_key(|run| (is_later(run), distance(run, at), Reverse(run.recency())));
        }
        match runs.into_iter().next() {
            Some(run) if !have_one_user(&run, record) => Err(Error::BadInput(format!(
                "this would go to {}: correct the job id or the user",
                self.describe(&run)
            ))),
            run => Ok(run),
        }
    }

    /// The job that has this text, or more or less of it. Many jobs print one error, so it must also be
    /// of that day, or be quoted.
    fn pasted_before(&self, record: &JobRecord, wording: &Wording, quoted: &Wording) -> Option<&Run> {
        let same_job = self.alike(wording).filter(|(run, earlier)| {
            have_one_user(run, record) && (self.have_one_day(run, record) || quoted.holds(earlier))
        });
        same_job.min_by_key(|(_, earlier)| earlier != wording).map(|(run, _)| run)
    }

    fn alike(&self, wording: &Wording) -> impl Iterator<Item = &(Run, Wording)> {
        self.earlier_pastes
            .iter()
            .filter(move |(_, earlier)| earlier.holds(wording) || wording.holds(earlier))
    }

    /// Changes the record's id while another user's or another day's job has it. Gives the run that it
    /// then finds.
    async fn settle_stand_in(&self, record: &mut JobRecord) -> Result<Option<Run>> {
        loop {
            let run = self.runs_of(&record.job_id).await?.into_iter().next();
            let is_own = match (&run, self.planned.get(record.job_id.job())) {
                (Some(run), _) => have_one_user(run, record) && self.have_one_day(run, record),
                (None, Some(other)) => {
                    (&other.user, other.log_modified_at) == (&record.user, record.log_modified_at)
                }
                (None, None) => true,
            };
            if is_own {
                return Ok(run);
            }
            let next = draft::stand_in(blake3::hash(record.job_id.job().as_bytes()));
            record.job_id = next.parse().map_err(Error::bad_input)?;
        }
    }

    async fn runs_of(&self, job: &JobId) -> Result<Vec<Run>> {
        match self.cluster_id {
            Some(cluster_id) => runs::find(&self.intake.db, cluster_id, job).await,
            None => Ok(Vec::new()),
        }
    }

    fn have_one_day(&self, run: &Run, record: &JobRecord) -> bool {
        record.log_modified_at.is_none_or(|at| self.day(at) == self.day(run.at))
    }

    fn day(&self, at: DateTime<Utc>) -> NaiveDate {
        at.with_timezone(&self.zone).date_naive()
    }

    fn describe(&self, run: &Run) -> String {
        let user = run.user_name.as_ref().map(|user| format!("{user}, ")).unwrap_or_default();
        format!("job {} ({user}{})", run.job_id, self.day(run.at))
    }

    /// The record's facts with these bits, to end a sentence.
    fn facts(&self, record: &JobRecord, bits: i16) -> String {
        let nodes = |nodes: &Hostlist| {
            let new = nodes.hosts().filter(|host| self.directory.find(host.as_str()).is_none()).count();
            format!("the nodes {} ({new} new to {})", shortened(nodes.as_str(), NODES_QUOTED), self.name)
        };
        let facts = [
            (Typed::Date, record.log_modified_at.map(|at| format!("the date {}", self.day(at)))),
            (Typed::User, record.user.as_ref().map(|user| format!("the user {user}"))),
            (Typed::Name, record.name.as_ref().map(|name| format!("the name {name}"))),
            (Typed::Nodes, record.nodes.as_ref().map(nodes)),
            (Typed::NodeCount, record.node_count.map(|count| format::count(count as usize, "node"))),
        ];
        let facts = facts.into_iter().filter(|(fact, _)| fact.is_in(bits)).filter_map(|(_, text)| text);
        match &facts.collect_vec()[..] {
            [] => String::new(),
            facts => format!(", with {}", format::list(facts)),
        }
    }
}

impl Plan {
    /// Equal for plans that change the same.
    pub fn fingerprint<'p>(plans: impl Iterator<Item = &'p Self>) -> String {
        let told = plans.map(|plan| format!("{} {:?} {}", plan.record.cluster, plan.run_id, plan.summary));
        blake3::hash(told.collect_vec().join("\n").as_bytes()).to_hex().to_string()
    }

    /// A node where the log says that the failure arose, and that the typed allocation would rule out.
    pub fn rules_out<'a>(&self, answer: &'a Answer) -> Option<&'a NodeName> {
        let typed = self.allocation.as_ref()?.hosts().map(|host| host.stem()).collect::<HashSet<_>>();
        let mut origin = answer.diagnosis.diagnosis.origin.iter();
        let is_typed = |name: &NodeName| typed.contains(&name.stem());
        // A cname may be a second name of any of them.
        let outside = origin.find(|node| {
            !is_typed(&node.name) && !node.aliases.iter().any(is_typed) && Location::of(&node.name).is_none()
        });
        outside.map(|node| &node.name)
    }

    pub async fn save(self, intake: &Intake, log: impl Read + Send + 'static, by: &str) -> Result<Stored> {
        let Self { record, file, run_id, changes_nothing, .. } = self;
        match run_id {
            Some(run_id) if changes_nothing => Ok(Stored {
                job_id: record.job_id.job().into(),
                cluster: record.cluster,
                run_id,
                diagnosis: None,
                pasted_log: None,
            }),
            _ => paste::store(intake, record, run_id, file, log, by).await,
        }
    }
}

fn have_one_user(run: &Run, record: &JobRecord) -> bool {
    run.user_name
        .as_ref()
        .zip(record.user.as_ref())
        .is_none_or(|(own, typed)| own.eq_ignore_ascii_case(typed))
}

/// How far a time lies outside a run.
fn distance(run: &Run, at: DateTime<Utc>) -> TimeDelta {
    (run.started_at.unwrap_or(run.at) - at).max(at - run.at).max(TimeDelta::zero())
}
