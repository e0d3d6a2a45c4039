//! The pages that lead from a failed job to an answer.

pub mod compare;
pub mod diagnose;
pub mod job;
pub mod list;
pub mod log;
