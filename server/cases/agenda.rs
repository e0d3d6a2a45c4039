//! The morning meeting: every finding and every case that is not closed, each once, with its next step.

use std::cmp::Reverse;
use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;

use super::read::Case;
use super::steps::Move;
use super::{Relapse, Source, Stage};
use crate::assessments::Finding;
use crate::base::text::format::count;

/// Long enough to span a weekend.
const NEW_FOR: TimeDelta = TimeDelta::days(3);

/// In the order of the meeting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Topic {
    #[strum(to_string = "Back again")]
    Back,
    New,
    #[strum(to_string = "No owner")]
    Unowned,
    #[strum(to_string = "In hand")]
    InHand,
    #[strum(to_string = "Can return")]
    CanReturn,
    #[strum(to_string = "Out of service, longest first")]
    Out,
    #[strum(to_string = "On probation")]
    Probation,
    #[strum(to_string = "Closed, and still accused")]
    Closed,
}

/// It has a finding, a case, or both.
pub struct Item<'a> {
    pub topic: Topic,
    pub finding: Option<&'a Finding>,
    pub case: Option<&'a Case>,
}

/// The findings in their order, each with its case, and then the other cases. `now` ends the cluster's history.
pub fn items<'a>(findings: &[&'a Finding], cases: &'a [Case], now: DateTime<Utc>) -> Vec<Item<'a>> {
    let (listed, others): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.is_listed);
    let mut listed: HashMap<_, _> = listed.into_iter().map(|case| (case.hostlist.as_str(), case)).collect();
    let item = |finding, case: Option<&'a Case>| Item {
        topic: case.map_or(Topic::New, |case| case.topic(now)),
        finding,
        case,
    };
    let mut items = findings
        .iter()
        .map(|&finding| item(Some(finding), listed.remove(finding.hostlist.as_str())))
        .collect_vec();
    let others = listed.into_values().chain(others).sorted_by_key(|case| Reverse(case.id));
    items.extend(others.map(|case| item(None, Some(case))));
    items
}

pub fn sort_by_topic(items: &mut [Item<'_>]) {
    items.sort_by_key(|item| {
        (item.topic, item.case.and_then(|case| case.out_since).filter(|_| item.topic == Topic::Out))
    });
}

/// Those that are back again count too.
pub fn out_count(cases: &[Case]) -> usize {
    cases.iter().filter(|case| case.stage == Stage::Out).count()
}

impl Case {
    pub fn topic(&self, now: DateTime<Utc>) -> Topic {
        let is_old =
            self.source != Source::Staff && self.record.evidence.as_ref().is_some_and(|it| it.is_continuing);
        let is_new_drain = |relapse: Relapse| relapse.is_drain && now - relapse.at < NEW_FOR;
        match self.stage {
            Stage::Open if self.is_back => Topic::Back,
            Stage::Out if self.is_back && self.relapse().is_some_and(is_new_drain) => Topic::Back,
            Stage::Open if now - self.opened_at < NEW_FOR && !is_old => Topic::New,
            Stage::Open if self.owner.is_none() => Topic::Unowned,
            Stage::Open => Topic::InHand,
            Stage::Out => Topic::Out,
            Stage::Probation if self.can_return => Topic::CanReturn,
            Stage::Probation => Topic::Probation,
            Stage::Closed => Topic::Closed,
        }
    }

    /// Only an offender, or a node that staff themselves suspect, is offered for draining.
    pub fn next_move(&self) -> Option<Move> {
        let is_offender = self.is_listed && self.record.evidence.as_ref().is_some_and(|it| it.is_offender);
        match self.stage {
            Stage::Open | Stage::Probation if is_offender => Some(Move::Drained),
            Stage::Open | Stage::Out if self.owner.is_none() => Some(Move::Take),
            Stage::Open if self.source == Source::Staff => Some(Move::Drained),
            Stage::Open if self.is_listed || self.is_back => Some(Move::Repaired),
            Stage::Open => Some(Move::Close),
            // A repair would count maintenance, or a full disk, as a confirmed fault of the hardware.
            Stage::Out if self.source == Source::Event && !self.is_of_a_fault() => Some(Move::Returned),
            Stage::Out => Some(Move::Repaired),
            Stage::Probation if self.can_return => Some(Move::Returned),
            Stage::Probation | Stage::Closed => None,
        }
    }

    fn is_of_a_fault(&self) -> bool {
        self.record.evidence.is_some() || self.record.progress.is_hardware
    }

    /// Where it stands, in words that hold nothing that users or staff wrote.
    pub fn standing(&self) -> String {
        let left = self.probation.map_or(0.0, |probation| probation.hours_left());
        match self.stage {
            Stage::Open if self.is_back => "The same fault has come back.".into(),
            Stage::Open if self.source == Source::Incident => "It counts against no node.".into(),
            Stage::Open if self.is_listed => "It is in service.".into(),
            Stage::Open => "No finding stands against it now.".into(),
            Stage::Out => {
                let again = if self.is_back { "The same fault has come back. " } else { "" };
                format!("{again}Being out has cost {}.", count(self.node_hours_out, "node-hour"))
            }
            Stage::Probation if self.can_return => "It is repaired, and can return to service.".into(),
            Stage::Probation if self.is_listed => {
                "It is back in service, and its finding still stands.".into()
            }
            Stage::Probation => format!("It needs {} of clean jobs to tell.", count(left, "more hour")),
            Stage::Closed => format!("Closed as {}.", self.record.progress.outcome),
        }
    }
}
