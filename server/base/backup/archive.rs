//! The backup file, which is written and read in one pass so that it can go through a pipe.
//!
//! It is one checksummed zstd frame that holds a first line naming the format, the manifest as a
//! line of JSON, and each table in `COPY`'s binary format. A table comes in pieces, each after its
//! length as four big-endian bytes; an empty piece ends it.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::tables::{Sequence, Table};
use crate::base::database::schema::Migration;

const FIRST_LINE: &[u8] = b"rapsheet backup, format 1\n";
const MAX_PIECE: usize = 1 << 20;
const MAX_MANIFEST: u64 = 16 << 20;
const DAMAGED: &str = "the backup is damaged or cut short";

/// What a backup holds.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub made_at: DateTime<Utc>,
    /// The version of rapsheet.
    pub made_by: String,
    pub(super) migrations: Vec<Migration>,
    pub(super) tables: Vec<Table>,
    pub(super) sequences: Vec<Sequence>,
}

pub struct Writer<W: Write>(BufWriter<zstd::Encoder<'static, W>>);

impl<W: Write> Writer<W> {
    pub fn begin(out: W, manifest: &Manifest) -> Result<Self> {
        // Most of the bytes are logs, which are compressed already.
        let mut encoder = zstd::Encoder::new(out, 1)?;
        encoder.include_checksum(true)?;
        let mut out = BufWriter::new(encoder);
        out.write_all(FIRST_LINE)?;
        serde_json::to_writer(&mut out, manifest)?;
        out.write_all(b"\n")?;
        Ok(Self(out))
    }

    pub fn add(&mut self, rows: &[u8]) -> io::Result<()> {
        rows.chunks(MAX_PIECE).try_for_each(|piece| self.write_piece(piece))
    }

    pub fn end_table(&mut self) -> io::Result<()> {
        self.write_piece(&[])
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.into_inner()?.finish()?.flush()
    }

    fn write_piece(&mut self, piece: &[u8]) -> io::Result<()> {
        self.0.write_all(&(piece.len() as u32).to_be_bytes())?;
        self.0.write_all(piece)
    }
}

/// The tables of a backup whose manifest has been read.
pub struct Reader(Box<dyn BufRead>);

impl Reader {
    pub fn open(input: impl Read + 'static) -> Result<(Manifest, Self)> {
        let mut input = BufReader::new(zstd::Decoder::new(input)?);
        let mut first_line = [0; FIRST_LINE.len()];
        let foreign = "this is not a whole file from `rapsheet backup`";
        input.read_exact(&mut first_line).context(foreign)?;
        ensure!(first_line == FIRST_LINE, foreign);
        let mut line = String::new();
        input.by_ref().take(MAX_MANIFEST).read_line(&mut line).context(DAMAGED)?;
        Ok((serde_json::from_str(&line).context(DAMAGED)?, Self(Box::new(input))))
    }

    /// Appends the table's next piece to `rows`. False at the table's end.
    pub(super) fn read_piece(&mut self, rows: &mut Vec<u8>) -> Result<bool> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length).context(DAMAGED)?;
        let length = u32::from_be_bytes(length) as usize;
        ensure!(length <= MAX_PIECE, DAMAGED);
        let start = rows.len();
        rows.resize(start + length, 0);
        self.0.read_exact(&mut rows[start..]).context(DAMAGED)?;
        Ok(length > 0)
    }

    /// Reads to the end, where the checksum is.
    pub(super) fn verify(mut self) -> Result<()> {
        ensure!(self.0.fill_buf().context(DAMAGED)?.is_empty(), DAMAGED);
        Ok(())
    }
}
