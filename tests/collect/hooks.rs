//! LSF's hook and its spool. PBS's, which uses the same spool, is in `tests/slurm`.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::json;

use super::site::{CRASH, Site, errors, failed, stored_log, succeeded};
use crate::support::{ADMIN_TOKEN, Server, binary, eventually};

/// Nothing can listen on this port.
const NO_SERVER: &str = "http://127.0.0.1:0";

fn home() -> Site {
    let site = Site::new();
    site.write(".config/rapsheet/token", format!("{ADMIN_TOKEN}\r\n"));
    site.write("lsf.env", "RAPSHEET_CLUSTER=c1\nRAPSHEET_SEND_FOR=3min\n");
    site
}

fn is_all_sent(site: &Site) -> bool {
    site.path(".local/state/rapsheet/spool/outbox").read_dir().unwrap().next().is_none()
}

fn hook(site: &Site, server: &str) -> Command {
    let mut hook = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/lsf/rapsheet-post-exec"));
    hook.env_clear().env("RAPSHEET_LSF_SETTINGS", site.path("lsf.env")).env("RAPSHEET_PROGRAM", binary());
    hook.env("HOME", site.path("")).envs([("PATH", "/bin:/usr/bin"), ("RAPSHEET_SERVER", server)]);
    hook
}

/// The hook at the end of a task of the array 90.
fn post_exec(site: &Site, server: &str, task: u32, log: &str) -> Command {
    site.write(&format!("out.90.{task}"), log);
    let mut hook = hook(site, server);
    hook.env("LS_SUBCWD", site.path("")).env("LSB_JOBINDEX", task.to_string()).envs([
        ("LSB_JOBID", "90"),
        ("LSB_JOBEXIT_STAT", if log == CRASH { "35584" } else { "0" }),
        ("LSB_MCPU_HOSTS", "n1 4 n2 4 "),
        ("LSB_OUTPUTFILE", "out.%J.%I"),
        ("LSB_PROJECT_NAME", "chem"),
        ("LSB_EFFECTIVE_RSRCREQ", "select[ngpus>0] rusage[mem=64.00:ngpus_physical=2.00]"),
        ("LSB_JOB_START_TIME", "1772445600"),
    ]);
    hook
}

#[track_caller]
fn assert_arrived_once(server: &Server, task: u32) {
    let job = server.get(&format!("/clusters/c1/jobs/90_{task}"));
    assert_eq!((job["runs"].as_array().unwrap().len(), &job["log_count"]), (1, &json!(1)), "{job}");
    assert_eq!(stored_log(server, &format!("90_{task}"), &format!("out.90.{task}")).unwrap(), CRASH);
}

#[test]
fn lsf_sends_what_post_exec_is_told() {
    let (server, site) = (Server::start(), home());
    for (task, log, state) in [(1, "fine\n", "COMPLETED"), (2, CRASH, "FAILED")] {
        succeeded(&mut post_exec(&site, &server.process.url, task, log));
        let run = server.get(&format!("/clusters/c1/jobs/90_{task}"));
        assert_eq!(
            json!([run["state"], run["nodes"], run["account"], run["cpus"], run["gpus"], run["started_at"]]),
            json!([state, "n[1-2]", "chem", 8, 4, "2026-03-02T10:00:00Z"])
        );
        let stored = stored_log(&server, &format!("90_{task}"), &format!("out.90.{task}"));
        assert_eq!(stored, (state == "FAILED").then(|| log.to_owned()));
    }
    assert!(is_all_sent(&site));
}

#[test]
fn jobs_that_end_in_an_outage_go_with_the_next_ones() {
    let (server, site) = (Server::start(), home());
    for task in 1..=3 {
        let output = post_exec(&site, NO_SERVER, task, CRASH).output().unwrap();
        assert!(output.status.success() && errors(&output).contains("jobs wait in"), "{}", errors(&output));
        site.write(&format!("out.90.{task}"), "overwritten\n");
    }
    let at_once = (4..=7).map(|task| post_exec(&site, &server.process.url, task, CRASH).spawn().unwrap());
    for mut hook in at_once.collect::<Vec<_>>() {
        assert!(hook.wait().unwrap().success());
    }
    (1..=7).for_each(|task| assert_arrived_once(&server, task));
    assert!(is_all_sent(&site));
}

#[test]
fn a_hook_gives_up_on_a_silent_server_and_the_job_can_be_sent_by_hand() {
    let (server, site) = (Server::start(), home());
    site.write("lsf.env", "RAPSHEET_CLUSTER=c1\nRAPSHEET_SEND_FOR=1s\n");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let said = errors(&post_exec(&site, &url, 1, CRASH).output().unwrap());
    assert!(said.contains("not all was sent in 1s"), "{said}");

    assert!(failed(&mut hook(&site, NO_SERVER)).contains("jobs wait in"));
    succeeded(&mut hook(&site, &server.process.url));
    assert_arrived_once(&server, 1);
}

#[test]
fn a_job_that_the_spool_cannot_take_is_sent_at_once() {
    let (server, site) = (Server::start(), home());
    site.write(".local/state", "not a directory");
    let said = errors(&post_exec(&site, &server.process.url, 1, CRASH).output().unwrap());
    assert!(said.contains("cannot write to the spool"), "{said}");
    assert_arrived_once(&server, 1);
}

#[test]
fn a_hook_that_is_killed_while_it_waits_for_a_log_has_kept_the_facts() {
    let (server, site) = (Server::start(), Site::new());
    let upload = || {
        let mut command = server.command();
        command.args(["upload", "--cluster=c1", "--send-for=3min", "--spool"]).arg(site.path("spool"));
        command
    };
    let mut waiting =
        upload().args(["--job-id=7", "--exit-code=3", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    eventually("the facts are kept", || !site.spooled("outbox").is_empty());
    waiting.kill().unwrap();
    waiting.wait().unwrap();
    succeeded(upload().arg("--only-spooled"));
    assert_eq!(server.get("/clusters/c1/jobs/7")["exit_code"], 3);
}
