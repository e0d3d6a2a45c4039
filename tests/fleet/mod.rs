//! The dashboard's frame, its pages about the machine, and the demo.

mod actions;
mod changes;
mod deletion;
mod demo;
mod figures;
mod forms;
mod frame;
mod map;
mod node;
mod offenders;
mod overview;
mod search;

use itertools::Itertools;
use scraper::Html;
use serde_json::{Value, json};

use crate::support::{Client, Reply, Server};
use crate::triage::html::{attributes, follow, submit, text, texts};

const ECC: &str = "CUDA error: uncorrectable ECC error encountered";

fn fetch(client: &Client, path: &str) -> Reply {
    client.send("GET", path, &[], &[])
}

fn with_role(server: &Server, role: &str) -> Client {
    server.client(server.post("/tokens", json!({"role": role}))["token"].as_str())
}

/// A job of two hours on the cluster `peak` that passed on this day of March 2024.
fn passed(id: u32, day: u32, nodes: &str) -> Value {
    json!({"cluster": "peak", "job_id": id.to_string(), "user": format!("u{}", id % 7), "name": "solver",
           "nodes": nodes, "state": "COMPLETED",
           "started_at": format!("2024-03-{day:02}T08:00:00Z"), "ended_at": format!("2024-03-{day:02}T10:00:00Z")})
}

/// As `passed`, but it failed, and its log names `origin`.
fn failed(id: u32, day: u32, nodes: &str, origin: &str, error: &str) -> Value {
    let mut job = passed(id, day, nodes);
    job["state"] = "FAILED".into();
    job["log"] =
        format!("starting\n{error}\nsrun: error: {origin}: task 1: Exited with exit code 1\n").into();
    job
}

/// 400 nodes that work for 20 days. Five jobs meet a hardware error on n007, and one on n101.
fn peak() -> Server {
    let server = Server::start();
    server.post_jobs((1..=20).map(|day| passed(1000 + day, day, "n[001-400]")));
    server.post_jobs([3, 6, 9, 12, 15].map(|day| failed(2000 + day, day, "n[005-008]", "n007", ECC)));
    server.post_jobs([failed(3001, 18, "n[100-101]", "n101", ECC)]);
    server
}
