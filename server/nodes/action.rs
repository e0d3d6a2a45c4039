//! An action on one node or many, as staff type it.

use chrono::{DateTime, MappedLocalTime, NaiveDate, NaiveTime, Utc};
use chrono_tz::Tz;
use itertools::Itertools;
use rapsheet_ingest::job::{EventKind, EventRecord};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::Deserialize;
use sqlx::PgPool;

use super::events::{NodeEvent, RecordedBy};
use super::{Directory, Names, events};
use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::base::params;
use crate::clusters::Cluster;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Action {
    /// A hostlist.
    pub nodes: String,
    pub kind: String,
    /// With `time`, in the cluster's zone. Both blank mean now.
    pub date: String,
    pub time: String,
    pub note: String,
    pub signature: String,
    /// The nodes that staff were shown, and have agreed to.
    pub agreed: String,
}

pub enum Recording {
    Done {
        nodes: Hostlist,
        /// The event to give `events::undo`; none if that would delete more than this action.
        undo: Option<i64>,
    },
    /// Nothing is recorded until staff agree to this.
    Unconfirmed(ResolvedNodes),
}

/// What a typed hostlist is taken to mean.
pub struct ResolvedNodes {
    /// All that the action would touch.
    pub nodes: Hostlist,
    /// The typed names that are not their nodes' own.
    pub inexact: Hostlist,
    /// Their nodes, in the same order.
    pub taken_for: Hostlist,
    /// The nodes that would come into being.
    pub unknown: Hostlist,
}

pub async fn record(
    db: &PgPool,
    names: &Names,
    limits: &Limits,
    cluster: &Cluster,
    by: &str,
    action: &Action,
) -> Result<Recording> {
    let hostlist: Hostlist = params::field("nodes", &action.nodes)?;
    let resolved = ResolvedNodes::checked(db, names, limits, cluster, &hostlist).await?;
    let kind = action.kind.parse().map_err(|_| Error::in_field("kind", "choose what happened"))?;
    if kind == EventKind::Note && action.note.trim().is_empty() {
        return Err(Error::in_field("note", "a note needs its text"));
    }
    let at = moment(&action.date, &action.time, cluster.time_zone, Utc::now())?;
    if resolved.needs_consent(&action.agreed) {
        return Ok(Recording::Unconfirmed(resolved));
    }
    let records = resolved.nodes.hosts().map(|node| EventRecord {
        node,
        kind,
        at: Some(at),
        note: Some(action.note.replace("\r\n", "\n")),
        signature: Some(action.signature.clone()),
        done_by: None,
    });
    let records = records.collect_vec();
    let recorded =
        events::record(db, names, cluster, RecordedBy { name: by, is_staff: true }, &records).await?;
    Ok(Recording::Done { nodes: resolved.nodes, undo: undoable(db, &recorded).await? })
}

/// An event that was there already belongs to an earlier recording, which may hold other nodes.
async fn undoable(db: &PgPool, recorded: &[NodeEvent]) -> Result<Option<i64>> {
    let newest = recorded.iter().max_set_by_key(|event| event.recorded_at);
    let Some(&event) = newest.first() else { return Ok(None) };
    let nodes = events::node_counts(db, std::slice::from_ref(event)).await?.remove(&event.id).unwrap_or(1);
    Ok((nodes == newest.len() as i64).then_some(event.id))
}

/// Refuses names of one scheme joined by dots, of which all but the first would pass for a domain.
pub fn check_is_one_name(name: &NodeName) -> Result<(), String> {
    if !name.as_str().contains('.') || name.is_address() {
        return Ok(());
    }
    let scheme = name.scheme().to_ascii_lowercase();
    let parts = scheme.split_terminator('.').collect_vec();
    if parts.len() > 1 && parts.iter().all_equal() && scheme.contains('#') {
        return Err(format!("there is a dot between the nodes in {name}: put a comma there"));
    }
    Ok(())
}

impl ResolvedNodes {
    pub async fn checked(
        db: &PgPool,
        names: &Names,
        limits: &Limits,
        cluster: &Cluster,
        typed: &Hostlist,
    ) -> Result<Self> {
        let refuse = |why| Error::in_field("nodes", why);
        limits.check_hosts(typed).map_err(refuse)?;
        typed.hosts().try_for_each(|host| check_is_one_name(&host)).map_err(refuse)?;
        if typed.is_empty() {
            return Err(refuse("name at least one node".into()));
        }
        Ok(Self::of(typed, &*names.directory(db, cluster).await?))
    }

