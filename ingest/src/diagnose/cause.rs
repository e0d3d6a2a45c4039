//! Picks the cause among the logs of a run, and says why.

use super::timeline::{LATE, Timeline};
use super::{Account, Lead, Run, signature};
use crate::catalogue::{Kind, Rule};
use crate::diagnosis::{Cause, Domain};
use crate::evidence::LastWords;
use crate::job::JobState;

/// Why a line won. Across logs, the first reason wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    Fault,
    FirstError,
    WarningBeforeDeath,
    Crash,
    VictimsError,
    LastWords,
    Abort,
    Symptom,
    FinalWarning,
    Exit,
    Stop,
    Holdout,
    Verdict,
    Teardown,
}

#[derive(Clone, Copy)]
pub(super) struct Choice<'a> {
    pub lead: Lead<'a>,
    pub reason: Reason,
    /// The message that `lead` was found inside.
    pub wrapper: Option<Lead<'a>>,
}

/// The timeline of each log.
pub(super) fn timelines<'a>(run: &Run<'a>) -> Vec<Timeline<'a>> {
    let shows_failure = |lead: Lead| lead.kind.is_death() || matches!(lead.kind, Kind::Stop | Kind::Verdict);
    let failed = run.leads().any(shows_failure) || run.facts.state.is_some_and(JobState::is_failure);
    (0..run.logs.len()).map(|log| Timeline::new(run, log, failed)).collect()
}

pub(super) fn choose<'a>(run: &Run<'a>) -> Option<Choice<'a>> {
    let stopped = run.leads().any(|lead| lead.kind == Kind::Stop);
    let ended_badly = stopped || run.leads().any(|lead| lead.kind.is_death());
    let completed = run.facts.state == Some(JobState::Completed) && !ended_badly;
    let credible = |choice: &Choice| match choice.reason {
        Reason::FinalWarning => !stopped && !completed,
        Reason::Symptom | Reason::Verdict | Reason::Teardown => !completed,
        _ => true,
    };
    let choices = timelines(run).into_iter().filter_map(|timeline| timeline.choose());
    choices.filter(credible).min_by_key(|choice| (choice.reason, choice.lead.is_generic()))
}

impl Choice<'_> {
    pub fn last_words(&self) -> Option<&LastWords> {
        if self.reason == Reason::LastWords { self.lead.last_words.as_ref() } else { None }
    }

    pub fn account(&self, run: &Run) -> Account {
        let Self { lead, reason, wrapper } = *self;
        let whole =
            wrapper.filter(|wrapper| wrapper.text.contains(lead.text.lines().next().unwrap_or_default()));
        let (line, text) = match (self.last_words(), whole.unwrap_or(lead)) {
            (Some(words), _) => (words.line, words.text.clone()),
            (None, printed) => (printed.text_line(), printed.text.clone()),
        };
        // A backtrace is often printed with the abort that follows the message.
        let soon_after = lead.line..lead.line + LATE;
        let abort =
            run.leads_of(lead.log).find(|next| next.kind.is_death() && soon_after.contains(&next.line));
        let sources = [Some(lead), wrapper, abort].into_iter().flatten();
        let spoke = reason == Reason::LastWords && lead.domain() == Domain::Unknown;
        let cause = Cause {
            file: Some(run.file_name(lead.log)),
            line: Some(line),
            in_node_log: false,
            unproven: false,
            domain: if spoke { Domain::Application } else { lead.domain() },
            caused_by: lead.rule.map(Rule::caused_by).unwrap_or_default(),
            text,
            source_location: sources.clone().find_map(|source| source.location.clone()),
            frames: sources
                .map(|source| source.frames.clone())
                .find(|frames| !frames.is_empty())
                .unwrap_or_default(),
        };
        Account { signature: signature::of_cause(run.catalogue, self, &cause), cause, why: reason.sentence() }
    }
}

impl Reason {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::Fault => "It is a fault of the machine or a kill by it, which explains the other errors.",
            Self::FirstError => "It is the first error that ends a process.",
            Self::WarningBeforeDeath => {
                "It is the error printed as a process died, and no message says more."
            }
            Self::Crash => "It is the first crash, and no error message explains it.",
            Self::VictimsError => "It is the first error, and no process reports a failure of its own.",
            Self::LastWords => "No rule knows this line, but a process gave up just after it.",
            Self::Abort => "A process aborted without saying why.",
            Self::Symptom => "It usually follows from another failure, and the log shows none.",
            Self::Stop => "The job was ended from outside, and nothing had failed before.",
            Self::FinalWarning => "The job's output ends just after this error.",
            Self::Exit => "The launcher's report of a failed process is all that the log holds.",
            Self::Holdout => "A node would not let the job end, and nothing else failed.",
            Self::Verdict => "It reports that the job failed, and no error says why.",
            Self::Teardown => "The log shows only teardown, not what set it off.",
        }
    }
}
