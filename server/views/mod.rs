//! The view models that both the API and the pages render.

pub mod findings;
pub mod fleet;
pub mod job;
pub mod list;
pub mod time_bound;
pub mod triage;
