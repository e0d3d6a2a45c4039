//! Parts a line into its message, and what its format says of the time, the host and the writer.

use std::borrow::Cow;

use bstr::ByteSlice;
use chrono::DateTime;
use serde::Deserialize;
use serde_json::Value;

use super::clock::{self, Stamp};

pub const KERNEL: &[u8] = b"kernel";

/// What a format shows of who wrote a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    Kernel,
    Root,
    /// It looks like the kernel's, and so would one from `logger -t kernel`.
    KernelTag,
    None,
    /// Its format has a place for a tag, and none stands there.
    NoTag,
    /// It is not the kernel's, whatever its tag.
    NotKernel,
    User,
}

#[derive(Debug)]
pub struct Header<'t> {
    /// None if the line has no header.
    pub stamp: Option<Stamp>,
    pub host: Option<Cow<'t, [u8]>>,
    /// None if the line does not say.
    pub program: Option<Cow<'t, [u8]>>,
    pub proof: Proof,
    pub message: Cow<'t, [u8]>,
}

impl<'t> Header<'t> {
    pub fn of(line: &'t [u8]) -> Self {
        let is_indented = line.first().is_some_and(u8::is_ascii_whitespace);
        let known =
            if line.starts_with(b"{\"") || line.starts_with(b"{ \"") { journal(line) } else { text(line) };
        // The journal indents the further lines of anybody's message.
        let proof = if is_indented { Proof::None } else { Proof::KernelTag };
        known
            .or_else(|| labelled(line))
            .filter(|_| !is_indented)
            .unwrap_or_else(|| Self::bare(None, proof, line))
    }

    fn bare(stamp: Option<Stamp>, proof: Proof, message: &'t [u8]) -> Self {
        let message = message.trim_ascii();
        // The journal's text prints a process id after any tag that a program chose, blanks and all.
        let proof = if proof != Proof::User && holds_process_id(message) { Proof::None } else { proof };
        Self { stamp, host: None, program: None, proof, message: message.into() }
    }
}

fn holds_process_id(text: &[u8]) -> bool {
    text.find_iter("]: ").any(|end| {
        let digits = text[..end].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        digits > 0 && text[..end - digits].ends_with(b"[")
    })
}

fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_once_str(" ").unwrap_or((text, b""))
}

/// `pdsh` and `clush` put the node's name before each line of its `dmesg`.
fn labelled(line: &[u8]) -> Option<Header<'_>> {
    let (label, rest) = line.split_once_str(": ").filter(|(label, _)| !label.contains(&b' '))?;
    let header = text(rest).filter(|header| header.stamp.is_some())?;
    Some(Header { host: header.host.or(Some(label.into())), ..header })
}

fn text(line: &[u8]) -> Option<Header<'_>> {
    let (is_kernel, rest) = facility(line).map_or((None, line), |(is_kernel, rest)| (Some(is_kernel), rest));
    let rest = if is_kernel.is_some() { rest.trim_ascii_start() } else { rest };
    let header = match (is_kernel, rest) {
        (Some(_), [b'1', b' ', rest @ ..]) => rfc_5424(rest),
        (None, _) => dmesg(rest).or_else(|| syslog(rest))?,
        _ => {
            dmesg(rest).or_else(|| syslog(rest)).unwrap_or_else(|| Header::bare(None, Proof::KernelTag, rest))
        }
    };
    let proof = match (is_kernel, header.proof) {
        (Some(true), Proof::KernelTag) => Proof::Kernel,
        (Some(false), _) => Proof::NotKernel,
        (_, proof) => proof,
    };
    Some(Header { proof, ..header })
}

/// Whether the line's facility is the kernel's, which `logger` and the C library refuse to give. It is
/// written `<4>`, or by `dmesg -x` as `kern  :warn  : `, or in `/dev/kmsg` as `4,2,9,-;`.
fn facility(line: &[u8]) -> Option<(bool, &[u8])> {
    let is_kernel = |priority: &[u8]| Some(priority.to_str().ok()?.parse::<u8>().ok()? < 8);
    match line {
        [b'<', rest @ ..] => {
            rest.split_once_str(">").and_then(|(priority, rest)| Some((is_kernel(priority)?, rest)))
        }
        [_, _, _, _, _, _, b':', _, _, _, _, _, _, b':', b' ', rest @ ..] if line[0].is_ascii_lowercase() => {
            let is_level = ["emerg", "alert", "crit", "err", "warn", "notice", "info", "debug"]
                .iter()
                .any(|level| line[7..13].trim_ascii() == level.as_bytes());
            is_level.then(|| (line.starts_with(b"kern "), rest))
        }
        [b'0'..=b'9', b',', ..] | [b'0'..=b'9', b'0'..=b'9', b',', ..] => {
            let (fields, rest) = line.split_once_str(";").filter(|(fields, _)| !fields.contains(&b' '))?;
            Some((is_kernel(fields.split_once_str(",")?.0)?, rest))
        }
        _ => None,
    }
}

/// A stamp in brackets, and what follows it and the id of its thread.
fn bracket(text: &[u8]) -> Option<(Stamp, &[u8])> {
    let (inner, rest) = text.trim_ascii_start().strip_prefix(b"[")?.split_once_str("]")?;
    let thread = rest.trim_ascii_start().strip_prefix(b"[").and_then(|rest| rest.split_once_str("]"));
    let is_thread =
        |id: &[u8]| matches!(id.trim_ascii(), [b'T' | b'C', n @ ..] if n.iter().all(u8::is_ascii_digit));
    Some((clock::bracketed(inner)?, thread.filter(|(id, _)| is_thread(id)).map_or(rest, |(_, rest)| rest)))
}

