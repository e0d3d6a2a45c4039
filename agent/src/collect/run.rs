//! Joins what the epilog, `squeue` and `sacct` each know of one run.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{JobRecord, JobState};
use rapsheet_ingest::nodes::Hostlist;

use super::ending::{Ending, Launch, het_offset};
use super::slurm::{DeadNodes, Listed};

/// How long after a run's end its epilog may have run.
const EPILOG_DELAY: TimeDelta = TimeDelta::seconds(10);

/// A run that has ended.
#[derive(Debug, Clone)]
pub struct Run {
    pub record: JobRecord,
    pub launch: Launch,
    /// Whether the accounting database has it, so that its facts are final.
    pub is_accounted: bool,
    /// Whether its processes are still being ended, and may write more.
    pub is_completing: bool,
    /// When the job's next run started.
    pub restarted_at: Option<DateTime<Utc>>,
    /// The earliest that the next run can start, if the job is waiting for it.
    pub may_restart_at: Option<DateTime<Utc>>,
}

impl Run {
    /// `queued` and `accounted` may list other jobs too.
    pub fn join(ending: Ending, queued: &[Listed], accounted: &[Listed]) -> Self {
        let Ending { ended_at, record, launch, .. } = ending;
        let mut run = Self {
            record,
            launch,
            is_accounted: false,
            is_completing: false,
            restarted_at: None,
            may_restart_at: None,
        };
        if let Some(queued) = queued.iter().find(|listed| listed.record.job_id == run.record.job_id) {
            run.add_queued(queued, ended_at);
        }
        run.is_accounted = add_accounted(&mut run.record, accounted);
        let record = &mut run.record;
        add_components(record, queued.iter().chain(accounted));
        run.restarted_at = next_start(record, queued.iter().chain(accounted));
        if record.state.is_none() && record.exit_code.is_some_and(|code| code != 0) {
            record.state = Some(JobState::Failed);
        }
        run
    }

    fn add_queued(&mut self, queued: &Listed, ended_at: DateTime<Utc>) {
        let (launch, record, now) = (&mut self.launch, &mut self.record, &queued.record);
        launch.interactive = queued.launch.interactive;
        launch.stdout = launch.stdout.take().or_else(|| queued.launch.stdout.clone());
        launch.stderr = launch.stderr.take().or_else(|| queued.launch.stderr.clone());
        record.task_count =
            if het_offset(record).is_none() { record.task_count.or(now.task_count) } else { None };
        record.account = record.account.take().or_else(|| now.account.clone());
        (record.cpus, record.gpus) = (record.cpus.or(now.cpus), record.gpus.or(now.gpus));
        let is_later_run = now.started_at.is_none_or(|start| start > ended_at) || is_another_run(record, now);
        if now.nodes.is_none() && record.nodes.is_some() {
            self.may_restart_at = Some(now.started_at.unwrap_or(ended_at));
        }
        match now.state {
            Some(JobState::Completing) => self.is_completing = true,
            Some(state) if state.has_ended() && !is_later_run => {
                launch.batch_host.clone_from(&queued.launch.batch_host);
                (record.started_at, record.ended_at) = (now.started_at, now.ended_at.or(record.ended_at));
                (record.state, record.exit_code) = (now.state, now.exit_code);
            }
            // The job lives on, and its times and exit code are already the next run's.
            _ if record.state.is_none() => record.state = Some(JobState::Requeued),
            _ => {}
        }
    }

    /// Whether the scheduler's facts alone make the logs worth sending.
    pub fn has_failed(&self) -> bool {
        let record = &self.record;
        record.state.is_some_and(|state| state != JobState::Completed)
            || record.steps.iter().any(|step| step.exit_code.is_some_and(|code| code != 0))
    }
}

