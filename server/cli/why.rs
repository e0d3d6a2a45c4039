//! `rapsheet why`: tells a job's owner why it ended.

use std::io::{self, Write};
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Context, Result};
use rapsheet_agent::client::{Client, ClientError, OwnerArgs};
use rapsheet_agent::output::stdout;
use rapsheet_ingest::job::JobId;
use serde::Deserialize;
use serde_json::json;

use crate::dashboard::owner::why::UNSETTLED;

const PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if the job did not fail, 10 if the machine killed it, 11 if it failed by \
                        itself, 12 for any other answer, and 1 if there is no answer."
)]
pub struct Args {
    /// As the scheduler prints it; that of an array stands for all its tasks [default: your last failed job]
    #[arg(value_name = "JOBID")]
    job: Option<JobId>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Wait up to this long for a job that has not arrived or not ended, as in 5m
    #[arg(long, env = "RAPSHEET_WAIT", default_value = "0s", value_name = "TIME")]
    #[arg(value_parser = humantime::parse_duration)]
    wait: Duration,
    #[command(flatten)]
    owner: OwnerArgs,
}

#[derive(Deserialize)]
struct Answer {
    provisional: bool,
    exit_status: u8,
    text: String,
}

pub fn run(args: Args) -> Result<()> {
    let (client, started) = (args.owner.client()?, Instant::now());
    let (json, answer) = loop {
        let json = ask(&client, &args)?;
        let answer: Answer = serde_json::from_str(&json)
            .context("the server does not answer as rapsheet does: check --server")?;
        let patience = args.wait.saturating_sub(started.elapsed());
        if !answer.provisional || patience.is_zero() {
            break (json, answer);
        }
        // A job may run for days, and a whole workflow's jobs may be waited for.
        thread::sleep((started.elapsed() / 10).clamp(PAUSE, 30 * PAUSE).min(patience));
    };
    let mut output = stdout();
    writeln!(output, "{}", escaped(if args.json { &json } else { &answer.text }))?;
    output.flush()?;
    process::exit(answer.exit_status.into())
}

fn ask(client: &Client, args: &Args) -> Result<String> {
    let (cluster, job) = (args.owner.cluster.as_str(), args.job.as_ref().map(JobId::job));
    let sent = match job {
        Some(job) => client.get(&["clusters", cluster, "jobs", job, "why"], &[]),
        None => client.get(&["clusters", cluster, "why"], &[]),
    };
    match sent {
        Err(ClientError::Refused { status, detail, .. }) if status == 404 => {
            let answer = json!({
                "cluster": cluster, "job_id": job, "outcome": "not_arrived", "blame": null,
                "blame_reason": null, "provisional": true, "exit_status": UNSETTLED, "text": detail,
            });
            Ok(answer.to_string())
        }
        sent => io::read_to_string(sent?).context("the answer was cut short"),
    }
}

/// What would steer a terminal or turn its text round, spelled out as JSON does.
fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let is_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_direction || (c.is_control() && !matches!(c, '\n' | '\t')) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}
