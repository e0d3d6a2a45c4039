//! Reads one log, however large, from a file or standard input.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytes;
use rapsheet_ingest::unpack::unpack;
use rapsheet_ingest::{Catalogue, Evidence, Scanner, ticket};

/// Nobody pastes more than this, so longer input is one log and is not held in memory.
const MAX_TICKET: usize = 4 << 20;
const BUFFER: usize = 128 << 10;

pub struct Log {
    pub name: String,
    pub evidence: Evidence,
    /// The jobs under its headings; none if it is too long for a ticket.
    pub parts: Vec<ticket::Job>,
}

impl Log {
    pub fn read(catalogue: &Catalogue, path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let read = || {
            let mut input = open(path)?;
            let mut head = Vec::new();
            input.by_ref().take(MAX_TICKET as u64).read_to_end(&mut head)?;
            let mut scanner = Scanner::new(catalogue);
            scanner.feed(&head);
            let rest = io::copy(&mut BufReader::with_capacity(BUFFER, input), &mut scanner)?;
            let parts = if rest == 0 { ticket::split(&String::from_utf8_lossy(&head)) } else { Vec::new() };
            io::Result::Ok((scanner.finish(), parts))
        };
        let (evidence, parts) = read().with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, evidence, parts })
    }
}

pub fn open(path: &Path) -> io::Result<impl Read> {
    let raw: Box<dyn Read + Send> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Ok(DecodeReaderBytes::new(unpack(raw)?))
}
