//! The facts that a row can hold, and the names that formats and people give them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::LazyLock;

use strum::{EnumCount, VariantArray};

use super::{Parsed, Record};

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumCount, VariantArray, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    Cluster,
    JobId,
    RawJobId,
    JobAlias,
    User,
    Name,
    Partition,
    Nodes,
    NodeCount,
    TaskCount,
    Account,
    Cpus,
    Gpus,
    Tres,
    StartedAt,
    EndedAt,
    SubmittedAt,
    Elapsed,
    State,
    ExitCode,
    FailedNode,
    CancelledBy,
    NeverStarted,
    NoLogReason,
    LogModifiedAt,
    Log,
    Kind,
    At,
    Date,
    Reason,
    Note,
    Signature,
    DoneBy,
    Cabinet,
    Chassis,
    Blade,
}

impl Field {
    /// Its headings as [`key`] spells them. Where a row has several, the first here counts.
    fn headings(self) -> &'static str {
        match self {
            Self::Cluster => "cluster clustername",
            Self::JobId => "jobid job jobnumber jobno slurmjobid",
            Self::RawJobId => "jobidraw rawjobid",
            Self::JobAlias => "jobalias",
            Self::User => "user username owner userid uid",
            Self::Name => "jobname name",
            Self::Partition => "partition queue",
            Self::Nodes => "nodelist hostlist node nodename nodes nodenames hostname hostnames host hosts",
            Self::NodeCount => "nodecount nnodes allocnodes nodecnt numnodes",
            Self::TaskCount => "taskcount ntasks numtasks tasks",
            Self::Account => "account project",
            Self::Cpus => "cpus alloccpus ncpus numcpus proccnt cpucount",
            Self::Gpus => "gpus ngpus numgpus gpucount",
            Self::Tres => "alloctres tresalloc tres",
            Self::StartedAt => "startedat start starttime timestart started startdate",
            Self::EndedAt => "endedat end endtime timeend ended enddate finished finishedat",
            Self::SubmittedAt => "submit submittime submitted submittedat",
            Self::Elapsed => "elapsedraw elapsed",
            Self::State => "state jobstate status",
            Self::ExitCode => "exitcode exitstatus exit returncode",
            Self::FailedNode => "failednode",
            Self::CancelledBy => "cancelledby canceledby",
            Self::NeverStarted => "neverstarted",
            Self::NoLogReason => "nologreason",
            Self::LogModifiedAt => "logmodifiedat",
            Self::Log => "log",
            Self::Kind => "kind eventkind eventtype action event type",
            Self::At => "at timestamp datetime when eventtime time",
            Self::Date => "date day",
            Self::Reason => "reason",
            Self::Note => "note notes comment comments description message details",
            Self::Signature => "signature",
            Self::DoneBy => "doneby by",
            Self::Cabinet => "cabinet rack",
            Self::Chassis => "chassis enclosure",
            Self::Blade => "blade sled",
        }
    }

    /// The field that a heading's [`key`] names, and how far down its list of headings that is.
    pub fn named(key: &str) -> Option<(Self, usize)> {
        static BY_HEADING: LazyLock<HashMap<&str, (Field, usize)>> = LazyLock::new(|| {
            let ranked = |&field: &Field| {
                field.headings().split(' ').enumerate().map(move |(rank, heading)| (heading, (field, rank)))
            };
            Field::VARIANTS.iter().flat_map(ranked).collect()
        });
        BY_HEADING.get(key).copied()
    }

    /// Whether people choose its text, so that `None` or `-` is a value like any other.
    fn is_free_text(self) -> bool {
        matches!(self, Self::Name | Self::Note | Self::Log | Self::NoLogReason)
    }
}

/// What the spellings of a heading share: `Job ID`, `job_id` and `JobID` are all `jobid`.
pub fn key(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}

/// Whether text is one of the ways to write that there is no value.
pub fn is_absent(text: &str) -> bool {
    const WORDS: [&str; 10] =
        ["", "-", "unknown", "none", "none assigned", "(null)", "null", "n/a", "na", "nan"];
    WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// One row's text, whatever its format.
#[derive(Debug)]
pub struct Fields<'a>([Option<(usize, Cow<'a, str>)>; Field::COUNT]);

impl Default for Fields<'_> {
    fn default() -> Self {
        Self([const { None }; Field::COUNT])
    }
}

impl<'a> Fields<'a> {
    pub fn set(&mut self, field: Field, text: impl Into<Cow<'a, str>>) {
        self.0[field as usize] = Some((0, text.into()));
    }

    /// Takes the text unless it is blank or the field has some under a better heading.
    pub fn offer(&mut self, (field, rank): (Field, usize), text: impl Into<Cow<'a, str>>) {
        let (slot, text) = (&mut self.0[field as usize], text.into());
        if !text.is_empty() && slot.as_ref().is_none_or(|(best, _)| rank < *best) {
            *slot = Some((rank, text));
        }
    }

    pub fn offer_named(&mut self, heading: &str, text: impl Into<Cow<'a, str>>) {
        if let Some(field) = Field::named(&key(heading)) {
            self.offer(field, text);
        }
    }

    pub fn get(&self, field: Field) -> Option<&str> {
        let (_, text) = self.0[field as usize].as_ref()?;
        let text = if field == Field::Log { text } else { trim(text) };
        let absent = if field.is_free_text() { text.is_empty() } else { is_absent(text) };
        (!absent).then_some(text)
    }

    /// The field's text, even where that says that there is no value.
    pub fn verbatim(&self, field: Field) -> Option<&str> {
        self.0[field as usize].as_ref().map(|(_, text)| trim(text))
    }

    pub fn has(&self, field: Field) -> bool {
        self.get(field).is_some()
    }

    pub fn text(&self, field: Field) -> Option<String> {
        self.get(field).map(str::to_owned)
    }

    /// The field's value; an error names the field.
    pub fn read<T, E: Display>(
        &self,
        field: Field,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, String> {
        self.get(field).map(parse).transpose().map_err(|error| format!("{field}: {error}"))
    }

    pub fn parsed(&self, record: Record) -> Parsed {
        Parsed { cluster: self.text(Field::Cluster), record }
    }
}

/// Drops padding, which in some exports is NUL.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\0')
}
