//! An open log: scanning it, and packing it for the server.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rapsheet_ingest::diagnosis::Diagnosis;
use rapsheet_ingest::job::{Facts, JobState};
use rapsheet_ingest::nodes::Aliases;
use rapsheet_ingest::unpack::{is_packed, unpack};
use rapsheet_ingest::{Catalogue, Evidence, Scanner, diagnose};

use super::cut;
use super::cut::KeyLines;

/// Of a longer log, only the two ends are read at all.
const MOST_SCANNED: u64 = 8 << 30;
const READ_BUFFER: usize = 1 << 20;
const LONGEST_NAME: usize = 200;

/// A regular file, as long as it was when opened: one that still grows cannot keep a reader busy.
/// A compressed one stands for its text.
pub struct LogFile<'a> {
    file: File,
    length: u64,
    on_progress: &'a dyn Fn(),
    unpacker: Option<RefCell<Unpacker>>,
}

/// Reads a compressed file's text at any place, without a copy that could fill the disk.
struct Unpacker {
    text: Box<dyn Read>,
    position: u64,
}

impl Unpacker {
    fn new(file: &File) -> io::Result<Self> {
        Ok(Self { text: unpack(FromStart { file: file.try_clone()?, position: 0 })?, position: 0 })
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }

    /// Stops early at the end of the text.
    fn skip_to(&mut self, position: u64, on_progress: &dyn Fn()) -> io::Result<()> {
        while self.position < position {
            let mut step = self.text.by_ref().take((position - self.position).min(READ_BUFFER as u64));
            match io::copy(&mut step, &mut io::sink())? {
                0 => break,
                count => self.position += count,
            }
            on_progress();
        }
        Ok(())
    }
}

/// Reads a file whatever its offset, which all its clones share.
struct FromStart {
    file: File,
    position: u64,
}

impl Read for FromStart {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl<'a> LogFile<'a> {
    pub fn new(file: File) -> io::Result<Self> {
        Self::watched(file, &|| ())
    }

    /// `on_progress` is called after each read that the file system answers.
    pub fn watched(file: File, on_progress: &'a dyn Fn()) -> io::Result<Self> {
        if !is_packed(FromStart { file: file.try_clone()?, position: 0 })? {
            return Ok(Self { length: file.metadata()?.len(), file, on_progress, unpacker: None });
        }
        let mut unpacker = Unpacker::new(&file)?;
        unpacker.skip_to(MOST_SCANNED + 1, on_progress)?;
        if unpacker.position > MOST_SCANNED {
            return Err(io::Error::other(format!("it unpacks to more than {} GiB", MOST_SCANNED >> 30)));
        }
        Ok(Self { length: unpacker.position, file, on_progress, unpacker: Some(unpacker.into()) })
    }

    /// Copies a stream into an unlinked temporary file, since cutting reads a log more than once.
    pub fn from_stream(mut stream: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut stream, &mut file)?;
        Self::new(file)
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Whether the log of a job that seems to have succeeded shows a failure. One that cannot be read
    /// does, so that the attempt to send it reports why.
    pub fn shows_failure(&self, catalogue: &Catalogue) -> bool {
        !self.scan(catalogue, Some(JobState::Completed)).is_ok_and(|(_, diagnosis)| !diagnosis.failed)
    }

    fn scan(&self, catalogue: &Catalogue, state: Option<JobState>) -> io::Result<(Evidence, Diagnosis)> {
        let mut scanner = Scanner::new(catalogue);
        io::copy(&mut self.scanned(), &mut scanner)?;
        let evidence = scanner.finish();
        let facts = Facts { state, ..Facts::default() };
        let diagnosis = diagnose(catalogue, &[("log", &evidence)], &facts, &Aliases::default());
        Ok((evidence, diagnosis))
    }

    /// Writes the log with zstd, cut if it is longer than `limit`, and says whether it was.
    pub fn pack(&self, catalogue: &Catalogue, limit: u64, packed: impl Write) -> io::Result<bool> {
        let mut encoder = zstd::Encoder::new(packed, zstd::DEFAULT_COMPRESSION_LEVEL)?;
        let is_cut = self.length > limit;
        if is_cut {
            let (evidence, diagnosis) = self.scan(catalogue, None)?;
            let key_lines = KeyLines {
                cause: diagnosis.cause.and_then(|cause| cause.line),
                others: evidence.key_lines(),
            };
            let parts = cut::plan(self.scanned(), self.unscanned(), &key_lines, self.length, limit)?;
            cut::write(&parts, |part| self.part(part), &mut encoder)?;
        } else {
            io::copy(&mut BufReader::with_capacity(READ_BUFFER, self.part(0..self.length)), &mut encoder)?;
        }
        encoder.finish()?;
        Ok(is_cut)
    }

    /// The middle of a log that is too long to scan; otherwise empty.
    fn unscanned(&self) -> Range<u64> {
        let start = self.length.min(MOST_SCANNED / 2);
        start..start + self.length.saturating_sub(MOST_SCANNED)
    }

    fn scanned(&self) -> BufReader<impl Read> {
        let gap = self.unscanned();
        BufReader::with_capacity(READ_BUFFER, self.part(0..gap.start).chain(self.part(gap.end..self.length)))
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let Some(unpacker) = &self.unpacker else { return self.file.read_at(buffer, position) };
        let mut unpacker = unpacker.borrow_mut();
        if position < unpacker.position {
            *unpacker = Unpacker::new(&self.file)?;
        }
        unpacker.skip_to(position, self.on_progress)?;
        unpacker.read(buffer)
    }

    fn part(&self, range: Range<u64>) -> impl Read {
        ReadAt { log: self, position: range.start }.take(range.end - range.start)
    }
}

struct ReadAt<'a> {
    log: &'a LogFile<'a>,
    position: u64,
}

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.log.read_at(buffer, self.position)?;
        self.position += count as u64;
        (self.log.on_progress)();
        Ok(count)
    }
}

/// Gives a run's logs distinct names that pass through any proxy as one segment of a URL.
#[derive(Default)]
pub struct LogNames(HashSet<String>);

impl LogNames {
    pub fn of(&mut self, path: &Path) -> String {
        let name = path.file_name().map_or("log".into(), |name| name.to_string_lossy());
        let name = name.replace(|c: char| c.is_control() || c == '\\', "_");
        let name = &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..];
        let mut candidates = std::iter::once(name.to_owned()).chain((2..).map(|n| format!("{name}~{n}")));
        candidates.find(|candidate| self.0.insert(candidate.clone())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_distinct_and_printable() {
        let mut names = LogNames::default();
        let given = ["/out/7.log", "/err/7.log", "a\nb.out"].map(|path| names.of(Path::new(path)));
        assert_eq!(given, ["7.log", "7.log~2", "a_b.out"]);
    }
}
