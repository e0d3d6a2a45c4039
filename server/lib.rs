//! rapsheet, a failure tracker for HPC and AI clusters. ARCHITECTURE.md maps the code.

mod accounts;
mod assessments;
mod base;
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
