//! `rapsheet import` against a real server. The formats' details are tested in `ingest`.

mod again;
mod logs;
mod records;
mod topology;

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Server, gzip};

/// A server, and a folder for the files to import into its cluster `tern`.
struct Site {
    server: Server,
    folder: TempDir,
}

#[derive(Debug)]
struct Outcome {
    succeeded: bool,
    summary: String,
    problems: String,
}

impl Site {
    fn new() -> Self {
        Self { server: Server::start(), folder: TempDir::new().unwrap() }
    }

    fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.server.command();
        command.current_dir(self.folder.path()).args(["import", "--cluster", "tern"]).args(arguments);
        command
    }

    fn import(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    fn job(&self, id: &str) -> serde_json::Value {
        self.server.get(&format!("/clusters/tern/jobs/{id}"))
    }

    fn count(&self, table: &str) -> u64 {
        self.server.database.sql(&format!("select count(*) from {table}"))[0].parse().unwrap()
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            succeeded: output.status.success(),
            summary: text(output.stdout),
            problems: text(output.stderr),
        }
    }

    #[track_caller]
    fn check(&self, succeeded: bool, summary: &[&str], problems: &[&str]) {
        assert_eq!(self.succeeded, succeeded, "{self:#?}");
        assert!(summary.iter().all(|part| self.summary.contains(part)), "{self:#?}");
        assert!(problems.iter().all(|part| self.problems.contains(part)), "{self:#?}");
        assert_eq!(self.problems.is_empty(), problems.is_empty(), "{self:#?}");
    }
}
