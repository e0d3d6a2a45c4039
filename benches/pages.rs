//! Every page of the dashboard, over loopback, on a year of a large cluster's jobs.

use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Server, ndjson};

const CLUSTER: &str = "/clusters/big";
const NODES: u32 = 10_000;
const BAD_NODES: u32 = 20;
const USERS: u32 = 300;
const ACCOUNTS: u32 = 100;
const DRAINS_A_DAY: i64 = 20;
const CODES: u64 = 200;
const JOBS_AT_ONCE: usize = 5000;
const LOG_LINES: u32 = 2_100_000;
const SLOWEST: Duration = Duration::from_millis(100);
const LARGEST: usize = 500_000;

#[derive(clap::Args)]
pub struct Args {
    /// How many jobs the history holds
    #[arg(long, default_value_t = 1_000_000)]
    jobs: u64,
    /// How many days it spans
    #[arg(long, default_value_t = 365)]
    days: i64,
    /// How often each page is read
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u16).range(1..))]
    reads: u16,
}

/// A page's name, and a path to one of its kind.
type Page<'a> = (&'static str, Box<dyn Fn(&mut Rng) -> String + 'a>);

pub fn run(args: Args) {
    let server = Server::start();
    load(&server, &args);
    println!("{} jobs in {} days on {NODES} nodes; {} reads of each page", args.jobs, args.days, args.reads);
    println!("{:<24}{:>10}{:>10}{:>10}{:>12}", "page", "first ms", "median", "95%", "largest kB");
    let misses = pages(&server, args.jobs).into_iter().filter(|page| !measure(&server, page, args.reads));
    let misses = misses.map(|(name, _)| name).collect_vec();
    assert!(misses.is_empty(), "over {SLOWEST:?} or {LARGEST} bytes: {misses:?}");
}

/// Prints a row, and says whether the page is within both limits. The first read counts like the others.
fn measure(server: &Server, (name, path): &Page<'_>, reads: u16) -> bool {
    let mut rng = Rng::with_seed(1);
    let read = |_| {
        let (mut path, started) = (path(&mut rng), Instant::now());
        let mut reply = server.send("GET", &path, &[], &[]);
        if reply.status == 303 {
            path = reply.header("location").into();
            reply = server.send("GET", &path, &[], &[]);
        }
        assert_eq!(reply.status, 200, "{path}");
        (started.elapsed(), reply.body.len())
    };
    let (mut times, sizes): (Vec<_>, Vec<_>) = (0..reads).map(read).unzip();
    let (first, largest) = (times[0], sizes.into_iter().max().unwrap_or_default());
    times.sort();
    let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    let [first, median, high] =
        [first, percentile(50), percentile(95)].map(|time| time.as_secs_f64() * 1000.0);
    println!("{name:<24}{first:>10.1}{median:>10.1}{high:>10.1}{:>12}", largest / 1000);
    percentile(95) < SLOWEST && largest < LARGEST
}

