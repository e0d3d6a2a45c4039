//! Tells by its first bytes whether input is packed, wherever a log or records come in. gzip and zstd
//! are read. Other archives, documents and pictures are refused by name, since a scan of their bytes
//! would find no failure.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;

/// Reaches the mark of a tar archive.
const HEAD_BYTES: u64 = 263;
/// A file that was compressed twice by mistake is read; one that unpacks to itself must end.
const MAX_LAYERS: usize = 2;
/// As much as the `zstd` program allows unasked.
const USUAL_ZSTD_WINDOW: u32 = 128 << 20;

type Input = Box<dyn Read + Send>;

/// Why input is not read. It travels inside an `io::Error`.
#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("it is {what}, which is not read: {advice}")]
pub struct Refusal {
    what: &'static str,
    advice: &'static str,
}

impl Refusal {
    /// The refusal that an error carries, if it is one.
    pub fn within(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }
}

enum Packing {
    Gzip,
    Zstd,
    Refused(Refusal),
}

fn packing(head: &[u8]) -> Option<Packing> {
    const UNPACK: &str = "unpack it, or compress it with gzip or zstd";
    const EXTRACT: &str = "take its files out";
    const SAVE: &str = "save it as CSV or plain text";
    const COPY: &str = "give the text itself";
    let holds = |mark: &[u8]| memchr::memmem::find(head, mark).is_some();
    let is_office =
        || holds(b"[Content_Types].xml") || holds(b"_rels/") || holds(b"docProps/") || holds(b"xl/");
    let (what, advice) = match head {
        [0x1f, 0x8b, ..] => return Some(Packing::Gzip),
        // `pzstd` starts with a frame that is to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => return Some(Packing::Zstd),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => ("compressed with xz", UNPACK),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => ("compressed with bzip2", UNPACK),
        [0x04, 0x22, 0x4d, 0x18, ..] => ("compressed with lz4", UNPACK),
        [b'L', b'Z', b'I', b'P', 1, ..] | [0x5d, 0, 0, _, _, 0xff, ..] => {
            ("compressed with lzip or lzma", UNPACK)
        }
        [0x1f, 0x9d, ..] => ("compressed with compress (.Z)", UNPACK),
        [b'P', b'K', 3, 4, ..] if is_office() => ("an Office file (xlsx or docx)", SAVE),
        [b'P', b'K', 3, 4, ..] if holds(b"opendocument") => ("an OpenDocument file (ods or odt)", SAVE),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("an Office file (xls, doc or msg)", SAVE),
        [b'P', b'K', 3, 4, ..] => ("a zip archive", EXTRACT),
        [b'7', b'z', 0xbc, 0xaf, ..] => ("a 7z archive", EXTRACT),
        [b'R', b'a', b'r', b'!', 0x1a, ..] => ("a RAR archive", EXTRACT),
        _ if matches!(head.get(257..), Some(b"ustar\0" | b"ustar ")) && head.contains(&0) => {
            ("a tar archive", EXTRACT)
        }
        [b'%', b'P', b'D', b'F', b'-', ..] => ("a PDF document", COPY),
        [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => ("a picture", COPY),
        _ => return None,
    };
    Some(Packing::Refused(Refusal { what, advice }))
}

/// Whether `unpack` would give other bytes than those of `input`, or refuse them.
pub fn is_packed(input: impl Read) -> io::Result<bool> {
    Ok(packing(&peek(input, HEAD_BYTES)?.0).is_some())
}

/// Unpacks gzip and zstd, and passes text through.
pub fn unpack(input: impl Read + Send + 'static) -> io::Result<Input> {
    unpack_within(Box::new(input), USUAL_ZSTD_WINDOW, u64::MAX)
}

/// As `unpack`, with bounds on the memory that zstd input may ask for, and on the bytes of each layer.
pub fn unpack_within(mut input: Input, max_zstd_window: u32, max_bytes: u64) -> io::Result<Input> {
    for _ in 0..=MAX_LAYERS {
        let (head, whole) = peek(input.take(max_bytes), HEAD_BYTES)?;
        input = match packing(&head) {
            None => return Ok(Box::new(whole)),
            Some(Packing::Refused(refusal)) => return Err(io::Error::other(refusal)),
            Some(Packing::Gzip) => Box::new(MultiGzDecoder::new(whole)),
            Some(Packing::Zstd) => zstd_decoder(whole, max_zstd_window)?,
        };
    }
    Err(io::Error::other(Refusal { what: "compressed several times over", advice: "unpack it" }))
}

/// Refuses a frame that needs more than `max_window` bytes of memory.
pub fn zstd_decoder(input: impl Read + Send + 'static, max_window: u32) -> io::Result<Input> {
    let mut decoder = zstd::Decoder::new(input)?;
    decoder.window_log_max(max_window.ilog2())?;
    Ok(Box::new(decoder))
}

/// The first bytes of `input`, and all of it.
pub fn peek<R: Read>(mut input: R, length: u64) -> io::Result<(Vec<u8>, impl Read + use<R>)> {
    let mut head = Vec::new();
    input.by_ref().take(length).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(input)))
}
