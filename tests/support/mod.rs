//! Runs the built program, and talks to it as a client would.

mod client;
mod database;
mod disk;
mod in_process;
mod process;
mod server;

pub use client::{Client, Reply, ndjson};
pub use database::{Database, query};
pub use disk::SmallDisk;
pub use process::{Serving, binary, rapsheet};
pub use server::{ADMIN_TOKEN, Server};

/// Waits for something that a background task does. The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(180);
    while !holds() {
        assert!(std::time::Instant::now() < deadline, "still waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// Reads flags as the program does, but heeds the environment only for those that `from_env` picks by name.
fn parse_flags<A: clap::Args>(flags: &[&str], from_env: fn(&str) -> bool) -> A {
    let command = A::augment_args(clap::Command::new("test").no_binary_name(true));
    let command =
        command.mut_args(|flag| if from_env(flag.get_id().as_str()) { flag } else { flag.env(None) });
    A::from_arg_matches(&command.try_get_matches_from(flags).unwrap()).unwrap()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}
