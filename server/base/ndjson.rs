//! Reads a body of JSON records, one at a time, and says which field of a bad one is at fault.

use std::io::{BufRead, BufReader, Read};

use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytes;
use rapsheet_ingest::receipt::{LineError, Receipt};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::base::error::{Error, Result};
use crate::base::text::decoded;

pub const TIME_HINT: &str = "give a time with its zone, as in 2026-01-31T14:05:00Z";

/// A batch also ends at the first of these, which bound its memory.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_HOSTS: usize = 200_000;

/// Why one record is not stored.
#[derive(Debug)]
pub enum RecordError {
    Invalid {
        field: &'static str,
        reason: String,
    },
    Forbidden {
        field: &'static str,
        reason: String,
    },
    /// It fails the whole request.
    Failed(Error),
}

impl From<RecordError> for Error {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Invalid { field, reason } => Self::BadInput(format!("{field}: {reason}")),
            RecordError::Forbidden { reason, .. } => Self::Forbidden(reason),
            RecordError::Failed(error) => error,
        }
    }
}

/// How a body holds its records.
#[derive(Clone, Copy)]
pub enum Layout {
    /// One record, which may span lines.
    Single,
    /// One a line, to be taken this many at a time.
    Lines(usize),
}

/// A body of any length, in batches, and the receipt for it. A thread reads one batch ahead.
pub struct Batches<T> {
    batches: mpsc::Receiver<Vec<Line<Result<T, RecordError>>>>,
    /// It gives the body back, which holds the upload's place among those in progress until `finish`.
    reader: JoinHandle<Result<Box<dyn Send>>>,
    receipt: Receipt,
    forbidden: u64,
}

impl<T: Send + 'static> Batches<T> {
    /// `prepare` may block. It gives what to store for a record, and how many hosts that holds.
    pub fn read<Record: DeserializeOwned>(
        mut records: Records<impl Read + Send + 'static>,
        layout: Layout,
        prepare: impl Fn(Record) -> Result<(T, usize), RecordError> + Send + 'static,
    ) -> Self {
        let (sender, batches) = mpsc::channel(1);
        let reader = tokio::task::spawn_blocking(move || {
            let (mut batch, mut bytes, mut hosts) = (Vec::new(), 0, 0);
            while let Some(line) = match layout {
                Layout::Single => Some(records.whole()?),
                Layout::Lines(_) => records.next_line()?,
            } {
                bytes += records.text.len();
                batch.push(line.map(|(line, record)| {
                    let prepared = prepare(record).inspect(|(_, count)| hosts += count);
                    (line, prepared.map(|(item, _)| item))
                }));
                let Layout::Lines(most) = layout else { break };
                if batch.len() >= most || bytes >= BATCH_BYTES || hosts >= BATCH_HOSTS {
                    (bytes, hosts) = (0, 0);
                    if sender.blocking_send(std::mem::take(&mut batch)).is_err() {
                        break;
                    }
                }
            }
            // If nobody receives it, the request has already failed.
            sender.blocking_send(batch).ok();
            Ok(Box::new(records) as Box<dyn Send>)
        });
        Self { batches, reader, receipt: Receipt::default(), forbidden: 0 }
    }

    /// The next good records, each with its line. None once the body has ended or broken off.
    pub async fn next_batch(&mut self) -> Result<Option<Vec<(u64, T)>>> {
        let mut good = Vec::new();
        while good.is_empty() {
            let Some(batch) = self.batches.recv().await else { return Ok(None) };
            for line in batch {
                match line {
                    Ok((line, Ok(item))) => good.push((line, item)),
                    Ok((line, Err(error))) => self.report(line, Err(error))?,
                    Err(error) => self.receipt.refuse(error),
                }
            }
        }
        Ok(Some(good))
    }

    /// Notes what became of a record of a batch.
    pub fn report(&mut self, line: u64, outcome: Result<(), RecordError>) -> Result<()> {
        self.forbidden += u64::from(matches!(outcome, Err(RecordError::Forbidden { .. })));
        match outcome {
            Ok(()) => self.receipt.stored += 1,
            Err(RecordError::Invalid { field, reason } | RecordError::Forbidden { field, reason }) => {
                self.receipt.refuse(LineError { line, field: Some(field.into()), reason });
            }
            Err(RecordError::Failed(error)) => return Err(error),
        }
        Ok(())
    }

    /// Call it after the last batch. An error if the body broke off, or if every record was forbidden.
    pub async fn finish(self) -> Result<Receipt> {
        let Self { reader, mut receipt, forbidden, .. } = self;
        reader.await??;
        receipt.errors.sort_by_key(|error| error.line);
        if receipt.stored == 0 && forbidden > 0 && forbidden == receipt.error_count {
            return Err(Error::Forbidden(receipt.errors.swap_remove(0).reason));
        }
        Ok(receipt)
    }
}

