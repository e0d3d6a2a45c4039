//! Which of a job's runs a record is about.

use std::cmp::Reverse;

use chrono::{DateTime, TimeDelta, Utc};
use rapsheet_ingest::job::{JobRecord, JobState};
use rapsheet_ingest::nodes::Hostlist;

use super::{hosts, paste};
use crate::jobs::runs::{Run, Typed};

/// Two clocks, such as the epilog's and the accounting's, may differ this much about one moment.
const SLACK: TimeDelta = TimeDelta::seconds(10);
const MINUTE: TimeDelta = TimeDelta::minutes(1);
/// Any two time zones differ by a multiple of this.
const ZONE_STEP: TimeDelta = TimeDelta::minutes(15);

/// The key of the record's run; none if the record starts a new one.
pub(super) fn choose<'r, K>(
    runs: impl Iterator<Item = (K, &'r Run)> + Clone,
    record: &JobRecord,
) -> Option<K> {
    let time = record.started_at.or(record.ended_at);
    let is_old_paste = move |run: &Run| {
        Typed::Date.is_in(run.typed) && time.is_some_and(|time| (time - run.at).abs() > paste::REACH)
    };
    let runs = runs.filter(move |(_, run)| !is_old_paste(run));
    let nearest = |time, fits: &dyn Fn(&Run) -> bool| {
        let fitting = runs.clone().filter(|(_, run)| fits(run));
        fitting.min_by_key(|(_, run)| (distance(run, time), Reverse(run.recency())))
    };
    let chosen = match (record.started_at, record.ended_at) {
        (None, None) => runs.clone().max_by_key(|(_, run)| run.recency()),
        (Some(time), _) | (_, Some(time)) if record.job_id.step().is_some() => nearest(time, &|_| true),
        (Some(start), end) => (runs.clone().filter(|(_, run)| is_same_attempt(run, record, start)))
            .min_by_key(|(_, run)| (gap(run.ended_at, end) + gap(run.started_at, Some(start)), run.id))
            .or_else(|| nearest(end.unwrap_or(start), &|run| lies_within(run, start, end))),
        (None, Some(end)) => nearest(end, &|run| may_end_at(run, end)),
    };
    chosen.map(|(key, _)| key)
}

/// The run that the record repeats but for a time zone's offset, if any.
pub(super) fn choose_in_any_zone<'r, K>(
    runs: impl Iterator<Item = (K, &'r Run)>,
    record: &JobRecord,
) -> Option<K> {
    if record.job_id.step().is_some() || record.state.is_none() {
        return None;
    }
    let alike = runs.filter(|(_, run)| run.state == record.state && agrees(run, record));
    let shifted = alike.filter_map(|(key, run)| {
        let shift = zone_shift(run, record)?.abs();
        Some((key, (shift, gap(run.started_at, record.started_at), gap(run.ended_at, record.ended_at))))
    });
    shifted.min_by_key(|&(_, difference)| difference).map(|(key, _)| key)
}

/// Whether the two can be one moment, as two clocks saw it or with the seconds dropped from one.
pub(super) fn is_same_moment(a: DateTime<Utc>, b: DateTime<Utc>) -> bool {
    (a - b).abs() <= SLACK || is_rounded_from(a, b) || is_rounded_from(b, a)
}

/// Whether `rounded` is `exact` without its seconds, as a spreadsheet saves it.
pub(super) fn is_rounded_from(rounded: DateTime<Utc>, exact: DateTime<Utc>) -> bool {
    rounded.timestamp() % 60 == 0 && (-MINUTE / 2..MINUTE).contains(&(exact - rounded))
}

/// Whether the record tells of this run, and not of an attempt just before or after it.
fn is_same_attempt(run: &Run, record: &JobRecord, start: DateTime<Utc>) -> bool {
    let Some(own_start) = run.own_start().filter(|&own| is_same_moment(own, start)) else { return false };
    let skew = (own_start - start).abs();
    if skew.is_zero() {
        return true;
    }
    let own_end = run.own_end();
    let (first_end, first_state) =
        if own_start < start { (own_end, run.state) } else { (record.ended_at, record.state) };
    let later_start = own_start.max(start);
    let Some((own_end, end)) = own_end.zip(record.ended_at) else {
        return first_end.is_none_or(|end| end > later_start) && have_same_nodes(run, record);
    };
    // Two attempts of a job never run at once.
    if skew <= SLACK && own_end.min(end) - later_start > skew {
        return true;
    }
    let is_rounded = |rounded: [DateTime<Utc>; 2], exact: [DateTime<Utc>; 2]| {
        is_rounded_from(rounded[0], exact[0]) && is_rounded_from(rounded[1], exact[1])
    };
    let lost_seconds =
        is_rounded([start, end], [own_start, own_end]) || is_rounded([own_start, own_end], [start, end]);
    let was_requeued =
        matches!(first_state, Some(JobState::Requeued | JobState::NodeFail | JobState::Preempted));
    (lost_seconds || is_same_moment(own_end, end) && !was_requeued) && agrees(run, record)
}

