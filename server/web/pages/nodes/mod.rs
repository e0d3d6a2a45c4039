//! The pages about the machine: who is to blame, and where.

pub mod changes;
pub mod events;
pub mod gpu;
pub mod lanes;
pub mod map;
pub mod node;
pub mod offenders;
pub mod rack;
