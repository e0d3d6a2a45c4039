//! Reads a body of JSON records, one at a time, and says which field of a bad one is at fault.

use std::io::{BufRead, BufReader, Read};

use bytesize::ByteSize;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::de::DeserializeOwned;

use crate::base::error::{Error, LineError, Result};

pub const TIME_HINT: &str = "give a time with its zone, as in 2026-01-31T14:05:00Z";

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
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        Self { reader: BufReader::with_capacity(64 * 1024, decoded), max_size, line: 0, text: Vec::new() }
    }

    /// The next line that is not blank. An `Error` means that the body itself broke.
    pub fn next_line<T: DeserializeOwned>(&mut self) -> Result<Option<Line<T>>> {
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

    /// The size in bytes of the record last read.
    pub fn last_size(&self) -> usize {
        self.text.len()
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
    let error = match serde_json::from_slice(text) {
        Ok(record) => return Ok((line, record)),
        Err(error) => error,
    };
    // Tracking the path is slow, so only a bad record pays for it.
    let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(text));
    let path =
        traced.err().map(|traced| traced.path().to_string()).filter(|path| !matches!(&**path, "." | "?"));
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let missing = cause.strip_prefix("missing field `").map(|field| field.trim_end_matches('`').to_owned());
    let field = path.or(missing);
    let reason = match &field {
        _ if cause == "trailing characters" => {
            "more follows the record; send several as application/x-ndjson, one a line".into()
        }
        _ if !error.is_data() => format!("invalid JSON: {cause} at column {}", error.column()),
        Some(field) if field == "at" || field.ends_with("_at") => {
            format!("{cause}: {TIME_HINT}")
        }
        _ => cause.chars().take(500).collect(),
    };
    Err(LineError { line: line + error.line().saturating_sub(1) as u64, field, reason })
}
