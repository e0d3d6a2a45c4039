//! Finds the lines that mean something, in bounded memory. Only lines with a rule's phrase are parsed.

use std::borrow::Cow;
use std::io::{self, Read};
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::clock::{Clock, Stamp};
use super::header::{Header, KERNEL, Proof};
use super::{Class, Entry, Line, Options, Sighting, Writer, gpu, pci_address};
use crate::catalogue::Field;
use crate::scan::filter::Filter;
use crate::{Catalogue, NodeRule, hide_secrets};

/// Small enough to stay in the processor's cache. A longer line is read up to here.
const BLOCK: usize = 128 << 10;
const LONGEST_MESSAGE: usize = 4 << 10;
const MAX_TEXT: usize = 500;
const LONGEST_LISTING: u64 = 16 << 20;
/// The filter is tuned to every so many blocks, as what a site logs changes.
const BLOCKS_PER_TUNING: u64 = 2048;
const MAX_COUNT: u64 = u32::MAX as u64;

/// Lines that no rule describes, and that the reader must see.
pub(crate) const OTHER_PHRASES: [&str; 4] =
    [gpu::DRIVER_PHRASES[0], gpu::DRIVER_PHRASES[1], "last message repeated", "previous similar message"];

/// An entry, and where it stands.
#[derive(Debug, Clone)]
pub struct Found {
    /// Its line, from 1.
    pub number: u64,
    /// Text that tells the same without the lines left out. A listing of GPUs is whole in its first entry.
    pub raw: Vec<u8>,
    /// What it tells.
    pub entry: Entry,
}

/// Whether text that starts with `head` is a node's log or a list of its GPUs, and not a job's output or records.
pub fn is_node_log(head: &[u8]) -> bool {
    let head = with_plain_spaces(head);
    let lines = head.lines().filter(|line| !line.trim_ascii().is_empty() && !line.starts_with(b"-- "));
    let headers: Vec<_> = lines.take(50).map(Header::of).collect();
    let is_headed = |header: &&Header| {
        header.stamp.is_some() && (header.program.is_some() || header.proof == Proof::Kernel)
    };
    headers.iter().filter(is_headed).count() * 2 > headers.len() || gpu::is_listing(&head.to_str_lossy())
}

/// Yields the entries of one input, a batch at a time.
pub struct Reader<'c, R> {
    input: R,
    /// Starts at the start of a line. Its first `filled` bytes are input.
    buffer: Vec<u8>,
    filled: usize,
    /// The rest of a line that was too long is still to come.
    is_skipping: bool,
    has_ended: bool,
    ends_lines_with_cr: bool,
    blocks: u64,
    tuned: Option<Filter>,
    lines: Lines<'c>,
}

