//! The rules: all that the engine knows about particular messages.

mod check;
mod file;
mod node_rule;
mod pattern;
mod rule;
mod syntax;

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use itertools::Itertools;
use strum::EnumCount;

pub use self::file::RuleError;
use self::file::RuleFile;
pub use self::node_rule::NodeRule;
use self::node_rule::NodeRules;
pub(crate) use self::pattern::{Field, Fields};
pub(crate) use self::rule::Blames;
pub use self::rule::{Kind, Rule};
pub(crate) use self::syntax::Role;
use self::syntax::SyntaxSet;
use crate::evidence::Evidence;
use crate::job::JobState;
use crate::scan::filter::{Filter, MAX_PHRASE, MIN_PHRASE};

const BUILTIN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/rules.rs"));

/// A set of rules, ready to scan with. Build it once and share it.
#[derive(Debug)]
pub struct Catalogue {
    /// In the order in which they claim a line.
    rules: Vec<Rule>,
    by_id: HashMap<String, usize>,
    syntax: [SyntaxSet; Role::COUNT],
    filter: Filter,
    for_nodes: NodeRules,
    /// What each of the site's files says, without its layout and comments.
    site_contents: Vec<String>,
}

impl Catalogue {
    /// The rules that are compiled in.
    pub fn builtin() -> Self {
        Self::with_files(Vec::new()).unwrap_or_else(|error| panic!("a built-in rule is wrong: {error}"))
    }

    /// The built-in rules, with those of the `*.toml` files in `dir` added. A site's rule replaces the
    /// built-in one of the same id.
    pub fn with_site_rules(dir: &Path) -> Result<Self, RuleError> {
        let unreadable = |path: &Path, error: io::Error| RuleError {
            file: path.display().to_string(),
            line: None,
            message: format!("cannot be read: {error}"),
        };
        let paths: Vec<_> = fs::read_dir(dir)
            .and_then(|entries| entries.map_ok(|entry| entry.path()).try_collect())
            .map_err(|error| unreadable(dir, error))?;
        let (mut files, mut site_contents) = (Vec::new(), Vec::new());
        for path in paths.iter().filter(|path| is_rule_file(path)).sorted() {
            let text = fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
            let file = RuleFile::parse(&path.display().to_string(), &text)?;
            file.pattern_error().map_or(Ok(()), Err)?;
            files.push(file);
            site_contents.push(text.parse::<toml::Table>().map_or(text, |table| table.to_string()));
        }
        Ok(Self { site_contents, ..Self::with_files(files)? })
    }

    /// Stands for the engine's version and every rule, the site's included. While it stays the same, so does
    /// the diagnosis of a log. It does not depend on the machine, or on the folder and comments of a site's rules.
    pub fn fingerprint(&self) -> String {
        let version = format!("{} {}", env!("CARGO_PKG_VERSION"), Evidence::VERSION);
        let rules =
            BUILTIN.iter().map(|&(_, json)| json).chain(self.site_contents.iter().map(String::as_str));
        let whole = [version.as_str()].into_iter().chain(rules).join("\0");
        blake3::hash(whole.as_bytes()).to_hex()[..16].to_owned()
    }

    /// Every rule in force.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Every rule in force for nodes' logs.
    pub fn node_rules(&self) -> &[NodeRule] {
        &self.for_nodes.all
    }

    /// The node rule of that id.
    pub fn node_rule(&self, id: &str) -> Option<&NodeRule> {
        self.node_rules().iter().find(|rule| rule.id == id)
    }

    pub(crate) fn for_nodes(&self) -> &NodeRules {
        &self.for_nodes
    }

    fn with_files(site: Vec<RuleFile>) -> Result<Self, RuleError> {
        let builtin = BUILTIN.iter().map(|(name, json)| RuleFile::builtin(name, json));
        let mut syntax = <[SyntaxSet; Role::COUNT]>::default();
        let (mut rules, mut by_id) = (Vec::<Rule>::new(), HashMap::<String, usize>::new());
        let mut node_rules = Vec::new();
        for file in site.into_iter().map(Ok).chain(builtin) {
            let file = file?;
            node_rules.extend(file.node_rules);
            file.syntax.into_iter().for_each(|one| syntax[one.role as usize].members.push(one));
            for rule in file.rules {
                match by_id.get(&rule.id).map(|&index| &rules[index]) {
                    Some(first) if first.builtin == rule.builtin => {
                        return Err(rule.error(format_args!("{}:{} has that id", first.file, first.line)));
                    }
                    Some(_) => {}
                    None => {
                        by_id.insert(rule.id.clone(), rules.len());
                        rules.push(rule);
                    }
                }
            }
        }
        rules.retain(|rule| !rule.disabled);
        // Files come in the order of their names, and the sort keeps it.
        rules.sort_by_cached_key(|rule| (rule.generic, -i16::from(rule.priority), rule.builtin, rule.kind));
        let by_id = rules.iter().enumerate().map(|(index, rule)| (rule.id.clone(), index)).collect();
        let phrases = rules
            .iter()
            .enumerate()
            .flat_map(|(index, rule)| rule.phrases.iter().map(move |phrase| (phrase.as_bytes(), index)));
        let filter = Filter::new(phrases);
        Ok(Self {
            rules,
            by_id,
            syntax,
            filter,
            for_nodes: NodeRules::new(node_rules)?,
            site_contents: Vec::new(),
        })
    }

    pub(crate) fn rule(&self, id: &str) -> Option<&Rule> {
        self.by_id.get(id).map(|&index| &self.rules[index])
    }

    /// The rule that speaks for a scheduler's state.
    pub(crate) fn rule_for(&self, state: JobState) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.states.contains(&state))
    }

    pub(crate) fn syntax(&self, role: Role) -> &SyntaxSet {
        &self.syntax[role as usize]
    }

    pub(crate) fn filter(&self) -> &Filter {
        &self.filter
    }
}

/// Editors and copies from macOS leave hidden files beside the real ones.
fn is_rule_file(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !hidden && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}
