//! The lines that cannot be the cause, whatever else the log holds.

use super::{FAR, LATE, Lead, NEAR, TOGETHER, Timeline};
use crate::catalogue::{Blames, Kind};
use crate::diagnosis::Domain;

type Ground<'a> = (&'static str, fn(&Timeline<'a>, &Lead) -> bool);

impl<'a> Timeline<'a> {
    const SET_ASIDE: [Ground<'a>; 6] = [
        ("the job had been stopped", Self::follows_stop),
        ("it is the launcher's clean-up", Self::is_clean_up),
        ("the program then reported success", Self::precedes_success),
        ("the program had finished", Self::follows_success),
        ("it was only logged, and the job went on", Self::was_handled),
        ("the job worked on, and ended for another reason", Self::ended_much_later),
    ];

    pub(super) fn why_set_aside(&self, lead: &Lead) -> Option<&'static str> {
        Self::SET_ASIDE.into_iter().find_map(|(why, holds)| holds(self, lead).then_some(why))
    }

    /// Teardown can start before the scheduler says why.
    fn follows_stop(&self, lead: &Lead) -> bool {
        self.first(Kind::Stop).is_some_and(|stop| {
            lead.kind != Kind::Stop && lead.line > self.teardown_before(stop.line).unwrap_or(stop.line)
        })
    }

    fn is_clean_up(&self, lead: &Lead) -> bool {
        lead.may_be_teardown() && self.teardown_before(lead.line).is_some()
    }

    fn precedes_success(&self, lead: &Lead) -> bool {
        let Some(success) = self.success().filter(|&success| lead.last_line < success) else { return false };
        let is_fatal = |end: &Lead| end.kind.is_death() && (lead.line..success).contains(&end.line);
        match lead.kind {
            Kind::Error => !self.failed,
            Kind::Symptom | Kind::Warning => !self.all.iter().any(is_fatal),
            _ => false,
        }
    }

    fn follows_success(&self, lead: &Lead) -> bool {
        let mild = lead.logged || matches!(lead.kind, Kind::Symptom | Kind::Warning | Kind::Fallout);
        mild && !self.failed && self.success().is_some() && lead.kind != Kind::Fault
    }

    /// A peer that is lost or a request that is refused stays so, however calmly it is told.
    fn was_handled(&self, lead: &Lead) -> bool {
        let recoverable = lead.kind == Kind::Symptom || lead.blames() == Blames::Reporter;
        let went_on = lead.outlived && lead.last_line + TOGETHER <= self.evidence.lines;
        let is_calm = |next: &Lead| next.logged || next.kind == Kind::Warning || !next.kind.is_trouble();
        lead.logged && recoverable && went_on && !self.failed && self.after(lead).all(is_calm)
    }

    /// An abort or a failed exit may be this error's own, reported late.
    fn ended_much_later(&self, lead: &Lead) -> bool {
        let catchable =
            lead.kind == Kind::Symptom || lead.kind == Kind::Error && lead.domain() != Domain::Node;
        let ends_job = |next: &&Lead| match next.kind {
            Kind::Error => !next.is_from_victim() && !next.is_like(lead) && next.line > lead.last_line + LATE,
            kind => kind.is_death() || kind == Kind::Stop,
        };
        let Some(end) = self.after(lead).find(ends_job) else { return false };
        // Other clues bring their backtraces, which are no sign of work.
        let between = self.after(lead).filter(|next| next.line < end.line && next.kind != Kind::Warning);
        let backtraces = (self.evidence.dropped + between.map(|next| next.count).sum::<u64>()) * NEAR;
        catchable
            && !matches!(end.kind, Kind::Abort | Kind::Exit)
            && end.line > lead.last_line + FAR + backtraces
    }

    fn after(&self, lead: &Lead) -> impl Iterator<Item = &Lead<'a>> {
        let line = lead.line;
        self.all.iter().filter(move |next| next.line > line)
    }

    fn success(&self) -> Option<u64> {
        self.all.iter().filter(|lead| lead.kind == Kind::Success).map(|lead| lead.last_line).max()
    }

    fn teardown_before(&self, line: u64) -> Option<u64> {
        let mut teardown = self.all.iter().filter(|lead| lead.kind == Kind::Fallout).map(|lead| lead.line);
        teardown.find(|start| (line.saturating_sub(FAR)..line).contains(start))
    }
}
