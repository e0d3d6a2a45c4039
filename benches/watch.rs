//! What the collector spends on watching running jobs. It needs root, to give the jobs their owners. A script stands
//! in for Slurm's commands, so what `squeue` costs the controller is not measured.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::{Server, eventually};

const INTERVAL: Duration = Duration::from_secs(60);
const FIRST_UID: u32 = 200_000;

#[derive(clap::Args)]
pub struct Args {
    /// How many jobs run
    #[arg(long, default_value_t = 10_000)]
    jobs: u32,
    /// How many users own them
    #[arg(long, default_value_t = 200)]
    users: u32,
}

pub fn run(Args { jobs, users }: Args) {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    let (path, here) = (|name: &str| folder.path().join(name), folder.path().display());
    let (start, mut rows) = (chrono::Utc::now().timestamp() - 7200, String::new());
    let output = "step 4711 residual 1.5e-07 is within the tolerance\n".repeat(400);
    for id in 1..=jobs {
        let (uid, log) = (FIRST_UID + id % users, path(&format!("slurm-{id}.out")));
        fs::write(&log, &output).unwrap();
        fs::File::open(&log)
            .unwrap()
            .set_modified(std::time::SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
        chown(&log, Some(uid), Some(uid)).unwrap();
        rows += &format!(
            "{id}|{id}|u{uid}|{uid}|{uid}|RUNNING|{start}|N/A|r{id}n[1-4]|4|0|normal|r{id}n1|1|0|||{here}|solver|chem|cpu=4|\n"
        );
    }
    fs::write(path("rows"), rows).unwrap();
    let squeue =
        format!(r#"case "$*" in *=R) d=${{5#JobID:}}; /bin/sed "s/|/${{d%%,*}}/g" {here}/rows;; esac"#);
    for (name, script) in [("squeue", &*squeue), ("scontrol", "echo ClusterName = c1"), ("sinfo", "")] {
        fs::write(path(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path(name), Permissions::from_mode(0o755)).unwrap();
    }

    let server = Server::start();
    let mut command = server.command();
    command.env("PATH", folder.path()).arg("collect").arg("--spool").arg(path("spool"));
    let mut collector = command
        .arg(format!("--watch-interval={}s", INTERVAL.as_secs()))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let process = |file| fs::read_to_string(format!("/proc/{}/{file}", collector.id())).unwrap();
    // Its own time and its children's, in hundredths of a second.
    let ticks = || {
        process("stat").split(' ').skip(13).take(4).map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
    };
    let written = || path("spool/watch.json").metadata().and_then(|file| file.modified()).ok();
    let (started, mut spent, mut last) = (Instant::now(), 0, None);
    for (number, round) in
        (0..).zip(["first look", "every job is quiet, and its log is read", "a usual round"])
    {
        eventually("the round ends", || written() != last);
        let took = started.elapsed().saturating_sub(INTERVAL * number);
        std::thread::sleep(Duration::from_secs(3));
        println!(
            "{round}: {:.1} s, {:.2} s of processor time",
            took.as_secs_f64(),
            f64::from(ticks() - spent) / 100.0
        );
        (spent, last) = (ticks(), written());
    }
    let watched =
        fs::read_to_string(path("spool/watch.json")).unwrap().matches(r#""is_scanned":true"#).count();
    println!(
        "{watched} jobs watched; {}",
        process("status").lines().find(|line| line.starts_with("VmHWM")).unwrap()
    );
    collector.kill().unwrap();
    collector.wait().unwrap();
    assert_eq!(
        watched, jobs as usize,
        "the script for squeue must give the columns that the collector asks for"
    );
}
