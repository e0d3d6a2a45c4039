//! Bytes in, diagnosis out: finds the root error of an HPC job's log, its signature and the node it
//! came from. Nothing here touches a database, the network or a clock.
//!
//! [`scan`] reads a log once and keeps bounded [`Evidence`]. [`diagnose`] weighs the evidence of a run's
//! logs, and is cheap to repeat when another log, a fact or an alias arrives.
//!
//! ```
//! use rapsheet_ingest::{Catalogue, diagnose, job::Facts, nodes::Aliases, scan};
//!
//! let catalogue = Catalogue::builtin();
//! let evidence = scan(&catalogue, b"srun: error: gpu07: task 3: Segmentation fault\n");
//! let diagnosis = diagnose(&catalogue, &[("job.out", &evidence)], &Facts::default(), &Aliases::default());
//! assert_eq!(diagnosis.origin[0].name.as_str(), "gpu07");
//! ```
#![deny(missing_docs)]

pub mod blame;
mod catalogue;
mod diagnose;
pub mod diagnosis;
mod evidence;
mod glossary;
pub mod job;
mod mask;
pub mod node_log;
pub mod nodes;
#[cfg(feature = "openapi")]
mod openapi;
mod ranks;
pub mod receipt;
pub mod records;
mod scan;
mod secrets;
pub mod ticket;
pub mod topology;
pub mod unpack;

pub use catalogue::{Catalogue, Kind, NodeRule, Rule, RuleError};
pub use diagnose::{Candidate, HANG, diagnose, explain, proven_aliases};
pub use evidence::Evidence;
pub use glossary::{Glossary, SafeText};
pub use mask::mask;
pub use scan::{Scanner, scan};
pub use secrets::hide_secrets;
