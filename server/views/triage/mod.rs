//! From a failed job to an answer: signatures, jobs, logs and pasted text.

mod breakdown;
pub mod compare;
pub mod diagnose;
pub mod draft;
pub mod edit;
pub mod job;
pub mod jobs;
pub mod log;
pub mod log_search;
mod near;
pub mod params;
pub mod plan;
mod reply;
mod scope;
pub mod signature;
pub mod signatures;
mod trend;
mod wording;
