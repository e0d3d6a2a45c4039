//! Reads one rule file.

use std::fmt;

use serde::Deserialize;
use toml::Spanned;

use super::pattern::Pattern;
use super::syntax::{Role, Syntax};
use super::{Kind, NodeRule, Rule};

/// A mistake in a rule file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct RuleError {
    /// The file, or the folder if that cannot be read.
    pub file: String,
    /// The line, from 1.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl Rule {
    pub(super) fn error(&self, message: impl fmt::Display) -> RuleError {
        let message = format!("rule {}: {message}", self.id);
        RuleError { file: self.file.clone(), line: Some(self.line), message }
    }

    pub(super) fn pattern_error(&self) -> Option<RuleError> {
        let mistake = |name, pattern: &Option<Pattern>| {
            pattern.as_ref()?.mistake().map(|mistake| self.error(format_args!("in `{name}`, {mistake}")))
        };
        mistake("pattern", &self.pattern).or_else(|| mistake("unless", &self.unless))
    }
}

impl Syntax {
    pub(super) fn error(&self, message: impl fmt::Display) -> RuleError {
        RuleError { file: self.file.clone(), line: Some(self.line), message: message.to_string() }
    }

    pub(super) fn pattern_error(&self) -> Option<RuleError> {
        let loose = self.role == Role::Prefix && !self.pattern.expanded().starts_with('^');
        let mistake = self.pattern.mistake().or(loose.then_some("a prefix starts with ^"))?;
        Some(self.error(format_args!("in `pattern`, {mistake}")))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tables<R, S, N> {
    #[serde(default = "Vec::new")]
    rule: Vec<R>,
    #[serde(default = "Vec::new")]
    syntax: Vec<S>,
    #[serde(default = "Vec::new")]
    node_rule: Vec<N>,
}

pub(super) struct RuleFile {
    pub rules: Vec<Rule>,
    pub syntax: Vec<Syntax>,
    pub node_rules: Vec<NodeRule>,
}

impl RuleFile {
    pub fn parse(name: &str, text: &str) -> Result<Self, RuleError> {
        let newlines: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let line_of = |offset| newlines.partition_point(|&newline| newline < offset) + 1;
        let tables: Tables<Spanned<Rule>, Spanned<Syntax>, Spanned<NodeRule>> = toml::from_str(text)
            .map_err(|error| RuleError {
                file: name.into(),
                line: error.span().map(|span| line_of(span.start)),
                message: error.message().into(),
            })?;
        let rule = tables.rule.into_iter().map(|rule| (line_of(rule.span().start), rule.into_inner()));
        let syntax = tables.syntax.into_iter().map(|one| (line_of(one.span().start), one.into_inner()));
        let node_rule = tables.node_rule.into_iter().map(|one| (line_of(one.span().start), one.into_inner()));
        Self::new(
            name,
            Tables { rule: rule.collect(), syntax: syntax.collect(), node_rule: node_rule.collect() },
        )
    }

    /// Reads a file as `build.rs` compiled it in.
    pub fn builtin(name: &str, json: &str) -> Result<Self, RuleError> {
        let wrong = |error: serde_json::Error| RuleError {
            file: name.into(),
            line: None,
            message: error.to_string(),
        };
        let mut file = Self::new(name, serde_json::from_str(json).map_err(wrong)?)?;
        file.rules.iter_mut().for_each(|rule| rule.builtin = true);
        file.node_rules.iter_mut().for_each(|rule| rule.builtin = true);
        Ok(file)
    }

    fn new(
        name: &str,
        tables: Tables<(usize, Rule), (usize, Syntax), (usize, NodeRule)>,
    ) -> Result<Self, RuleError> {
        let rule = |(line, rule): (_, Rule)| {
            let kind = if rule.foreword && rule.kind == Kind::Fallout { Kind::Verdict } else { rule.kind };
            let rule = Rule { file: name.into(), line, kind, ..rule };
            rule.mistake().map(|mistake| rule.error(mistake)).map_or(Ok(rule), Err)
        };
        let syntax = |(line, syntax)| Syntax { file: name.into(), line, ..syntax };
        let node_rule = |(line, mut rule): (_, NodeRule)| {
            (rule.file, rule.line) = (name.into(), line);
            rule.mistake().map(|mistake| rule.error(mistake)).map_or(Ok(rule), Err)
        };
        Ok(Self {
            node_rules: tables.node_rule.into_iter().map(node_rule).collect::<Result<_, _>>()?,
            rules: tables.rule.into_iter().map(rule).collect::<Result<_, _>>()?,
            syntax: tables.syntax.into_iter().map(syntax).collect(),
        })
    }

    /// Compiles every pattern, and gives the first that is wrong.
    pub fn pattern_error(&self) -> Option<RuleError> {
        let in_rules = self.rules.iter().find_map(Rule::pattern_error);
        let in_rules = in_rules.or_else(|| self.node_rules.iter().find_map(NodeRule::pattern_error));
        in_rules.or_else(|| self.syntax.iter().find_map(Syntax::pattern_error))
    }
}
