//! Client commands find the server in the site's `client.env`, and MUNGE proves nothing unless it is set up.

use std::fs;

use super::*;
use crate::access::{refusal_of, stdout_of};
use crate::support::rapsheet;

#[test]
fn the_sites_settings_lie_beneath_a_users_own() {
    let (server, other, dir) = (Server::start(), Server::start(), tempfile::tempdir().unwrap());
    let passed = |cluster: &str| job("1", "u1", 1, json!({"cluster": cluster, "state": "COMPLETED"}));
    server.post_jobs(["c1", "c2"].map(passed));
    other.post_jobs([passed("c3")]);
    let (file, token) = (dir.path().join("client.env"), token_of(&server, "u1"));
    let settings = format!(
        "\u{feff}RAPSHEET_SERVER = \"{}/\"\r\n# Ours\r\nRAPSHEET_CLUSTER=c1\r\nRAPSHEET_TOKEN_FILE=/nowhere\r\n",
        server.process.url
    );
    fs::write(&file, settings).unwrap();
    let why = || {
        let mut command = rapsheet();
        command.args(["why", "1"]).env("RAPSHEET_CLIENT_ENV", &file).env("RAPSHEET_TOKEN", &token);
        command
    };
    assert_says(&stdout_of(&mut why()), &["on c1"]);
    assert_says(&stdout_of(why().env("RAPSHEET_SERVER", &server.process.url)), &["on c1"]);
    assert_says(&stdout_of(why().env("RAPSHEET_CLUSTER", "c2")), &["on c2"]);
    assert_says(&stdout_of(why().env("RAPSHEET_CLUSTER", "c1").arg("--cluster=c2")), &["on c2"]);

    let elsewhere = || {
        let mut command = why();
        command.args(["--server", &other.process.url]).env("RAPSHEET_TOKEN", token_of(&other, "u1"));
        command
    };
    assert_says(&refusal_of(&mut elsewhere()), &["--cluster"]);
    assert_says(&stdout_of(elsewhere().arg("--cluster=c3")), &["on c3"]);

    let mut report = server.command();
    report.arg("report").env_remove("RAPSHEET_SERVER").arg("--client-env").arg(&file);
    assert_says(&stdout_of(&mut report), &["c1"]);
    fs::remove_file(&file).unwrap();
    assert_says(&refusal_of(&mut why()), &["cannot read the site's settings"]);
}

#[test]
fn with_neither_a_token_nor_munge_the_user_is_told_of_both() {
    let (server, no_programs) = (Server::start(), tempfile::tempdir().unwrap());
    for name in ["why", "exclude"] {
        let mut command = command_of(&server, "u1");
        command.arg(name).env_remove("RAPSHEET_TOKEN").env("PATH", no_programs.path());
        assert_says(&refusal_of(&mut command), &["RAPSHEET_TOKEN", "cannot run munge"]);
    }
}

#[test]
fn munge_is_off_until_it_is_turned_on() {
    let server = Server::start();
    let reply =
        server.client(None).send("GET", "/api/v1/jobs", &[("Authorization", "Munge MUNGE:AAAA:")], &[]);
    assert_says(&reply.problem(401), &["takes no MUNGE credentials"]);
}
