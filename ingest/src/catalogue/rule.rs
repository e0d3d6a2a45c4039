//! What a rule says about a family of messages.

use serde::{Deserialize, Serialize};
use strum::Display;

use super::pattern::Pattern;
use crate::blame::CausedBy;
use crate::diagnosis::Domain;
use crate::job::JobState;

const SIGKILL_SIGNATURE: &str = "killed";

/// The part that a message plays in a failure. When several rules match a line, the first kind wins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// Looks alarming and is harmless.
    Noise,
    /// A fault of the machine, or a kill by it, which explains other errors wherever it is printed.
    Fault,
    /// An error that ends a process.
    #[default]
    Error,
    /// A crash by a signal such as SIGSEGV.
    Signal,
    /// The scheduler or a person ended the job.
    Stop,
    /// What a process sees when another has died.
    Symptom,
    /// A process gave up, and said why elsewhere.
    Abort,
    /// A launcher's report that a process failed.
    Exit,
    /// A node would not let the job end.
    Holdout,
    /// An error that jobs often survive.
    Warning,
    /// A tool's or a scheduler's report that the job failed, which may stand anywhere in its output.
    Verdict,
    /// Teardown after a failure.
    Fallout,
    /// The program's own word that it finished.
    Success,
    /// Says where ranks run.
    Hint,
}

impl Kind {
    /// Whether a message of this kind tells of trouble.
    pub(crate) fn is_trouble(self) -> bool {
        !matches!(self, Self::Noise | Self::Success | Self::Hint)
    }

    /// Whether it reports the death of a process.
    pub(crate) fn is_death(self) -> bool {
        matches!(self, Self::Signal | Self::Abort | Self::Exit)
    }
}

/// Whose node is the origin of a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Blames {
    /// The host or rank that it names, or else the process that printed it.
    #[default]
    Reporter,
    /// The peer that it names.
    Peer,
    /// The ranks that did not print it.
    Silent,
    Nobody,
}

/// One family of messages.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Its name, which is also its signature unless it declares one.
    pub id: String,
    /// A few words for a list.
    #[serde(default)]
    pub title: String,
    /// The part that its messages play.
    #[serde(default)]
    pub kind: Kind,
    /// Whose problem they are; none for messages that tell of no trouble.
    pub domain: Option<Domain>,
    /// Whose problem they are when one node of several meets them.
    pub(crate) domain_on_one_node: Option<Domain>,
    /// What can bring them about, if not what is usual for the domain.
    pub(super) caused_by: Option<CausedBy>,
    /// What to do about them.
    pub advice: Option<String>,
    /// The file that defines it.
    #[serde(skip)]
    pub file: String,
    /// The line of that file where it starts.
    #[serde(skip)]
    pub line: usize,
    #[serde(skip)]
    pub(super) builtin: bool,
    pub(crate) signature: Option<String>,
    #[serde(default)]
    pub(crate) phrases: Vec<String>,
    pub(crate) pattern: Option<Pattern>,
    pub(crate) unless: Option<Pattern>,
    #[serde(default)]
    pub(crate) blames: Blames,
    #[serde(default)]
    pub(crate) generic: bool,
    #[serde(default)]
    pub(crate) wraps: bool,
    #[serde(default)]
    pub(crate) routine: bool,
    #[serde(default)]
    pub(crate) undermines: bool,
    #[serde(default)]
    pub(crate) teardown: bool,
    /// Another way to give a `fallout` rule the kind `verdict`.
    #[serde(default)]
    pub(super) foreword: bool,
    #[serde(default)]
    pub(crate) priority: i8,
    #[serde(default)]
    pub(crate) before: u8,
    #[serde(default)]
    pub(crate) after: u8,
    #[serde(default)]
    pub(crate) excuses: u8,
    #[serde(default)]
    pub(crate) states: Vec<JobState>,
    #[serde(default)]
    pub(crate) disabled: bool,
    #[serde(default)]
    pub(crate) examples: Vec<String>,
    #[serde(default)]
    pub(crate) counterexamples: Vec<String>,
}

impl Rule {
    /// What its signatures' ids start with.
    pub(crate) fn key(&self) -> &str {
        self.signature.as_deref().unwrap_or(&self.id)
    }

    pub(crate) fn caused_by(&self) -> CausedBy {
        self.caused_by.unwrap_or_else(|| CausedBy::usual(self.domain.unwrap_or_default()))
    }

    /// Whether it reports a death by SIGKILL, which every launcher words differently.
    pub(crate) fn is_kill(&self) -> bool {
        self.key() == SIGKILL_SIGNATURE
    }

    /// Whether its pattern reads on into the lines that follow.
    pub(crate) fn spans_lines(&self) -> bool {
        self.pattern.as_ref().is_some_and(Pattern::spans_lines)
    }

    /// What is wrong with it, short of compiling its patterns.
    pub(super) fn mistake(&self) -> Option<String> {
        let described = !self.title.is_empty() && self.domain.is_some() && self.advice.is_some();
        if let Some(mistake) = id_mistake(&self.id, self.key()) {
            Some(mistake)
        } else if self.disabled {
            None
        } else if let Some(mistake) = phrase_mistake(&self.phrases) {
            Some(mistake)
        } else if self.phrases.is_empty() && self.states.is_empty() {
            Some("it needs `phrases`".into())
        } else if self.kind.is_trouble() && !described {
            Some("it needs a `title`, a `domain` and `advice`".into())
        } else if self.title.contains('\0') || self.advice.as_ref().is_some_and(|text| text.contains('\0')) {
            Some("its title or advice holds a NUL".into())
        } else if self.examples.is_empty() && !self.phrases.is_empty() {
            Some("it needs `examples`".into())
        } else if self.after == 0 && self.spans_lines() {
            Some(r"a pattern with \n needs `after`".into())
        } else {
            None
        }
    }
}

pub(super) fn id_mistake(id: &str, signature: &str) -> Option<String> {
    let is_key = |key: &str| {
        (1..=64).contains(&key.len()) && key.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    (!is_key(id) || !is_key(signature))
        .then(|| "an id or signature takes up to 64 lower-case letters, digits and hyphens".into())
}

pub(super) fn phrase_mistake(phrases: &[String]) -> Option<String> {
    let (min, max) = (super::MIN_PHRASE, super::MAX_PHRASE);
    let unfit = |phrase: &&String| !(min..=max).contains(&phrase.len()) || phrase.contains(['\n', '\r']);
    let phrase = phrases.iter().find(unfit)?;
    Some(format!("the phrase {phrase:?} must be one line of {min} to {max} bytes"))
}
