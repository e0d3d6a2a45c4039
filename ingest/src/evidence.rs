//! What a scan keeps of a log.

use chrono::NaiveDateTime;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::catalogue::Kind;
use crate::nodes::{Hostlist, NodeName};
use crate::ranks::RankSet;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What a scan keeps of one log: candidate causes, fallout, and where ranks ran. Its size is bounded,
/// whatever the log's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub(crate) lines: u64,
    /// How many more errors, all different, there were.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) dropped: u64,
    /// In the order of their first lines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) clues: Vec<Clue>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) map: Map,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) jobs: Vec<String>,
}

impl Evidence {
    /// Rises when stored evidence should be made again from its log.
    pub const VERSION: u16 = 2;

    /// The lines that a cut-down log must keep to be diagnosed alike: candidate causes, the ranks that
    /// met them, and rank maps. They count from 1 and are in order.
    pub fn key_lines(&self) -> Vec<u64> {
        let clues = self.clues.iter().flat_map(|clue| {
            let words = clue.last_words.iter().map(|words| words.line);
            let sites = clue.sites.iter().map(|site| site.line);
            (clue.text_line()..=clue.text_end()).chain(words).chain(sites).chain([clue.last_line])
        });
        let maps = self.map.lines.iter().flat_map(|&(first, last)| first..=last);
        clues.chain(maps).sorted().dedup().collect()
    }

    /// The ids of the first few jobs that a scheduler's messages in the log speak of.
    pub fn job_ids(&self) -> &[String] {
        &self.jobs
    }
}

/// All the lines of a log that say the same thing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Clue {
    pub rule: String,
    pub kind: Kind,
    /// What sets it apart within its rule, numbers included.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The same, masked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub line: u64,
    pub last_line: u64,
    pub count: u64,
    /// How many ranks printed it.
    #[serde(skip_serializing_if = "is_default")]
    pub ranks: u32,
    /// The job went on after it, or after an earlier round of it.
    #[serde(skip_serializing_if = "is_default")]
    pub outlived: bool,
    /// It is marked as something that the process got past.
    #[serde(skip_serializing_if = "is_default")]
    pub softened: bool,
    /// It is an error in a form that ends no job: a library's log line, or an exception that was caught.
    #[serde(skip_serializing_if = "is_default")]
    pub logged: bool,
    /// The batch script printed it, not the program.
    #[serde(skip_serializing_if = "is_default")]
    pub of_script: bool,
    /// The first of them, with its continuation.
    pub text: String,
    /// How many lines before and after `line` the text reaches.
    #[serde(skip_serializing_if = "is_default")]
    pub reach: (u16, u16),
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_words: Option<LastWords>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<NaiveDateTime>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<Site>,
}

impl Clue {
    pub fn text_line(&self) -> u64 {
        self.line.saturating_sub(self.reach.0.into())
    }

    pub fn text_end(&self) -> u64 {
        self.line + u64::from(self.reach.1)
    }
}

/// What a process printed before it gave up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastWords {
    pub line: u64,
    /// From that line to the report of its death.
    pub text: String,
    /// Masked.
    pub message: String,
}

/// A launcher and a framework each count their processes from 0, and the two counts need not agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Numbering {
    Rank,
    Worker,
}

/// One process, as far as a line identifies it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Process {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<NodeName>,
    /// First and last, as a launcher may report on a run of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<(u32, u32)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<String>,
}

/// Who printed a clue, and whom they accused.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Site {
    pub line: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub by: Process,
    #[serde(skip_serializing_if = "is_default")]
    pub peer: Process,
    /// The message names the process, as a launcher's does; it is not the process's own label.
    #[serde(skip_serializing_if = "is_default")]
    pub reported: bool,
}

/// The hosts that a log names, and what it says of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Map {
    /// Those on which some process of the job printed or died.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<NodeName>,
    /// Those that were only mentioned.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mentioned: Vec<NodeName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<Place>,
    /// Two names that one line gives for one machine.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<(NodeName, NodeName)>,
    /// An address and its host. Addresses are reused, so these hold for this log alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<(NodeName, NodeName)>,
    /// The allocation, if the job printed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Hostlist>,
    /// How many nodes the job said that it had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_count: Option<u32>,
    /// The line at which each step is first named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<u64>,
    /// The runs of lines that all this came from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<(u64, u64)>,
}

impl Map {
    /// Whether what `other` says of ranks can hold at `line`. A step is often first named as it is torn
    /// down, so one mention after `line` does not end it.
    pub fn in_one_step(&self, line: u64, other: u64) -> bool {
        let between = |from: u64, to| self.steps.iter().filter(|&&step| from < step && step < to).count();
        if other < line { between(other, line) == 0 } else { between(line, other) < 2 }
    }
}

/// The ranks that ran on one host during one step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub host: NodeName,
    pub numbering: Numbering,
    pub ranks: RankSet,
    /// The last line that said so.
    pub line: u64,
}
