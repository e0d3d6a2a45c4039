//! Regular expressions with named fields, compiled when first used.

use std::ops::{Index, IndexMut};
use std::sync::OnceLock;

use regex_automata::PatternID;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::Deserialize;
use strum::{EnumCount, EnumString, VariantNames};

/// What a pattern can capture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumCount, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Field {
    Host,
    Alias,
    Nid,
    Address,
    Bystander,
    Nodes,
    NodeCount,
    Rank,
    Worker,
    Local,
    World,
    Process,
    Gpu,
    Peer,
    PeerRank,
    PeerWorker,
    Step,
    Job,
    Detail,
    Message,
    File,
    Line,
    Function,
    Count,
}

const NAME: &str = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?";

const IPV4: &str = r"\d+\.\d+\.\d+\.\d+";
const IPV6: &str =
    r"[0-9a-f]{1,4}(?:(?::[0-9a-f]{1,4}){7}|(?::[0-9a-f]{1,4})*::[0-9a-f]{1,4}(?::[0-9a-f]{1,4})*)";

/// The shorthands that also take an IPv6 address, each with what else it takes.
const ADDRESSED: [(&str, &str); 3] = [("peer", NAME), ("bystander", NAME), ("address", IPV4)];

/// What any other `%{shorthand}` stands for: the field, and the text that it takes.
const SHORTHANDS: &[(&str, &str, &str)] = &[
    ("host", "host", NAME),
    ("alias", "alias", NAME),
    ("nid", "nid", r"\d+"),
    ("nodes", "nodes", r"[A-Za-z][\w.,\[\]-]*"),
    ("node_count", "node_count", r"\d+"),
    ("rank", "rank", r"\d+"),
    ("ranks", "rank", r"\d+(?:[-,]\d+)*"),
    ("worker", "worker", r"\d+"),
    ("local", "local", r"\d+"),
    ("world", "world", r"\d+"),
    ("process", "process", r"\d+"),
    ("gpu", "gpu", r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}(?:\.\d)?|\d+"),
    ("peer_rank", "peer_rank", r"\d+"),
    ("peer_worker", "peer_worker", r"\d+"),
    ("step", "step", r"\d+(?:\+\d+)?\.\d+"),
    ("job", "job", r"\d+"),
    ("message", "message", r".*"),
    ("file", "file", r#"[^\s:"'(),=]+\.[A-Za-z][\w+]*"#),
    ("line", "line", r"\d+"),
];

/// Patterns match bytes, and their classes are ASCII's.
pub(super) fn dialect() -> syntax::Config {
    syntax::Config::new().unicode(false).utf8(false)
}

/// The text of each field that a match captured.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Fields<'t>([Option<&'t [u8]>; Field::COUNT]);

impl Fields<'_> {
    pub fn text(&self, field: Field) -> Option<&str> {
        str::from_utf8(self[field]?).ok()
    }

    pub fn number(&self, field: Field) -> Option<u32> {
        self.text(field)?.parse().ok()
    }

    /// Takes the fields that `other` has and this lacks.
    pub fn or(mut self, other: &Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = own.or(other));
        self
    }
}

impl<'t> Index<Field> for Fields<'t> {
    type Output = Option<&'t [u8]>;

    fn index(&self, field: Field) -> &Self::Output {
        &self.0[field as usize]
    }
}

impl IndexMut<Field> for Fields<'_> {
    fn index_mut(&mut self, field: Field) -> &mut Self::Output {
        &mut self.0[field as usize]
    }
}

/// A match: where it lies, and what it captured.
pub(crate) struct Match<'t> {
    pub start: usize,
    pub end: usize,
    pub fields: Fields<'t>,
}

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Pattern {
    source: String,
    spans_lines: bool,
    compiled: OnceLock<Result<Compiled, String>>,
}

