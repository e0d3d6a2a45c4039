//! rapsheet, a failure tracker for HPC and AI clusters. ARCHITECTURE.md maps the code.

mod accounts;
mod assessments;
mod base;
mod cases;
pub mod cli;
mod clusters;
mod dashboard;
mod delivery;
mod demo;
mod intake;
mod jobs;
mod nodes;
mod report;
mod signatures;
mod web;
mod worker;

/// Chooses the one library that serves Postgres, HTTPS and mail. Call it before any of them.
pub fn install_cryptography() {
    #[allow(deprecated, reason = "sqlx offers the system's certificates only with ring")]
    let provider = rustls::crypto::ring::default_provider();
    // A test's own client may have installed the same one.
    provider.install_default().ok();
}
