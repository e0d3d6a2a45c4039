use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use chrono::Utc;
use nix::unistd::Uid;
use tempfile::TempDir;

use crate::support::{Server, binary};

pub const CRASH: &str = "starting\nsrun: error: n2: task 1: Segmentation fault (core dumped)\n";
/// The `wait` status of `exit 1`.
pub const FAILED: (&str, &str) = ("SLURM_JOB_EXIT_CODE", "256");

/// A spool, and a working directory of the user who runs the tests.
pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// A script that stands in for one of Slurm's commands.
    pub fn program(&self, name: &str, script: &str) {
        let path = self.write(&format!("bin/{name}"), format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"));
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }

    pub fn spooled(&self, stage: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("spool").join(stage)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// Gives a command the environment of slurmctld's epilog for a job that started a minute ago.
    pub fn as_epilog<'a>(&self, command: &'a mut Command, job: &str) -> &'a mut Command {
        command
            .env_clear()
            .env("RAPSHEET_SPOOL", self.path("spool"))
            .env("RAPSHEET_SPOOL_WAIT", "3min")
            .env("SLURM_JOB_WORK_DIR", self.0.path());
        command.env("SLURM_JOB_UID", Uid::effective().to_string());
        command.env("SLURM_JOB_START_TIME", (Utc::now().timestamp() - 60).to_string()).envs([
            ("SLURM_SCRIPT_CONTEXT", "epilog_slurmctld"),
            ("SLURM_CLUSTER_NAME", "c1"),
            ("SLURM_JOB_ID", job),
            ("SLURM_JOB_USER", "u1"),
            ("SLURM_JOB_NODELIST", "n[1-2]"),
            ("SLURM_JOB_EXIT_CODE", "0"),
        ])
    }

    /// Calls the epilog as slurmctld does: with no arguments.
    pub fn end_job(&self, job: &str, variables: &[(&str, &str)]) {
        let output =
            self.as_epilog(&mut Command::new(binary()), job).envs(variables.to_vec()).output().unwrap();
        assert_eq!((output.status.code(), errors(&output).as_str()), (Some(0), ""));
    }

    pub fn collector(&self, server: &Server) -> Command {
        let mut command = server.command();
        command.env("PATH", self.path("bin")).env("RAPSHEET_SPOOL", self.path("spool"));
        command.env("RAPSHEET_SETTLE", "0s").env("RAPSHEET_MIN_FREE", "0").arg("collect");
        command
    }

    #[track_caller]
    pub fn collect(&self, server: &Server, flags: &[&str]) {
        succeeded(self.collector(server).arg("--once").args(flags));
        assert_eq!([self.spooled("incoming"), self.spooled("outbox")].concat(), [] as [PathBuf; 0]);
    }
}

pub fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Gives the command's standard output.
#[track_caller]
pub fn succeeded(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", errors(&output));
    String::from_utf8(output.stdout).unwrap()
}

/// Gives the command's standard error.
#[track_caller]
pub fn failed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{}", errors(&output));
    errors(&output)
}

pub fn stored_log(server: &Server, job: &str, name: &str) -> Option<String> {
    let reply = server.send("GET", &format!("/api/v1/clusters/c1/jobs/{job}/logs/{name}"), &[], &[]);
    (reply.status != 404).then(|| reply.ok().text())
}

/// About 5 MB, with a rank's host and its crash far from each other and from both ends.
pub fn long_log() -> String {
    let steps = "step 4711 residual 1.5e-07 is within the tolerance\n".repeat(33_000);
    let map = "n2:4410:4410 [0] NCCL INFO comm 0x55d0 rank 5 nranks 8 cudaDev 1 busId 7000 - Init COMPLETE";
    let crash = "[rank5]: RuntimeError: CUDA error: uncorrectable ECC error encountered";
    format!("first line\n{steps}{map}\n{steps}{crash}\n{steps}last line\n")
}
