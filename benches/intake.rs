//! Uploads over loopback with fsync on, each beside a baseline on the same Postgres.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_findings::earlier;
use rapsheet_findings::history::Window;
use serde_json::{Value, json};

use crate::support::{ADMIN_TOKEN, Server, ndjson};

const CLIENTS: usize = 64;
const NODES: u64 = 10_000;
const JOBS_A_DAY: u64 = 2_740;
/// What the smaller history of `growth` spans: a little more than findings look at.
const SHORT_HISTORY_DAYS: u64 = 70;
const IO_ERROR: &str = "OSError: [Errno 5] Input/output error: '/scratch/run/out.h5'";
const HARDWARE_ERROR: &str = "RuntimeError: CUDA error: uncorrectable ECC error encountered";
/// Filters of the job list that match none of `job`.
const NO_MATCH: [&str; 14] = [
    "name=nothing",
    "user=nobody",
    "state=NODE_FAIL",
    "variant=nowhere",
    "domain=limit",
    "blame=nobody",
    "blame=system&domain=limit",
    "q=nothing",
    "origin=nid09000",
    "node=nid00100&name=nothing",
    "state=COMPLETED&failed=true",
    "state=FAILED&failed=false",
    "state=COMPLETED&q=error",
    "user=u1&name=solver&failed=true",
];

#[derive(clap::Args)]
pub struct Args {
    /// Which parts to run; all unless given
    parts: Vec<Part>,
    /// How long each rate is measured
    #[arg(long, default_value_t = 10)]
    seconds: u64,
    /// The larger history of `growth`; the smaller is a tenth of it
    #[arg(long, default_value_t = 1_000_000)]
    history: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Burst,
    Records,
    Bulk,
    BigLog,
    Growth,
}

pub fn run(args: Args) {
    let wanted = |part| args.parts.is_empty() || args.parts.contains(&part);
    let time = Duration::from_secs(args.seconds);
    let parts: [(Part, &dyn Fn()); 5] = [
        (Part::Burst, &|| burst(time)),
        (Part::Records, &|| records(time)),
        (Part::Bulk, &bulk),
        (Part::BigLog, &big_log),
        (Part::Growth, &|| growth(args.history)),
    ];
    parts.into_iter().filter(|(part, _)| wanted(*part)).for_each(|(_, run)| run());
}

/// Job `id` ended `id` steps before now, so a longer history reaches further back. Most jobs are small:
/// they average 8 nodes, in up to two stretches, and one in twenty fails with a short log.
fn job(id: u64) -> Value {
    job_at_rate(id, JOBS_A_DAY)
}

fn job_at_rate(id: u64, jobs_a_day: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(id);
    let size = [1, 1, 1, 1, 2, 2, 4, 4, 16, 48][random.usize(..10)];
    let first = random.u64(..NODES / 2 - size);
    let stretches =
        [(first, size - size / 2), (first + NODES / 2, size / 2)].into_iter().filter(|(_, n)| *n > 0);
    let nodes = stretches.map(|(start, n)| format!("{start:05}-{:05}", start + n - 1)).join(",");
    let end = Utc::now() - TimeDelta::seconds((id * 86_400 / jobs_a_day).cast_signed());
    let log = id.is_multiple_of(20).then(|| crash(first));
    json!({"cluster": "big", "job_id": id.to_string(), "user": format!("u{}", id % 300), "name": "solver",
        "nodes": format!("nid[{nodes}]"), "started_at": end - TimeDelta::hours(2), "ended_at": end,
        "state": if log.is_some() { "FAILED" } else { "COMPLETED" }, "log": log})
}

fn crash(node: u64) -> String {
    format!("{IO_ERROR}\nsrun: error: nid{node:05}: task 3: Exited with exit code 1\n")
}

fn progress(size: usize) -> Vec<u8> {
    let (mut random, mut log) = (fastrand::Rng::with_seed(1), Vec::with_capacity(size + 100));
    for step in 0.. {
        let (residual, seconds) = (random.f64(), random.f32());
        writeln!(log, "step {step:8} of the outer solver: residual {residual:.9e}, took {seconds:.3} s, all ranks in step").unwrap();
        if log.len() >= size {
            break;
        }
    }
    log
}

fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// Requests a second from `CLIENTS` threads, each request with a number of its own.
fn rate(server: &Server, time: Duration, request: impl Fn(&crate::support::Client, u64) + Sync) -> f64 {
    let (count, started) = (AtomicU64::new(0), Instant::now());
    std::thread::scope(|threads| {
        for _ in 0..CLIENTS {
            let (client, count, request) = (server.client(Some(ADMIN_TOKEN)), &count, &request);
            threads.spawn(move || {
                while started.elapsed() < time {
                    request(&client, count.fetch_add(1, Relaxed));
                }
            });
        }
    });
    count.into_inner() as f64 / started.elapsed().as_secs_f64()
}

fn pgbench(server: &Server, time: Duration, statement: &str) -> f64 {
    let mut script = tempfile::NamedTempFile::new().unwrap();
    writeln!(script, "{statement};").unwrap();
    let mut command = Command::new("pgbench");
    command.args([
        "-n",
        "-M",
        "prepared",
        "-j",
        "2",
        "-c",
        &CLIENTS.to_string(),
        "-T",
        &time.as_secs().to_string(),
    ]);
    let output =
        command.arg("-f").arg(script.path()).arg(&server.database.url).output().expect("pgbench is on PATH");
    let text = String::from_utf8_lossy(&output.stdout);
    let rate = text.split_once("tps = ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    rate.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

fn percentile(mut seconds: Vec<f64>, share: f64) -> f64 {
    seconds.sort_by(f64::total_cmp);
    1000.0 * seconds[((seconds.len() - 1) as f64 * share) as usize]
}

fn burst(time: Duration) {
    let (server, start, over) = (Server::start(), progress(50_000), AtomicBool::new(false));
    server.post_jobs((0..20_000).map(|id| job(id + 1_000_000)).chain([job(0)]));
    let pages =
        ["", "/offenders", "/jobs", "/jobs/0", "/nodes/nid00100"].map(|page| format!("/clusters/big{page}"));
    let view = |page: &String| timed(|| drop(server.send("GET", page, &[], &[]).ok()));
    for page in &pages {
        view(page);
    }
    let (uploads, views) = std::thread::scope(|threads| {
        let views = pages.iter().cycle().take_while(|_| !over.load(Relaxed)).map(view);
        let views =
            threads.spawn(|| views.inspect(|_| std::thread::sleep(Duration::from_millis(100))).collect());
        let uploads = rate(&server, time, |client, id| {
            let (node, id) = (id * 7 % NODES, id + 1);
            let path = format!(
                "/clusters/big/jobs/{id}/logs/out?state=FAILED&user=u{}&nodes=nid{node:05}",
                id % 300
            );
            client.put_log(&path, [&start, crash(node).as_bytes()].concat()).ok();
        });
        over.store(true, Relaxed);
        (uploads, views.join().unwrap())
    });
    server.database.sql("create table baseline (id bigserial primary key, log text)");
    let baseline = pgbench(
        &server,
        time,
        &format!(
            "insert into baseline (log) values ('{}')",
            String::from_utf8_lossy(&start).replace(':', " ")
        ),
    );
    println!(
        "50 kB logs: {uploads:.0} a second; pgbench with the same bytes: {baseline:.0}; pages meanwhile, 95th percentile: {:.0} ms",
        percentile(views, 0.95)
    );
}

fn records(time: Duration) {
    let server = Server::start();
    let uploads = rate(&server, time, |client, id| drop(client.api("POST", "/jobs", job(id)).ok()));
    server.database.sql("create table baseline (id bigserial primary key, record text)");
    let baseline =
        pgbench(&server, time, &format!("insert into baseline (record) values ('{}')", "x".repeat(200)));
    println!("single records: {uploads:.0} a second; pgbench single inserts: {baseline:.0}");
}

fn bulk() {
    const JOBS: u64 = 300_000;
    let (server, body, dir) = (Server::start(), ndjson((0..JOBS).map(job)), tempfile::tempdir().unwrap());
    let upload = timed(|| drop(server.post_ndjson("/jobs", &body).ok()));
    let psql = |command: String| {
        let status = Command::new("psql").args([&server.database.url, "-qc", &command]).status();
        assert!(status.expect("psql is on PATH").success());
    };
    let file = dir.path().join("runs");
    psql(format!("\\copy runs to '{}'", file.display()));
    server.database.sql("create table baseline (like runs including all)");
    let copy = timed(|| psql(format!("\\copy baseline from '{}'", file.display())));
    let rate = |seconds| JOBS as f64 / seconds;
    println!(
        "bulk NDJSON: {:.0} jobs a second; COPY of the same runs, with the same indexes: {:.0}",
        rate(upload),
        rate(copy)
    );
}

fn big_log() {
    let (server, mut file) = (Server::start(), tempfile::NamedTempFile::new().unwrap());
    file.write_all(&progress(1_000_000_000)).and_then(|()| file.write_all(crash(1).as_bytes())).unwrap();
    file.as_file().sync_all().unwrap();
    let put = |log: &Path| {
        server.try_send("PUT", "/api/v1/clusters/big/jobs/1/logs/out", &[], std::fs::File::open(log).unwrap())
    };
    let upload = timed(|| assert_eq!(put(file.path()).unwrap().ok().json()["diagnosis"]["failed"], true));
    let mut zstd = Command::new("zstd");
    zstd.args(["-1", "--single-thread", "-c"]).arg(file.path()).stdout(Stdio::null());
    let baseline = timed(|| assert!(zstd.status().expect("zstd is on PATH").success()));
    println!(
        "one 1 GB log: {upload:.1} s, server {} MB; zstd -1 on one thread: {baseline:.1} s",
        server.process.peak_megabytes()
    );
}

/// The same reads on a history and on one ten times as long, whose recent weeks are the same.
fn growth(history: u64) {
    let (server, log, mut loaded) = (Server::start(), progress(50_000), 0);
    let week = (Utc::now() - TimeDelta::days(7)).format("%G-W%V");
    let job = |id: u64| {
        let mut job = job_at_rate(id, (history / 10).div_ceil(SHORT_HISTORY_DAYS));
        if id.is_multiple_of(400) {
            job["log"] = job["log"].as_str().map(|log| log.replace(IO_ERROR, HARDWARE_ERROR)).into();
        }
        job
    };
    // It is a step of an assessment, which no request times alone.
    let now = Utc::now().timestamp();
    let since = earlier::horizon(Window { to: now, days: 60, events_to: now });
    let hardware_errors = include_str!("../server/assessments/history/hardware_errors.sql")
        .replace("$1", "(select id from clusters)")
        .replace("$2", &since.to_string())
        .replace("$3", &now.to_string());
    let hardware_errors = format!("select count(*)::text from ({hardware_errors}) as nodes");
    let read = |path: &str| drop(server.get(&format!("/clusters/big/{path}")));
    let list = |filter: &str| server.get(&format!("/jobs?cluster=big&{filter}"))["items"].take();
    let median = |name: &str, rounds: u64, work: &dyn Fn(u64)| {
        let times = (0..rounds).map(|n| timed(|| work(n))).collect();
        println!("  {name:<44}{:>8.1} ms", percentile(times, 0.5));
    };
    for jobs in [history / 10, history] {
        (loaded..jobs).chunks(50_000).into_iter().for_each(|ids| server.post_jobs(ids.map(job)));
        loaded = jobs;
        // The worker and autovacuum have long caught up with a history of this age.
        server.let_worker_catch_up();
        read("offenders");
        server.database.sql("vacuum analyze");
        println!("{jobs} jobs, medians:");
        median("job", 101, &|n| read(&format!("jobs/{}", n * 20)));
        median("signature list", 21, &|_| drop(server.get("/signatures?cluster=big")));
        median("overview", 21, &|_| read("overview"));
        median("node", 21, &|n| read(&format!("nodes/nid{:05}", 100 + n * 37)));
        median("jobs of a node", 21, &|n| drop(list(&format!("node=nid{:05}", 100 + n * 37))));
        median("hardware errors, with a new connection", 11, &|_| {
            assert_ne!(server.database.sql(&hardware_errors), ["0"]);
        });
        for filter in NO_MATCH {
            median(&format!("no match: {filter}"), 11, &|_| assert_eq!(list(filter), json!([]), "{filter}"));
        }
        median("week's report", 5, &|_| read(&format!("reports/{week}?format=json")));
        let upload = |name: String, n| {
            let path = format!("/clusters/big/jobs/{jobs}_{name}/logs/out");
            server.put_log(&path, [&log, crash(n).as_bytes()].concat()).ok();
        };
        median("fresh findings, after an upload", 5, &|n| {
            upload((1000 + n).to_string(), n);
            read("offenders");
        });
        median("upload", 101, &|n| upload(n.to_string(), n));
    }
}
