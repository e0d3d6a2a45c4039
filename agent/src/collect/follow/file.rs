//! Follows one file through rotation and truncation. A file is known by its first bytes, which a copy or a
//! compressed one has too.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::net::IpAddr;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use chrono::{DateTime, TimeDelta, Utc};
use rapsheet_ingest::unpack::{is_packed, peek, unpack};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Outgoing;

/// Holds the first line's time and host.
const HEAD: u64 = 128;
/// A syslog daemon writes to a renamed file until it is told to open the new one.
const REOPENING: TimeDelta = TimeDelta::minutes(5);

/// What logrotate adds to a name.
static ROTATED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(.+?)(?:\.[0-9]{1,3}|[-.][0-9]{4}-?[0-9]{2}-?[0-9]{2}[-0-9]*)(?:\.gz|\.zst|\.xz|\.bz2)?$")
        .expect("a valid pattern")
});

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The start of what was read, if anything was.
    head: String,
    offset: u64,
    /// The file's length and time when it was last read.
    seen: Option<(u64, DateTime<Utc>)>,
    /// The file that was read is gone from its name, and has had its last line.
    is_finished: bool,
}

/// The file that this is an older part of.
fn original(path: &Path) -> Option<PathBuf> {
    Some(path.with_file_name(&ROTATED.captures(path.file_name()?.to_str()?)?[1]))
}

/// Whether it is read, if at all, as the older part of another file. A date may also be part of a file's only name.
pub fn is_rotated(path: &Path, is_followed: impl Fn(&str) -> bool) -> bool {
    let (name, end) = (path.file_name().unwrap_or_default(), path.extension().unwrap_or_default());
    let is_numbered =
        end.to_string_lossy().parse::<u8>().is_ok() && name.to_string_lossy().parse::<IpAddr>().is_err();
    let has_original = original(path).is_some_and(|it| it.exists() || it.to_str().is_some_and(is_followed));
    is_numbered || has_original || ["gz", "zst", "xz", "bz2"].iter().any(|packed| end == *packed)
}

/// Reads what is new. Says whether the position is still worth keeping.
pub fn follow(path: &Path, position: &mut Position, outgoing: &mut Outgoing) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        file => Some(file?),
    };
    let stamp = file.as_ref().map(stamp_of).transpose()?;
    let Some((file, (length, modified_at))) = file.as_ref().zip(stamp).filter(|(_, (length, _))| *length > 0)
    else {
        if !position.is_finished {
            let written_at = finish_older(path, position, outgoing)?;
            position.is_finished = written_at.is_none_or(|at| Utc::now() - at > REOPENING);
        }
        return Ok(stamp.is_some() || !position.is_finished);
    };
    if position.seen == stamp {
        return Ok(true);
    }
    if length < position.offset || head_of(file, position.offset)? != position.head {
        finish_older(path, position, outgoing)?;
        *position = Position::default();
    }
    let end = end_of_last_line(file, position.offset, length)?;
    let head = head_of(file, end)?;
    (&*file).seek(SeekFrom::Start(position.offset))?;
    outgoing.read(file.take(end - position.offset), modified_at)?;
    *position = Position { head, offset: end, seen: stamp, is_finished: false };
    Ok(true)
}

fn stamp_of(file: &File) -> io::Result<(u64, DateTime<Utc>)> {
    let metadata = file.metadata()?;
    Ok((metadata.len(), metadata.modified()?.into()))
}

fn head_of(mut file: &File, within: u64) -> io::Result<String> {
    file.rewind()?;
    Ok(peek(file, HEAD.min(within))?.0.to_str_lossy().into_owned())
}

/// The last line may still be being written.
fn end_of_last_line(file: &File, from: u64, mut to: u64) -> io::Result<u64> {
    let mut block = [0; 4096];
    while to > from {
        let start = to.saturating_sub(block.len() as u64).max(from);
        let block = &mut block[..(to - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(newline) = block.rfind_byte(b'\n') {
            return Ok(start + newline as u64 + 1);
        }
        to = start;
    }
    Ok(from)
}

/// Reads the rest of the file that had this name, and any that had it since. Gives when the last was written.
fn finish_older(
    path: &Path,
    position: &mut Position,
    outgoing: &mut Outgoing,
) -> io::Result<Option<DateTime<Utc>>> {
    let (Some((_, seen_at)), Some(Ok(folder))) = (position.seen, path.parent().map(fs::read_dir)) else {
        return Ok(None);
    };
    let mut older = Vec::new();
    for entry in
        folder.flatten().filter(|entry| original(&entry.path()).is_some_and(|original| original == path))
    {
        let file = File::open(entry.path())?;
        older.push((stamp_of(&file)?.1, entry.path(), file));
    }
    // A compressor may keep only the whole seconds of a file's time.
    older.retain(|(modified_at, ..)| modified_at.timestamp() >= seen_at.timestamp());
    older.sort_by_key(|&(modified_at, ..)| modified_at);
    let newest = older.last().map(|&(modified_at, ..)| modified_at);
    let (start, own_head) = (position.offset, position.head.clone());
    for (modified_at, name, mut file) in older {
        let is_plain = !is_packed(&file)?;
        file.rewind()?;
        let read = || {
            let (head, mut input) = peek(unpack(file.try_clone()?)?, HEAD.min(start))?;
            let is_same = head.to_str_lossy() == own_head;
            if is_same && is_plain {
                let end = end_of_last_line(&file, start, file.metadata()?.len())?;
                (&file).seek(SeekFrom::Start(start))?;
                outgoing.read((&file).take(end - start), modified_at)?;
                position.offset = end;
            } else if is_same || modified_at > seen_at {
                io::copy(&mut input.by_ref().take(if is_same { start } else { 0 }), &mut io::sink())?;
                outgoing.read(input, modified_at)?;
            }
            io::Result::Ok(())
        };
        // An old part that cannot be read must not hold up the new file for ever.
        if let Err(error) = { read }() {
            tracing::warn!("cannot read {}: {error}", name.display());
        }
    }
    Ok(newest)
}
