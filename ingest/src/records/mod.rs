//! Readers for what schedulers and spreadsheets write about jobs and nodes.
//!
//! [`read`] tells the format from the content and yields one row at a time, so memory does not grow
//! with the input. A row that cannot be read is a [`BadRow`], and reading goes on.
//!
//! ```
//! use rapsheet_ingest::records::{Options, Record, read};
//!
//! let sacct = "JobID|State|ExitCode|WorkDir\n7|FAILED|0:11|/scratch/u1\n7.0|CANCELLED|0:11|\n";
//! let options = Options::new("alps".parse()?, chrono_tz::UTC);
//! let row = read(sacct.as_bytes(), &options)?.next().unwrap()?;
//! assert_eq!(row.column("WorkDir"), Some("/scratch/u1"));
//! let Record::Job(job) = row.record else { panic!("sacct lists jobs") };
//! assert_eq!((job.exit_code, job.steps.len()), (Some(139), 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod clock;
mod dates;
mod events;
mod fields;
mod foreign;
mod format;
mod jobcomp;
mod jobs;
mod json;
mod lines;
mod lsf;
mod names;
mod open_runs;
mod pbs;
mod sinfo;
mod slurmctld;
mod table;
mod tres;
mod values;

use std::io::{self, BufReader, Cursor, Read};
use std::rc::Rc;

use chrono_tz::Tz;

use self::clock::Clock;
pub use self::dates::DateOrder;
pub use self::format::Format;
use self::format::Layout;
use self::lines::Lines;
pub use self::names::NodeRecord;
pub use self::tres::Tres;
use crate::job::{ClusterName, EventRecord, JobRecord};
use crate::topology;

/// How much of the input tells its format.
const HEAD_BYTES: u64 = 64 << 10;

/// What the input does not say of itself.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The cluster that every job record is given.
    pub cluster: ClusterName,
    /// The zone of times that carry none.
    pub zone: Tz,
    /// How to read a date such as 01/02/2024, where the first rows do not show it.
    pub date_order: Option<DateOrder>,
}

impl Options {
    /// Options with no date order.
    pub fn new(cluster: ClusterName, zone: Tz) -> Self {
        Self { cluster, zone, date_order: None }
    }
}

/// What a row says.
#[derive(Debug, Clone, PartialEq)]
pub enum Record {
    /// One run of a job, with the steps that followed its row.
    Job(Box<JobRecord>),
    /// The events of a row: one for each of its nodes, and a return for each outage that ended.
    Events(Vec<EventRecord>),
    /// A node's other names and its place.
    Node(NodeRecord),
    /// The whole text of a topology, for [`topology::read`].
    Topology(String),
    /// Nothing to store, as for a job that still waits or an event of the whole cluster.
    Nothing,
}

/// A row that was read.
#[derive(Debug, Clone)]
pub struct Row {
    /// The line that it starts on, counted from 1.
    pub line: u64,
    /// The cluster that the row itself names.
    pub cluster: Option<String>,
    /// What it says.
    pub record: Record,
    cells: Option<table::Cells>,
}

impl Row {
    /// Any cell of a table's row, by its heading in any letter case. An empty cell is `None`.
    pub fn column(&self, heading: &str) -> Option<&str> {
        self.cells.as_ref()?.get(heading)
    }
}

/// A row that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct BadRow {
    /// The line that it starts on, counted from 1.
    pub line: u64,
    /// What is wrong with it.
    pub reason: String,
}

/// Why no row of an input can be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// Its first bytes could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It holds only blank lines, or an empty JSON array.
    #[error("it is empty")]
    Empty,
    /// It is in none of the formats; the text says what would help.
    #[error("{0}")]
    Unknown(&'static str),
}

impl ReadError {
    /// Whether the input was recognised as another program's records, which the message names.
    pub fn names_format(&self) -> bool {
        matches!(self, Self::Unknown(advice) if foreign::is_refusal(advice))
    }
}

type Rows<'a> = Box<dyn Iterator<Item = Result<Row, BadRow>> + 'a>;

/// The rows of one input.
pub struct Reader<'a> {
    format: Format,
    context: Rc<Context>,
    rows: Rows<'a>,
}

impl Reader<'_> {
    /// The format that the content showed.
    pub fn input_format(&self) -> Format {
        self.format
    }

    /// How many times so far lay in the hour that repeats when clocks go back, with nothing in their
    /// row to tell which pass was meant. They were read as the first.
    pub fn repeated_hour_times(&self) -> u64 {
        self.context.clock.guesses()
    }

    /// Whether any time so far carried no zone, and was read in that of the options.
    pub fn has_assumed_zone(&self) -> bool {
        self.context.clock.has_used_zone()
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Row, BadRow>;

    fn next(&mut self) -> Option<Self::Item> {
        self.rows.next()
    }
}

/// What every row of one input is read with.
struct Context {
    cluster: ClusterName,
    clock: Clock,
}

/// Reads UTF-8 text in any of the formats that [`Format`] lists.
pub fn read<'a>(mut input: impl Read + 'a, options: &Options) -> Result<Reader<'a>, ReadError> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let text = String::from_utf8_lossy(&head);
    let layout = Layout::detect(&text)?;
    let date_order = options.date_order.or_else(|| DateOrder::shown_by(&text));
    let clock = Clock::new(options.zone, date_order);
    let context = Rc::new(Context { cluster: options.cluster.clone(), clock });

    let input = BufReader::with_capacity(HEAD_BYTES as usize, Cursor::new(head).chain(input));
    let (format, shared) = (layout.format(), Rc::clone(&context));
    let rows: Rows<'a> = match layout {
        Layout::Table(header) => table::rows(Lines::new(input), header, shared),
        Layout::Json(shape) => json::rows(input, shape, shared),
        Layout::Pbs => open_runs::rows(Lines::new(input), pbs::Log::default(), shared),
        Layout::Slurmctld => open_runs::rows(Lines::new(input), slurmctld::Log::default(), shared),
        Layout::Topology => Box::new(std::iter::once(whole_topology(input))),
        Layout::Lines(_, parse) => Box::new(Lines::new(input).filled().map(move |line| {
            let line = line?;
            parse(&line.text, &shared).map(|parsed| parsed.at(line.number)).map_err(|why| line.bad(why))
        })),
    };
    Ok(Reader { format, context, rows })
}

fn whole_topology(input: impl Read) -> Result<Row, BadRow> {
    let mut bytes = Vec::new();
    input
        .take(topology::MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| lines::unreadable(1, &error))?;
    if bytes.len() as u64 > topology::MAX_BYTES {
        return Err(BadRow {
            line: 1,
            reason: format!("a topology is at most {} MiB", topology::MAX_BYTES >> 20),
        });
    }
    Ok(Parsed { cluster: None, record: Record::Topology(String::from_utf8_lossy(&bytes).into_owned()) }.at(1))
}

/// A row's content, before it is given its line.
struct Parsed {
    cluster: Option<String>,
    record: Record,
}

impl Parsed {
    const NOTHING: Self = Self { cluster: None, record: Record::Nothing };

    fn job(job: JobRecord) -> Self {
        Self { cluster: None, record: Record::Job(Box::new(job)) }
    }

    fn at(self, line: u64) -> Row {
        Row { line, cluster: self.cluster, record: self.record, cells: None }
    }
}

/// The start of a value, quoted for a message.
fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}
