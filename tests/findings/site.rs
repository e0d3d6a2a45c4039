//! A small cluster whose history a test dictates. Times are hours from 1 March 2025.

use std::cell::Cell;
use std::ops::Range;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Client, Server};

pub const DAY: f64 = 24.0;

pub fn time(hours: f64) -> DateTime<Utc> {
    "2025-03-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::seconds((hours * 3600.0) as i64)
}

/// The same, for a query string.
pub fn stamp(hours: f64) -> String {
    time(hours).format("%FT%TZ").to_string()
}

pub fn ecc(node: &str) -> String {
    format!(
        "RuntimeError: CUDA error: uncorrectable ECC error encountered\n\
         srun: error: {node}: task 0: Exited with exit code 1\n"
    )
}

pub fn segfault(node: &str) -> String {
    format!("srun: error: {node}: task 0: Segmentation fault (core dumped)\n")
}

/// A crash that names no node.
pub fn illegal_access() -> String {
    "RuntimeError: CUDA error: an illegal memory access was encountered\n".into()
}

#[derive(Debug, Clone)]
pub struct Job {
    pub nodes: Vec<String>,
    pub user: usize,
    pub start: f64,
    pub hours: f64,
    pub log: Option<String>,
    /// Fields that replace the record's own.
    pub facts: Value,
}

impl Job {
    pub fn on(node: &str, user: usize, start: f64) -> Self {
        Self { nodes: vec![node.into()], user, start, hours: 2.0, log: None, facts: json!({}) }
    }

    pub fn failing(self, log: String) -> Self {
        Self { log: Some(log), ..self }
    }

    pub fn lasting(self, hours: f64) -> Self {
        Self { hours, ..self }
    }

    pub fn with(self, facts: Value) -> Self {
        Self { facts, ..self }
    }

    pub fn uses(&self, node: &str) -> bool {
        self.nodes.iter().any(|own| own == node)
    }
}

pub struct Site {
    pub server: Server,
    pub nodes: Vec<String>,
    last_id: Cell<u32>,
}

impl Site {
    /// Its nodes are n00, n01 and so on.
    pub fn of(size: usize) -> Self {
        Self::named((0..size).map(|node| format!("n{node:02}")).collect())
    }

    pub fn named(nodes: Vec<String>) -> Self {
        Self { server: Server::start(), nodes, last_id: Cell::new(0) }
    }

    /// Twice a day, a dozen users share out the machine in passing jobs of `width` nodes.
    pub fn routine(&self, days: Range<u32>, width: usize) -> Vec<Job> {
        let mut random = fastrand::Rng::with_seed(days.start.into());
        let mut nodes = self.nodes.clone();
        let mut jobs = Vec::new();
        for shift in days.start * 2..days.end * 2 {
            random.shuffle(&mut nodes);
            jobs.extend(nodes.chunks(width).map(|nodes| Job {
                nodes: nodes.to_vec(),
                ..Job::on("", random.usize(..12), f64::from(shift) * 12.0 + random.f64() * 4.0).lasting(6.0)
            }));
        }
        jobs
    }

    /// Gives the jobs' ids.
    pub fn run(&self, jobs: impl IntoIterator<Item = Job>) -> Vec<String> {
        self.upload(&self.server, jobs)
    }

    pub fn upload(&self, client: &Client, jobs: impl IntoIterator<Item = Job>) -> Vec<String> {
        let record = |job: Job| {
            self.last_id.set(self.last_id.get() + 1);
            let mut record = json!({"cluster": "lab", "job_id": self.last_id.get().to_string(),
                "user": format!("u{}", job.user), "name": format!("code{}", job.user), "nodes": job.nodes.join(","),
                "started_at": time(job.start), "ended_at": time(job.start + job.hours),
                "state": if job.log.is_some() { "FAILED" } else { "COMPLETED" }, "log": job.log});
            record.as_object_mut().unwrap().extend(job.facts.as_object().unwrap().clone());
            record
        };
        let records = jobs.into_iter().map(record).collect_vec();
        client.post_jobs(&records);
        records.iter().map(|record| record["job_id"].as_str().unwrap().to_owned()).collect()
    }

    pub fn record(&self, node: &str, kind: &str, at: f64) -> Value {
        self.server.post(&format!("/clusters/lab/nodes/{node}/events"), json!({"kind": kind, "at": time(at)}))
    }

    /// The items of one of the cluster's lists.
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.server.get(&format!("/clusters/lab/{path}"))["items"].as_array().unwrap().clone()
    }

    /// The findings, each as in "offender n03".
    pub fn verdicts(&self) -> Vec<String> {
        self.verdicts_with("")
    }

    pub fn verdicts_with(&self, query: &str) -> Vec<String> {
        let verdict =
            |finding: &Value| format!("{} {}", text(&finding["verdict"]), text(&finding["hostlist"]));
        self.list(&format!("offenders?{query}")).iter().map(verdict).collect()
    }

    pub fn exclude(&self) -> String {
        self.server.api("GET", "/clusters/lab/exclude", Value::Null).ok().text()
    }

    pub fn standing(&self, node: &str) -> Value {
        self.server.get(&format!("/clusters/lab/nodes/{node}/standing"))
    }

    pub fn signature_of(&self, job: &str) -> String {
        text(&self.server.get(&format!("/clusters/lab/jobs/{job}"))["diagnosis"]["signature"]["id"]).into()
    }
}

/// Fails every `nth` of the jobs that use `node`.
pub fn strike(mut jobs: Vec<Job>, node: &str, nth: usize, log: impl Fn() -> String) -> Vec<Job> {
    jobs.iter_mut().filter(|job| job.uses(node)).step_by(nth).for_each(|job| job.log = Some(log()));
    jobs
}

pub const NO_FINDINGS: [&str; 0] = [];

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

#[track_caller]
pub fn assert_says(value: &Value, words: &str) {
    assert!(text(value).contains(words), "{value} does not say {words:?}");
}