impl<'c, R: Read> Reader<'c, R> {
    /// Starts at the top of UTF-8 text.
    pub fn new(catalogue: &'c Catalogue, options: Options, input: R) -> Self {
        let clock = Clock::new(options.zone, options.as_of);
        let lines = Lines { catalogue, options, clock, newlines: 0, has_deltas: false, last: None };
        let buffer = vec![0; BLOCK];
        Self {
            input,
            buffer,
            filled: 0,
            is_skipping: false,
            has_ended: false,
            ends_lines_with_cr: false,
            blocks: 0,
            tuned: None,
            lines,
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        while self.filled < BLOCK && !self.has_ended {
            match self.input.read(&mut self.buffer[self.filled..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
                Ok(0) => self.has_ended = true,
                Ok(count) => {
                    // The last read may have ended within a character.
                    let start = self.filled.saturating_sub(1);
                    self.filled += count;
                    if let Cow::Owned(plain) = with_plain_spaces(&self.buffer[start..self.filled]) {
                        self.filled = start + plain.len();
                        self.buffer[start..self.filled].copy_from_slice(&plain);
                    }
                }
            }
        }
        Ok(())
    }

    fn block(&mut self) -> io::Result<Vec<Found>> {
        self.fill()?;
        let text = &mut self.buffer[..self.filled];
        self.ends_lines_with_cr |= self.blocks == 0 && !text.contains(&b'\n') && text.contains(&b'\r');
        if self.ends_lines_with_cr {
            text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        let text = &self.buffer[..self.filled];
        if self.blocks == 0 {
            let head = text[..text.len().min(LONGEST_MESSAGE)].to_str_lossy();
            refuse_other_layouts(&head)?;
            if gpu::is_listing(&head) {
                return self.listing();
            }
            self.lines.has_deltas =
                head.lines().any(|line| Header::of(line.as_bytes()).stamp == Some(Stamp::Delta));
        }
        let filter = self.lines.catalogue.for_nodes().filter();
        if self.blocks % BLOCKS_PER_TUNING == 1 {
            self.tuned = Some(filter.tuned(text));
        }
        self.blocks += 1;
        let start = if self.is_skipping { text.find_byte(b'\n').unwrap_or(text.len()) } else { 0 };
        let last_newline = text.rfind_byte(b'\n');
        let end = last_newline.filter(|_| !self.has_ended).map_or(text.len(), |newline| newline + 1);
        self.is_skipping = last_newline.is_none();
        let found = self.lines.search(self.tuned.as_ref().unwrap_or(filter), &text[start..end]);
        self.buffer.copy_within(end..self.filled, 0);
        self.filled -= end;
        Ok(found)
    }

    fn listing(&mut self) -> io::Result<Vec<Found>> {
        let mut text = self.buffer[..self.filled].to_vec();
        (self.filled, self.has_ended) = (0, true);
        if self.input.by_ref().take(LONGEST_LISTING).read_to_end(&mut text)? as u64 == LONGEST_LISTING {
            return Err(invalid("the output of nvidia-smi is over 16 MiB: give one listing of one node"));
        }
        let text = with_plain_spaces(&text).into_owned();
        let Lines { options, clock, .. } = &mut self.lines;
        let place = |(stamp, gpu): (Option<Stamp>, Sighting)| {
            let at = stamp.and_then(|stamp| clock.read(stamp)).unwrap_or(options.as_of);
            Found {
                number: 1,
                raw: Vec::new(),
                entry: Entry::Gpu(Sighting { node: options.node.clone(), at, ..gpu }),
            }
        };
        let mut found: Vec<_> = gpu::from_listing(&text.to_str_lossy()).into_iter().map(place).collect();
        if let Some(first) = found.first_mut() {
            first.raw = text;
        }
        Ok(found)
    }
}

impl<R: Read> Iterator for Reader<'_, R> {
    type Item = io::Result<Vec<Found>>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.has_ended {
            match self.block() {
                Ok(found) if found.is_empty() => {}
                outcome => {
                    self.has_ended |= outcome.is_err();
                    return Some(outcome);
                }
            }
        }
        None
    }
}

fn invalid(message: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

/// These spread one entry over many lines, so each message would seem to have no node and no time.
fn refuse_other_layouts(head: &str) -> io::Result<()> {
    let first =
        head.lines().find(|line| !line.is_empty() && !line.starts_with("-- ")).unwrap_or_default().trim_end();
    let is_verbose =
        Header::of(first.as_bytes()).message.starts_with(b"[s=") && head.contains("\n    _BOOT_ID=");
    if first == "{" && head.contains("\"_") || first.starts_with("__CURSOR=") || is_verbose {
        return Err(invalid("that layout of the journal is not read: use `journalctl -o json`"));
    }
    if first.starts_with("LPKSHHRH") {
        return Err(invalid("it is one of the journal's own files: use `journalctl --file FILE -o json`"));
    }
    Ok(())
}

struct Lines<'c> {
    catalogue: &'c Catalogue,
    options: Options,
    clock: Clock,
    newlines: u64,
    /// Times count from earlier lines, so those are read too.
    has_deltas: bool,
    /// The last line that a rule knew, with its number.
    last: Option<(u64, Line)>,
}

impl Lines<'_> {
    fn search(&mut self, filter: &Filter, text: &[u8]) -> Vec<Found> {
        let (mut found, mut done) = (Vec::new(), 0);
        while let Some(hit) = filter.find(&text[done..], 0..text.len() - done).map(|hit| done + hit) {
            let start = text[done..hit].rfind_byte(b'\n').map_or(done, |newline| done + newline + 1);
            let end = text[hit..].find_byte(b'\n').map_or(text.len(), |newline| hit + newline);
            self.pass(&text[done..start]);
            let (number, raw) = (self.newlines + 1, &text[start..end]);
            found.extend(self.read(number, raw).map(|entry| Found {
                number,
                raw: self.standing_alone(raw),
                entry,
            }));
            done = end;
        }
        self.pass(&text[done..]);
        found
    }

    fn standing_alone(&self, raw: &[u8]) -> Vec<u8> {
        match (self.clock.previous(), raw.split_once_str("]")) {
            (Some(at), Some((_, rest))) if self.has_deltas && Header::of(raw).stamp == Some(Stamp::Delta) => {
                [at.with_timezone(&self.options.zone).format("[%a %b %e %T %Y]").to_string().as_bytes(), rest]
                    .concat()
            }
            _ => raw.to_vec(),
        }
    }

    fn pass(&mut self, text: &[u8]) {
        self.newlines += memchr::memchr_iter(b'\n', text).count() as u64;
        if self.has_deltas {
            for stamp in text.lines().filter_map(|line| Header::of(line).stamp) {
                self.clock.read(stamp);
            }
        }
    }

