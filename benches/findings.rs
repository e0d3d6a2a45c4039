//! The offender list: how fast it comes, and how well it foretells real faults.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Server, ndjson};

const NODES: usize = 10_000;
const BAD_NODES: usize = 30;
const WINDOW_DAYS: u32 = 60;
const HORIZON_DAYS: f64 = 30.0;

#[derive(clap::Args)]
pub struct Args {
    /// How many runs the window holds; the week before it is filled at the same rate
    #[arg(long, default_value_t = 200_000)]
    runs: u32,
    /// Instead, replay a CSV of faults with the columns node, start_day, end_day and description
    #[arg(long, value_name = "CSV")]
    backtest: Option<PathBuf>,
    /// How many servers the CSV covers, with those that never failed
    #[arg(long, default_value_t = 400)]
    servers: usize,
}

pub fn run(args: Args) {
    match args.backtest {
        Some(path) => backtest(&path, args.servers),
        None => speed(args.runs),
    }
}

fn day(days: f64) -> DateTime<Utc> {
    "2024-01-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::seconds((days * 86_400.0) as i64)
}

/// Jobs average 30 nodes, scattered in stretches of up to four. One in eight fails of itself, and every
/// 333rd node is bad.
fn job(id: u32, runs: u32) -> Value {
    let mut random = fastrand::Rng::with_seed(id.into());
    let size =
        if id.is_multiple_of(1000) { 4000 } else { [1, 1, 1, 2, 2, 4, 8, 16, 32, 192][random.usize(..10)] };
    let stretch = size.min(4);
    let spacing = NODES / (size / stretch);
    let starts =
        (0..size / stretch).map(|part| part * spacing + random.usize(..spacing - stretch)).collect_vec();
    let nodes = starts.iter().flat_map(|&start| start..start + stretch).collect_vec();
    let bad = nodes.iter().find(|&&node| node % (NODES / BAD_NODES) == 7);
    let (kind, node) = match bad {
        Some(&bad) if random.u8(..20) == 0 => (bad / (NODES / BAD_NODES) % 3, bad),
        _ => (1 + random.usize(..24), nodes[random.usize(..size)]),
    };
    let log = match kind {
        0 => Some(format!("srun: error: Node failure on nid{node:05}")),
        1 => Some(format!("srun: error: nid{node:05}: task 0: Segmentation fault (core dumped)")),
        2 => Some("RuntimeError: CUDA error: an illegal memory access was encountered".into()),
        3 => Some("ModuleNotFoundError: No module named 'numpy'".into()),
        _ => None,
    };
    let end = day(100.0 - f64::from(id) * f64::from(WINDOW_DAYS) / f64::from(runs));
    let hostlist = starts.iter().map(|start| format!("{start:05}-{:05}", start + stretch - 1)).join(",");
    let user = random.u32(..300);
    json!({"cluster": "big", "job_id": id.to_string(), "user": format!("u{user}"), "name": format!("code{user}"),
        "nodes": format!("nid[{hostlist}]"), "started_at": end - TimeDelta::minutes(random.i64(1..240)),
        "ended_at": end, "state": if log.is_some() { "FAILED" } else { "COMPLETED" }, "log": log})
}

fn speed(runs: u32) {
    let loader = Server::start();
    for ids in &(0..runs + runs / WINDOW_DAYS * 7).chunks(20_000) {
        loader.post_jobs(ids.map(|id| job(id, runs)));
    }
    loader.database.sql("vacuum analyze");
    // A server of its own, so that the peak is not the upload's.
    let server = Server::start_on(loader.database.clone(), &[]);
    for attempt in ["first", "second", "third"] {
        let started = Instant::now();
        let answer = server.get("/clusters/big/offenders");
        println!(
            "{attempt} answer: {:.2} s, peak {} MB; {} findings from {} runs on {} nodes",
            started.elapsed().as_secs_f64(),
            server.process.peak_megabytes(),
            answer["items"].as_array().unwrap().len(),
            answer["window"]["run_count"],
            answer["window"]["fleet_size"],
        );
    }
}

#[derive(serde::Deserialize)]
struct Fault {
    node: String,
    start_day: f64,
    end_day: f64,
    description: String,
}

/// Every week, picks nodes by each rule and counts those that fail again within 30 days.
///
/// Made for the trace of Shou et al., "InfiniteHBD", SIGCOMM 2025 (stepfun-ai/InfiniteHBD-Trace,
/// Apache-2.0), whose authors labelled its faults.
fn backtest(path: &Path, servers: usize) {
    let faults: Vec<Fault> = csv::Reader::from_path(path).unwrap().deserialize().try_collect().unwrap();
    let server = Server::start();
    server.api("PATCH", "/clusters/trace", json!({"size": servers})).ok();
    // A fault takes its node out until it ends. The trace does not say what was repaired.
    let events = faults.iter().flat_map(|fault| {
        [("fault", fault.start_day), ("drained", fault.start_day), ("returned", fault.end_day)].map(
            |(kind, at)| json!({"node": fault.node, "kind": kind, "at": day(at), "note": fault.description}),
        )
    });
    server.post_ndjson("/clusters/trace/events", &ndjson(events)).ok();

    let last_day = faults.iter().map(|fault| fault.start_day).fold(0.0, f64::max);
    let days = (WINDOW_DAYS..).step_by(7).map(f64::from).take_while(|today| today + HORIZON_DAYS <= last_day);
    let mut scores = HashMap::<_, (usize, usize)>::new();
    for today in days {
        let between = |from: f64, to: f64| {
            let faults = faults.iter().filter(move |fault| from < fault.start_day && fault.start_day <= to);
            faults.map(|fault| fault.node.as_str())
        };
        let failing: HashSet<_> = between(today, today + HORIZON_DAYS).collect();
        let counts = between(today - f64::from(WINDOW_DAYS), today).counts();
        let counted =
            |least| counts.iter().filter(|&(_, &count)| count >= least).map(|(&node, _)| node).collect_vec();
        let answer = server.get(&format!("/clusters/trace/offenders?to={}", day(today).format("%FT%TZ")));
        let flagged = |verdicts: &[&str]| {
            let findings = answer["items"].as_array().unwrap().iter();
            let findings =
                findings.filter(|finding| verdicts.iter().any(|&verdict| finding["verdict"] == verdict));
            findings
                .flat_map(|finding| finding["nodes"].as_array().unwrap())
                .filter_map(Value::as_str)
                .collect_vec()
        };
        let rules = [
            ("rapsheet, offenders", flagged(&["offender"])),
            ("rapsheet, offenders and suspects", flagged(&["offender", "suspect"])),
            ("counting, 2 faults in 60 days", counted(2)),
            ("counting, 3 faults in 60 days", counted(3)),
            ("counting, 4 faults in 60 days", counted(4)),
        ];
        let picks = rules.map(|(rule, nodes)| {
            (rule, nodes.iter().filter(|&node| failing.contains(node)).count(), nodes.len())
        });
        for (rule, right, picked) in picks.into_iter().chain([("chance", failing.len(), servers)]) {
            let score = scores.entry(rule).or_default();
            *score = (score.0 + right, score.1 + picked);
        }
    }
    println!("Nodes picked each week that failed again within {HORIZON_DAYS} days:");
    for (rule, (right, picked)) in scores.into_iter().sorted() {
        println!("{rule:34} {right:5} of {picked:5}  {:3.0}%", 100.0 * right as f64 / picked as f64);
    }
}
