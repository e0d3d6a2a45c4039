//! The method, on histories with a known truth.

mod actions;
mod any_history;
mod black_holes;
mod cluster;
mod corroboration;
mod decoys;
mod offenders;
mod shared_faults;
mod signatures;
mod sparse;
