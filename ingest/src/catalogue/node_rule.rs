//! What a rule says about a family of lines in a node's log.

use std::collections::HashSet;
use std::fmt;
use std::sync::OnceLock;

use serde::Deserialize;

use super::pattern::{Fields, Pattern};
use super::{RuleError, rule};
use crate::diagnosis::Domain;
use crate::node_log::{Class, OTHER_PHRASES};
use crate::scan::filter::Filter;

/// One family of kernel or syslog messages.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeRule {
    /// Its name, which is also its signature unless it declares one.
    pub id: String,
    /// What its lines say of the node.
    #[serde(default)]
    pub class: Class,
    /// A few words for a list.
    #[serde(default)]
    pub title: String,
    /// Whose problem a run is that it ends.
    pub domain: Option<Domain>,
    /// What to do about it.
    pub advice: Option<String>,
    /// The file that defines it.
    #[serde(skip)]
    pub file: String,
    /// The line of that file where it starts.
    #[serde(skip)]
    pub line: usize,
    /// A sound node prints it too as it starts, as for a port that is not in use.
    #[serde(default)]
    pub routine_after_boot: bool,
    #[serde(skip)]
    pub(super) builtin: bool,
    signature: Option<String>,
    #[serde(default)]
    ends_jobs: bool,
    #[serde(default = "only_the_kernel")]
    programs: Vec<String>,
    /// A line must hold one, in either letter case.
    #[serde(default)]
    pub phrases: Vec<String>,
    pub(crate) pattern: Option<Pattern>,
    unless: Option<Pattern>,
    #[serde(default)]
    priority: i8,
    #[serde(default)]
    disabled: bool,
    #[serde(default)]
    examples: Vec<String>,
    #[serde(default)]
    counterexamples: Vec<String>,
}

fn only_the_kernel() -> Vec<String> {
    vec!["kernel".into()]
}

impl NodeRule {
    /// Whether one of its lines can be the cause of a run's failure.
    pub fn ends_jobs(&self) -> bool {
        self.ends_jobs || self.class == Class::Fault
    }

    /// What its signatures' ids start with.
    pub(crate) fn key(&self) -> &str {
        self.signature.as_deref().unwrap_or(&self.id)
    }

    /// Whether its lines are this program's to write.
    pub(crate) fn is_of(&self, program: &[u8]) -> bool {
        self.programs.iter().any(|own| match own.strip_suffix('*') {
            Some(start) => program.starts_with(start.as_bytes()),
            None => program == own.as_bytes(),
        })
    }

    fn fields<'t>(&self, message: &'t [u8]) -> Option<Fields<'t>> {
        let fields =
            self.pattern.as_ref().map_or(Some(Fields::default()), |pattern| pattern.fields(message))?;
        self.unless.as_ref().is_none_or(|unless| !unless.is_match(message)).then_some(fields)
    }

    pub(super) fn error(&self, message: impl fmt::Display) -> RuleError {
        let message = format!("node rule {}: {message}", self.id);
        RuleError { file: self.file.clone(), line: Some(self.line), message }
    }

    /// What is wrong with it, short of compiling its patterns.
    pub(super) fn mistake(&self) -> Option<String> {
        let needs = if let Some(mistake) = rule::id_mistake(&self.id, self.key()) {
            return Some(mistake);
        } else if self.disabled {
            return None;
        } else if self.phrases.is_empty() || self.examples.is_empty() {
            "it needs `phrases` and `examples`"
        } else if self.class != Class::Noise && self.title.is_empty() {
            "it needs a `title`"
        } else if self.class == Class::Noise && !self.title.is_empty() {
            "it needs a `class`, or no `title` if it is noise"
        } else if self.ends_jobs && matches!(self.class, Class::Warning | Class::Noise) {
            "a warning or noise ends no job"
        } else if self.ends_jobs() && (self.domain.is_none() || self.advice.is_none()) {
            "it needs a `domain` and `advice`"
        } else if self.title.contains('\0') || self.advice.as_ref().is_some_and(|text| text.contains('\0')) {
            "its title or advice holds a NUL"
        } else {
            return rule::phrase_mistake(&self.phrases);
        };
        Some(needs.into())
    }

    pub(super) fn pattern_error(&self) -> Option<RuleError> {
        [("pattern", &self.pattern), ("unless", &self.unless)].into_iter().find_map(|(name, pattern)| {
            pattern.as_ref()?.mistake().map(|mistake| self.error(format_args!("in `{name}`, {mistake}")))
        })
    }
}

