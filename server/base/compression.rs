//! Compresses what the database holds in packed form.

use std::cell::RefCell;
use std::io;

use zstd::bulk::Compressor;

const LEVEL: i32 = 1;

pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        // Making a context costs more than compressing a short log.
        static COMPRESSOR: RefCell<Compressor<'static>> =
            RefCell::new(Compressor::new(LEVEL).expect("a valid level"));
    }
    COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(bytes))
}
