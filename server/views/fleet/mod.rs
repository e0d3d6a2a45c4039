//! The machine as a whole and node by node: overview, offenders, map, node history and search.

pub mod action;
pub mod activity;
mod cache;
pub mod map;
pub mod node;
pub mod offenders;
pub mod outside;
pub mod overview;
pub mod search;
pub mod ticket;

use chrono_tz::Tz;

#[derive(Default)]
pub struct Cache {
    /// By the cluster's id and zone, and the number of days.
    activity: cache::Kept<(i32, Tz, u16), activity::Activity>,
}
