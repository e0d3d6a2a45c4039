//! The checks of `rapsheet doctor` that need no Slurm. `tests/slurm` has the others.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use super::site::{FAILED, Site, failed};
use crate::support::{ADMIN_TOKEN, Server, rapsheet};

fn token(server: &Server, mut wanted: Value) -> String {
    wanted["name"] = format!("t{}", fastrand::u64(..)).into();
    server.api("POST", "/tokens", wanted).ok().json()["token"].as_str().unwrap().to_owned()
}

/// With a collect.env that holds these settings.
fn doctor(site: &Site, settings: &str) -> Command {
    let spool = site.path("spool");
    let usual =
        format!("RAPSHEET_CLUSTER=c1\nRAPSHEET_SPOOL={}\nRAPSHEET_MIN_FREE=0\nTZ=UTC", spool.display());
    let file = site.write("collect.env", format!("{usual}\n{settings}\n"));
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    let mut command = rapsheet();
    command.env("RAPSHEET_COLLECT_ENV", file).arg("doctor");
    command
}

fn reaching(server: &Server, token: &str) -> String {
    format!("RAPSHEET_SERVER={}\nRAPSHEET_TOKEN={token}", server.process.url)
}

/// `expected` is a grade and a check's name, and words that come with them.
#[track_caller]
fn check(command: &mut Command, expected: (&str, &str, &str)) {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap().replace("\n    ", " ");
    let (grade, name, words) = expected;
    let line = said.lines().find(|line| line.starts_with(&format!("{grade:4}  {name} ")));
    let line = line.unwrap_or_else(|| panic!("{expected:?} is not in\n{said}"));
    assert!(line.contains(words), "{line}");
    assert_eq!(line.contains("To mend it"), matches!(grade, "warn" | "FAIL"), "{line}");
    assert_eq!(output.status.success(), !said.contains("FAIL  "), "{said}");
}

#[test]
fn each_wrong_token_is_told_apart_and_nothing_is_stored() {
    let (server, site) = (Server::start(), Site::new());
    for (token, grade, words) in [
        (token(&server, json!({"role": "upload", "cluster": "c1"})), "ok", "may upload to c1"),
        (token(&server, json!({"role": "upload", "cluster": "c2"})), "FAIL", "only for the cluster c2"),
        (token(&server, json!({"role": "viewer"})), "FAIL", "the role viewer"),
        (ADMIN_TOKEN.to_owned(), "warn", "every user's jobs"),
        ("wrong".to_owned(), "FAIL", "401"),
        (String::new(), "FAIL", "no token"),
    ] {
        check(doctor(&site, &reaching(&server, &token)).arg("--no-collector"), (grade, "token", words));
    }
    assert_eq!(server.get("/jobs")["items"], json!([]));
    assert!(!site.path("spool").exists());
}

#[test]
fn wrong_settings_are_named() {
    let (server, site) = (Server::start(), Site::new());
    let right = reaching(&server, ADMIN_TOKEN);
    check(&mut doctor(&site, ""), ("FAIL", "settings", "RAPSHEET_SERVER"));
    check(&mut doctor(&site, &format!("{right}\nRAPSHEET_SETTLE=soon")), ("FAIL", "settings", "'soon'"));
    check(doctor(&site, &right).arg("--collect-env=/nonexistent"), ("FAIL", "settings", "cannot read"));
    check(doctor(&site, &right).arg("--server=http://127.0.0.1:0"), ("FAIL", "server", "cannot reach"));
    check(
        &mut doctor(&site, &format!("{right}\nPATH=/nonexistent")),
        ("FAIL", "Slurm", "cannot run scontrol"),
    );

    let mut command = doctor(&site, &right);
    fs::set_permissions(site.path("collect.env"), Permissions::from_mode(0o644)).unwrap();
    check(command.arg("--no-collector"), ("FAIL", "settings", "Every user can read the token"));
}

#[test]
fn the_hosts_zone_is_held_against_the_clusters() {
    let (server, site) = (Server::start(), Site::new());
    let mut command = doctor(&site, &format!("{}\nTZ=Europe/Zurich", reaching(&server, ADMIN_TOKEN)));
    check(
        command.arg("--no-collector"),
        ("warn", "time zone", "read as UTC, but this host's is Europe/Zurich"),
    );
    server.api("PATCH", "/clusters/c1", json!({"time_zone": "Europe/Berlin"})).ok();
    check(&mut command, ("ok", "time zone", "Europe/Berlin"));
    check(&mut command, ("ok", "clocks", "the server"));
}

#[test]
fn the_spool_shows_what_the_collector_could_not_send() {
    let (server, site) = (Server::start(), Site::new());
    let mut command = doctor(&site, &format!("{}\nPATH=/nonexistent", reaching(&server, ADMIN_TOKEN)));
    check(&mut command, ("skip", "last upload", "No job"));
    site.end_job("7", &[FAILED]);
    failed(site.collector(&server).env("RAPSHEET_TOKEN", "wrong").arg("--once"));
    check(&mut command, ("FAIL", "last upload", "does not accept the token"));
    site.collect(&server, &[]);
    check(&mut command, ("ok", "last upload", "stored a job"));
    check(&mut command, ("FAIL", "collector", "None runs"));
    site.write("spool/refused/1-8/reason.txt", "");
    check(&mut command, ("warn", "spool", "reason.txt"));
    check(command.arg("--min-free=1000PiB"), ("FAIL", "spool", "without their logs"));
}

#[test]
fn users_who_would_get_no_answer_are_noticed() {
    let (server, site) = (Server::start(), Site::new());
    let mut command = doctor(&site, &reaching(&server, ADMIN_TOKEN));
    command.arg("--no-collector").env("RAPSHEET_CLIENT_ENV", site.write("client.env", ""));
    fs::set_permissions(site.path(""), Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(site.path("client.env"), Permissions::from_mode(0o644)).unwrap();
    check(&mut command, ("skip", "users", "needs RAPSHEET_SERVER"));
    site.write("client.env", format!("RAPSHEET_SERVER={}\nRAPSHEET_CLUSTER=c1", server.process.url));
    check(&mut command, ("warn", "users", "MUNGE c"));
}
