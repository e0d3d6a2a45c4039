//! Nodes' names, events, changes and switches.

pub mod aliases;
pub mod changes;
pub mod events;
pub mod logs;
pub mod sizes;
pub mod topology;
