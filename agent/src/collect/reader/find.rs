//! Finds and opens the files of one run. It runs as the job's owner.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use nix::fcntl::OFlag;

use super::Request;
use super::globs::expand;

/// A file server's clock may be this far behind the controller's.
const STREAM_SLACK: TimeDelta = TimeDelta::seconds(60);
/// Tighter, since the job before may have written to the same directory a moment ago.
const GLOB_SLACK: TimeDelta = TimeDelta::seconds(1);
/// A killed job's processes may write for this long after its end.
const LAST_WORDS: TimeDelta = TimeDelta::minutes(5);
/// A file that never settles is taken after this many settling times.
const MOST_SETTLING: u32 = 3;
const SETTLING_CHECK: Duration = Duration::from_millis(250);
const MOST_MATCHES: usize = 256;

/// An open regular file of the job's owner.
pub struct Found {
    pub path: PathBuf,
    pub file: File,
    pub modified_at: DateTime<Utc>,
    metadata: Metadata,
}

impl Found {
    pub fn length(&self) -> u64 {
        self.metadata.len()
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.metadata.dev(), self.metadata.ino()) == (other.metadata.dev(), other.metadata.ino())
    }
}

/// The first of the paths that holds this run's output once it has settled, or why none does.
pub fn stream(request: &Request, candidates: &[OsString], beat: &dyn Fn()) -> Result<Found, String> {
    let mut first_problem = None;
    for path in candidates.iter().map(Path::new) {
        match settled(path, request, beat).and_then(|found| of_this_run(found, request, STREAM_SLACK)) {
            Ok(found) => return Ok(found),
            Err(problem) => first_problem.get_or_insert(format!("{} {problem}", path.display())),
        };
    }
    Err(first_problem.unwrap_or_default())
}

/// The newest files that match the site's globs and changed during the run, but for `known` ones.
pub fn matching(request: &Request, known: &[Found], beat: &dyn Fn()) -> Vec<Found> {
    // Without the start, nothing tells this run's files from older ones.
    if request.started_at.is_none() {
        return Vec::new();
    }
    let mut matches: Vec<Found> = Vec::new();
    for path in request.globs.iter().flat_map(|glob| expand(Path::new(&request.work_dir), glob, beat)) {
        beat();
        let found = open(&path, request.uid).and_then(|found| of_this_run(found, request, GLOB_SLACK));
        let is_new = |found: &Found| !known.iter().chain(&matches).any(|other| other.is_same_file(found));
        let new = found.ok().filter(is_new);
        matches.extend(new);
        if matches.len() > MOST_MATCHES {
            matches.sort_by_key(|found| Reverse(found.modified_at));
            matches.pop();
        }
    }
    matches.sort_by_key(|found| Reverse(found.modified_at));
    matches
}

/// Each look opens the file anew, which makes NFS ask the server for its size.
fn settled(path: &Path, request: &Request, beat: &dyn Fn()) -> Result<Found, String> {
    let started = Instant::now();
    loop {
        let found = open(path, request.uid)?;
        let is_quiet = (Utc::now() - found.modified_at).abs().to_std().is_ok_and(|age| age >= request.settle);
        if is_quiet || started.elapsed() >= request.settle * MOST_SETTLING {
            return Ok(found);
        }
        beat();
        thread::sleep(SETTLING_CHECK);
    }
}

/// An error completes a sentence that starts with the path.
pub fn open(path: &Path, uid: u32) -> Result<Found, String> {
    let unreadable = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => "does not exist".to_owned(),
        _ => format!("cannot be read by the job's owner: {error}"),
    };
    // Looking first spares a device or a FIFO from being opened at all. The flags and the second look
    // cover a file that is swapped in between.
    check(&fs::symlink_metadata(path).map_err(unreadable)?, uid)?;
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags.bits()).open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    check(&metadata, uid)?;
    let modified_at = DateTime::from_timestamp(metadata.mtime(), 0).ok_or("has an impossible time")?;
    Ok(Found { path: path.to_owned(), file, modified_at, metadata })
}

fn check(metadata: &Metadata, uid: u32) -> Result<(), &'static str> {
    if metadata.is_symlink() {
        Err("is a symbolic link")
    } else if !metadata.is_file() {
        Err("is not a regular file")
    } else if metadata.uid() != uid {
        Err("belongs to another user")
    } else {
        Ok(())
    }
}

fn of_this_run(found: Found, request: &Request, slack: TimeDelta) -> Result<Found, String> {
    let modified_at = found.modified_at;
    let problem = if request.restarted_at.is_some_and(|restart| modified_at >= restart) {
        "was written to by the job's next run"
    } else if request.ended_at.is_some_and(|end| modified_at > end + LAST_WORDS) {
        "was written to long after the run ended"
    } else if request.started_at.is_some_and(|start| modified_at < start - slack) {
        "is older than the run"
    } else if found.metadata.len() == 0 {
        "is empty"
    } else {
        return Ok(found);
    };
    Err(problem.to_owned())
}
