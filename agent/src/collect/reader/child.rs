//! The child's side: `rapsheet read-logs`.

use std::cell::Cell;
use std::ffi::CString;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::unistd::{self, Gid, Uid, User};
use rapsheet_ingest::Catalogue;

use super::find::Found;
use super::{Message, Request, find};
use crate::collect::log_file::{LogFile, LogNames};
use crate::collect::parcel::ParcelLog;

/// How many of the files that match the site's globs are sent. Those that show a failure come first.
const MOST_EXTRA_LOGS: usize = 16;
const HEARTBEAT: Duration = Duration::from_millis(200);

/// Answers one request on standard input.
pub fn serve() -> anyhow::Result<()> {
    let request: Request =
        serde_json::from_reader(io::stdin().lock()).context("this is the collector's helper")?;
    let catalogue =
        request.rules_dir.as_deref().map_or_else(|| Ok(Catalogue::builtin()), Catalogue::with_site_rules)?;
    let readable = match become_owner(request.uid, request.gid) {
        Ok(()) if request.only_open => open_any(&request)?,
        Ok(()) => read(&request, &catalogue)?,
        Err(error) => {
            send(&Message::Problem(format!("cannot become uid {}: {error:#}", request.uid)))?;
            false
        }
    };
    Ok(send(&Message::Done { readable })?)
}

pub(super) fn become_owner(uid: u32, gid: Option<u32>) -> anyhow::Result<()> {
    let uid = Uid::from_raw(uid);
    if !Uid::effective().is_root() {
        ensure!(Uid::effective() == uid, "rapsheet does not run as root");
        return Ok(());
    }
    // A controller need not know the cluster's users; then the job's own group must do.
    let user = User::from_uid(uid).ok().flatten();
    let gid = gid.map(Gid::from_raw).or(user.as_ref().map(|user| user.gid));
    let gid = gid.context("this host knows no such user")?;
    match user {
        Some(user) => unistd::initgroups(&CString::new(user.name)?, user.gid)?,
        None => unistd::setgroups(&[])?,
    }
    unistd::setgid(gid)?;
    Ok(unistd::setuid(uid)?)
}

fn open_any(request: &Request) -> io::Result<bool> {
    for path in request.streams.iter().flatten().map(Path::new) {
        match find::open(path, request.uid) {
            Ok(_) => return Ok(true),
            Err(problem) => send(&Message::Problem(format!("{} {problem}", path.display())))?,
        }
    }
    Ok(false)
}

/// Says whether any log could be read.
fn read(request: &Request, catalogue: &Catalogue) -> io::Result<bool> {
    let last_beat = Cell::new(Instant::now());
    let beat = || {
        if last_beat.get().elapsed() > HEARTBEAT {
            last_beat.set(Instant::now());
            // If the collector is gone, the next log that is sent ends this process.
            let _ = send(&Message::Working);
        }
    };
    let mut shipment = Shipment { request, catalogue, names: LogNames::default(), beat: &beat };
    let mut streams: Vec<Found> = Vec::new();
    for candidates in &request.streams {
        match find::stream(request, candidates, &beat) {
            Ok(found) if streams.iter().any(|other| other.is_same_file(&found)) => {}
            Ok(found) => streams.push(found),
            Err(problem) => send(&Message::Problem(problem))?,
        }
    }

    // The streams go first where they can, since a requeue may be about to truncate them.
    // One that cannot be read is wanted, so that the attempt reports why.
    let may_show_failure = |found| shipment.open(found).map_or(true, |log| log.shows_failure(catalogue));
    let streams_wanted = !request.only_if_failed || streams.iter().any(may_show_failure);
    if streams_wanted {
        shipment.send_all(&streams)?;
    }
    let extras = find::matching(request, &streams, &beat);
    let (failed, quiet): (Vec<_>, Vec<_>) = extras.iter().partition(|found| shipment.shows_failure(found));
    if !streams_wanted && !failed.is_empty() {
        shipment.send_all(&streams)?;
    }
    if streams_wanted || !failed.is_empty() {
        shipment.send_all(failed.into_iter().chain(quiet).take(MOST_EXTRA_LOGS))?;
    }
    Ok(!streams_wanted && !streams.is_empty())
}

struct Shipment<'a> {
    request: &'a Request,
    catalogue: &'a Catalogue,
    names: LogNames,
    beat: &'a dyn Fn(),
}

impl Shipment<'_> {
    fn open(&self, found: &Found) -> io::Result<LogFile<'_>> {
        LogFile::watched(found.file.try_clone()?, self.beat)
    }

    fn shows_failure(&self, found: &Found) -> bool {
        self.open(found).is_ok_and(|log| log.shows_failure(self.catalogue))
    }

    fn send_all<'a>(&mut self, files: impl IntoIterator<Item = &'a Found>) -> io::Result<()> {
        for found in files {
            let mut packed = Vec::new();
            match self
                .open(found)
                .and_then(|log| log.pack(self.catalogue, self.request.cut_size, &mut packed))
            {
                Ok(cut) => {
                    let log = ParcelLog {
                        name: self.names.of(&found.path),
                        modified_at: Some(found.modified_at),
                        cut,
                    };
                    send(&Message::Log { log, size: packed.len() as u64 })?;
                    io::stdout().write_all(&packed)?;
                    io::stdout().flush()?;
                }
                Err(error) => {
                    send(&Message::Problem(format!("cannot read {}: {error}", found.path.display())))?
                }
            }
        }
        Ok(())
    }
}

fn send(message: &Message) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(message)?)
}
