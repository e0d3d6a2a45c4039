//! Nodes' own logs, from their sources to the jobs that they explain. The formats' details are tested in `ingest`.

mod commands;
mod follow;
mod gpus;
mod joins;
mod lines;
mod rsyslog;
mod stalls;
mod verdicts;

use std::sync::LazyLock;

use chrono::{DateTime, DurationRound, SecondsFormat, TimeDelta, Utc};
use scraper::{Html, Selector};
use serde_json::{Value, json};

use crate::support::{Client, Reply};

const OFF_BUS: &str = "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus.";
const BAD_MEMORY: &str = "EDAC MC1: 1 UE memory read error on CPU_SrcID#0_MC#1_Chan#0_DIMM#0";

/// So many seconds from a whole hour, two days ago.
fn at(seconds: i64) -> DateTime<Utc> {
    static ZERO: LazyLock<DateTime<Utc>> =
        LazyLock::new(|| Utc::now().duration_trunc(TimeDelta::hours(1)).unwrap() - TimeDelta::days(2));
    *ZERO + TimeDelta::seconds(seconds)
}

fn stamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// A line that only the kernel can have written.
fn kernel(node: &str, seconds: i64, message: &str) -> String {
    format!("<4>1 {} {node} kernel - - - {message}\n", stamp(at(seconds)))
}

/// The same in rsyslog's default format, where `logger -t kernel` looks alike.
fn plain(node: &str, seconds: i64, message: &str) -> String {
    format!("{} {node} kernel: {message}\n", stamp(at(seconds)))
}

fn reply(server: &Client, id: u32) -> String {
    server.get(&format!("/clusters/c1/jobs/{id}/triage"))["reply"].as_str().unwrap().into()
}

fn try_upload(server: &Client, query: &str, log: &str) -> Reply {
    server.send("POST", &format!("/api/v1/clusters/c1/node-logs?{query}"), &[], log.as_bytes())
}

#[track_caller]
fn upload(server: &Client, log: &str) -> Value {
    try_upload(server, "", log).ok().json()
}

/// A job that ran for two hours, and failed without a word at `end`.
fn silent(id: u32, nodes: &str, end: i64) -> Value {
    json!({"cluster": "c1", "job_id": id.to_string(), "user": format!("u{id}"), "nodes": nodes, "state": "FAILED",
           "exit_code": 1, "started_at": at(end - 7200), "ended_at": at(end)})
}

fn with(mut record: Value, more: Value) -> Value {
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    record
}

/// A job's signature, domain and origin.
fn verdict(server: &Client, id: u32) -> String {
    let diagnosis = &server.get(&format!("/clusters/c1/jobs/{id}"))["diagnosis"];
    let origin = diagnosis["origin"].as_array().unwrap().iter().map(|node| &node["name"]);
    let words = [&diagnosis["signature"]["id"], &diagnosis["cause"]["domain"]].into_iter().chain(origin);
    words.map(|word| word.as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
}

/// These fields of each item of a list.
fn table(items: &Value, fields: &[&str]) -> Value {
    let row = |item: &Value| fields.iter().map(|&field| item[field].clone()).collect::<Value>();
    items.as_array().unwrap().iter().map(row).collect()
}

fn stored(server: &Client, fields: &[&str]) -> Value {
    table(&server.get("/clusters/c1/node-logs")["items"], fields)
}

fn faults(server: &Client) -> Value {
    table(&server.get("/clusters/c1/events?kind=fault")["items"], &["node"])
}

fn text(page: &Html, selector: &str) -> String {
    let found = page
        .select(&Selector::parse(selector).unwrap())
        .flat_map(|element| element.text())
        .collect::<Vec<_>>();
    found.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in {text}");
}