fn pages(server: &Server, jobs: u64) -> Vec<Page<'static>> {
    let column = |path: &str, field: &str| {
        let items = server.get(path)["items"].take();
        items.as_array().unwrap().iter().map(|item| item[field].to_string().replace('"', "")).collect_vec()
    };
    let signatures = column("/signatures?sort=-job_count&limit=20", "id");
    let runs = column("/jobs?cluster=big&failed=true&limit=20", "run_id");
    let cases = column(&format!("{CLUSTER}/cases"), "id");
    let batch = column(&format!("{CLUSTER}/credits/batches"), "run_count").remove(0);
    println!("{batch} runs are approved for credit");
    let fixed = |name, path: String| -> Page<'_> { (name, Box::new(move |_| path.clone())) };
    let of_cluster = |name, rest: &str| fixed(name, format!("{CLUSTER}{rest}"));
    let any_node = |rng: &mut Rng| node_name(rng.u32(..NODES));
    vec![
        of_cluster("overview", ""),
        fixed("home", "/".into()),
        of_cluster("offenders", "/offenders"),
        of_cluster("cases", "/cases"),
        of_cluster("cases that are out", "/cases?stage=out"),
        ("cases of a node", Box::new(move |rng| format!("{CLUSTER}/cases?node={}", any_node(rng)))),
        ("case", Box::new(move |rng| format!("{CLUSTER}/cases/{}", rng.choice(&cases).unwrap()))),
        of_cluster("scorecard", "/scorecard"),
        of_cluster("credits", "/credits"),
        of_cluster("credits of all time", "/credits?from=1970-01-01"),
        (
            "credits of an account",
            Box::new(|rng| format!("{CLUSTER}/credits?account=a{}", rng.u32(..ACCOUNTS))),
        ),
        of_cluster("map", "/map"),
        ("cabinet", Box::new(|rng| format!("{CLUSTER}/map?cabinet=x{}", 1000 + rng.u32(..NODES / 128)))),
        ("node", Box::new(move |rng| format!("{CLUSTER}/nodes/{}", any_node(rng)))),
        (
            "bad node",
            Box::new(|rng| format!("{CLUSTER}/nodes/{}", node_name(bad_node(rng.u32(..BAD_NODES))))),
        ),
        of_cluster("node events", "/events"),
        ("search for a job", Box::new(move |rng| format!("/search?q={}", rng.u64(..jobs)))),
        fixed("search for a hostlist", "/search?q=x%5B1000-1009%5Dc%5B0-7%5Ds%5B0-7%5Db0n%5B0-1%5D".into()),
        ("search for an error", Box::new(|rng| format!("/search?q=KeyError+{}", word(rng.u64(..CODES))))),
        of_cluster("jobs", "/jobs"),
        of_cluster("jobs by size", "/jobs?sort=-node_count"),
        ("jobs of a node", Box::new(move |rng| format!("{CLUSTER}/jobs?node={}", any_node(rng)))),
        ("jobs of a user", Box::new(|rng| format!("{CLUSTER}/jobs?user=u{}", rng.u32(..USERS)))),
        of_cluster("jobs of a blame", "/jobs?blame=system"),
        of_cluster("jobs of a domain", "/jobs?domain=node"),
        ("failed job", Box::new(move |rng| format!("{CLUSTER}/jobs/{}", rng.u64(..jobs) / 10 * 10))),
        fixed("compare", format!("/compare?run={}", runs.join("&run="))),
        fixed("signatures", "/signatures?cluster=big".into()),
        ("signature", Box::new(move |rng| format!("/signatures/{}", rng.choice(&signatures).unwrap()))),
        fixed("diagnose", "/diagnose".into()),
        of_cluster("log at line 1", "/jobs/long/logs/job.log?line=1"),
        of_cluster("log at line 2,000,000", "/jobs/long/logs/job.log?line=2000000"),
    ]
}

fn load(server: &Server, args: &Args) {
    let step = TimeDelta::days(args.days) / i32::try_from(args.jobs).unwrap();
    let first = Utc::now() - TimeDelta::days(args.days);
    for ids in &(0..args.jobs).chunks(JOBS_AT_ONCE) {
        server.post_jobs(ids.map(|id| job(id, first + step * id as i32)));
    }
    let log =
        (1..=LOG_LINES).map(|line| format!("step {line} residual {:e}\n", 1.0 / f64::from(line))).join("");
    server.put_log(&format!("{CLUSTER}/jobs/long/logs/job.log"), log).ok();
    for node in (0..BAD_NODES / 2).map(bad_node) {
        server.post(&format!("{CLUSTER}/nodes/{}/events", node_name(node)), json!({"kind": "drained"}));
    }
    server.post_ndjson(&format!("{CLUSTER}/events"), &ndjson(drains(first, args.days))).ok();
    let approved_until = Utc::now() - TimeDelta::days(args.days) / 20;
    server.post(&format!("{CLUSTER}/credits/batches"), json!({"to": approved_until}));
    // The pages are timed once the worker has caught up.
    for derived in ["cases", "credits"] {
        server.get(&format!("{CLUSTER}/{derived}"));
    }
    while server.page(&format!("{CLUSTER}/scorecard")).html().contains("must still be replayed") {
        std::thread::sleep(Duration::from_secs(5));
    }
    // What autovacuum has long done on a history of this age.
    server.database.sql("vacuum analyze");
}

