//! Tells an input's format from its first lines.

use super::json::Shape;
use super::lines::{Line, Lines};
use super::table::{Header, Subject};
use super::{Context, Parsed, ReadError, foreign, jobcomp, lsf, pbs, sinfo, slurmctld};
use crate::topology;

/// Titles, warnings and a cut first row may come before the first line that shows the format.
const TELLING_LINES: usize = 30;

/// A format that [`read`](super::read) knows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[non_exhaustive]
pub enum Format {
    /// Jobs under a header: `sacct`, with or without `-P`, or CSV.
    #[strum(to_string = "table of jobs")]
    JobTable,
    /// Node events under a header: `sacctmgr show event`, `sinfo` with separators, or CSV.
    #[strum(to_string = "table of node events")]
    EventTable,
    /// CSV of nodes' other names and places.
    #[strum(to_string = "table of node names")]
    NodeTable,
    /// `sacct --json`.
    #[strum(to_string = "sacct JSON")]
    SacctJson,
    /// The API's records, one to a line or in an array.
    #[strum(to_string = "JSON records")]
    Json,
    /// The log of Slurm's `jobcomp/filetxt`.
    #[strum(to_string = "jobcomp log")]
    Jobcomp,
    /// `sinfo -R`.
    #[strum(to_string = "sinfo -R")]
    Sinfo,
    /// The accounting log of PBS or Torque.
    #[strum(to_string = "PBS accounting log")]
    Pbs,
    /// LSF's `lsb.acct`.
    #[strum(to_string = "LSF accounting log")]
    Lsf,
    /// The log of Slurm's controller.
    #[strum(to_string = "slurmctld log")]
    Slurmctld,
    /// Any that [`topology`](crate::topology) reads.
    #[strum(to_string = "topology")]
    Topology,
}

type LineParser = fn(&str, &Context) -> Result<Parsed, String>;

pub enum Layout {
    Table(Header),
    Json(Shape),
    Pbs,
    Slurmctld,
    Topology,
    /// Each line stands alone.
    Lines(Format, LineParser),
}

impl Layout {
    pub fn detect(head: &str) -> Result<Self, ReadError> {
        let lines: Vec<Line> = Lines::new(head.as_bytes()).filled().flatten().take(TELLING_LINES).collect();
        if lines.is_empty() || head.chars().filter(|c| !c.is_whitespace()).eq("[]".chars()) {
            return Err(ReadError::Empty);
        }
        if topology::is_topology(head) {
            return Ok(Self::Topology);
        }
        // A cell may quote any other format, so only the lines above a header can show one.
        let header = Header::find(&lines);
        let above = lines.iter().take_while(|line| header.as_ref().is_none_or(|h| line.number <= h.line));
        let other = above.into_iter().find_map(|line| Self::of_line(&line.text, head));
        // A word such as "Job" in another program's log would pass for a heading.
        let is_foreign = |header: &Header| {
            lines.iter().any(|line| line.number == header.line && foreign::refusal(&line.text).is_some())
        };
        let table = header.filter(|header| !is_foreign(header)).map(Self::Table);
        other.or(table).ok_or_else(|| ReadError::Unknown(advice(head, &lines[0].text)))
    }

    fn of_line(text: &str, head: &str) -> Option<Self> {
        if jobcomp::matches(text) {
            Some(Self::Lines(Format::Jobcomp, jobcomp::parse))
        } else if pbs::matches(text) {
            Some(Self::Pbs)
        } else if lsf::matches(text) {
            Some(Self::Lines(Format::Lsf, lsf::parse))
        } else if slurmctld::matches(text, head) {
            Some(Self::Slurmctld)
        } else if sinfo::matches(text) {
            Some(Self::Lines(Format::Sinfo, sinfo::parse))
        } else {
            Shape::detect(text, head).map(Self::Json)
        }
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Table(header) => match header.subject {
                Subject::Jobs => Format::JobTable,
                Subject::Events => Format::EventTable,
                Subject::Nodes => Format::NodeTable,
            },
            Self::Json(Shape::Sacct) => Format::SacctJson,
            Self::Json(_) => Format::Json,
            Self::Pbs => Format::Pbs,
            Self::Slurmctld => Format::Slurmctld,
            Self::Topology => Format::Topology,
            Self::Lines(format, _) => *format,
        }
    }
}

fn advice(head: &str, first_line: &str) -> &'static str {
    if head.starts_with("PK\x03\x04") {
        "it is a workbook or a zip archive: save it as CSV, or unpack it"
    } else if head.contains('\0') {
        "it is not text: unpack it, or save it as UTF-8"
    } else if let Some(refusal) = foreign::refusal(head) {
        refusal
    } else if first_line.contains(['|', ',', ';', '\t']) {
        "no line is a header that names the columns: jobs need job_id (run sacct without --noheader), \
         node events need node, kind and at, and node names need node with alias, cabinet, chassis or blade"
    } else {
        "it is none of: sacct output, a jobcomp log, slurmctld.log, sacctmgr show event, sinfo -R, \
         a PBS accounting log, lsb.acct, a topology, NDJSON, CSV"
    }
}
