//! What the scheduler's state adds. It refines a log that says little, and never overrules a crash.

use super::cause::{Choice, Reason};
use super::{Account, Run, signature};
use crate::catalogue::{Kind, Rule};
use crate::diagnosis::{Cause, Domain, Signature};
use crate::job::{JobState, exit_code_meaning};

/// A state that says more than the logs.
#[derive(Clone, Copy)]
pub(super) struct Ruling<'a> {
    state: JobState,
    pub rule: Option<&'a Rule>,
}

pub(super) fn ruling<'a>(run: &Run<'a>, choice: Option<&Choice>) -> Option<Ruling<'a>> {
    let state = state_of(run)?;
    let ruling = Ruling { state, rule: run.catalogue.rule_for(state) };
    choice.is_none_or(|choice| ruling.says_more_than(choice)).then_some(ruling)
}

/// The state if it is a failure. Without one, an exit code will do.
fn state_of(run: &Run) -> Option<JobState> {
    let by_code = run.facts.exit_code.filter(|&code| code != 0).map(|_| JobState::Failed);
    run.facts.state.or(by_code).filter(|state| state.is_failure())
}

impl Ruling<'_> {
    fn says_more_than(self, &Choice { lead, reason, .. }: &Choice) -> bool {
        let cancelled = lead.domain() == Domain::Cancelled;
        match self.rule.map(|rule| rule.kind) {
            _ if lead.rule.zip(self.rule).is_some_and(|(a, b)| a.key() == b.key()) => false,
            // The processes of a dead node or a full one die without a word, and the others only notice.
            Some(Kind::Fault) => {
                reason >= Reason::VictimsError || lead.is_generic() && lead.kind == Kind::Warning
            }
            Some(Kind::Stop) if reason == Reason::Stop => cancelled && self.state != JobState::Cancelled,
            Some(Kind::Stop) => {
                matches!(reason, Reason::FinalWarning | Reason::Verdict | Reason::Teardown)
                    || reason == Reason::Exit && lead.may_be_teardown()
            }
            // A step is also cancelled when one of its tasks fails.
            _ => reason == Reason::Teardown && cancelled,
        }
    }

    pub fn account(self, run: &Run) -> Account {
        let text = match run.facts.exit_code.filter(|&code| code != 0) {
            _ if run.facts.never_started => {
                format!("The scheduler reports {} before the job had started.", self.state)
            }
            Some(code) => {
                let meaning =
                    exit_code_meaning(code).map(|meaning| format!(" ({meaning})")).unwrap_or_default();
                format!("The scheduler reports {}, with exit code {code}{meaning}.", self.state)
            }
            None => format!("The scheduler reports {}.", self.state),
        };
        let unruled = || Signature {
            id: self.state.as_str().to_ascii_lowercase().replace('_', "-"),
            title: self.state.to_string(),
            ..Signature::default()
        };
        Account {
            cause: Cause {
                domain: self.rule.and_then(|rule| rule.domain).unwrap_or_default(),
                caused_by: self.rule.map(Rule::caused_by).unwrap_or_default(),
                text,
                ..Cause::default()
            },
            signature: self.rule.map_or_else(unruled, |rule| signature::of_rule(run.catalogue, rule, "", "")),
            why: if run.logs.is_empty() {
                "There is no log, so the scheduler's state is all there is."
            } else {
                "The scheduler's state says more than anything in the log."
            },
        }
    }
}
