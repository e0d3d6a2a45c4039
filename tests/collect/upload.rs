use std::fs::File;
use std::process::Command;

use super::site::{CRASH, Site, failed, stored_log, succeeded};
use crate::support::{ADMIN_TOKEN, Server, binary, gzip};

/// Free of the variables of any job that the tests themselves run in.
fn upload(server: &Server) -> Command {
    let mut command = Command::new(binary());
    command.env_clear().env("RAPSHEET_SERVER", &server.process.url).env("RAPSHEET_TOKEN", ADMIN_TOKEN);
    command.env("RAPSHEET_CLUSTER", "c1").arg("upload");
    command
}

#[test]
fn files_and_standard_input_go_by_hand() {
    let (server, site) = (Server::start(), Site::new());
    let mut command = upload(&server);
    command.args(["--job-id=7", "--nodes=n[1-2]", "--exit-code=139", "-"]).arg(site.write("a b.out", CRASH));
    let said = succeeded(command.stdin(File::open(site.write("piped", "more\n")).unwrap()));
    assert_eq!(said, format!("sent stdin\nsent a b.out\n{}/clusters/c1/jobs/7\n", server.process.url));
    let run = server.get("/clusters/c1/jobs/7");
    assert_eq!((&run["state"], &run["diagnosis"]["origin"][0]["name"]), (&"FAILED".into(), &"n2".into()));
    assert_eq!(stored_log(&server, "7", "stdin").unwrap(), "more\n");
}

#[test]
fn the_variables_of_one_job_are_not_lent_to_another() {
    let server = Server::start();
    let inside = [("SLURM_JOB_ID", "7"), ("SLURM_JOB_NODELIST", "n[1-2]"), ("PATH", "/nonexistent")];
    succeeded(upload(&server).envs(inside));
    succeeded(upload(&server).envs(inside).arg("--job-id=8"));
    assert_eq!(server.get("/clusters/c1/jobs/7")["nodes"], "n[1-2]");
    assert!(server.get("/clusters/c1/jobs/8")["nodes"].is_null());
}

#[test]
fn a_mistake_is_named_and_sends_nothing() {
    let (server, site) = (Server::start(), Site::new());
    assert!(failed(&mut upload(&server)).contains("--job-id"));
    assert!(failed(upload(&server).arg("--job-id=7").arg(site.path("typo.out"))).contains("typo.out"));
    assert!(failed(upload(&server).args(["--job-id=7", "--started-at=2026-03-02T10:00"])).contains("offset"));
    assert!(failed(upload(&server).arg("--job-id=7").env_remove("RAPSHEET_TOKEN")).contains("no token"));
    assert_eq!(server.send("GET", "/api/v1/clusters/c1/jobs/7", &[], &[]).status, 404);
}

#[test]
fn the_manuals_trap_records_a_terminated_script_as_failed() {
    let server = Server::start();
    let traps = include_str!("../../docs/data.md").lines().filter(|line| line.starts_with("trap "));
    let script = traps.chain(["kill -TERM $$"]).collect::<Vec<_>>().join("\n");
    let mut job = Command::new("bash");
    job.env_clear().envs(upload(&server).get_envs().filter_map(|(name, value)| Some((name, value?))));
    let programs = binary().with_file_name("");
    job.env("PATH", format!("{}:/bin:/usr/bin", programs.display())).env("LSB_JOBID", "7");
    failed(job.arg("-c").arg(script));
    let run = server.get("/clusters/c1/jobs/7");
    assert_eq!((&run["state"], &run["exit_code"]), (&"FAILED".into(), &143.into()));
}

#[test]
fn a_file_that_is_refused_costs_neither_the_job_nor_its_other_logs() {
    let (server, site) = (Server::start(), Site::new());
    let files = [site.write("a.xz", b"\xfd7zXZ\0\0\x04"), site.write("b.gz", gzip(CRASH))];
    let said = failed(upload(&server).args(["--job-id=7", "--only-if-failed"]).args(files));
    assert!(said.contains("a.xz: it is compressed with xz"), "{said}");
    assert_eq!(stored_log(&server, "7", "b.gz").unwrap(), CRASH);
}
