//! `rapsheet analyze`: diagnoses logs with no server and no database.

mod input;
pub mod node_log;
mod render;

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::Result;
use input::Log;
use itertools::Itertools;
use rapsheet_agent::output;
use rapsheet_ingest::diagnosis::Diagnosis;
use rapsheet_ingest::job::{Facts, JobId};
use rapsheet_ingest::nodes::Aliases;
use rapsheet_ingest::{Candidate, Catalogue, Evidence, diagnose, explain, scan, ticket};
use serde::Serialize;

use super::RuleArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The logs of one job, plain or compressed with gzip or zstd; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON, one line for each job
    #[arg(long)]
    json: bool,
    /// Take every file, and every job within a pasted ticket, as a job of its own
    #[arg(long)]
    each: bool,
    /// Also list every line that could have been the cause, and why it won or lost
    #[arg(long)]
    explain: bool,
    /// Read kernel, syslog or journal lines instead, and say what each known one means
    #[arg(long, conflicts_with_all = ["each", "explain"])]
    node_log: bool,
    #[command(flatten)]
    node: node_log::NodeArgs,
    #[command(flatten)]
    rules: RuleArgs,
}

/// One job of `--each`.
#[derive(Serialize)]
struct Job {
    job_id: Option<String>,
    /// The date in its heading.
    date: Option<String>,
    file: String,
    /// Where it starts in the file.
    line: u64,
    #[serde(flatten)]
    analysis: Analysis,
}

#[derive(Serialize)]
struct Analysis {
    #[serde(flatten)]
    diagnosis: Diagnosis,
    /// Only with `--explain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    candidates: Option<Vec<Candidate>>,
}

pub fn run(args: Args) -> Result<()> {
    // Freeing it would only delay the exit.
    let catalogue = ManuallyDrop::new(args.rules.catalogue()?);
    if args.node_log {
        return node_log::run(&catalogue, &args.files, &args.node, args.json);
    }
    anyhow::ensure!(args.node.node.is_none(), "--node goes with --node-log");
    let logs = args.files.iter().map(|path| Log::read(&catalogue, path));
    let mut out = output::stdout();
    let written = if args.each {
        let jobs: Vec<_> =
            logs.map_ok(|log| jobs_in(&catalogue, &log, args.explain)).flatten_ok().try_collect()?;
        if args.json {
            jobs.iter().try_for_each(|job| json_line(&mut out, job))
        } else {
            render::jobs(&mut out, &jobs)
        }
    } else {
        let logs: Vec<_> = logs.try_collect()?;
        warn_of_several_jobs(&logs);
        let logs = logs.iter().map(|log| (&*log.name, &log.evidence)).collect_vec();
        let analysis = of_logs(&catalogue, &logs, args.explain);
        if args.json { json_line(&mut out, &analysis) } else { render::analysis(&mut out, &analysis) }
    };
    Ok(written?)
}

fn of_logs(catalogue: &Catalogue, logs: &[(&str, &Evidence)], explained: bool) -> Analysis {
    let facts = Facts::default();
    Analysis {
        diagnosis: diagnose(catalogue, logs, &facts, &Aliases::default()),
        candidates: explained.then(|| explain(catalogue, logs, &facts)),
    }
}

fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    writeln!(out, "{}", serde_json::to_string(value)?)
}

fn jobs_in(catalogue: &Catalogue, log: &Log, explained: bool) -> Vec<Job> {
    let job = |part: Option<&ticket::Job>, evidence: &Evidence| {
        let Analysis { mut diagnosis, mut candidates } =
            of_logs(catalogue, &[(&log.name, evidence)], explained);
        let cause = diagnosis.cause.iter_mut().filter_map(|cause| cause.line.as_mut());
        let fallout = diagnosis.fallout.iter_mut().map(|fallout| &mut fallout.line);
        let explained = candidates.iter_mut().flatten().map(|candidate| &mut candidate.line);
        for line in cause.chain(fallout).chain(explained) {
            *line = part.map_or(*line, |part| part.line_in_ticket(*line));
        }
        let headed = part.and_then(|part| part.job_id.as_ref()).map(JobId::to_string);
        Job {
            job_id: headed.or_else(|| evidence.job_ids().first().cloned()),
            date: part.and_then(|part| part.date.clone()),
            file: log.name.clone(),
            line: part.map_or(1, |part| part.first_line),
            analysis: Analysis { diagnosis, candidates },
        }
    };
    match &log.parts[..] {
        [] | [_] => vec![job(log.parts.first(), &log.evidence)],
        parts => parts.iter().map(|part| job(Some(part), &scan(catalogue, part.text.as_bytes()))).collect(),
    }
}

fn warn_of_several_jobs(logs: &[Log]) {
    let pasted = logs.iter().map(|log| log.parts.len()).max().unwrap_or(0);
    let named = logs.iter().flat_map(|log| log.evidence.job_ids()).unique().count();
    if pasted > 1 || named > 1 {
        let count = pasted.max(named);
        output::note(format_args!(
            "rapsheet: warning: the input holds several jobs ({count}), and was read as one; --each reads them apart"
        ));
    }
}
