//! The pages about kinds of failure.

pub mod list;
pub mod signature;
