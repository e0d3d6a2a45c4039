//! What commands print. A reader such as `head` may leave early: the command then finishes its work in
//! silence, and its exit status tells of that work. `println!` would panic.

use std::fmt::Display;
use std::io::{self, Write};

pub struct Stdout(io::Stdout);

pub fn stdout() -> Stdout {
    Stdout(io::stdout())
}

fn unless_closed<T>(outcome: io::Result<T>, if_closed: T) -> io::Result<T> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(if_closed),
        outcome => outcome,
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

/// Writes a line to standard error. There is nowhere to report that this failed.
pub fn note(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}