/// Gives a heterogeneous job's first component the nodes of all. The epilog does so too, but a sweep may
/// come before it.
fn add_components<'a>(record: &mut JobRecord, listed: impl Iterator<Item = &'a Listed>) {
    if het_offset(record) != Some("0") || record.nodes.is_none() {
        return;
    }
    let prefix = format!("{}+", record.job_id);
    let components = listed.map(|listed| &listed.record).filter(|other| {
        other.job_alias.as_ref().is_some_and(|alias| alias.job().starts_with(&prefix))
            && other.started_at.zip(record.started_at).is_some_and(|(a, b)| (a - b).abs() <= EPILOG_DELAY)
            && !is_another_run(record, other)
    });
    let lists = components.filter_map(|other| other.nodes.as_ref()).chain(&record.nodes);
    let hosts = lists.flat_map(Hostlist::hosts).unique().collect_vec();
    (record.nodes, record.node_count) = (Some(Hostlist::fold_sorted(&hosts)), None);
}

/// When the run after this one started, if it is among those listed.
pub fn next_start<'a>(record: &JobRecord, listed: impl Iterator<Item = &'a Listed>) -> Option<DateTime<Utc>> {
    let others = listed.map(|listed| &listed.record).filter(|other| other.job_id == record.job_id);
    let starts = others.filter(|other| other.nodes.is_some()).filter_map(|other| other.started_at);
    starts.filter(|&start| Some(start) >= record.ended_at && Some(start) != record.started_at).min()
}

/// Whether their starts show them to be two runs. Those of an expedited job can end seconds apart.
fn is_another_run(record: &JobRecord, other: &JobRecord) -> bool {
    let (Some(start), Some(other_start)) = (record.started_at, other.started_at) else { return false };
    let precedes = |run: &JobRecord, start| run.ended_at.is_some_and(|end| end <= start);
    start != other_start && (precedes(other, start) || precedes(record, other_start))
}

/// Replaces the facts with the accounting database's, if it has this run, and says whether it has.
pub fn add_accounted(record: &mut JobRecord, accounted: &[Listed]) -> bool {
    let runs = accounted.iter().map(|listed| &listed.record).filter(|run| run.job_id == record.job_id);
    let runs = runs.filter(|run| !is_another_run(record, run));
    let is_same_start = |run: &JobRecord| run.started_at.is_some() && run.started_at == record.started_at;
    let distances = runs.filter_map(|run| Some((run, (run.ended_at? - record.ended_at?).abs())));
    // The parts of a resized job all ran under one start.
    let fitting = distances.filter(|&(run, distance)| {
        distance <= EPILOG_DELAY || (is_same_start(run) && run.state != Some(JobState::Resizing))
    });
    let Some((run, _)) = fitting.min_by_key(|&(run, distance)| (distance, !is_same_start(run))) else {
        return false;
    };
    let mut run = run.clone();
    // sacct can show an exit code of 139 as 11.
    if run.state == Some(JobState::Failed) {
        run.exit_code = record.exit_code.filter(|&code| code != 0).or(run.exit_code);
    }
    if het_offset(record) == Some("0") && record.nodes.is_some() {
        (run.nodes, run.node_count) = (record.nodes.take(), None);
    }
    *record = JobRecord {
        job_alias: run.job_alias.or(record.job_alias.take()),
        task_count: run.task_count.or(record.task_count),
        account: run.account.or(record.account.take()),
        cpus: run.cpus.or(record.cpus),
        gpus: run.gpus.or(record.gpus),
        failed_node: run.failed_node.or(record.failed_node.take()),
        no_log_reason: record.no_log_reason.take(),
        ..run
    };
    true
}