/// The offset between zones, perhaps none, that takes the run's times to the record's.
pub(super) fn zone_shift(run: &Run, record: &JobRecord) -> Option<TimeDelta> {
    let shift = |own: DateTime<Utc>, sent: DateTime<Utc>| {
        let steps = ((sent - own).as_seconds_f64() / ZONE_STEP.as_seconds_f64()).round();
        let shift = ZONE_STEP * steps as i32;
        // With no offset, times that are only close may be those of the next attempt.
        let agree = if shift.is_zero() {
            own.timestamp() == sent.timestamp() || is_rounded_from(own, sent) || is_rounded_from(sent, own)
        } else {
            is_same_moment(own + shift, sent)
        };
        (agree && shift.abs() < TimeDelta::days(1)).then_some(shift)
    };
    match ((run.own_start(), record.started_at), (run.ended_at, record.ended_at)) {
        ((Some(own_start), Some(start)), (Some(own_end), Some(end))) => {
            let (at_start, at_end) = (shift(own_start, start)?, shift(own_end, end)?);
            // One of the zones may have changed to summer time during the run.
            [0, 60].contains(&(at_start - at_end).num_minutes().abs()).then_some(at_start)
        }
        ((Some(own), Some(sent)), (None, None)) | ((None, None), (Some(own), Some(sent))) => shift(own, sent),
        _ => None,
    }
}

/// Whether the record contradicts nothing of the run but its times.
fn agrees(run: &Run, record: &JobRecord) -> bool {
    fn agree<T: PartialEq>(own: Option<T>, sent: Option<T>) -> bool {
        own.zip(sent).is_none_or(|(own, sent)| own == sent)
    }
    agree(run.state, record.state)
        && agree(run.user_name.as_ref(), record.user.as_ref())
        && have_same_nodes(run, record)
}

fn have_same_nodes(run: &Run, record: &JobRecord) -> bool {
    let same = |(own, sent): (Hostlist, &Hostlist)| own == *sent || hosts::stems(&own) == hosts::stems(sent);
    run.allocation().zip(record.nodes.as_ref()).is_none_or(same)
}

fn gap(a: Option<DateTime<Utc>>, b: Option<DateTime<Utc>>) -> TimeDelta {
    a.zip(b).map_or(TimeDelta::zero(), |(a, b)| (a - b).abs())
}

/// Whether a run with no start of its own can be the one from `start` to `end`.
fn lies_within(run: &Run, start: DateTime<Utc>, end: Option<DateTime<Utc>>) -> bool {
    let inside = |time: DateTime<Utc>| start <= time && end.is_none_or(|end| time <= end + SLACK);
    let first_step_inside = |step_start: DateTime<Utc>| inside(step_start.max(start.min(step_start + SLACK)));
    run.own_start().is_none() && run.started_at.map_or(run.ended_at.is_none_or(inside), first_step_inside)
}

fn may_end_at(run: &Run, end: DateTime<Utc>) -> bool {
    // The job outlasts its steps, by any length of time.
    match run.own_end() {
        Some(own_end) => distance(run, end) <= SLACK || is_same_moment(own_end, end),
        None => run.started_at.or(run.ended_at).is_none_or(|known| known <= end + SLACK),
    }
}

/// How far a time lies outside a run. One that has not ended comes second to one that holds the time.
fn distance(run: &Run, time: DateTime<Utc>) -> TimeDelta {
    let outside =
        |start: DateTime<Utc>, end: DateTime<Utc>| (start - time).max(time - end).max(TimeDelta::zero());
    match (run.started_at, run.ended_at) {
        (start, Some(end)) => outside(start.unwrap_or(end), end),
        (Some(start), None) => SLACK + outside(start, DateTime::<Utc>::MAX_UTC),
        (None, None) => SLACK,
    }
}
