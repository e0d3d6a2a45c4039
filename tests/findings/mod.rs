//! Findings, through the API, on histories with a known truth.

mod actions;
mod clean_work;
mod dates;
mod events;
mod offenders;
mod signatures;
mod site;
mod sparse;
mod stored;
mod totals;
mod witnesses;
