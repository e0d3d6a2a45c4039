//! Nodes' names and events.

pub mod aliases;
pub mod events;
