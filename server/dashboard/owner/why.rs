//! The answer to "why did my job end?", for `rapsheet why` and the owner's page.

use chrono::{TimeDelta, Utc};
use itertools::{Itertools, chain};
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::job::{JobId, JobState};
use serde::Serialize;
use utoipa::ToSchema;

use super::parts::JobPart;
use super::{Reach, parts};
use crate::assessments::Freshness;
use crate::base::error::{Error, Result};
use crate::base::paging::MAX_INNER_LIST;
use crate::base::text::format::{count, list, number};
use crate::clusters::Cluster;
use crate::dashboard::blame::Recency;
use crate::dashboard::reply::Reply;
use crate::dashboard::{Sources, blame, reply};
use crate::jobs::detail::{JobView, RunChoice};

/// More parts of one blame than this are counted, not named.
const NAMED_PARTS: usize = 8;
/// The collector sends a job's record first, and its logs just after.
const LOG_FOLLOWS_WITHIN: TimeDelta = TimeDelta::seconds(20);

/// The exit statuses of `rapsheet why`.
const PASSED: u8 = 0;
const SYSTEM: u8 = 10;
const USER: u8 = 11;
pub const UNSETTLED: u8 = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobOutcome {
    Passed,
    Failed,
    /// It still waits or runs, or has gone back into the queue.
    Unfinished,
}

/// The fields of a job, and what to tell its owner. For the id of an array or a heterogeneous job, the
/// fields are those of the part that says most.
#[derive(Debug, Serialize, ToSchema)]
pub struct JobAnswer {
    #[serde(flatten)]
    pub job: JobView,
    pub outcome: JobOutcome,
    /// What `rapsheet why` exits with: 0 if nothing failed, 10 if the system is to blame for all that did,
    /// 11 if the user is, and otherwise 12.
    pub exit_status: u8,
    /// It has not ended, or it has only just arrived and its log may follow.
    pub provisional: bool,
    /// The whole answer, in plain lines.
    pub text: String,
    /// Its pieces, for a run that failed.
    pub reply: Option<Reply>,
    /// The tasks or components that failed.
    pub failed_parts: Vec<JobPart>,
    pub failed_part_count: usize,
    /// How many have arrived; 0 for a plain job.
    pub part_count: usize,
    /// What `text` says of them.
    #[serde(skip)]
    pub overview: Option<String>,
    /// What `text` says beyond the reply.
    #[serde(skip)]
    pub later_word: Option<String>,
}

pub async fn answer(
    sources: &Sources,
    reach: &Reach,
    cluster: &Cluster,
    id: &str,
    choice: RunChoice,
    recency: Recency,
) -> Result<JobAnswer> {
    let user = reach.user_on(cluster)?;
    let id: JobId = id.parse().map_err(Error::bad_input)?;
    let id = id.job();
    let mut parts = match choice.run {
        None => parts::of(&sources.db, cluster, user, id).await?,
        Some(_) => Vec::new(),
    };
    if parts.iter().any(|part| part.blame_is_revisable) {
        blame::wait(sources, std::slice::from_ref(cluster), recency).await?;
        parts = parts::of(&sources.db, cluster, user, id).await?;
    }
    let job = match parts::telling(&parts) {
        Some(part) => {
            reach.job(sources, cluster, &part.job_id, RunChoice { run: Some(part.run_id) }, recency).await
        }
        None => reach.job(sources, cluster, id, choice, recency).await,
    };
    let job = job.map_err(|error| match error {
        Error::NotFound(_) if choice.run.is_none() => not_arrived(cluster, user, id),
        error => error,
    })?;

    let is_unfinished = !has_ended(&job) || parts.iter().any(|part| part.state.is_some_and(goes_on));
    let (outcome, exit_status) = match job.blame {
        _ if is_unfinished => (JobOutcome::Unfinished, UNSETTLED),
        None => (JobOutcome::Passed, PASSED),
        Some(_) if parts::disagree(&parts) => (JobOutcome::Failed, UNSETTLED),
        Some(Blame::System) => (JobOutcome::Failed, SYSTEM),
        Some(Blame::User) => (JobOutcome::Failed, USER),
        Some(Blame::Nobody | Blame::Unknown) => (JobOutcome::Failed, UNSETTLED),
    };
    let reply = Reply::of(sources, cluster, &job, Freshness::Stored).await?;
    let overview = overview(id, &parts);
    let of_run = match &reply {
        Some(reply) => Some(reply.text()),
        None => overview.is_none().then(|| without_failure(cluster, &job)),
    };
    let later_word = later_word(&job);
    let part_count = parts.len();
    parts.retain(|part| part.blame.is_some());
    let failed_part_count = parts.len();
    parts.truncate(MAX_INNER_LIST);
    Ok(JobAnswer {
        text: chain!(overview.clone(), of_run, later_word.clone()).join("\n\n"),
        provisional: is_unfinished || log_may_follow(&job),
        failed_parts: parts,
        job,
        outcome,
        exit_status,
        reply,
        failed_part_count,
        part_count,
        overview,
        later_word,
    })
}

