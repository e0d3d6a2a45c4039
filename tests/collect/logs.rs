use std::fs::File;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use nix::sys::stat::Mode;

use super::site::{CRASH, FAILED, Site, long_log, stored_log, succeeded};
use crate::support::{Server, gzip};

fn backdate(file: &std::path::Path, seconds: u64) -> SystemTime {
    let time = SystemTime::now() - Duration::from_secs(seconds);
    File::open(file).unwrap().set_modified(time).unwrap();
    time
}

#[test]
fn facts_go_for_all_jobs_and_logs_for_those_that_failed_by_state_or_scan() {
    let (server, site) = (Server::start(), Site::new());
    for (job, log, variables, is_sent) in
        [("1", "fine\n", &[][..], false), ("2", "fine\n", &[FAILED], true), ("3", CRASH, &[], true)]
    {
        let name = format!("slurm-{job}.out");
        site.write(&name, log);
        site.end_job(job, variables);
        site.collect(&server, &[]);
        let run = server.get(&format!("/clusters/c1/jobs/{job}"));
        assert_eq!((&run["nodes"], &run["diagnosis"]["failed"]), (&"n[1-2]".into(), &is_sent.into()));
        assert!(run["no_log_reason"].is_null());
        assert_eq!(stored_log(&server, job, &name), is_sent.then(|| log.to_owned()));
    }
}

#[test]
fn a_job_with_no_readable_log_says_why() {
    let (server, site) = (Server::start(), Site::new());
    symlink(site.write("elsewhere", CRASH), site.path("link")).unwrap();
    nix::unistd::mkfifo(&site.path("fifo"), Mode::S_IRWXU).unwrap();
    site.write("empty", "");
    backdate(&site.write("stale", CRASH), 3600);
    let cases = [
        ("missing", "does not exist"),
        ("link", "is a symbolic link"),
        ("fifo", "is not a regular file"),
        ("/dev/null", "is not a regular file"),
        ("empty", "is empty"),
        ("stale", "is older than the run"),
    ];
    for (job, (path, _)) in cases.iter().enumerate() {
        site.end_job(&job.to_string(), &[FAILED, ("SLURM_JOB_STDOUT", path)]);
    }
    site.collect(&server, &[]);
    for (job, (path, reason)) in cases.iter().enumerate() {
        let expected = format!("{} {reason}", site.path(path).display());
        assert_eq!(server.get(&format!("/clusters/c1/jobs/{job}"))["no_log_reason"], expected);
    }
}

#[test]
fn globs_take_what_changed_during_the_run_with_its_time() {
    let (server, site) = (Server::start(), Site::new());
    backdate(&site.write("slurm-7.out", "fine\n"), 40);
    let modified_at = backdate(&site.write("run/rsl.error.0001", CRASH), 20);
    backdate(&site.write("run/rsl.error.0002", CRASH), 600);
    site.write("run/notes.txt", CRASH);
    symlink(site.path("run"), site.path("linked")).unwrap();
    site.end_job("7", &[]);
    site.collect(&server, &["--glob", "*/rsl.error.*,linked/*.txt"]);

    let run = server.get("/clusters/c1/jobs/7");
    let logs = run["logs"].as_array().unwrap();
    let mut names: Vec<_> = logs.iter().map(|log| log["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["rsl.error.0001", "slurm-7.out"]);
    let time = DateTime::<Utc>::from(modified_at).to_rfc3339_opts(SecondsFormat::Secs, true);
    assert_eq!(run["log_modified_at"], time);
}

#[test]
fn a_log_over_either_sides_limit_is_cut_and_diagnosed_alike() {
    for (server_flags, collector_flags) in
        [(&[][..], &["--cut-size=100kB"][..]), (&["--max-log-size=100kB"], &[])]
    {
        let (server, site) = (Server::start_with(server_flags), Site::new());
        site.write("slurm-7.out", long_log());
        site.end_job("7", &[FAILED]);
        site.collect(&server, collector_flags);

        let log = stored_log(&server, "7", "slurm-7.out").unwrap();
        assert!(log.len() <= 100_000 && log.starts_with("first line\n") && log.ends_with("last line\n"));
        let run = server.get("/clusters/c1/jobs/7");
        assert_eq!(run["logs"][0]["cut"], true);
        assert!(run["diagnosis"]["cause"]["text"].as_str().unwrap().contains("uncorrectable ECC"));
        assert_eq!(run["diagnosis"]["origin"][0]["name"], "n2");
        assert_eq!(run["diagnosis"]["origin"][0]["inferred"], false);
    }
}

#[test]
fn a_nearly_full_disk_costs_the_log_but_not_the_facts() {
    let (server, site) = (Server::start(), Site::new());
    site.write("slurm-7.out", CRASH);
    site.end_job("7", &[FAILED]);
    succeeded(site.collector(&server).env("RAPSHEET_MIN_FREE", "900PB").arg("--once"));
    assert_eq!(server.get("/clusters/c1/jobs/7")["no_log_reason"], "the collector's disk was nearly full");
}

#[test]
fn a_compressed_log_is_scanned_and_cut_as_text_or_refused_by_name() {
    let (server, site) = (Server::start(), Site::new());
    site.write("slurm-7.out", gzip(long_log()));
    site.write("slurm-8.out", b"\xfd7zXZ\0\0\x04");
    site.end_job("7", &[]);
    site.end_job("8", &[]);
    site.collect(&server, &["--cut-size=100kB"]);

    let log = stored_log(&server, "7", "slurm-7.out").unwrap();
    assert!(log.len() <= 100_000 && log.starts_with("first line\n") && log.ends_with("last line\n"));
    assert_eq!(server.get("/clusters/c1/jobs/7")["diagnosis"]["origin"][0]["name"], "n2");
    let refused = server.get("/clusters/c1/jobs/8");
    assert!(refused["no_log_reason"].as_str().unwrap().contains("compressed with xz"), "{refused}");
}
