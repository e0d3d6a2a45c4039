//! What a record changes in its run.

use chrono::{DateTime, Utc};
use rapsheet_ingest::job::{JobRecord, JobState, Step};
use sqlx::types::Json;

use super::matching::{is_rounded_from, zone_shift};
use super::typed;
use crate::jobs::runs::{Fact, Run};

/// Past this many steps, the oldest that did not fail are dropped.
const MAX_STEPS: usize = 1000;

/// Takes a record's facts into its run, and says whether the allocation changed.
pub(super) fn absorb(run: &mut Run, record: &JobRecord, is_from_owner: bool) -> bool {
    typed::yield_to_record(run, record);
    let nodes_before = run.nodes.clone();
    let weighed = |run: &Run| {
        (run.state, run.failed_node.clone(), run.node_count, run.started_at, run.ended_at, run.cpus, run.gpus)
    };
    let weighed_before = weighed(run);
    match record.job_id.step() {
        Some(step) => fill_from_step(run, record, step),
        None => correct_from_job(run, record),
    }
    record.steps.iter().for_each(|step| add_step(run, step.clone()));
    run.log_modified_at = run.log_modified_at.max(record.log_modified_at);
    if is_from_owner {
        run.self_reported |= run.nodes != nodes_before || weighed(run) != weighed_before;
    } else if record.job_id.step().is_none() && record.state.is_some_and(JobState::has_ended) {
        run.self_reported = false;
    }
    run.nodes != nodes_before
}

/// Times that came with their own offset outrank those read in an assumed zone. Call it before `absorb`.
pub(super) fn rank_times(run: &mut Run, record: &mut JobRecord, zone_assumed: bool) {
    if record.job_id.step().is_some() || record.started_at.or(record.ended_at).is_none() {
        return;
    }
    if !run.has_own_time() {
        run.zone_assumed = zone_assumed;
    } else if run.zone_assumed {
        // A log's record has no state, and may only repeat the run's start to find it.
        let restates = record.state.is_some() && (record.started_at.is_some() || run.own_start().is_none());
        run.zone_assumed = zone_assumed || !restates;
    } else if zone_assumed && zone_shift(run, record).is_some() {
        (record.started_at, record.ended_at, record.log_modified_at) = (None, None, None);
    }
}

fn set<T>(field: &mut Option<T>, value: Option<T>) {
    *field = value.or(field.take());
}

/// A time that has lost its seconds does not replace the one that has them.
fn set_time(field: &mut Option<DateTime<Utc>>, time: Option<DateTime<Utc>>) {
    if !time.zip(*field).is_some_and(|(time, known)| is_rounded_from(time, known)) {
        set(field, time);
    }
}

/// Says whether there was a gap, and the value filled it.
fn fill<T>(field: &mut Option<T>, value: Option<T>) -> bool {
    let fills = field.is_none() && value.is_some();
    *field = field.take().or(value);
    fills
}

fn correct_from_job(run: &mut Run, record: &JobRecord) {
    // A record from while the job ran may arrive after the one from its end.
    let has_ended = run.state.is_some_and(JobState::has_ended) && !run.has_from_step(Fact::Outcome);
    let state = record.state.filter(|state| state.has_ended() || !has_ended);
    if run.has_from_step(Fact::Outcome) && state.is_some() && state != run.state {
        run.exit_code = None;
    }
    // An end alone only places the record within a run that has its own start and end.
    let is_timed = run.own_start().is_some() && run.own_end().is_some();
    let end = if record.started_at.is_some() || !is_timed { record.ended_at } else { None };
    let nodes = record.nodes.as_ref().map(ToString::to_string);
    let is_new = nodes != run.nodes || run.has_from_step(Fact::Nodes);
    let hosts = if is_new { record.nodes.as_ref().map(|nodes| nodes.len() as u32) } else { None };
    if run.has_from_step(Fact::Tasks) && nodes.is_some() && nodes != run.nodes {
        run.task_count = None;
    }
    if run.has_from_step(Fact::Start) && record.started_at.is_some() {
        run.started_at = None;
    }
    if run.has_from_step(Fact::End) && end.is_some() {
        run.ended_at = None;
    }
    for (fact, given) in [
        (Fact::Start, record.started_at.is_some()),
        (Fact::End, end.is_some()),
        (Fact::Nodes, nodes.is_some()),
        (Fact::Tasks, record.task_count.is_some()),
        (Fact::Outcome, state.is_some()),
    ] {
        run.from_steps &= !fact.bit_if(given);
    }
    set(&mut run.state, state);
    set(&mut run.user_name, record.user.clone());
    set(&mut run.name, record.name.clone());
    set(&mut run.partition, record.partition.clone());
    set(&mut run.account, record.account.clone());
    set(&mut run.cpus, record.cpus.map(u32::cast_signed));
    set(&mut run.gpus, record.gpus.map(u32::cast_signed));
    set(&mut run.nodes, nodes);
    set(&mut run.node_count, record.node_count.or(hosts).map(u32::cast_signed));
    set(&mut run.task_count, record.task_count.map(u32::cast_signed));
    set_time(&mut run.started_at, record.started_at);
    set_time(&mut run.ended_at, end);
    set(&mut run.exit_code, record.exit_code);
    set(&mut run.failed_node, record.failed_node.as_ref().map(ToString::to_string));
    set(&mut run.no_log_reason, record.no_log_reason.clone());
    // An import knows only the uid of whom the collector has named.
    if record.cancelled_by.as_ref().is_some_and(|who| who.parse::<u32>().is_ok()) {
        fill(&mut run.cancelled_by, record.cancelled_by.clone());
    } else {
        set(&mut run.cancelled_by, record.cancelled_by.clone());
    }
    run.never_started = (run.never_started || record.never_started) && run.nodes.is_none();
}

