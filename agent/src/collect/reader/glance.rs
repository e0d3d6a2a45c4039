//! Looks at the logs of one owner's running jobs, in a child that has become that owner: `rapsheet watch-logs`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use rapsheet_ingest::job::{Facts, JobState};
use rapsheet_ingest::nodes::{Aliases, Hostlist, NodeName};
use rapsheet_ingest::{Catalogue, diagnose, scan};
use serde::{Deserialize, Serialize};

use super::census::Census;
use super::find::{self, Found};
use super::{Helper, child};

const TAIL: u64 = 256 << 10;
/// A job that wrote more lines than this after its last error went on.
const LAST_LINES: u64 = 50;

/// Apart from the readers of ended jobs, which a dead mount must not crowd out.
static CHILDREN: Census = Census::new();

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub uid: u32,
    pub gid: Option<u32>,
    pub jobs: Vec<Watched>,
    pub rules_dir: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Watched {
    pub key: String,
    /// For each of the job's streams, the paths to try.
    pub streams: Vec<Vec<OsString>>,
    /// Whether to read their ends.
    pub scan: bool,
    pub nodes: Option<Hostlist>,
}

/// A job's streams, taken together.
#[derive(Debug, Serialize, Deserialize)]
pub struct Glance {
    pub size: u64,
    pub modified_at: DateTime<Utc>,
    pub is_scanned: bool,
    pub fatal: Option<Fatal>,
}

/// The error that a log ends with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fatal {
    pub text: String,
    pub origin: Option<NodeName>,
}

/// Each job whose logs could be seen in time, by its key.
pub fn take(request: &Request, timeout: Duration) -> io::Result<Vec<(String, Glance)>> {
    let slot =
        CHILDREN.admit(request.uid).ok_or_else(|| io::Error::other("the file system does not answer"))?;
    let (_helper, mut input, output) = Helper::start("watch-logs", slot)?;
    input.write_all(&serde_json::to_vec(request)?)?;
    drop(input);
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    let mut glances = Vec::new();
    for job in &request.jobs {
        match lines.recv_timeout(timeout) {
            Ok(line) => glances
                .extend(serde_json::from_str::<Option<Glance>>(&line)?.map(|seen| (job.key.clone(), seen))),
            Err(RecvTimeoutError::Timeout) => {
                tracing::warn!("the file system did not answer for a log of job {}", job.key);
                break;
            }
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(glances)
}

/// Answers one request on standard input, with a line for each job.
pub fn serve() -> anyhow::Result<()> {
    let request: Request =
        serde_json::from_reader(io::stdin().lock()).context("this is the collector's helper")?;
    let rules =
        || request.rules_dir.as_deref().map_or_else(|| Ok(Catalogue::builtin()), Catalogue::with_site_rules);
    let catalogue = request.jobs.iter().any(|job| job.scan).then(rules).transpose()?;
    child::become_owner(request.uid, request.gid)
        .with_context(|| format!("cannot become uid {}", request.uid))?;
    for job in &request.jobs {
        let glance = look(job, request.uid, catalogue.as_ref().filter(|_| job.scan));
        writeln!(io::stdout(), "{}", serde_json::to_string(&glance)?)?;
    }
    Ok(())
}

/// Each look opens the files anew, which makes NFS ask the server for their sizes.
fn look(job: &Watched, uid: u32, catalogue: Option<&Catalogue>) -> Option<Glance> {
    let open = |paths: &Vec<OsString>| paths.iter().find_map(|path| find::open(Path::new(path), uid).ok());
    let streams = job.streams.iter().filter_map(open).collect_vec();
    Some(Glance {
        modified_at: streams.iter().map(|stream| stream.modified_at).max()?,
        size: streams.iter().map(Found::length).sum(),
        is_scanned: catalogue.is_some(),
        fatal: catalogue.and_then(|catalogue| {
            // An error in one stream was survived if the other went on for long after it.
            let last = streams.iter().map(|stream| stream.modified_at).max()? - Duration::from_secs(60);
            streams
                .iter()
                .filter(|stream| stream.modified_at >= last)
                .find_map(|stream| fatal(catalogue, job, stream))
        }),
    })
}

fn fatal(catalogue: &Catalogue, job: &Watched, stream: &Found) -> Option<Fatal> {
    let (mut file, mut tail) = (&stream.file, Vec::new());
    file.seek(SeekFrom::Start(stream.length().saturating_sub(TAIL))).ok()?;
    file.take(TAIL).read_to_end(&mut tail).ok()?;
    let evidence = scan(catalogue, &tail);
    // Judged as a job that completed, so that only an error counts that is fatal by itself.
    let facts = Facts { state: Some(JobState::Completed), allocation: job.nodes.clone(), ..Facts::default() };
    let diagnosis = diagnose(catalogue, &[("", &evidence)], &facts, &Aliases::default());
    let cause = diagnosis.cause.filter(|cause| cause.domain != Domain::Cancelled)?;
    let last_error = diagnosis.fallout.iter().map(|fallout| fallout.line).chain(cause.line).max()?;
    let lines = tail.split(|&byte| byte == b'\n').count() as u64;
    let origin = diagnosis
        .origin
        .into_iter()
        .exactly_one()
        .ok()
        .filter(|_| diagnosis.origin_scope == OriginScope::Some);
    // Each rank repeats the error, and only the first of those has a line.
    let repeats = diagnosis.fallout.iter().map(|fallout| fallout.count).sum::<u64>()
        + job.nodes.as_ref().map_or(0, |nodes| nodes.len() as u64);
    (lines <= last_error + repeats + LAST_LINES)
        .then(|| Fatal { text: cause.text, origin: origin.map(|origin| origin.name) })
}
