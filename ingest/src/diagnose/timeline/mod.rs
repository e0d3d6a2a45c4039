//! Finds the line of one log that started the cascade. Lines are set aside, and then the first of
//! [`Timeline::STEPS`] that finds one decides. `docs/rules.md` gives the outline.

mod first_failure;
mod set_aside;
mod warnings;

use itertools::Itertools;

use super::cause::{Choice, Reason};
use super::{Lead, Run};
use crate::catalogue::Kind;
use crate::diagnosis::Domain;
use crate::evidence::Evidence;

/// Lines this close are printed together, in no reliable order.
const TOGETHER: u64 = 10;
/// A message and its backtrace take up to this many lines.
const NEAR: u64 = 40;
/// Buffered output can arrive this many lines after the report of its process's death.
pub(super) const LATE: u64 = 80;
/// Lines further apart than this belong to different events.
const FAR: u64 = 500;

pub(super) struct Timeline<'a> {
    all: Vec<Lead<'a>>,
    /// The trouble that was not set aside.
    open: Vec<Lead<'a>>,
    evidence: &'a Evidence,
    failed: bool,
}

/// A line that a step found, with those that it tried first and why each gave way.
struct Pick<'a> {
    lead: Lead<'a>,
    reason: Reason,
    gave_way: Vec<(Lead<'a>, &'static str)>,
}

type Step<'a> = (&'static str, fn(&Timeline<'a>) -> Option<Pick<'a>>);

impl<'a> Timeline<'a> {
    const STEPS: [Step<'a>; 6] = [
        ("fault", Self::fault),
        ("first failure", Self::first_failure),
        ("stop", Self::stop),
        ("last warning", Self::last_warning),
        ("holdout", Self::holdout),
        ("ending", Self::ending),
    ];

    /// `failed` says that a death, a verdict or the scheduler shows the run to have failed.
    pub fn new(run: &Run<'a>, log: usize, failed: bool) -> Self {
        let all = run.leads_of(log).collect_vec();
        let whole = Self { all, open: Vec::new(), evidence: run.logs[log].1, failed };
        let counts = |lead: &Lead| lead.kind.is_trouble() && whole.why_set_aside(lead).is_none();
        Self { open: whole.all.iter().copied().filter(counts).collect(), ..whole }
    }

    pub fn choose(&self) -> Option<Choice<'a>> {
        let (_, Pick { lead, reason, .. }) = self.decide()?;
        let inner = self.inside(lead);
        Some(Choice { lead: inner.unwrap_or(lead), reason, wrapper: inner.map(|_| lead) })
    }

    /// What became of each line that tells of trouble, in words.
    pub fn outcomes(&self) -> Vec<(Lead<'a>, String)> {
        let (decision, choice) = (self.decide(), self.choose());
        let outcome = |lead: &Lead| {
            let Some(((step, pick), choice)) = decision.as_ref().zip(choice) else {
                return self.why_passed_over(lead, None);
            };
            if lead.is(&choice.lead) {
                format!("Chosen by the step \"{step}\". {}", choice.reason.sentence())
            } else if lead.is(&pick.lead) {
                "Gives way: it wraps the chosen line.".into()
            } else if let Some((_, why)) = pick.gave_way.iter().find(|(earlier, _)| lead.is(earlier)) {
                format!("Gives way: {why}.")
            } else {
                self.why_passed_over(lead, Some(&choice.lead))
            }
        };
        self.all.iter().filter(|lead| lead.kind.is_trouble()).map(|lead| (*lead, outcome(lead))).collect()
    }

    fn why_passed_over(&self, lead: &Lead, chosen: Option<&Lead>) -> String {
        match (self.why_set_aside(lead), chosen) {
            (Some(why), _) => format!("Set aside: {why}."),
            _ if lead.softened => "Passed over: it is marked as a mere warning.".into(),
            (_, Some(chosen)) if chosen.line < lead.line => {
                "Passed over: it follows the chosen line, and does not explain it.".into()
            }
            _ if lead.kind == Kind::Warning && lead.outlived => {
                "Passed over: jobs live through it, or this one did.".into()
            }
            (_, Some(_)) => "Passed over: the chosen line says more.".into(),
            (_, None) => "Passed over: no failure follows it, and the log does not end there.".into(),
        }
    }

    /// The name of the step that decides, and what it found.
    fn decide(&self) -> Option<(&'static str, Pick<'a>)> {
        Self::STEPS.into_iter().find_map(|(name, step)| Some((name, step(self)?)))
    }

    fn fault(&self) -> Option<Pick<'a>> {
        let faults = self.all.iter().filter(|lead| lead.kind == Kind::Fault);
        faults.min_by_key(|lead| lead.is_from_victim()).map(|&lead| Pick::of(lead, Reason::Fault))
    }

    fn stop(&self) -> Option<Pick<'a>> {
        self.first(Kind::Stop).map(|lead| Pick::of(lead, Reason::Stop))
    }

    fn holdout(&self) -> Option<Pick<'a>> {
        let holdout = self.first(Kind::Holdout)?;
        // With no node to name, it tells no more than teardown does.
        Some(Pick::of(holdout, if holdout.sites.is_empty() { Reason::Teardown } else { Reason::Holdout }))
    }

    fn ending(&self) -> Option<Pick<'a>> {
        let endings = self.open.iter().filter(|lead| matches!(lead.kind, Kind::Verdict | Kind::Fallout));
        let telling = endings.min_by_key(|lead| (lead.domain() == Domain::Unknown, lead.kind))?;
        Some(Pick::of(
            *telling,
            if telling.kind == Kind::Verdict { Reason::Verdict } else { Reason::Teardown },
        ))
    }

    fn first(&self, kind: Kind) -> Option<Lead<'a>> {
        self.all.iter().find(|lead| lead.kind == kind).copied()
    }

    /// The known error within the text of a wrapper.
    fn inside(&self, outer: Lead) -> Option<Lead<'a>> {
        if outer.rule.is_none() || !outer.is_wrapper() {
            return None;
        }
        let known = |inner: &Lead| {
            !inner.is_generic()
                && matches!(inner.kind, Kind::Error | Kind::Signal | Kind::Symptom | Kind::Warning)
        };
        let inner = self.all.iter().copied().filter(|inner| outer.encloses(inner)).filter(known);
        inner.min_by_key(|inner| (inner.is_wrapper(), inner.kind))
    }
}

impl<'a> Pick<'a> {
    fn of(lead: Lead<'a>, reason: Reason) -> Self {
        Self { lead, reason, gave_way: Vec::new() }
    }
}
