//! Follows a journal, through `journalctl` and its cursor.

use std::fs;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use chrono::Utc;

use super::Outgoing;
use crate::collect::spool::Stage;

const FIELDS: &str = "--output-fields=MESSAGE,SYSLOG_IDENTIFIER,_HOSTNAME,_TRANSPORT,_UID";

/// Reads the entries after `cursor`, and moves it on.
pub fn follow(folder: &Path, cursor: &mut Option<String>, outgoing: &mut Outgoing) -> anyhow::Result<()> {
    // journalctl moves this copy on as it prints, before the lines are safe.
    let scratch = tempfile::tempdir_in(outgoing.collector.spool.folder(Stage::Scratch))?;
    let copy = scratch.path().join("cursor");
    cursor.iter().try_for_each(|cursor| fs::write(&copy, cursor))?;
    let mut errors = tempfile::tempfile_in(&scratch)?;
    let mut command = Command::new("journalctl");
    command
        .args(["--output=json", FIELDS, "--quiet", "--directory"])
        .arg(folder)
        .arg("--cursor-file")
        .arg(&copy);
    command
        .env_remove("RAPSHEET_TOKEN")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(errors.try_clone()?);
    let mut child = command.spawn().context("cannot run journalctl")?;
    let read = outgoing.read(child.stdout.take().expect("it is piped"), Utc::now());
    let status = child.wait()?;
    read?;
    let mut message = String::new();
    errors.rewind().and_then(|()| errors.take(1000).read_to_string(&mut message))?;
    ensure!(status.success(), "journalctl failed: {}", message.trim());
    *cursor = fs::read_to_string(&copy).ok().or(cursor.take());
    Ok(())
}
