//! Adds a log to a run. New bytes under an old name never destroy the old ones: those move to
//! `NAME.~1~`, unless the new ones only extend them.

use chrono::Utc;
use sqlx::PgConnection;

use super::open_run::{OpenLog, OpenRun};
use super::scanned;
use super::scanned::ScannedLog;
use super::submission::LogName;
use crate::base::error::Result;
use crate::jobs::logs;
use crate::jobs::logs::Log;

/// A log that came within a record has no name of its own, so the same text is stored once.
pub(super) fn inline(open: &mut OpenRun, id: i64, scanned: ScannedLog) {
    let holds_it = |log: &Log| log.hash == scanned.hash.as_bytes() && !log.expired && !log.pasted;
    if !open.logs.iter().any(|log| holds_it(&log.row)) {
        let name = free_name(open, |n| if n == 1 { "job.log".into() } else { format!("job-{n}.log") });
        add(open, id, LogName { name, cut: false }, scanned);
    }
}

/// A pasted log takes no other's name. `typed` are the facts that came with it.
pub(super) fn pasted(open: &mut OpenRun, id: i64, name: LogName, scanned: ScannedLog, typed: i16) {
    let (stem, extension) = name.name.split_at(name.name.rfind('.').unwrap_or(name.name.len()));
    let free = free_name(open, |n| if n == 1 { name.name.clone() } else { format!("{stem}-{n}{extension}") });
    add(open, id, LogName { name: free, cut: false }, scanned);
    let row = &mut open.logs.last_mut().expect("just added").row;
    (row.pasted, row.typed) = (true, typed);
}

/// It fails if the name holds shorter bytes that are not stored yet.
pub(super) async fn named(
    tx: &mut PgConnection,
    open: &mut OpenRun,
    id: i64,
    name: LogName,
    scanned: ScannedLog,
) -> Result<()> {
    let Some(old) = open.logs.iter().find(|log| log.row.name == name.name).map(|log| log.row.clone()) else {
        add(open, id, name, scanned);
        return Ok(());
    };
    let same = old.hash == scanned.hash.as_bytes();
    if same && !old.expired && !old.pasted {
        return Ok(());
    }
    let extends = scanned.size > old.size.cast_unsigned() && starts_with(tx, &scanned, &old).await?;
    // An older version that is sent again comes back under the name, and is not kept twice.
    let is_sent_again =
        |log: &Log| log.hash == scanned.hash.as_bytes() && is_version_of(&log.name, &name.name);
    let replaced =
        |log: &mut OpenLog| if log.row.id == old.id { same || extends } else { is_sent_again(&log.row) };
    for log in open.logs.extract_if(.., replaced).collect::<Vec<_>>() {
        logs::delete(tx, log.row.id).await?;
    }
    let version = free_name(open, |n| format!("{}.~{n}~", name.name));
    if let Some(kept) = open.logs.iter_mut().find(|log| log.row.id == old.id) {
        kept.row.name = version;
        logs::move_to(tx, &kept.row).await?;
    }
    add(open, id, name, scanned);
    Ok(())
}

/// Moves the logs of a duplicate run to the run that is kept.
pub(super) async fn take_over(tx: &mut PgConnection, open: &mut OpenRun, logs: Vec<OpenLog>) -> Result<()> {
    for mut log in logs {
        match open.logs.iter().find(|held| held.row.name == log.row.name) {
            Some(held) if held.row.hash == log.row.hash => continue,
            Some(_) => log.row.name = free_name(open, |n| format!("{}.~{n}~", log.row.name)),
            None => {}
        }
        log.row.run_id = open.run.id;
        if log.unsaved.is_none() {
            logs::move_to(tx, &log.row).await?;
        }
        open.logs.push(log);
    }
    open.stale = true;
    Ok(())
}

fn is_version_of(name: &str, current: &str) -> bool {
    name.strip_prefix(current).is_some_and(|rest| rest.starts_with(".~") && rest.ends_with('~'))
}

fn free_name(open: &OpenRun, nth: impl Fn(usize) -> String) -> String {
    let mut names = (1..=open.logs.len() + 1).map(nth);
    names.find(|name| open.logs.iter().all(|log| log.row.name != *name)).expect("more names than logs")
}

async fn starts_with(tx: &mut PgConnection, longer: &ScannedLog, stored: &Log) -> Result<bool> {
    if stored.expired {
        return Ok(false);
    }
    for position in 0..stored.chunk_count() {
        let (old, new) =
            (logs::chunk(&mut *tx, stored.id, position).await?, longer.chunk(position as usize)?);
        if old.data != new.data && !new.bytes()?.starts_with(&old.bytes()?) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn add(open: &mut OpenRun, id: i64, LogName { name, cut }: LogName, scanned: ScannedLog) {
    let row = Log {
        id,
        run_id: open.run.id,
        name,
        hash: scanned.hash.as_bytes().to_vec(),
        size: scanned.size.cast_signed(),
        line_count: scanned.line_count.cast_signed(),
        cut,
        expired: false,
        evidence: scanned.evidence.as_deref().and_then(scanned::pack),
        received_at: Utc::now(),
        pasted: false,
        typed: 0,
    };
    open.logs.push(OpenLog { row, unsaved: Some(scanned) });
    open.stale = true;
}
