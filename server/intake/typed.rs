//! Facts that staff type beside a pasted text. They fill gaps, and yield to any record.

use rapsheet_ingest::job::JobRecord;

use crate::jobs::runs::{Run, Typed};

/// Fills the run's gaps from a typed record, and gives the bits of those that it filled.
pub fn fill(run: &mut Run, record: &JobRecord) -> i16 {
    let before = known(run);
    run.user_name = run.user_name.take().or(record.user.clone());
    run.name = run.name.take().or(record.name.clone());
    if !Typed::Date.is_in(before) {
        run.log_modified_at = record.log_modified_at;
    }
    let count = node_count(record);
    if run.nodes.is_none() && run.node_count.is_none_or(|known| Some(known) == count) {
        run.nodes = record.nodes.as_ref().map(ToString::to_string);
        run.node_count = count;
    }
    let filled = known(run) & !before;
    run.typed |= filled;
    filled
}

/// Drops the typed facts for which the record has its own.
pub(super) fn yield_to_record(run: &mut Run, record: &JobRecord) {
    let count = if record.job_id.step().is_none() { node_count(record) } else { None };
    let given = Typed::Existence as i16
        | Typed::Date.bit_if(record.started_at.or(record.ended_at).or(record.log_modified_at).is_some())
        | Typed::User.bit_if(record.user.is_some())
        | Typed::Name.bit_if(record.name.is_some())
        | Typed::Nodes.bit_if(count.is_some() && (record.nodes.is_some() || count != run.node_count))
        | Typed::NodeCount.bit_if(count.is_some());
    forget(run, given);
}

/// Before `duplicate` fills the gaps of `run`, drops what was typed for one and is known of the other.
pub(super) fn settle_duplicates(run: &mut Run, duplicate: &mut Run) {
    forget(run, known(duplicate) & !duplicate.typed);
    forget(duplicate, known(run));
    run.typed |= duplicate.typed;
}

/// Drops those of these facts that are only typed.
pub(super) fn forget(run: &mut Run, facts: i16) {
    let facts = facts & run.typed;
    run.typed &= !facts;
    if Typed::Date.is_in(facts) {
        run.log_modified_at = None;
    }
    if Typed::User.is_in(facts) {
        run.user_name = None;
    }
    if Typed::Name.is_in(facts) {
        run.name = None;
    }
    if Typed::Nodes.is_in(facts) {
        (run.nodes, run.name_ids) = (None, None);
    }
    if Typed::NodeCount.is_in(facts) {
        run.node_count = None;
    }
}

fn known(run: &Run) -> i16 {
    Typed::Existence as i16
        | Typed::Date.bit_if(run.started_at.or(run.ended_at).or(run.log_modified_at).is_some())
        | Typed::User.bit_if(run.user_name.is_some())
        | Typed::Name.bit_if(run.name.is_some())
        | Typed::Nodes.bit_if(run.nodes.is_some())
        | Typed::NodeCount.bit_if(run.node_count.is_some())
}

fn node_count(record: &JobRecord) -> Option<i32> {
    record.node_count.or(record.nodes.as_ref().map(|nodes| nodes.len() as u32)).map(u32::cast_signed)
}
