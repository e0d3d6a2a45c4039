//! Reads a job's logs in a child process that has become the job's owner and holds no token. The
//! owner chooses the paths, so the kernel must judge them by the owner's rights; and a process, unlike
//! a thread, can be left behind on a mount that hangs.

mod census;
mod child;
mod find;
pub mod glance;
mod globs;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use census::{Census, Slot};
pub use child::serve;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::parcel::{Parcel, ParcelLog};

/// Bounds a file system that answers, but too slowly ever to finish.
const LONGEST_READ: Duration = Duration::from_secs(900);

static CHILDREN: Census = Census::new();

/// Which files to read, and as whom.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub uid: u32,
    /// The job's group, if it may differ from the owner's own.
    pub gid: Option<u32>,
    /// For each of the job's streams, the paths to try.
    pub streams: Vec<Vec<OsString>>,
    pub work_dir: OsString,
    pub globs: Vec<String>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    /// When the job's next run started, and began to write to the same files.
    pub restarted_at: Option<DateTime<Utc>>,
    /// Take the logs only if a scan of them shows a failure.
    pub only_if_failed: bool,
    /// Take nothing, and only see whether a stream can be opened.
    #[serde(default)]
    pub only_open: bool,
    pub settle: Duration,
    pub cut_size: u64,
    pub rules_dir: Option<PathBuf>,
}

/// A line of the child's output.
#[derive(Debug, Serialize, Deserialize)]
enum Message {
    Working,
    /// Followed by `size` bytes of zstd.
    Log {
        log: ParcelLog,
        size: u64,
    },
    /// Why a stream cannot be taken.
    Problem(String),
    /// `readable` says whether any log could have been taken, had it been wanted.
    Done {
        readable: bool,
    },
}

/// The logs that were written to the folder, and why others were not.
#[derive(Debug, Default)]
pub struct Taken {
    pub logs: Vec<ParcelLog>,
    pub problems: Vec<String>,
    readable: bool,
}

impl Taken {
    pub fn nothing(reason: impl Into<String>) -> Self {
        Self { problems: vec![reason.into()], ..Self::default() }
    }

    pub fn no_log_reason(&self) -> Option<String> {
        (self.logs.is_empty() && !self.readable && !self.problems.is_empty())
            .then(|| self.problems.join("; "))
    }
}

/// Writes the logs into a parcel's folder. An error is the collector's own, such as a full spool;
/// whatever is wrong with the logs is in the result.
pub fn take(request: &Request, folder: &Path, timeout: Duration) -> io::Result<Taken> {
    let Some(slot) = CHILDREN.admit(request.uid) else {
        return Ok(Taken::nothing(
            "the file system does not answer: too many earlier reads still wait for it",
        ));
    };
    let (_helper, input, output) = Helper::start("read-logs", slot)?;
    let (sender, messages) = mpsc::channel();
    let folder = folder.to_owned();
    thread::spawn(move || receive(output, &folder, &sender).map_err(|error| sender.send(Err(error))));

    serde_json::to_writer(input, request)?;
    follow(&messages, timeout)
}

/// A child that runs one of this program's hidden commands, until this is dropped.
struct Helper(Option<(Child, Slot<'static>)>);

impl Helper {
    fn start(name: &str, slot: Slot<'static>) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let mut command = Command::new(super::OWN_PROGRAM);
        command
            .arg0("rapsheet")
            .arg(name)
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok((Self(Some((child, slot))), input, output))
    }
}

impl Drop for Helper {
    /// A process that waits for a dead mount may outlive even SIGKILL, so nothing here waits for it.
    fn drop(&mut self) {
        if let Some((mut child, slot)) = self.0.take() {
            child.kill().ok();
            thread::spawn(move || {
                let _counted = slot;
                child.wait()
            });
        }
    }
}

fn follow(messages: &mpsc::Receiver<io::Result<Message>>, timeout: Duration) -> io::Result<Taken> {
    let (mut taken, started) = (Taken::default(), Instant::now());
    let problem = loop {
        if started.elapsed() > LONGEST_READ {
            break format!("reading the log took over {}", humantime::format_duration(LONGEST_READ));
        }
        match messages.recv_timeout(timeout) {
            Ok(message) => match message? {
                Message::Working => {}
                Message::Log { log, .. } => taken.logs.push(log),
                Message::Problem(problem) => taken.problems.push(problem),
                Message::Done { readable } => return Ok(Taken { readable, ..taken }),
            },
            Err(RecvTimeoutError::Timeout) => {
                break format!("the file system did not answer for {}", humantime::format_duration(timeout));
            }
            Err(RecvTimeoutError::Disconnected) => {
                break "the process that read the log was ended".to_owned();
            }
        }
    };
    taken.problems.push(problem);
    Ok(taken)
}

/// Passes on each message once its bytes are safely on disk. Stops quietly where the output breaks off.
fn receive(output: ChildStdout, folder: &Path, sender: &mpsc::Sender<io::Result<Message>>) -> io::Result<()> {
    let (mut output, mut count) = (BufReader::new(output), 0);
    loop {
        let mut line = Vec::new();
        output.read_until(b'\n', &mut line)?;
        let Ok(message) = serde_json::from_slice(&line) else { return Ok(()) };
        if let Message::Log { size, .. } = message {
            let mut file = File::create_new(Parcel::log_path(folder, count))?;
            if io::copy(&mut output.by_ref().take(size), &mut file)? < size {
                return Ok(());
            }
            file.sync_all()?;
            count += 1;
        }
        if sender.send(Ok(message)).is_err() {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_reader_starts_for_a_user_with_too_many_stuck_ones() {
        let _stuck: Vec<_> = std::iter::from_fn(|| CHILDREN.admit(7)).collect();
        let taken = take(&Request { uid: 7, ..Request::default() }, Path::new(""), Duration::ZERO).unwrap();
        assert!(taken.no_log_reason().unwrap().contains("too many earlier reads"));
    }

    #[test]
    fn a_reader_that_falls_silent_is_given_up_with_what_it_sent() {
        let (sender, messages) = mpsc::channel();
        let log = ParcelLog { name: "a.out".to_owned(), modified_at: None, cut: false };
        sender.send(Ok(Message::Log { log, size: 1 })).unwrap();
        let taken = follow(&messages, Duration::from_millis(1)).unwrap();
        assert_eq!(taken.problems, ["the file system did not answer for 1ms"]);
        assert_eq!((taken.logs.len(), taken.no_log_reason()), (1, None));
    }
}