#[derive(Debug)]
struct Compiled {
    regex: Regex,
    groups: Vec<(usize, Field)>,
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { spans_lines: source.contains(r"\n"), source, compiled: OnceLock::new() }
    }
}

impl Pattern {
    /// Why it does not compile. Such a pattern matches nothing.
    pub fn mistake(&self) -> Option<&str> {
        self.compiled().as_ref().err().map(String::as_str)
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether it reads on into the lines that follow.
    pub fn spans_lines(&self) -> bool {
        self.spans_lines
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.compiled().as_ref().is_ok_and(|compiled| compiled.regex.is_match(text))
    }

    /// What a match captures. Where it lies takes a second search to find.
    pub fn fields<'t>(&self, text: &'t [u8]) -> Option<Fields<'t>> {
        let Compiled { regex, groups } = self.compiled().as_ref().ok()?;
        if groups.is_empty() {
            regex.is_match(text).then(Fields::default)
        } else {
            Some(self.find(text)?.fields)
        }
    }

    pub fn find<'t>(&self, text: &'t [u8]) -> Option<Match<'t>> {
        let Compiled { regex, groups } = self.compiled().as_ref().ok()?;
        let mut fields = Fields::default();
        if groups.is_empty() {
            return regex.find(text).map(|whole| Match { start: whole.start(), end: whole.end(), fields });
        }
        let mut captures = regex.create_captures();
        regex.captures(text, &mut captures);
        let whole = captures.get_match()?;
        for &(group, field) in groups {
            fields[field] = fields[field].or(captures.get_group(group).map(|span| &text[span]));
        }
        Some(Match { start: whole.start(), end: whole.end(), fields })
    }

    /// The plain regular expression. Groups are numbered, so that a field may recur in alternatives.
    pub fn expanded(&self) -> String {
        let mut source = self.source.replace("(?P<", "(?<");
        for (shorthand, field, text) in SHORTHANDS {
            if source.contains("%{") {
                source = source.replace(&format!("%{{{shorthand}}}"), &format!("(?<{field}>{text})"));
            }
        }
        for (field, text) in ADDRESSED {
            if source.contains("%{") {
                // Neither the mark of an IPv4 address within IPv6 nor the interface is part of the name.
                let group = format!(r"(?:(?:::ffff:)?(?<{field}>{IPV6}|{text})(?:%[\w.]+)?)");
                source = source.replace(&format!("%{{{field}}}"), &group);
            }
        }
        let number = |(n, part): (_, &str)| if n == 0 { part.to_owned() } else { format!("(?<_{n}.{part}") };
        source.split("(?<").enumerate().map(number).collect()
    }

    fn compiled(&self) -> &Result<Compiled, String> {
        self.compiled.get_or_init(|| self.compile())
    }

    fn compile(&self) -> Result<Compiled, String> {
        let source = self.expanded();
        if let Some((_, rest)) = source.split_once("%{") {
            return Err(format!("there is no shorthand %{{{}}}", rest.split('}').next().unwrap_or(rest)));
        }
        if ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|around| self.source.contains(around)) {
            return Err("look-around is not supported: use `unless`".into());
        }
        // Only a line with a phrase gets here, so a search for literals would not repay building it.
        let config = Regex::config().utf8_empty(false).auto_prefilter(false);
        let regex = Regex::builder().configure(config).syntax(dialect().multi_line(true)).build(&source);
        let regex = regex.map_err(|error| {
            let error = error.syntax_error().map_or_else(|| "it is too large".into(), ToString::to_string);
            error.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })?;
        let mut groups = Vec::new();
        for (group, name) in regex.group_info().pattern_names(PatternID::ZERO).enumerate() {
            let Some((_, name)) = name.and_then(|name| name.split_once('.')) else { continue };
            let unknown =
                |_| format!("there is no field {name:?}: use one of {}", Field::VARIANTS.join(", "));
            groups.push((group, name.parse().map_err(unknown)?));
        }
        Ok(Compiled { regex, groups })
    }
}
