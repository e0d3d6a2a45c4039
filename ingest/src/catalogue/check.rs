//! Runs the examples of every rule.

use itertools::Itertools;

use super::syntax::Syntax;
use super::{Catalogue, Rule, RuleError};
use crate::scan::rules_that_claim;

impl Catalogue {
    /// Every mistake: a pattern that does not compile, an example that its rule does not claim, or a
    /// counterexample that it does.
    pub fn check(&self) -> Vec<RuleError> {
        let in_rules = self.rules.iter().flat_map(|rule| self.check_rule(rule));
        let in_syntax = self.syntax.iter().flat_map(|set| &set.members).flat_map(check_syntax);
        let in_node_rules = self.node_rules().iter().flat_map(|rule| self.for_nodes.check(rule));
        in_rules
            .chain(in_syntax)
            .chain(in_node_rules)
            .sorted_by_key(|error| (error.file.clone(), error.line))
            .collect()
    }

    fn check_rule(&self, rule: &Rule) -> Vec<RuleError> {
        if let Some(error) = rule.pattern_error() {
            return vec![error];
        }
        let missed = rule.examples.iter().filter_map(|example| {
            let claimants = rules_that_claim(self, example.as_bytes());
            let reason = match claimants.iter().find(|(claimant, _)| claimant.id == rule.id) {
                // Rules may share a signature, or both be right to ignore a line.
                None if claimants.iter().any(|(other, _)| does_the_same(rule, other)) => return None,
                Some(&(_, kind)) if kind <= rule.kind => return None,
                Some(_) => "reads as a mere warning".to_owned(),
                None if !holds_phrase(rule, example) => "holds none of the phrases".to_owned(),
                None if claimants.is_empty() => "does not match, or reads as quoted code".to_owned(),
                None => {
                    format!("goes to {}", claimants.iter().map(|(other, _)| &other.id).unique().join(", "))
                }
            };
            Some(rule.error(format_args!("the example {example:?} {reason}")))
        });
        let claimed = rule.counterexamples.iter().filter(|example| {
            let claimants = rules_that_claim(self, example.as_bytes());
            claimants.iter().any(|&(claimant, kind)| claimant.id == rule.id && kind <= rule.kind)
        });
        let claimed =
            claimed.map(|example| rule.error(format_args!("the counterexample {example:?} matches")));
        missed.chain(claimed).collect()
    }
}

fn does_the_same(rule: &Rule, other: &Rule) -> bool {
    rule.kind == other.kind && (rule.key() == other.key() || rule.kind == super::Kind::Noise)
}

fn holds_phrase(rule: &Rule, example: &str) -> bool {
    let example = example.to_ascii_lowercase();
    rule.phrases.iter().any(|phrase| example.contains(&phrase.to_ascii_lowercase()))
}

fn check_syntax(syntax: &Syntax) -> Vec<RuleError> {
    if let Some(error) = syntax.pattern_error() {
        return vec![error];
    }
    let matches = |example: &&String| syntax.pattern.is_match(example.as_bytes());
    let missed = syntax.examples.iter().filter(|example| !matches(example));
    let claimed = syntax.counterexamples.iter().filter(matches);
    missed
        .map(|example| syntax.error(format_args!("the example {example:?} does not match")))
        .chain(claimed.map(|example| syntax.error(format_args!("the counterexample {example:?} matches"))))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::Kind;
    use crate::diagnosis::Domain;

    /// A rule that matches too much here puts a healthy node under suspicion.
    #[test]
    fn a_rule_that_can_accuse_a_node_has_a_counterexample() {
        let names_a_node = |rule: &Rule| {
            let source = rule.pattern.as_ref().map(|pattern| pattern.expanded()).unwrap_or_default();
            [".host>", ".nid>", ".peer"].iter().any(|field| source.contains(field))
        };
        let can_accuse = |rule: &&Rule| {
            let has_origin =
                rule.kind.is_trouble() && !matches!(rule.kind, Kind::Stop | Kind::Verdict | Kind::Fallout);
            has_origin && (rule.domain == Some(Domain::Node) || names_a_node(rule))
        };
        let catalogue = Catalogue::builtin();
        let (bare, guarded): (Vec<_>, Vec<_>) =
            catalogue.rules().iter().filter(can_accuse).partition(|rule| rule.counterexamples.is_empty());
        assert_eq!(bare.iter().map(|rule| &rule.id).join(" "), "");
        assert!(guarded.iter().any(|rule| rule.id == "slurm-task-segv"));
    }
}