/// Names the dead node of a `NODE_FAIL`. Without accounting, that also tells one from a plain requeue.
pub fn add_dead_node(record: &mut JobRecord, is_accounted: bool, dead_nodes: &DeadNodes<'_>) {
    let is_node_fail = record.state == Some(JobState::NodeFail);
    let may_be_node_fail = !is_accounted && record.state == Some(JobState::Requeued);
    if record.failed_node.is_none() && (is_node_fail || may_be_node_fail) {
        let only_node = record.nodes.as_ref().filter(|nodes| is_node_fail && nodes.len() == 1);
        record.failed_node =
            only_node.and_then(|nodes| nodes.hosts().next()).or_else(|| dead_nodes.of(record));
        if record.failed_node.is_some() {
            record.state = Some(JobState::NodeFail);
            // The epilog of a job that lost its node may see a made-up status.
            if !is_accounted {
                record.exit_code = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(seconds: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(seconds, 0).unwrap()
    }

    fn listed(mut facts: Value) -> Listed {
        (facts["cluster"], facts["job_id"]) = ("c1".into(), "7".into());
        Listed { record: serde_json::from_value(facts).unwrap(), launch: Launch::default() }
    }

    fn ran(state: &str, start: i64, end: i64) -> Listed {
        listed(
            json!({"state": state, "started_at": at(start), "ended_at": at(end), "nodes": "n1", "exit_code": 11}),
        )
    }

    fn join(end: i64, exit_code: i32, queued: &[Listed], accounted: &[Listed]) -> Run {
        let Listed { record, launch } = listed(json!({"ended_at": at(end), "exit_code": exit_code}));
        Run::join(Ending { ended_at: at(end), record, launch, is_listed: false }, queued, accounted)
    }

    #[test]
    fn each_ending_finds_its_own_run() {
        let runs = [ran("NODE_FAIL", 100, 200), ran("FAILED", 330, 400)];
        let first = join(201, 0, &runs[1..], &runs);
        assert_eq!((first.record.state, first.record.started_at), (Some(JobState::NodeFail), Some(at(100))));
        assert_eq!(first.restarted_at, Some(at(330)));
        let second = join(400, 139, &[], &runs);
        assert_eq!((second.record.started_at, second.record.exit_code), (Some(at(330)), Some(139)));
        assert_eq!(second.restarted_at, None);
    }

    #[test]
    fn a_lagging_database_lends_no_earlier_runs_facts() {
        let run = join(400, 0, &[ran("TIMEOUT", 330, 400)], &[ran("REQUEUED", 100, 200)]);
        assert!(!run.is_accounted);
        assert_eq!((run.record.state, run.record.started_at), (Some(JobState::Timeout), Some(at(330))));
    }

    #[test]
    fn without_accounting_a_waiting_job_was_requeued() {
        let run = join(200, 0, &[listed(json!({"state": "PENDING", "started_at": at(320)}))], &[]);
        assert_eq!((run.record.state, run.record.started_at), (Some(JobState::Requeued), None));
        assert!(run.has_failed() && run.restarted_at.is_none());
    }

    #[test]
    fn runs_that_end_seconds_apart_keep_their_own_facts() {
        let (first, second) = (ran("REQUEUED", 100, 200), ran("COMPLETED", 200, 203));
        let join = |run: &Listed, queued: &[Listed], accounted: &[Listed]| {
            let record = JobRecord { state: None, ..run.record.clone() };
            let ended_at = record.ended_at.unwrap() + TimeDelta::milliseconds(900);
            Run::join(
                Ending { ended_at, record, launch: Launch::default(), is_listed: false },
                queued,
                accounted,
            )
        };
        let queued = [second.clone()];
        let run = join(&first, &queued, &[]);
        assert_eq!((run.record, run.restarted_at), (first.record.clone(), Some(at(200))));
        let run = join(&second, &queued, &[first]);
        assert_eq!((run.record, run.is_accounted), (second.record, false));
    }

    #[test]
    fn an_exit_code_of_zero_alone_proves_no_success() {
        assert_eq!(join(200, 0, &[], &[]).record.state, None);
        assert_eq!(join(200, 3, &[], &[]).record.state, Some(JobState::Failed));
    }

    #[test]
    fn the_log_of_a_resized_job_goes_with_its_last_part() {
        let parts = [ran("RESIZING", 100, 200), ran("TIMEOUT", 200, 300)];
        assert_eq!(join(200, 0, &[], &parts).restarted_at, Some(at(200)));
        assert_eq!(join(300, 0, &[ran("TIMEOUT", 100, 300)], &parts).record.started_at, Some(at(200)));
    }
}
