use std::fs::File;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::{Site, gzip};

const CRASH: &str = "srun: error: g02: task 1: Segmentation fault\n";

impl Site {
    fn write_dated(&self, path: &str, content: &str, seconds: u64) {
        let file =
            File::options().write(true).open(self.write(path, content).folder.path().join(path)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    }

    fn log(&self, id: &str, name: &str) -> String {
        self.server.api("GET", &format!("/clusters/tern/jobs/{id}/logs/{name}"), Value::Null).ok().text()
    }
}

#[test]
fn logs_join_their_jobs_by_file_and_folder_names() {
    let site = Site::new();
    let with_table = format!("JobID|State\n7001|RUNNING\n{CRASH}");
    site.write(
        "old/zz-accounting.txt",
        "JobID|JobIDRaw|State|Node\n7001|7001|FAILED|g02\n7002_4|7006|FAILED|g02\n12|12|FAILED|g02\n",
    )
    .write("old/2024/slurm-7001.out", &with_table)
    .write("old/slurm-7002_4.out.gz", gzip(CRASH))
    .write("old/7001/rank_0/stderr", "first\n")
    .write("old/7001/rank_1/stderr", "second\n")
    .write("old/mesh-100000-7006.log", "third\n")
    .write("old/run-12.log", "fourth\n");
    for _ in 0..2 {
        site.import(&["old"]).check(true, &["Job records stored: 3", "Logs stored: 6"], &[]);
        assert_eq!((site.count("runs"), site.count("logs")), (3, 6));
    }
    assert_eq!(site.log("7001", "slurm-7001.out"), with_table);
    assert_eq!(site.log("7001", "rank_1%2Fstderr"), "second\n");
    assert_eq!(site.log("7006", "slurm-7002_4.out"), CRASH);
    assert_eq!(site.log("7006", "mesh-100000-7006.log"), "third\n");
    assert_eq!(site.log("12", "run-12.log"), "fourth\n");
    assert_eq!(site.job("7001")["state"], "FAILED");
}

#[test]
fn a_log_without_accounting_is_dated_by_its_file() {
    let site = Site::new();
    site.write_dated("relax.o88123", CRASH, 1_710_406_805);
    site.import(&["relax.o88123"]).check(true, &["Logs stored: 1"], &[]);
    let job = site.job("88123");
    assert_eq!(job["log_modified_at"], "2024-03-14T09:00:05Z");
    assert_eq!(job["diagnosis"]["failed"], true);
}

#[test]
fn what_is_no_jobs_log_makes_no_job() {
    let site = Site::new();
    site.write("secret", CRASH)
        .write("old/README", "Logs of March\n")
        .write("old/try-3.log", CRASH)
        .write("old/88123-88124.log", CRASH)
        .write("old/88125/submit", "#!/bin/sh\n")
        .write("old/88125/train.py", "raise RuntimeError('CUDA error')\n")
        .write("old/88125/hosts.csv", "node,ip\ng01,10.1.0.1\n")
        .write("old/88125/model.pt", [0x80, 0, 0])
        .write("old/slurm-88126.err", "");
    symlink("../secret", site.folder.path().join("old/slurm-88127.out")).unwrap();
    site.import(&["old"]).check(
        false,
        &["match no job: 3", "empty or no logs: 5"],
        &["README: skipped", "no job 3 is known", "of job 88123 or of 88124"],
    );
    assert_eq!((site.count("runs"), site.count("names")), (0, 0));
}

#[test]
fn a_log_never_joins_a_later_job_that_reused_its_id() {
    let site = Site::new();
    site.write(
        "old/jobs.txt",
        "JobID|Start|End|Node\n7|1600000000|1600000100|g1\n7|1700000000|1700000100|g1\n",
    );
    site.write_dated("old/a/slurm-7.out", "before any accounting\n", 1_500_000_000);
    site.write_dated("old/b/slurm-7.out", "of the first\n", 1_600_000_090);
    for _ in 0..2 {
        site.import(&["old"]).check(true, &["Logs stored: 2"], &[]);
        let job = site.job("7");
        let logged: Vec<_> = job["runs"].as_array().unwrap().iter().map(|run| &run["has_log"]).collect();
        assert_eq!(logged, [false, true, true]);
    }
}
