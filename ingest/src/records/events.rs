//! Makes node events of a row's fields.

use itertools::Itertools;
use strum::VariantArray;

use super::clock::Readings;
use super::fields::{Field, Fields};
use super::{Context, Parsed, Record, quoted};
use crate::job::{EventKind, EventRecord};
use crate::nodes::Hostlist;

const MAX_HOSTS: usize = 200_000;

/// The reasons that Slurm itself gives for a sound node: it saves power, is not yet installed, or reboots on
/// request, or the controller has just started.
const ROUTINE_REASONS: [&str; 11] = [
    "powered down",
    "powered down after resume",
    AFTER_SUSPEND,
    "future",
    "set to state=future",
    "reboot asap",
    "reboot requested",
    "reboot issued",
    "reboot complete",
    "first registration",
    "cold-start",
];
const AFTER_SUSPEND: &str = "powered down after suspendtimeout";
/// How much of a reason `sinfo -R` shows.
const SINFO_REASON_WIDTH: usize = 20;

/// What a row says of its nodes.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Event(EventKind),
    /// A node that was out already has been powered down, and stays out.
    StillOut,
    Routine,
}

pub fn parse(fields: &Fields, context: &Context) -> Result<Parsed, String> {
    // sacctmgr lists changes to the whole cluster among those of its nodes.
    let is_of_cluster = fields.get(Field::Reason).is_some_and(|reason| reason.starts_with("Cluster "));
    let nodes: Hostlist = match fields.read(Field::Nodes, str::parse)? {
        Some(nodes) => nodes,
        None if is_of_cluster => return Ok(Parsed::NOTHING),
        None => return Err("the row has no node".to_owned()),
    };
    if nodes.len() > MAX_HOSTS {
        return Err(format!("nodes: the hostlist names more than {MAX_HOSTS} hosts"));
    }
    let kind = match meaning(fields)? {
        Meaning::Event(kind) => Some(kind),
        Meaning::StillOut => None,
        Meaning::Routine => return Ok(Parsed::NOTHING),
    };
    let (at, until) = context.clock.span(&time(fields, context)?, fields)?;
    if at.is_none() {
        return Err("the event has no time".to_owned());
    }
    let note = [Field::Reason, Field::Note].iter().filter_map(|&field| fields.get(field)).join(": ");
    let note = Some(note).filter(|note| !note.is_empty());
    let until = if matches!(kind, None | Some(EventKind::Drained | EventKind::Fault)) { until } else { None };

    let mut events = Vec::new();
    for node in nodes.hosts() {
        if let Some(kind) = kind {
            let signature = fields.text(Field::Signature);
            events.push(EventRecord {
                node: node.clone(),
                kind,
                at,
                note: note.clone(),
                signature,
                done_by: done_by(fields),
            });
        }
        if until.is_some() {
            events.push(EventRecord {
                node,
                kind: EventKind::Returned,
                at: until,
                note: None,
                signature: None,
                done_by: None,
            });
        }
    }
    Ok(fields.parsed(Record::Events(events)))
}

/// Slurm writes `root(0)`. In a site's own table, which has kinds, a user may be the owner of a job.
fn done_by(fields: &Fields) -> Option<String> {
    let user = if stated_kind(fields).is_none() { fields.get(Field::User) } else { None };
    fields.text(Field::DoneBy).or_else(|| user?.split('(').next().map(str::to_owned))
}

/// sacctmgr's Event column says only "Node" or "Cluster".
fn stated_kind<'a>(fields: &'a Fields) -> Option<&'a str> {
    fields.get(Field::Kind).filter(|&kind| kind != "Node")
}

fn time(fields: &Fields, context: &Context) -> Result<Readings, String> {
    let clock = &context.clock;
    let field = if fields.has(Field::At) { Field::At } else { Field::StartedAt };
    match (fields.get(Field::Date), fields.get(field)) {
        (Some(date), Some(time)) => clock
            .parse(time)
            .or_else(|_| clock.parse(&format!("{date} {time}")))
            .map_err(|error| format!("{field}: {error}")),
        (Some(_), None) => clock.readings(fields, Field::Date),
        (None, _) => clock.readings(fields, field),
    }
}

