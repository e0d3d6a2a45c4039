//! Running it for years: the private Postgres, schemas, backups and the manual.

mod backup;
mod deletion;
pub mod history;
mod manual;
mod pooler;
mod private_postgres;
mod released;
mod schema;
mod server_env;
mod upgrade;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::{ADMIN_TOKEN, Client, Serving, eventually, rapsheet};
pub use schema::first_schema;

/// A data directory whose parent is closed to other users, as `/root` is.
struct DataDir {
    parent: TempDir,
    path: PathBuf,
}

impl DataDir {
    fn named(name: &str) -> Self {
        let closed = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let parent = tempfile::Builder::new().permissions(closed).tempdir().unwrap();
        Self { path: parent.path().join(name), parent }
    }

    fn new() -> Self {
        Self::named("data")
    }

    /// A file beside it.
    fn file(&self, name: &str) -> PathBuf {
        self.parent.path().join(name)
    }

    fn command(&self) -> Command {
        let mut command = rapsheet();
        command.env("RAPSHEET_DATA_DIR", &self.path).env("RAPSHEET_LISTEN", "127.0.0.1:0");
        command
    }

    fn serve(&self) -> (Serving, Client) {
        let mut command = self.command();
        command.arg("serve").env("RAPSHEET_ADMIN_TOKEN", ADMIN_TOKEN).stdout(Stdio::null());
        let serving = Serving::start(&mut command);
        let client = Client::new(&serving.url, Some(ADMIN_TOKEN));
        (serving, client)
    }

    fn pid_file(&self) -> PathBuf {
        self.path.join("postgres/data/postmaster.pid")
    }

    /// Postgres removes its pid file last, and only in an orderly stop.
    fn has_stopped(&self) -> bool {
        !self.pid_file().exists()
    }
}

impl Drop for DataDir {
    /// Files that Postgres writes while it stops would outlast the directory's removal.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            eventually("Postgres has stopped", || self.has_stopped());
        }
    }
}

/// A file that `tests/fixtures/make` had the first release write.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/0.1.0").join(name)
}

fn stop(mut serving: Serving) {
    serving.signal(Signal::SIGTERM);
    assert!(serving.wait().success());
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}