fn fill_from_step(run: &mut Run, record: &JobRecord, step: &str) {
    // Among steps alone, the run spans them all, and one that failed speaks for it.
    if run.has_from_step(Fact::Start) {
        run.started_at.take_if(|start| record.started_at.is_some_and(|earlier| earlier < *start));
    }
    if run.has_from_step(Fact::End) {
        run.ended_at.take_if(|end| record.ended_at > Some(*end));
    }
    let fails = |state: Option<JobState>| state.is_some_and(JobState::is_failure);
    if run.has_from_step(Fact::Outcome) && fails(record.state) && !fails(run.state) {
        (run.state, run.exit_code) = (None, None);
    }
    run.from_steps |= Fact::Start.bit_if(fill(&mut run.started_at, record.started_at));
    run.from_steps |= Fact::End.bit_if(fill(&mut run.ended_at, record.ended_at));
    fill(&mut run.user_name, record.user.clone());
    fill(&mut run.partition, record.partition.clone());
    fill(&mut run.account, record.account.clone());
    fill(&mut run.failed_node, record.failed_node.as_ref().map(ToString::to_string));
    // Slurm's `extern` step completes whatever becomes of the job.
    if step != "extern" {
        run.from_steps |= Fact::Outcome.bit_if(fill(&mut run.state, record.state));
        if record.state.is_none() || record.state == run.state {
            fill(&mut run.exit_code, record.exit_code);
        }
    }
    // The name and size of `batch` and its kin are not the job's.
    if step.starts_with(|c: char| c.is_ascii_digit()) {
        let node_count = record.node_count.or(record.nodes.as_ref().map(|nodes| nodes.len() as u32));
        let node_count = node_count.map(u32::cast_signed);
        fill(&mut run.name, record.name.clone());
        fill(&mut run.node_count, node_count);
        if node_count.is_none() || node_count == run.node_count {
            run.from_steps |=
                Fact::Nodes.bit_if(fill(&mut run.nodes, record.nodes.as_ref().map(ToString::to_string)));
            run.from_steps |=
                Fact::Tasks.bit_if(fill(&mut run.task_count, record.task_count.map(u32::cast_signed)));
        }
    }
    let JobRecord { task_count, state, exit_code, .. } = *record;
    add_step(run, Step { id: step.into(), nodes: record.nodes.clone(), task_count, state, exit_code });
}

/// Fills a run's gaps from a duplicate of it, and says whether that gave it an allocation.
pub(super) fn fill_from_duplicate(run: &mut Run, duplicate: &Run) -> bool {
    let mut duplicate = duplicate.clone();
    typed::settle_duplicates(run, &mut duplicate);
    duplicate.steps().iter().for_each(|step| add_step(run, step.clone()));
    if !run.has_own_time() {
        run.zone_assumed = duplicate.zone_assumed;
    }
    let got_nodes = fill(&mut run.nodes, duplicate.nodes);
    let filled = Fact::Nodes.bit_if(got_nodes)
        | Fact::Start.bit_if(fill(&mut run.started_at, duplicate.started_at))
        | Fact::End.bit_if(fill(&mut run.ended_at, duplicate.ended_at))
        | Fact::Tasks.bit_if(fill(&mut run.task_count, duplicate.task_count))
        | Fact::Outcome.bit_if(fill(&mut run.state, duplicate.state));
    run.from_steps |= filled & duplicate.from_steps;
    run.self_reported |= duplicate.self_reported;
    fill(&mut run.name_ids, duplicate.name_ids);
    fill(&mut run.user_name, duplicate.user_name);
    fill(&mut run.name, duplicate.name);
    fill(&mut run.partition, duplicate.partition);
    fill(&mut run.account, duplicate.account);
    fill(&mut run.cpus, duplicate.cpus);
    fill(&mut run.gpus, duplicate.gpus);
    fill(&mut run.node_count, duplicate.node_count);
    fill(&mut run.exit_code, duplicate.exit_code);
    fill(&mut run.failed_node, duplicate.failed_node);
    fill(&mut run.no_log_reason, duplicate.no_log_reason);
    fill(&mut run.cancelled_by, duplicate.cancelled_by);
    run.never_started = (run.never_started || duplicate.never_started) && run.nodes.is_none();
    run.log_modified_at = run.log_modified_at.max(duplicate.log_modified_at);
    got_nodes
}

fn add_step(run: &mut Run, step: Step) {
    let Json(steps) = run.steps.get_or_insert_default();
    if let Some(known) = steps.iter_mut().find(|known| known.id == step.id) {
        known.nodes = step.nodes.or(known.nodes.take());
        known.task_count = step.task_count.or(known.task_count);
        known.state = step.state.or(known.state);
        known.exit_code = step.exit_code.or(known.exit_code);
        return;
    }
    if steps.len() == MAX_STEPS {
        steps
            .remove(steps.iter().position(|step| !step.state.is_some_and(JobState::is_failure)).unwrap_or(0));
    }
    steps.push(step);
}
