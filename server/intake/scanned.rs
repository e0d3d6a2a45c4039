//! A log that has been read to its end: scanned, hashed and compressed, but not yet stored.

use std::io::{Read, Seek, SeekFrom, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use rapsheet_ingest::{Catalogue, Evidence, Scanner};
use tempfile::SpooledTempFile;

use crate::base::compression::compress;
use crate::base::error::Result;
use crate::jobs::logs::{CHUNK_SIZE, Chunk};

/// Past this many compressed bytes, a log waits in an unlinked temporary file.
const MAX_IN_MEMORY: usize = 512 * 1024;

/// Cheap to clone.
#[derive(Clone)]
pub(super) struct ScannedLog {
    pub hash: blake3::Hash,
    pub size: u64,
    pub line_count: u64,
    /// None if the scan broke.
    pub evidence: Option<Arc<Evidence>>,
    spool: Arc<Mutex<SpooledTempFile>>,
    places: Arc<[ChunkPlace]>,
}

/// Where a chunk lies in the spool.
struct ChunkPlace {
    offset: u64,
    length: usize,
    first_line: u64,
}

impl ScannedLog {
    pub fn read(catalogue: &Catalogue, mut body: impl Read) -> Result<Self> {
        let mut scan = GuardedScan::new(catalogue);
        let mut hasher = blake3::Hasher::new();
        let (mut spool, mut places) = (SpooledTempFile::new(MAX_IN_MEMORY), Vec::new());
        let (mut piece, mut newlines, mut ends_within_line) = (Vec::new(), 0, false);
        while body.by_ref().take(CHUNK_SIZE as u64).read_to_end(&mut piece)? > 0 {
            scan.feed(&piece);
            hasher.update(&piece);
            let compressed = compress(&piece)?;
            places.push(ChunkPlace {
                offset: spool.stream_position()?,
                length: compressed.len(),
                first_line: newlines + 1,
            });
            spool.write_all(&compressed)?;
            newlines += memchr::memchr_iter(b'\n', &piece).count() as u64;
            ends_within_line = !piece.ends_with(b"\n");
            piece.clear();
        }
        let line_count = newlines + u64::from(ends_within_line);
        Ok(Self {
            hash: hasher.finalize(),
            size: hasher.count(),
            line_count,
            evidence: scan.finish().map(Arc::new),
            spool: Arc::new(Mutex::new(spool)),
            places: places.into(),
        })
    }

    pub fn chunk_count(&self) -> usize {
        self.places.len()
    }

    pub fn chunk(&self, position: usize) -> Result<Chunk> {
        let place = &self.places[position];
        let mut data = vec![0; place.length];
        let mut spool = self.spool.lock().expect("no panic holds it");
        spool.seek(SeekFrom::Start(place.offset))?;
        spool.read_exact(&mut data)?;
        Ok(Chunk { position: position as i32, first_line: place.first_line.cast_signed(), data })
    }
}

/// A scan whose panic costs the diagnosis, not the log.
pub(super) struct GuardedScan<'c>(Option<Scanner<'c>>);

impl<'c> GuardedScan<'c> {
    pub fn new(catalogue: &'c Catalogue) -> Self {
        Self(Some(Scanner::new(catalogue)))
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.0.take_if(|scanner| catch_unwind(AssertUnwindSafe(|| scanner.feed(bytes))).is_err());
    }

    pub fn finish(self) -> Option<Evidence> {
        catch_unwind(AssertUnwindSafe(|| self.0.map(Scanner::finish))).ok()?
    }
}

/// Evidence as `logs` keeps it.
pub(super) fn pack(evidence: &Evidence) -> Option<Vec<u8>> {
    compress(&serde_json::to_vec(evidence).ok()?).ok()
}

pub(super) fn unpack(packed: &[u8]) -> Option<Evidence> {
    serde_json::from_slice(&zstd::decode_all(packed).ok()?).ok()
}
