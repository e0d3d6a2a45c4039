//! The machine as a whole and node by node: overview, offenders, map, node history and search.

pub mod action;
pub mod activity;
pub mod map;
pub mod node;
pub mod offenders;
pub mod outside;
pub mod overview;
pub mod search;
pub mod ticket;
