//! What nodes say of themselves: syslog, the journal, `dmesg` and `nvidia-smi`.
//!
//! ```
//! use rapsheet_ingest::Catalogue;
//! use rapsheet_ingest::node_log::{Class, Entry, Options, Reader};
//!
//! let log = "<4>1 2024-01-31T14:30:00Z gpu07 kernel - - - NVRM: Xid (PCI:0000:3b:00): 79, pid=0\n";
//! let (catalogue, options) = (Catalogue::builtin(), Options::new("2024-02-01T00:00:00Z".parse()?));
//! let entries = Reader::new(&catalogue, options, log.as_bytes()).next().unwrap()?;
//! let Entry::Line(line) = &entries[0].entry else { panic!("it is no GPU's name") };
//! assert!(line.class == Class::Fault && line.writer.is_trusted());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod clock;
mod fault;
mod gpu;
mod header;
mod reader;
mod storm;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

pub use self::fault::{BACKGROUND, DRIFT, LEAD, LONGEST_LEAD, NodeFault};
pub use self::gpu::{Sighting, pci_address};
pub(crate) use self::reader::OTHER_PHRASES;
pub use self::reader::{Found, Reader, is_node_log};
pub use self::storm::{Part, STORM_GAP, Storm, Storms};
use crate::diagnosis::Signature;
use crate::nodes::NodeName;
use crate::{NodeRule, diagnose};

/// What a line says of its node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = LineClass))]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "line_class", rename_all = "lowercase"))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Class {
    /// The node or its link is broken.
    Fault,
    /// Degrading or ambiguous.
    Warning,
    /// A user's program did it.
    Job,
    /// A server elsewhere did it.
    Shared,
    /// It means nothing.
    #[default]
    Noise,
}

/// Who wrote a line, as far as its source proves it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = LineWriter))]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "line_writer", rename_all = "lowercase"))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Writer {
    /// The kernel, by the journal's word, syslog's facility, `dmesg`, or a tag that the site vouches for.
    Kernel,
    /// The program whose message it is, run by root, by the journal's word.
    Root,
    /// It bears the right name, which anybody can give to `logger`.
    Unproven,
    /// A syslog line whose tag is missing, or is no program's name.
    Untagged,
    /// Somebody else than the program whose message it is.
    User,
}

impl Writer {
    /// Whether the line is the site's word, which can put a node on the exclude list.
    pub fn is_trusted(self) -> bool {
        matches!(self, Self::Kernel | Self::Root)
    }

    /// Whether the line may become an event, or explain a run.
    pub fn is_plausible(self) -> bool {
        self.is_trusted() || self == Self::Unproven
    }
}

/// What a log does not say of itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// The node of lines that name none.
    pub node: Option<NodeName>,
    /// The zone of times that carry none.
    pub zone: Tz,
    /// When the log was last written. It gives a year to times that have none.
    pub as_of: DateTime<Utc>,
    /// The site vouches that only the kernel's lines have the tag `kernel:` with no process id.
    pub trust_kernel_tag: bool,
}

impl Options {
    /// For a log in UTC that names its nodes, and that nobody vouches for.
    pub fn new(as_of: DateTime<Utc>) -> Self {
        Self { node: None, zone: Tz::UTC, as_of, trust_kernel_tag: false }
    }
}

/// What a line tells.
#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    /// A rule knows it.
    Line(Line),
    /// It says which GPU is where.
    Gpu(Sighting),
}

impl Entry {
    /// The node that it is about, if the input or its options say.
    pub fn node(&self) -> Option<&NodeName> {
        match self {
            Self::Line(line) => line.node.as_ref(),
            Self::Gpu(gpu) => gpu.node.as_ref(),
        }
    }
}

/// A line that a rule knows.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Line {
    /// What it says of the node.
    pub class: Class,
    /// The node that it is about.
    pub node: Option<NodeName>,
    /// None if it cannot be known.
    pub at: Option<DateTime<Utc>>,
    /// Who wrote it.
    pub writer: Writer,
    /// The id of its rule.
    pub rule: String,
    /// What tells the rule's messages apart, such as an Xid's number.
    pub detail: String,
    /// The PCI address of the GPU that it is about.
    pub gpu: Option<String>,
    /// The job whose cgroup it names.
    pub job_id: Option<String>,
    /// How many times it says that this happened.
    pub count: u64,
    /// The message, without its header.
    pub text: String,
}

impl NodeRule {
    /// The signature of a line of this rule.
    pub fn signature(&self, detail: &str) -> Signature {
        diagnose::signature::of_node_rule(self, detail)
    }
}