/// An error if any record was refused.
pub fn require_all_stored(receipt: Receipt) -> Result<Receipt> {
    if receipt.error_count == 0 { Ok(receipt) } else { Err(Error::BadLines(receipt)) }
}

/// One record with its line, or why that line is none.
pub type Line<T> = Result<(u64, T), LineError>;

/// Blocks on its reader.
pub struct Records<R> {
    reader: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    max_size: ByteSize,
    line: u64,
    text: Vec<u8>,
}

impl<R: Read> Records<R> {
    pub fn new(reader: R, max_size: ByteSize) -> Self {
        Self {
            reader: BufReader::with_capacity(64 * 1024, decoded(reader)),
            max_size,
            line: 0,
            text: Vec::new(),
        }
    }

    /// The next line that is not blank. An `Error` means that the body itself broke.
    fn next_line<T: DeserializeOwned>(&mut self) -> Result<Option<Line<T>>> {
        loop {
            self.text.clear();
            self.line += 1;
            if self.reader.by_ref().take(self.max_size.as_u64() + 1).read_until(b'\n', &mut self.text)? == 0 {
                return Ok(None);
            }
            if self.is_too_large() && !self.text.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
                return Ok(Some(Err(LineError { line: self.line, field: None, reason: self.too_large() })));
            }
            if !self.text.trim_ascii().is_empty() {
                return Ok(Some(parse(self.text.trim_ascii_end(), self.line)));
            }
        }
    }

    /// The whole body as one record, which may span lines.
    pub fn whole<T: DeserializeOwned>(&mut self) -> Result<Line<T>> {
        self.reader.by_ref().take(self.max_size.as_u64() + 1).read_to_end(&mut self.text)?;
        if self.is_too_large() {
            return Err(Error::TooLarge(self.too_large()));
        }
        Ok(parse(&self.text, 1))
    }

    fn is_too_large(&self) -> bool {
        self.text.len() as u64 > self.max_size.as_u64()
    }

    fn too_large(&self) -> String {
        format!("the record is over the limit of {} (--max-record-size)", self.max_size)
    }
}

fn parse<T: DeserializeOwned>(text: &[u8], line: u64) -> Line<T> {
    // serde would also fill a record from an array, by position.
    if !text.trim_ascii_start().starts_with(b"{") {
        let reason = "a record is one JSON object; send several as application/x-ndjson, one a line";
        return Err(LineError { line, field: None, reason: reason.into() });
    }
    let mut deserializer = serde_json::Deserializer::from_slice(text);
    let (error, has_more) = match T::deserialize(&mut deserializer) {
        Ok(record) => match deserializer.end() {
            Ok(()) => return Ok((line, record)),
            Err(error) => (error, true),
        },
        Err(error) => (error, false),
    };
    // Tracking the path is slow, so only a bad record pays for it.
    let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(text));
    let path =
        traced.err().map(|traced| traced.path().to_string()).filter(|path| !matches!(&**path, "." | "?"));
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    // serde names a missing field only in its message.
    let missing = cause.strip_prefix("missing field `").map(|field| field.trim_end_matches('`').to_owned());
    let field = path.or(missing);
    let reason = match &field {
        _ if has_more => "more follows the record; send several as application/x-ndjson, one a line".into(),
        _ if !error.is_data() => format!("invalid JSON: {cause} at column {}", error.column()),
        Some(field) if field == "at" || field.ends_with("_at") => {
            format!("{cause}: {TIME_HINT}")
        }
        _ => cause.chars().take(500).collect(),
    };
    Err(LineError { line: line + error.line().saturating_sub(1) as u64, field, reason })
}
