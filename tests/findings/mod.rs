//! The server's part in findings: loading a history, names, SQL and roles. The findings crate tests the method.

mod actions;
mod clean_work;
mod dates;
mod events;
mod offenders;
mod signatures;
pub mod site;
mod sparse;
mod stored;
mod totals;
mod witnesses;
