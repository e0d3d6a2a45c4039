//! Tests of the built program, each with a real database of its own. They are one binary, so that
//! they link once and share one Postgres.

mod access;
mod analyze;
mod cases;
mod collect;
mod findings;
mod fleet;
mod import;
mod intake;
mod node_logs;
mod operations;
mod owner;
mod packed;
mod pipes;
mod report;
mod support;
mod triage;

/// Tells `support` to favour speed over measuring the real thing.
const IS_BENCHMARK: bool = false;
