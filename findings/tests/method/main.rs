//! The method, on histories with a known truth.

mod actions;
mod cluster;
mod corroboration;
mod offenders;
mod signatures;
mod sparse;