    /// Whether these are not the nodes as typed, nor those that staff have agreed to.
    pub fn needs_consent(&self, agreed: &str) -> bool {
        let is_as_typed = self.inexact.is_empty() && self.unknown.is_empty();
        !is_as_typed && self.nodes.as_str() != agreed
    }

    fn of(typed: &Hostlist, directory: &Directory) -> Self {
        let (mut nodes, mut inexact, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
        for host in typed.hosts() {
            let node = match directory.find(host.as_str()) {
                Some(known) => known.name.clone(),
                None => {
                    let new = events::spelled_out(&host, directory);
                    unknown.push(new.clone());
                    new
                }
            };
            if !node.as_str().eq_ignore_ascii_case(host.as_str()) {
                inexact.push((host, node.clone()));
            }
            nodes.push(node);
        }
        Self {
            nodes: Hostlist::fold_sorted(&nodes),
            inexact: Hostlist::fold(inexact.iter().map(|(host, _)| host)),
            taken_for: Hostlist::fold(inexact.iter().map(|(_, node)| node)),
            unknown: Hostlist::fold_sorted(&unknown),
        }
    }
}

/// The past moment that a form gives in the zone. Both blank mean now.
pub fn moment(date: &str, time: &str, zone: Tz, now: DateTime<Utc>) -> Result<DateTime<Utc>> {
    let refuse = |why: String| Error::in_field("time", why);
    let refuse_date = |why: String| Error::in_field("date", why);
    let today = now.with_timezone(&zone).date_naive();
    let day: NaiveDate = match date.trim() {
        "" => today,
        date => {
            date.parse().map_err(|_| refuse_date(format!("{date:?} is no date: write it as 2026-01-31")))?
        }
    };
    if day > today {
        return Err(refuse_date(format!("that day is still to come in {zone}")));
    }
    let at = match time.trim() {
        "" if day == today => now,
        "" => {
            return Err(refuse(format!(
                "give the time on {day} too, or 23:59 if you do not know it: \
                     it decides which of that day's failures came afterwards"
            )));
        }
        time => {
            let time: NaiveTime =
                time.parse().map_err(|_| refuse(format!("{time:?} is no time: write it as 14:05")))?;
            match day.and_time(time).and_local_timezone(zone) {
                MappedLocalTime::Single(at) => at.to_utc(),
                _ => {
                    return Err(refuse(format!(
                        "clocks in {zone} changed at {time} on {day}: give a time before or after"
                    )));
                }
            }
        }
    };
    if at > now { Err(refuse(format!("that time is still to come in {zone}"))) } else { Ok(at) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moment(date: &str, time: &str) -> String {
        let at =
            super::moment(date, time, chrono_tz::Europe::Zurich, "2025-12-01T12:30:00Z".parse().unwrap());
        at.map_or_else(|error| error.to_string(), |at| at.to_string())
    }

    #[test]
    fn times_are_the_cluster_s() {
        assert_eq!(moment("", ""), "2025-12-01 12:30:00 UTC");
        assert_eq!(moment("2025-12-01", ""), "2025-12-01 12:30:00 UTC");
        assert_eq!(moment("", "09:00"), "2025-12-01 08:00:00 UTC");
        assert_eq!(moment("2025-08-24", "14:05"), "2025-08-24 12:05:00 UTC");
    }

    #[test]
    fn what_is_no_single_past_moment_is_refused() {
        assert!(moment("2025-10-26", "02:30").starts_with("`time`: clocks in Europe/Zurich changed"));
        assert!(moment("2025-08-24", "").starts_with("`time`: give the time on 2025-08-24"));
        assert!(moment("2025-12-02", "").contains("still to come"));
        assert!(moment("24/8", "").contains("no date"));
        assert!(moment("", "noon").contains("no time"));
    }

    #[test]
    fn a_dot_between_two_nodes_is_told_from_a_domain() {
        let is_one = |name: &str| check_is_one_name(&name.parse().unwrap()).is_ok();
        for name in ["nid00034.nid00035", "n9.N10.n11", "34.35", "c0-0c0s1n2.c0-0c0s1n3", "n1.n2."] {
            assert!(!is_one(name), "{name}");
        }
        for name in ["n1", "n1.", "n1.dc2", "n1.n2.example.org", "10.0.0.7", "login.login"] {
            assert!(is_one(name), "{name}");
        }
    }
}