/// The node rules in force, in the order in which they claim a line.
#[derive(Debug)]
pub(crate) struct NodeRules {
    pub all: Vec<NodeRule>,
    /// Most commands read no node's log, and need not build it.
    filter: OnceLock<Filter>,
}

impl NodeRules {
    /// Takes the site's rules first.
    pub(super) fn new(mut rules: Vec<NodeRule>) -> Result<Self, RuleError> {
        let mut seen = HashSet::new();
        if let Some(twin) = rules.iter().find(|rule| !seen.insert((&rule.id, rule.builtin))) {
            return Err(twin.error("another node rule has that id"));
        }
        let mut seen = HashSet::new();
        rules.retain(|rule| seen.insert(rule.id.clone()) && !rule.disabled);
        rules.sort_by_key(|rule| (-i16::from(rule.priority), rule.builtin));
        Ok(Self { all: rules, filter: OnceLock::new() })
    }

    pub fn filter(&self) -> &Filter {
        self.filter.get_or_init(|| {
            let own = self.all.iter().enumerate();
            let own =
                own.flat_map(|(index, rule)| rule.phrases.iter().map(move |text| (text.as_bytes(), index)));
            Filter::new(own.chain(OTHER_PHRASES.map(|text| (text.as_bytes(), self.all.len()))))
        })
    }

    /// The first rule that matches, with what it captured.
    pub fn claim<'t>(&self, message: &'t [u8]) -> Option<(&NodeRule, Fields<'t>)> {
        let mut candidates =
            self.filter().rules_in(message).into_iter().filter_map(|index| self.all.get(index));
        candidates.find_map(|rule| Some((rule, rule.fields(message)?)))
    }

    pub(super) fn check(&self, rule: &NodeRule) -> Vec<RuleError> {
        if let Some(error) = rule.pattern_error() {
            return vec![error];
        }
        let claimant = |example: &str| self.claim(example.as_bytes()).map(|(claimant, _)| &claimant.id);
        let missed = rule.examples.iter().filter_map(|example| match claimant(example) {
            Some(id) if *id == rule.id => None,
            Some(id) => Some(format!("the example {example:?} goes to {id}")),
            None => Some(format!("the example {example:?} holds none of the phrases, or does not match")),
        });
        let claimed = rule.counterexamples.iter().filter(|example| claimant(example) == Some(&rule.id));
        let claimed = claimed.map(|example| format!("the counterexample {example:?} matches"));
        missed.chain(claimed).map(|message| rule.error(message)).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::Catalogue;

    /// A process may give itself any name of 15 bytes, and the kernel prints it.
    #[test]
    fn no_name_of_a_process_reads_as_a_line_that_ends_jobs() {
        let catalogue = Catalogue::builtin();
        for rule in catalogue.node_rules().iter().filter(|rule| rule.ends_jobs()) {
            assert!(!rule.counterexamples.is_empty(), "{} has no counterexample", rule.id);
            for name in rule.examples.iter().chain(&rule.phrases).flat_map(|text| text.as_bytes().windows(15))
            {
                let line = [b"CPU: 3 PID: 7 Comm: ", name, b" Not tainted 6.1.0 #1"].concat();
                let claimant = catalogue.for_nodes().claim(&line).filter(|(rule, _)| rule.ends_jobs());
                assert!(claimant.is_none(), "{}", String::from_utf8_lossy(&line));
            }
        }
    }
}