    fn read(&mut self, number: u64, raw: &[u8]) -> Option<Entry> {
        let plain = without_colour(raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(raw));
        let header = Header::of(&plain);
        let at = header.stamp.and_then(|stamp| self.clock.read(stamp));
        let host = header
            .host
            .as_ref()
            .and_then(|host| host.to_str().ok())
            .filter(|host| !host.starts_with("localhost"));
        let node = || host.and_then(|host| host.parse().ok()).or_else(|| self.options.node.clone());
        let (times, message) = unwrap_repeat(&header.message[..header.message.len().min(LONGEST_MESSAGE)]);
        if message.starts_with(b"NVRM: GPU ")
            && let Some(gpu) = gpu::from_driver(&message.to_str_lossy())
        {
            let gpu = Sighting { node: node(), at: at.unwrap_or(self.options.as_of), ..gpu };
            return (self.kernels_writer(&header) == Writer::Kernel).then_some(Entry::Gpu(gpu));
        }
        let line = if let Some(count) = further_count(message) {
            let (_, last) =
                self.last.take().filter(|(before, last)| before + 1 == number && last.node == node())?;
            // It adds to the count, and anybody may have written it, so the time stays.
            Line { count, ..last }
        } else {
            let (rule, fields) =
                self.catalogue.for_nodes().claim(message).filter(|(rule, _)| rule.class != Class::Noise)?;
            let writer = self.writer(&header, rule);
            let text = message.to_str_lossy();
            Line {
                class: if writer == Writer::User && rule.class == Class::Fault {
                    Class::Warning
                } else {
                    rule.class
                },
                node: fields.text(Field::Host).and_then(|host| host.parse().ok()).or_else(node),
                at,
                writer,
                rule: rule.id.clone(),
                detail: printable(fields.text(Field::Detail).unwrap_or_default()),
                gpu: fields.text(Field::Gpu).and_then(pci_address),
                job_id: fields.text(Field::Job).map(printable),
                count: (times * fields.number(Field::Count).map_or(1, u64::from)).clamp(1, MAX_COUNT),
                text: printable(&text),
            }
        };
        self.last = Some((number, line.clone()));
        Some(Entry::Line(line))
    }

    fn kernels_writer(&self, header: &Header) -> Writer {
        match header.proof {
            Proof::Kernel => Writer::Kernel,
            Proof::KernelTag if self.options.trust_kernel_tag => Writer::Kernel,
            Proof::KernelTag | Proof::None => Writer::Unproven,
            Proof::NoTag => Writer::Untagged,
            Proof::Root | Proof::NotKernel | Proof::User => Writer::User,
        }
    }

    /// Root's programs quote users, as `sudo` does, so a line counts only from a program that its rule names.
    fn writer(&self, header: &Header, rule: &NodeRule) -> Writer {
        match header.program.as_deref().filter(|&program| program != KERNEL) {
            None if rule.is_of(KERNEL) => self.kernels_writer(header),
            None if header.proof == Proof::User => Writer::User,
            None if header.proof == Proof::NoTag => Writer::Untagged,
            None => Writer::Unproven,
            Some(program) if !rule.is_of(program) || header.proof == Proof::User => Writer::User,
            Some(_) if header.proof == Proof::Root => Writer::Root,
            Some(_) => Writer::Unproven,
        }
    }
}

impl Line {
    /// With `[secret]` for any secret in its text.
    #[must_use]
    pub fn without_secrets(self) -> Self {
        Self { text: hide_secrets(&self.text).into_owned(), ..self }
    }
}

fn printable(text: &str) -> String {
    if text.len() <= MAX_TEXT && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    text.chars().take(MAX_TEXT).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Web pages and mail programs put no-break spaces for spaces.
fn with_plain_spaces(text: &[u8]) -> Cow<'_, [u8]> {
    const NO_BREAK_SPACE: &str = "\u{a0}";
    if text.contains_str(NO_BREAK_SPACE) { text.replace(NO_BREAK_SPACE, " ").into() } else { text.into() }
}

fn without_colour(line: &[u8]) -> Cow<'_, [u8]> {
    static COLOUR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[mK]").expect("a valid pattern"));
    if line.contains(&0x1b) { COLOUR.replace_all(line, b"") } else { line.into() }
}

fn count_before<'t>(text: &'t [u8], end: &str) -> Option<(u64, &'t [u8])> {
    let (count, rest) = text.split_once_str(end)?;
    Some((count.to_str().ok()?.parse::<u32>().ok()?.into(), rest))
}

/// rsyslog's `message repeated 3 times: [ … ]`.
fn unwrap_repeat(message: &[u8]) -> (u64, &[u8]) {
    let inner = message.strip_prefix(b"message repeated ").and_then(|rest| count_before(rest, " times: ["));
    inner.map_or((1, message), |(count, inner)| {
        (count, inner.strip_suffix(b"]").unwrap_or(inner).trim_ascii())
    })
}

/// How many more there were of the line before, as syslog or Lustre says.
fn further_count(message: &[u8]) -> Option<u64> {
    let by_lustre = || {
        let (_, rest) = message.split_once_str(" Skipped ").filter(|_| message.starts_with(b"L"))?;
        count_before(rest, " previous similar")
    };
    let by_syslog =
        message.strip_prefix(b"last message repeated ").and_then(|rest| count_before(rest, " time"));
    by_syslog.or_else(by_lustre).map(|(count, _)| count)
}
