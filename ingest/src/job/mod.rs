//! What a scheduler says of jobs and nodes, in the form that the REST API takes.

mod cluster_name;
mod event;
mod exit_code;
mod facts;
mod id;
mod node_size;
mod quiet;
mod record;
mod state;

pub use cluster_name::{ClusterName, InvalidClusterName};
pub use event::{EventKind, EventRecord};
pub use exit_code::exit_code_meaning;
pub use facts::{Facts, Step};
pub use id::{InvalidJobId, JobId};
pub use node_size::NodeSize;
pub use quiet::{QuietJob, Sign};
pub use record::JobRecord;
pub use state::{InvalidJobState, JobState};