fn dmesg(line: &[u8]) -> Option<Header<'_>> {
    // Only `dmesg` puts a comma into an ISO time.
    let iso = || clock::leading(line).filter(|_| line.get(10) == Some(&b'T') && line.get(19) == Some(&b','));
    let (stamp, rest) = if line.starts_with(b"[") { bracket(line)? } else { iso()? };
    // The journal's `short-monotonic` has the same stamp, and then a host.
    let (host, after) = word(rest);
    let (tag, _) = word(after);
    if tag == b"kernel:"
        || line.starts_with(b"[") && holds_process_id(&[tag, b" "].concat()) && !host.ends_with(b":")
    {
        return Some(host_and_tag(stamp, rest));
    }
    // Slurm's daemons put ISO times into brackets, and `dmesg` never does.
    let is_daemons = line.get(1..).is_some_and(|inner| line[0] == b'[' && inner.get(4) == Some(&b'-'));
    Some(Header::bare(Some(stamp), if is_daemons { Proof::None } else { Proof::Kernel }, rest))
}

fn syslog(line: &[u8]) -> Option<Header<'_>> {
    clock::leading(line)
        .filter(|(_, rest)| rest.starts_with(b" "))
        .map(|(stamp, rest)| host_and_tag(stamp, rest))
}

/// `host tag[pid]: message`, where the host or the tag may be missing.
fn host_and_tag(stamp: Stamp, text: &[u8]) -> Header<'_> {
    let (first, rest) = word(text);
    let (host, rest) =
        if first.ends_with(b":") || first.starts_with(b"[") { (None, text) } else { (Some(first), rest) };
    let (tag, message) = word(rest);
    // rsyslog puts no colon after the name of a program that was sent as RFC 5424.
    let tag = if host.is_some() && tag == KERNEL { Some(tag) } else { tag.strip_suffix(b":") };
    let tag = tag.filter(|tag| host.is_some() || *tag == KERNEL || tag.ends_with(b"]"));
    let header = match tag.map(|tag| tag.split_once_str("[").map_or((tag, false), |(name, _)| (name, true))) {
        Some((program, has_id)) => tagged(stamp, program, has_id, message),
        None if host.is_some() => {
            Header { proof: Proof::NoTag, ..Header::bare(Some(stamp), Proof::None, rest) }
        }
        None => Header::bare(Some(stamp), Proof::None, rest),
    };
    Header { host: host.map(Cow::from), ..header }
}

fn tagged<'t>(stamp: Stamp, program: &'t [u8], has_id: bool, message: &'t [u8]) -> Header<'t> {
    let program = program.rsplit_str("/").next().unwrap_or(program);
    let header = match (program == KERNEL, has_id) {
        (true, false) => {
            Header::bare(Some(stamp), Proof::KernelTag, bracket(message).map_or(message, |(_, rest)| rest))
        }
        _ => Header { proof: Proof::NotKernel, ..Header::bare(Some(stamp), Proof::None, message) },
    };
    Header { program: Some(program.into()), ..header }
}

fn rfc_5424(text: &[u8]) -> Header<'_> {
    let mut fields = text.splitn_str(6, " ");
    let [time, host, program, id, _kind, mut rest] = [(); 6].map(|()| fields.next().unwrap_or(b"-"));
    rest = rest.strip_prefix(b"-").unwrap_or_else(|| after_structured_data(rest)).trim_ascii_start();
    let stamp = clock::leading(time).map_or(Stamp::Unknown, |(stamp, _)| stamp);
    let header = tagged(stamp, program, id != b"-", rest.strip_prefix("\u{feff}".as_bytes()).unwrap_or(rest));
    Header { host: (host != b"-").then(|| host.into()), ..header }
}

fn after_structured_data(text: &[u8]) -> &[u8] {
    let mut is_escaped = false;
    for (at, &byte) in text.iter().enumerate() {
        if byte == b']' && !is_escaped && text.get(at + 1) != Some(&b'[') {
            return &text[at + 1..];
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text
}

/// The fields that start with `_` are set by the journal itself.
#[derive(Deserialize)]
struct JournalEntry {
    #[serde(rename = "MESSAGE")]
    message: Value,
    #[serde(rename = "__REALTIME_TIMESTAMP", default)]
    micros: Value,
    #[serde(rename = "_HOSTNAME", default)]
    host: Value,
    #[serde(rename = "_TRANSPORT", default)]
    transport: Value,
    #[serde(rename = "_UID", default)]
    uid: Value,
    #[serde(rename = "SYSLOG_IDENTIFIER", default)]
    program: Value,
}

fn journal(line: &[u8]) -> Option<Header<'_>> {
    let entry: JournalEntry = serde_json::from_slice(line).ok()?;
    let bytes = |value: Value| match value {
        Value::String(text) => Some(Cow::from(text.into_bytes())),
        other => serde_json::from_value::<Vec<u8>>(other).ok().map(Cow::from),
    };
    let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let is_kernels = entry.program.is_null() || entry.program == "kernel";
    let proof = match (entry.transport.as_str(), number(&entry.uid)) {
        (Some("kernel"), _) if is_kernels => Proof::Kernel,
        (_, Some(0)) => Proof::Root,
        (None, None) if is_kernels => Proof::KernelTag,
        (_, None) => Proof::NotKernel,
        _ => Proof::User,
    };
    Some(Header {
        stamp: Some(
            number(&entry.micros)
                .and_then(DateTime::from_timestamp_micros)
                .map_or(Stamp::Unknown, Stamp::Instant),
        ),
        host: bytes(entry.host),
        program: bytes(entry.program),
        proof,
        message: bytes(entry.message)?,
    })
}
