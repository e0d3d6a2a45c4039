//! Patterns for the parts of lines: prefixes, stack frames, source locations.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::OnceLock;

use itertools::Itertools;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::pool::Pool;
use regex_automata::{Input, MatchKind, PatternSet};
use serde::Deserialize;
use strum::EnumCount;

use super::pattern::{Match, Pattern, dialect};

/// What a syntax pattern recognises.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, EnumCount)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    /// A label in front of a message.
    Prefix,
    /// A line that only quotes words, such as source code or a shell trace.
    Quote,
    /// A mark that the process went on.
    Softener,
    /// A complaint of the batch script's shell or utilities, not of the program.
    Script,
    /// A line with nothing to say.
    Filler,
    /// A report that work goes on.
    Progress,
    /// A progress bar, which other output is written into.
    Bar,
    /// Words that tell of trouble.
    Trouble,
    /// A stack frame that follows its error, innermost first.
    Frame,
    /// A stack frame that precedes its error, innermost last.
    Caller,
    /// A function or file that only delivers a crash.
    Plumbing,
    /// A place in the source.
    Location,
    /// A name that is a host's wherever it stands.
    Host,
    /// The other end of a connection, in a message whose rule blames it and does not capture it.
    Peer,
    /// A word that stands where a host might, and is none.
    NotHost,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Syntax {
    pub role: Role,
    pub pattern: Pattern,
    pub examples: Vec<String>,
    #[serde(default)]
    pub counterexamples: Vec<String>,
    #[serde(skip)]
    pub file: String,
    #[serde(skip)]
    pub line: usize,
}

/// The patterns of one role, tried in order.
#[derive(Debug, Default)]
pub(crate) struct SyntaxSet {
    pub(super) members: Vec<Syntax>,
    automaton: OnceLock<Option<Automaton>>,
}

/// All the patterns at once. A `RegexSet` also builds what finds literals and runs backwards, which takes
/// longer than scanning a small log.
#[derive(Debug)]
struct Automaton {
    dfa: DFA,
    caches: Pool<Cache, NewCache>,
}

type NewCache = Box<dyn Fn() -> Cache + Send + Sync + UnwindSafe + RefUnwindSafe>;

impl SyntaxSet {
    pub fn is_match(&self, text: &[u8]) -> bool {
        self.automaton().is_some_and(|Automaton { dfa, caches }| {
            dfa.try_search_fwd(&mut caches.get(), &Input::new(text).earliest(true))
                .is_ok_and(|end| end.is_some())
        })
    }

    pub fn find<'t>(&self, text: &'t [u8]) -> Option<Match<'t>> {
        if !self.is_match(text) {
            return None;
        }
        let Automaton { dfa, caches } = self.automaton()?;
        let mut matching = PatternSet::new(self.members.len());
        dfa.try_which_overlapping_matches(&mut caches.get(), &Input::new(text), &mut matching).ok()?;
        self.members[matching.iter().next()?].pattern.find(text)
    }

    fn automaton(&self) -> Option<&Automaton> {
        let build = || {
            let sources = self.members.iter().map(|syntax| syntax.pattern.expanded()).collect_vec();
            let config = DFA::config().match_kind(MatchKind::All).skip_cache_capacity_check(true);
            let nfa = thompson::Config::new().utf8(false);
            let dfa =
                DFA::builder().configure(config).syntax(dialect()).thompson(nfa).build_many(&sources).ok()?;
            let own = dfa.clone();
            Some(Automaton { dfa, caches: Pool::new(Box::new(move || own.create_cache())) })
        };
        self.automaton.get_or_init(build).as_ref()
    }
}
