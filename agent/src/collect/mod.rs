//! The cluster's side. The epilog, a poll or a sweep notes each run's ending in the spool; the gatherer adds
//! its facts and logs to make a parcel; the sender delivers it. Each runs apart from the others, so
//! that a server that is down delays no log, and a mount that hangs delays no upload.

mod cut;
pub mod doctor;
mod ended;
mod ending;
mod follow;
mod gather;
mod ledger;
mod log_file;
mod marks;
mod outbox;
mod parcel;
mod paths;
pub mod reader;
mod readers;
mod run;
mod send;
mod service;
mod settings;
mod slurm;
mod spool;
mod sweep;
mod upload;
mod variables;
mod watch;

pub use ending::Ending;
pub use outbox::Outbox;
pub use send::send_log;
pub use service::Collector;
pub use settings::{DEFAULT_CUT_SIZE, Settings};
pub use spool::{DEFAULT_SPOOL, Spool};
pub use upload::{Packed, Packer, own_job};
pub use variables::{Variables, state_of};

/// This very build, even after an upgrade has replaced its file.
pub const OWN_PROGRAM: &str = "/proc/self/exe";
