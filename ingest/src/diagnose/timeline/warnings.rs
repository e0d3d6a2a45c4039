//! When an error that jobs often survive is the cause: it stands by a failure, or at the end of the log.

use super::{Lead, NEAR, Pick, Reason, TOGETHER, Timeline};
use crate::catalogue::{Blames, Kind};
use crate::diagnosis::Domain;

impl<'a> Timeline<'a> {
    /// The warning that says why a process died, or why others lost it.
    pub(super) fn warning_behind(&self, failure: &Lead) -> Option<Lead<'a>> {
        // A crash needs no explaining, so a warning must stand closer to it.
        let reach = if failure.kind == Kind::Signal { TOGETHER } else { NEAR };
        self.warning_before(failure.line, reach, |warning| can_explain(warning, failure))
            .or_else(|| self.warning_just_after(failure))
    }

    /// The output ends at a verdict or where teardown starts, if there is one.
    pub(super) fn last_warning(&self) -> Option<Pick<'a>> {
        let first = |kind| self.open.iter().find(|lead| lead.kind == kind).map(|lead| lead.line);
        let ended_badly = self.failed || first(Kind::Fallout).is_some();
        let telling =
            |lead: &Lead| lead.kind == Kind::Warning && !lead.softened && (ended_badly || !lead.outlived);
        let mut ends =
            first(Kind::Verdict).into_iter().chain([first(Kind::Fallout).unwrap_or(self.evidence.lines)]);
        let warning = ends.find_map(|end| self.warning_before(end, NEAR, telling))?;
        Some(Pick::of(warning, Reason::FinalWarning))
    }

    /// Of those still printed within `reach` of `line`, the first, unless another says more. A verdict that
    /// says what failed serves as one.
    fn warning_before(&self, line: u64, reach: u64, eligible: impl Fn(&Lead) -> bool) -> Option<Lead<'a>> {
        let warns = |lead: &Lead| {
            lead.kind == Kind::Warning || lead.kind == Kind::Verdict && lead.domain() != Domain::Unknown
        };
        let near = |lead: &Lead| lead.line <= line && lead.last_line.max(lead.text_end()) + reach >= line;
        let warnings = self.open.iter().copied().filter(warns).filter(near).filter(eligible);
        warnings.min_by_key(|lead| (lead.softened || lead.outlived, lead.is_generic()))
    }

    /// What follows a launcher's report may be the next command's, unless a rule knows it.
    fn warning_just_after(&self, death: &Lead) -> Option<Lead<'a>> {
        let is_own = |next: &Lead| match death.kind {
            Kind::Abort => true,
            Kind::Exit => !death.is_kill() && !next.is_generic() && !next.of_script,
            _ => false,
        };
        let explains = |next: &Lead| {
            let just_after = (death.line..death.line + TOGETHER).contains(&next.line);
            next.kind == Kind::Warning && !next.softened && just_after && is_own(next)
        };
        self.open.iter().copied().find(|next| death.last_words.is_none() && explains(next))
    }
}

/// The more a failure says for itself, the more a warning must say to be its reason.
fn can_explain(warning: &Lead, failure: &Lead) -> bool {
    let is_known = !warning.is_generic();
    // A script, or a program that says so, goes on without what it could not find.
    let did_without = warning.domain() == Domain::Setup && (warning.softened || warning.of_script);
    match failure.kind {
        _ if warning.kind == Kind::Verdict => failure.kind == Kind::Exit && !failure.is_kill(),
        Kind::Exit => !warning.softened || is_known && !did_without,
        Kind::Abort => (!warning.softened || is_known) && (!did_without || warning.undermines()),
        Kind::Signal => !warning.softened && !did_without,
        Kind::Symptom => !warning.softened && is_known,
        _ if warning.softened || !is_known => false,
        _ if warning.undermines() => {
            failure.is_wrapper() || failure.domain() == Domain::Setup && failure.blames() != Blames::Nobody
        }
        // An exception says enough, unless the system had just refused the program something.
        _ => {
            let refused = matches!(warning.domain(), Domain::Storage | Domain::Limit | Domain::Node);
            failure.is_wrapper() && refused && !warning.outlived
        }
    }
}
