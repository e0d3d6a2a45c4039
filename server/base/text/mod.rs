//! Text as it is read, shown or sent: decoded, formatted, and made inert.

pub mod cells;
pub mod format;
mod scrub;

use std::io::Read;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
pub use scrub::{defused, scrubbed};

/// Text as editors save it, in UTF-8 with no byte-order mark. Only UTF-16 is converted: other bytes pass.
pub fn decoded<R: Read>(text: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(text)
}
