//! Runs, their logs and failures, lists of them, and their daily totals.

pub mod allocations;
pub mod arrivals;
pub mod compare;
pub mod corrections;
pub mod detail;
pub mod excerpt;
pub mod failed_runs;
pub mod failures;
pub mod list;
pub mod log_search;
pub mod logs;
pub mod lookup;
pub mod occurrences;
pub mod on_node;
pub mod runs;
pub mod stalls;
pub mod totals;
