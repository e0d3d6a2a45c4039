//! Benchmarks of the built program: `cargo bench --bench main -- NAME`. docs/figures.md has the results.

mod findings;
mod import;
mod intake;
mod node_logs;
mod pages;
mod report;
#[path = "../tests/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod watch;

use clap::{Parser, Subcommand};

/// Tells `support` to run each server as a process, on a Postgres that waits for the disk.
const IS_BENCHMARK: bool = true;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    benchmark: Benchmark,
    /// Cargo passes this to every benchmark
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Uploads, each beside its baseline
    Intake(intake::Args),
    /// The offender list
    Findings(findings::Args),
    /// `rapsheet import`
    Import(import::Args),
    /// The dashboard's pages
    Pages(pages::Args),
    /// The weekly report
    Report(report::Args),
    /// A day of syslog, beside ripgrep
    NodeLogs(node_logs::Args),
    /// The collector's watch over running jobs
    Watch(watch::Args),
}

fn main() {
    match Cli::parse().benchmark {
        Benchmark::Intake(args) => intake::run(args),
        Benchmark::Findings(args) => findings::run(args),
        Benchmark::Import(args) => import::run(args),
        Benchmark::Pages(args) => pages::run(args),
        Benchmark::Report(args) => report::run(args),
        Benchmark::NodeLogs(args) => node_logs::run(args),
        Benchmark::Watch(args) => watch::run(args),
    }
}
