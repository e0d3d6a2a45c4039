//! Runs Slurm's commands, with no shell and a time limit, and splits what they print.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, bail, ensure};
use bstr::ByteSlice;
use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::collect::variables::is_unset;

/// Well under the two minutes after which a requeue truncates a log.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Variables that would filter or reshape the output, and the collector's own token.
const WITHHELD: [&str; 5] = ["SACCT_", "SINFO_", "SQUEUE_", "SLURM_CLUSTERS", "RAPSHEET_"];

/// Times are given to the command in UTC, and come back as seconds since 1970.
pub fn output(program: &str, arguments: &[&str]) -> anyhow::Result<Vec<u8>> {
    let is_withheld =
        |name: &OsString| WITHHELD.iter().any(|start| name.to_string_lossy().starts_with(start));
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env_clear().envs(env::vars_os().filter(|(name, _)| !is_withheld(name)));
    command.env("TZ", "UTC").env("SLURM_TIME_FORMAT", "%s");
    let child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let pid = Pid::from_raw(child.id().cast_signed());
    let (sender, finished) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait_with_output()));
    let Ok(output) = finished.recv_timeout(TIMEOUT) else {
        kill(pid, Signal::SIGKILL)?;
        bail!("{program} did not answer in {}", humantime::format_duration(TIMEOUT));
    };
    let output = output?;
    ensure!(output.status.success(), "{program} failed: {}", output.stderr.trim().to_str_lossy());
    Ok(output.stdout)
}

/// Ends every cell of a listing. Slurm prints names and paths unescaped, so with a delimiter that
/// users could guess, a job's name could forge a row, and have another user's file read.
pub struct Delimiter(String);

impl Delimiter {
    pub fn random() -> anyhow::Result<Self> {
        Ok(Self(format!("@{:016x}@", getrandom::u64()?)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn rows<'a>(&self, output: &[u8], columns: &'a [&'a str]) -> Vec<Row<'a>> {
        let cells = output.split_str(&self.0).collect_vec();
        let row = |cells: &[&[u8]]| {
            let first = cells[0].trim_ascii_start();
            let cells = [first].into_iter().chain(cells[1..].iter().copied()).map(<[u8]>::to_vec).collect();
            Row { columns, cells }
        };
        cells.chunks_exact(columns.len()).map(row).collect()
    }
}

pub struct Row<'a> {
    columns: &'a [&'a str],
    cells: Vec<Vec<u8>>,
}

impl Row<'_> {
    /// `None` for a cell with no value, and for a column that this Slurm lacks.
    pub fn raw(&self, column: &str) -> Option<OsString> {
        let cell = &self.cells[self.columns.iter().position(|&name| name == column)?];
        (!is_unset(cell)).then(|| OsString::from_vec(cell.clone()))
    }

    pub fn text(&self, column: &str) -> Option<String> {
        self.raw(column).map(|cell| cell.to_string_lossy().into_owned())
    }

    pub fn parse<T: std::str::FromStr>(&self, column: &str) -> Option<T> {
        self.text(column)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_a_row() {
        let delimiter = Delimiter::random().unwrap();
        let output = "7#a|b\n8|root#\n9##\n".replace('#', delimiter.as_str());
        let rows = delimiter.rows(output.as_bytes(), &["Id", "Name"]);
        let cells = rows.iter().map(|row| (row.parse::<u32>("Id"), row.text("Name"))).collect_vec();
        assert_eq!(cells, [(Some(7), Some("a|b\n8|root".to_owned())), (Some(9), None)]);
    }
}
