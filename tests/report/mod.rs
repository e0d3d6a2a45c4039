//! The report, and its delivery with that of alerts.

mod alerts;
mod content;
mod formats;
mod mail;
mod outbox;
mod outside;
pub mod receivers;

use std::io::Cursor;

use calamine::{Data, Reader, Xlsx};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{Reply, Server};

/// Makes a server look for work ten times a second.
const EAGER: [&str; 2] = ["--delivery-interval", "100ms"];

/// A job of the cluster `lab` that passed after two hours on one node.
fn job(id: u32, node: &str, ended_at: DateTime<Utc>) -> Value {
    json!({"cluster": "lab", "job_id": id.to_string(), "user": format!("u{}", id % 7), "name": format!("code{}", id % 7),
        "nodes": node, "started_at": ended_at - TimeDelta::hours(2), "ended_at": ended_at, "state": "COMPLETED"})
}

fn with(mut record: Value, fields: Value) -> Value {
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

fn failing(job: Value, log: &str) -> Value {
    with(job, json!({"state": "FAILED", "log": log}))
}

/// A job that a hardware error killed.
fn ecc(id: u32, node: &str, ended_at: DateTime<Utc>) -> Value {
    let log = format!(
        "RuntimeError: CUDA error: uncorrectable ECC error encountered\n\
         srun: error: {node}: task 0: Exited with exit code 1\n"
    );
    failing(job(id, node, ended_at), &log)
}

/// Four hardware errors, three hours apart, which make an offender.
fn offence(first_id: u32, node: &str, last: DateTime<Utc>) -> Vec<Value> {
    (0..4).map(|back| ecc(first_id + back, node, last - TimeDelta::hours(3 * i64::from(back)))).collect()
}

fn at(time: &str) -> DateTime<Utc> {
    format!("{time}:00Z").parse().unwrap()
}

fn hours_ago(hours: i64) -> DateTime<Utc> {
    Utc::now() - TimeDelta::hours(hours)
}

/// A server that knows the cluster `lab`, of 500 nodes in Zurich.
fn lab(flags: &[&str]) -> Server {
    let server = Server::start_with(flags);
    server.api("PATCH", "/clusters/lab", json!({"time_zone": "Europe/Zurich", "size": 500})).ok();
    server
}

fn fetch(server: &Server, week_and_query: &str) -> Reply {
    server.api("GET", &format!("/clusters/lab/reports/{week_and_query}"), Value::Null)
}

fn add_destination(server: &Server, settings: Value) -> i64 {
    server.post("/deliveries/destinations", settings)["id"].as_i64().unwrap()
}

fn items(list: &Value) -> &[Value] {
    list["items"].as_array().unwrap()
}

/// One field of each of these.
fn each<'a>(values: &'a [Value], field: &str) -> Vec<&'a str> {
    values.iter().map(|value| value[field].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in\n{text}");
}

/// A sheet's rows, once it is sure that it holds no formula.
fn sheet(workbook: &[u8], name: &str) -> Vec<Vec<Data>> {
    let mut workbook = Xlsx::new(Cursor::new(workbook)).unwrap();
    assert!(workbook.worksheet_formula(name).unwrap().used_cells().next().is_none());
    workbook.worksheet_range(name).unwrap().rows().map(<[Data]>::to_vec).collect()
}