fn meaning(fields: &Fields) -> Result<Meaning, String> {
    const DRAINED: Meaning = Meaning::Event(EventKind::Drained);
    if let Some(kind) = stated_kind(fields) {
        return kind_named(kind).map(Meaning::Event).map_err(|error| format!("kind: {error}"));
    }
    let reason = fields.get(Field::Reason).map(str::to_ascii_lowercase);
    let is_routine = reason.as_deref().is_some_and(is_routine);
    let Some(state) = fields.get(Field::State) else {
        return match reason {
            Some(_) if is_routine => Ok(Meaning::Routine),
            Some(_) => Ok(DRAINED),
            None => Err("the event has no kind".to_owned()),
        };
    };
    let lower = state.to_ascii_lowercase();
    let flags = lower.split('+').map(|flag| flag.trim_end_matches(|c: char| c.is_ascii_punctuation()));
    let flags = flags.collect_vec();
    let starts_with_any =
        |starts: &[&str]| flags.iter().any(|flag| starts.iter().any(|start| flag.starts_with(start)));
    if starts_with_any(&["down", "drain", "drng", "fail", "inval", "boot", "reboot"]) {
        // `power_down_asap` drains a node, and unlike a person needs no reason.
        let is_powering_down = reason.is_none() && state.ends_with(['!', '%', '~']);
        Ok(match reason {
            Some(reason) if is_routine && AFTER_SUSPEND.starts_with(reason.trim_end_matches('+')) => {
                Meaning::StillOut
            }
            _ if is_routine || is_powering_down => Meaning::Routine,
            _ => DRAINED,
        })
    } else if is_in_order(flags[0]) {
        Ok(Meaning::Routine)
    } else {
        kind_named(state).map(Meaning::Event).map_err(|error| format!("state: {error}"))
    }
}

/// Whether it is one of Slurm's states for a node that nobody has taken out. A drain hides all of these.
fn is_in_order(state: &str) -> bool {
    const STATES: &str = "alloc allocated block blocked cloud comp completing futr future idle maint mix mixed npc \
                          perfctrs planned plnd pow_dn pow_up power_down power_up powered_dn powered_down \
                          powering_down powering_up powring_dn reserved resv unk unknown";
    STATES.split(' ').any(|known| known == state)
}

/// Slurm adds to a reason after a colon, and a narrow column cuts it.
fn is_routine(reason: &str) -> bool {
    let is_cut = reason.ends_with('+') || reason.len() == SINFO_REASON_WIDTH;
    let mut parts = reason.trim_end_matches('+').rsplit(" :").map(str::trim);
    let last = parts.next().unwrap_or_default();
    ROUTINE_REASONS.iter().any(|known| *known == last || (is_cut && known.starts_with(last)))
        && parts.all(|part| ROUTINE_REASONS.contains(&part))
}

fn kind_named(word: &str) -> Result<EventKind, String> {
    match word.to_ascii_lowercase().as_str() {
        "drain" | "down" | "offline" | "maintenance" => Ok(EventKind::Drained),
        "repair" | "replaced" | "fixed" => Ok(EventKind::Repaired),
        "return" | "resume" | "resumed" | "undrain" | "online" => Ok(EventKind::Returned),
        "clear" => Ok(EventKind::Cleared),
        _ => word.parse().map_err(|_| {
            format!(
                "{} is no kind of event: use one of {}",
                quoted(word),
                EventKind::VARIANTS.iter().join(", ")
            )
        }),
    }
}

/// Slurm ends one event and starts another when a node that is out changes its state or reason. The
/// node did not return in between.
pub fn join_outages(earlier: &mut Vec<EventRecord>, later: &Fields, context: &Context) -> Result<(), String> {
    let [.., EventRecord { node, kind: EventKind::Returned, at, .. }] = earlier.as_slice() else {
        return Ok(());
    };
    // In a table with kinds, a return that has a row to itself was meant.
    let ends_a_span = earlier.len() == 2 || stated_kind(later).is_none();
    let is_one_outage = ends_a_span
        && later.get(Field::Nodes).is_some_and(|next| next.parse().as_ref() == Ok(node))
        && matches!(meaning(later)?, Meaning::Event(EventKind::Drained) | Meaning::StillOut)
        && time(later, context)?.iter().any(|start| Some(*start) == *at);
    if is_one_outage {
        earlier.pop();
    }
    Ok(())
}
