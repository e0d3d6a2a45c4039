//! What a job's owner is told, and what they are not. MUNGE itself is tested on the Slurm lab.

mod mail;
mod privacy;
mod replies;
mod settings;
mod why;

use std::process::Command;

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{Client, Server};

const C: &str = "/clusters/c1";
const TYPO: &str = "job.sh: line 3: syntax error near unexpected token `done'\n";
const ECC: &str = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n\
                   srun: error: n02: task 0: Exited with exit code 1\n";

/// A failed job of `c1` that ran for a minute and ended so many minutes ago, with these fields as well.
fn job(id: &str, user: &str, minutes_ago: i64, fields: Value) -> Value {
    let ended_at = Utc::now() - TimeDelta::minutes(minutes_ago);
    let mut record = json!({
        "cluster": "c1", "job_id": id, "user": user, "name": "wave", "nodes": "n[01-02]", "state": "FAILED",
        "started_at": ended_at - TimeDelta::minutes(1), "ended_at": ended_at,
    });
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

fn exception(message: &str) -> String {
    format!("Traceback (most recent call last):\n  File \"main.py\", line 12, in step\n    go()\n{message}\n")
}

fn token_of(server: &Server, user: &str) -> String {
    server.post("/tokens", json!({"role": "owner", "user": user}))["token"].as_str().unwrap().into()
}

fn owner(server: &Server, user: &str) -> Client {
    server.client(Some(&token_of(server, user)))
}

/// The program, as this user of `c1`.
fn command_of(server: &Server, user: &str) -> Command {
    let mut command = server.command();
    command.env("RAPSHEET_TOKEN", token_of(server, user)).env("RAPSHEET_CLUSTER", "c1");
    command
}

fn signature_path(server: &Server, job: &str) -> String {
    let job = server.get(&format!("{C}/jobs/{job}"));
    format!("/signatures/{}", job["diagnosis"]["signature"]["id"].as_str().unwrap())
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in\n{text}");
    }
}

#[track_caller]
fn assert_omits(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in\n{text}");
    }
}
