//! The first error or death is the cause, unless a later line is the reason for it.

use itertools::Itertools;

use super::{LATE, Lead, Pick, Reason, TOGETHER, Timeline};
use crate::catalogue::Kind;
use crate::diagnosis::Domain;
use crate::nodes::NodeName;

/// Why a line gives way, and whether that holds for an earlier line and a later one.
type Exception = (&'static str, fn(&Lead, &Lead) -> bool);

const GIVES_WAY: [Exception; 6] = [
    ("another process's own failure explains a lost peer", explains_lost_peer),
    ("an error says why a process gave up", explains_death),
    ("held-back output says why a process exited", explains_bare_exit),
    ("a known error printed with a crash explains it", explains_crash),
    ("a crash or abort says more than an exit", says_how_it_died),
    ("any other death says more than a kill", says_more_than_kill),
];

impl<'a> Timeline<'a> {
    pub(super) fn first_failure(&self) -> Option<Pick<'a>> {
        let is_failure =
            |lead: &Lead| matches!(lead.kind, Kind::Error | Kind::Symptom) || lead.kind.is_death();
        let mut failures = self.open.iter().copied().filter(is_failure);
        let (mut lead, mut gave_way) = (failures.next()?, Vec::new());
        for later in failures {
            if let Some((why, _)) = GIVES_WAY.into_iter().find(|(_, holds)| holds(&lead, &later))
                && !self.is_settled(&lead, &later)
            {
                gave_way.push((std::mem::replace(&mut lead, later), why));
            }
        }
        if let Some(death) = self.lost_peer(&lead) {
            gave_way.push((std::mem::replace(&mut lead, death), "the peer that it lost died suddenly"));
        }
        if let Some(warning) = self.warning_behind(&lead) {
            gave_way.push((lead, "a warning printed with it says why"));
            return Some(Pick { lead: warning, reason: Reason::WarningBeforeDeath, gave_way });
        }
        let reason = match lead.kind {
            Kind::Error if lead.is_from_victim() => Reason::VictimsError,
            Kind::Error => Reason::FirstError,
            Kind::Signal => Reason::Crash,
            Kind::Symptom => Reason::Symptom,
            _ if lead.last_words.is_some() => Reason::LastWords,
            Kind::Abort => Reason::Abort,
            _ => Reason::Exit,
        };
        Some(Pick { lead, reason, gave_way })
    }

    /// Once a known warning explains a death, what a wrapper script says afterwards is no news.
    fn is_settled(&self, death: &Lead, later: &Lead) -> bool {
        let is_wrappers = later.is_generic() || later.of_script || later.line > death.last_line + LATE;
        let is_explained = || self.warning_behind(death).is_some_and(|warning| !warning.is_generic());
        death.kind.is_death() && is_wrappers && is_explained()
    }

    /// A launcher reports a death after the peers have noticed it. If the first to die was killed, or
    /// crashed, on one host that complained of nothing, it is the peer that was lost.
    fn lost_peer(&self, victim: &Lead) -> Option<Lead<'a>> {
        let first = self.open.iter().find(|lead| lead.kind.is_death())?;
        let hosts = |lead: &Lead<'a>| lead.clue.sites.iter().filter_map(|site| site.by.host.as_ref());
        let host = hosts(first).map(NodeName::stem).all_equal_value().ok()?;
        let mut complainers =
            self.open.iter().filter(|lead| lead.is_from_victim()).flat_map(hosts).peekable();
        // A launcher that cleans up kills many, and a victim may crash of its own error.
        let sudden = first.is_kill() && !(first.may_be_teardown() && (first.ranks > 1 || first.count > 1))
            || first.kind == Kind::Signal && complainers.peek().is_some();
        let just_after = (victim.line..victim.last_line + LATE).contains(&first.line);
        let elsewhere = complainers.all(|complainer| complainer.stem() != host);
        let unexplained = victim.is_from_victim() && victim.domain() != Domain::Node;
        (unexplained && sudden && just_after && elsewhere).then_some(*first)
    }
}

fn explains_lost_peer(earlier: &Lead, later: &Lead) -> bool {
    match earlier.kind {
        Kind::Symptom => {
            matches!(later.kind, Kind::Error | Kind::Signal) && !is_failed_start_of(earlier, later)
        }
        Kind::Error if earlier.is_from_victim() => {
            is_own_error(later) && !later.is_generic() && within(LATE, earlier, later)
        }
        _ => false,
    }
}

/// A process that cannot reach its peers then says that it could not be set up.
fn is_failed_start_of(symptom: &Lead, later: &Lead) -> bool {
    let complained = |rank| symptom.sites.iter().any(|site| site.by.ranks == Some(rank));
    let mut ranks = later.sites.iter().filter_map(|site| site.by.ranks).peekable();
    later.kind == Kind::Error
        && later.domain() == Domain::Setup
        && ranks.peek().is_some()
        && ranks.all(complained)
}

/// A lost node also explains an exit that names no process.
fn explains_death(earlier: &Lead, later: &Lead) -> bool {
    let node_lost = later.kind == Kind::Error && later.domain() == Domain::Node && earlier.sites.is_empty();
    matches!(earlier.kind, Kind::Abort | Kind::Exit)
        && (is_own_error(later) || node_lost)
        && within(LATE, earlier, later)
}

fn explains_bare_exit(earlier: &Lead, later: &Lead) -> bool {
    let says_nothing = earlier.domain() == Domain::Unknown && earlier.last_words.is_none();
    earlier.kind == Kind::Exit && says_nothing && !earlier.is_kill() && is_own_error(later)
}

fn explains_crash(earlier: &Lead, later: &Lead) -> bool {
    let can_explain = match later.domain() {
        // The program had started, so this is the next command's.
        Domain::Setup => false,
        // Long after the first of many crashes, it is more of the same damage.
        Domain::Application => later.line <= earlier.line + LATE,
        _ => true,
    };
    let is_known = is_own_error(later) && !later.is_generic();
    earlier.kind == Kind::Signal && is_known && can_explain && within(TOGETHER, earlier, later)
}

fn says_how_it_died(earlier: &Lead, later: &Lead) -> bool {
    earlier.kind == Kind::Exit
        && matches!(later.kind, Kind::Signal | Kind::Abort)
        && within(LATE, earlier, later)
}

fn says_more_than_kill(earlier: &Lead, later: &Lead) -> bool {
    earlier.may_be_teardown()
        && later.kind == Kind::Exit
        && !later.may_be_teardown()
        && within(TOGETHER, earlier, later)
}

fn is_own_error(lead: &Lead) -> bool {
    lead.kind == Kind::Error && !lead.is_from_victim()
}

fn within(lines: u64, earlier: &Lead, later: &Lead) -> bool {
    later.line <= earlier.last_line + lines
}