/// The answer for the owner's newest job whose last run failed, unless they cancelled it themselves.
pub async fn last_failure(
    sources: &Sources,
    reach: &Reach,
    cluster: &Cluster,
    recency: Recency,
) -> Result<JobAnswer> {
    let Some(user) = reach.user_on(cluster)? else {
        return Err(Error::bad_input("give a job's id: only the role owner has a last failed job"));
    };
    let query = sqlx::query!(
        "select r.id, r.job_id from failures f join runs r on r.id = f.run_id
         where f.cluster_id = $1 and f.user_name = $2
           and (f.domain <> 'cancelled' or r.cancelled_by is distinct from $2)
           and not exists (
               select from runs later where later.job_id = r.job_id and later.cluster_id = $1 and later.user_name = $2
                 and (coalesce(later.started_at, later.at), later.id) > (coalesce(r.started_at, r.at), r.id))
         order by f.at desc, f.run_id desc limit 1",
        cluster.id,
        user,
    );
    let Some(run) = query.fetch_optional(&sources.db).await? else {
        return Err(Error::NotFound(format!(
            "No failed job of {user} on {} has arrived yet. A job arrives shortly after it has ended.",
            cluster.name
        )));
    };
    answer(sources, reach, cluster, &run.job_id, RunChoice { run: Some(run.id) }, recency).await
}

fn not_arrived(cluster: &Cluster, user: Option<&str>, id: &str) -> Error {
    let whose = user.map(|user| format!(", or is not a job of {user}")).unwrap_or_default();
    Error::NotFound(format!(
        "Job {id} on {} has not arrived yet{whose}. A job arrives shortly after it has ended.",
        cluster.name
    ))
}

fn goes_on(state: JobState) -> bool {
    !state.has_ended() || matches!(state, JobState::Requeued | JobState::Resizing)
}

fn has_ended(job: &JobView) -> bool {
    let shows_an_end = job.ended_at.is_some() || job.exit_code.is_some() || job.log_count > 0;
    job.state.map_or(shows_an_end || job.blame.is_some(), |state| !goes_on(state))
}

fn log_may_follow(job: &JobView) -> bool {
    job.log_count == 0 && job.no_log_reason.is_none() && Utc::now() - job.received_at < LOG_FOLLOWS_WITHIN
}

fn without_failure(cluster: &Cluster, job: &JobView) -> String {
    let news = match job.state {
        _ if has_ended(job) => "did not fail, as far as we can see.",
        Some(JobState::Requeued) => "went back into the queue, and its next run has not arrived yet.",
        _ => "has not ended, as far as we know. Ask again when it has.",
    };
    format!("{} {news}", reply::subject(cluster, job))
}

/// What the reply to one run leaves unsaid.
fn later_word(job: &JobView) -> Option<String> {
    let is_newest = job.runs.first().is_some_and(|run| run.run_id == job.run_id);
    match job.run_count {
        _ if job.blame.is_some() && !has_ended(job) => {
            Some("The scheduler has not finished with this job, so do not submit it again yet.".into())
        }
        _ if job.blame.is_some() && log_may_follow(job) => {
            Some("It has only just arrived, and its log may follow. Ask again in a minute.".into())
        }
        runs @ 2.. if is_newest => Some(format!("It ran {} times, and this is its last run.", number(runs))),
        _ => None,
    }
}

fn overview(id: &str, parts: &[JobPart]) -> Option<String> {
    parts.first()?;
    let (kind, noun) =
        if parts::is_array(parts) { ("an array", "task") } else { ("heterogeneous", "component") };
    let failed = parts.iter().filter(|part| part.blame.is_some()).count();
    let head = format!(
        "Your job {id} is {kind}. Of the {} that we have so far, {} failed",
        count(parts.len(), noun),
        if failed == 0 { "none".into() } else { number(failed) }
    );
    let line = |label: &str, is_meant: &dyn Fn(&JobPart) -> bool| {
        let mut ids =
            parts.iter().filter(|part| is_meant(part)).map(|part| part.job_id.clone()).collect_vec();
        if ids.len() > NAMED_PARTS {
            let more = ids.drain(NAMED_PARTS..).count();
            ids.push(format!("{} more", number(more)));
        }
        (!ids.is_empty()).then(|| format!("\n    {label}: {}", list(&ids)))
    };
    let labels = [
        (Blame::System, "Because of our machine"),
        (Blame::User, "Because of the job"),
        (Blame::Unknown, "We cannot tell why"),
        (Blame::Nobody, "Cancelled or preempted"),
    ];
    let by_blame = labels.map(|(blame, label)| line(label, &|part| part.blame == Some(blame)));
    let going_on = line("Not finished", &|part| part.state.is_some_and(goes_on));
    let lines: String = chain!(by_blame, [going_on]).flatten().collect();
    Some(if lines.is_empty() { format!("{head}.") } else { format!("{head}:{lines}") })
}