/// Each ends after six hours, and one in four is for hardware.
fn drains(first: chrono::DateTime<Utc>, days: i64) -> Vec<Value> {
    let mut rng = Rng::with_seed(2);
    let events = (0..days * DRAINS_A_DAY).flat_map(|number| {
        let at = first + TimeDelta::days(number) / DRAINS_A_DAY as i32;
        let note = ["bad DIMM", "Kill task failed", "NHC: /tmp is full", "Prolog error"][rng.usize(..4)];
        let node = node_name(rng.u32(..NODES));
        [("drained", at, note), ("returned", at + TimeDelta::hours(6), "")]
            .map(|(kind, at, note)| (at, json!({"node": node, "kind": kind, "at": at, "note": note})))
    });
    events.filter(|&(at, _)| at < Utc::now()).map(|(_, event)| event).collect()
}

/// Jobs average 26 nodes, each anywhere in the machine. One in ten fails by itself, and one in five
/// of those that meet a bad node.
fn job(id: u64, end: chrono::DateTime<Utc>) -> Value {
    let mut rng = Rng::with_seed(id);
    let size = if rng.u8(..200) == 0 { 1024 } else { [1, 1, 1, 2, 4, 4, 8, 16, 48, 128][rng.usize(..10)] };
    let nodes = std::iter::repeat_with(|| rng.u32(..NODES)).unique().take(size).sorted().collect_vec();
    let code = rng.u64(..CODES);
    let bad = nodes.iter().find(|&&node| node == bad_node(node / (NODES / BAD_NODES)));
    let failure = match bad {
        Some(&node) if rng.u8(..5) == 0 => {
            Some((node, "CUDA error: uncorrectable ECC error encountered".into()))
        }
        _ => id.is_multiple_of(10).then(|| (nodes[rng.usize(..size)], crash(code))),
    };
    let log = failure.map(|(node, error)| {
        format!("{error}\nsrun: error: {}: task 0: Exited with exit code 1\n", node_name(node))
    });
    let user = rng.u32(..USERS);
    let gpus = if size == 1 { rng.usize(1..=4) } else { 4 * size };
    json!({"cluster": "big", "job_id": id.to_string(), "user": format!("u{user}"), "name": word(code),
           "account": format!("a{}", user % ACCOUNTS), "cpus": 32 * gpus, "gpus": gpus,
           "nodes": nodes.into_iter().map(node_name).join(","), "started_at": end - TimeDelta::hours(2), "ended_at": end,
           "state": if log.is_some() { "FAILED" } else { "COMPLETED" }, "log": log})
}

fn crash(code: u64) -> String {
    let name = word(code);
    format!(
        "Traceback (most recent call last):\n  File \"{name}.py\", line 9, in step\nKeyError: no {name} field"
    )
}

/// Letters, since a signature masks digits.
fn word(number: u64) -> String {
    format!("code{}{}", char::from(b'a' + (number / 26) as u8), char::from(b'a' + (number % 26) as u8))
}

fn bad_node(number: u32) -> u32 {
    number * (NODES / BAD_NODES) + 77
}

/// In cabinets of 128.
fn node_name(node: u32) -> String {
    format!("x{}c{}s{}b0n{}", 1000 + node / 128, node / 16 % 8, node / 2 % 8, node % 2)
}
