use serde_json::json;

use super::{job, record};
use crate::support::{Server, eventually};

const LICENCE_RULE: &str = r#"
[[rule]]
id = "site-licence"
title = "No licence seat"
domain = "setup"
advice = "Wait for a seat."
phrases = ["no seat is free"]
examples = ["RuntimeError: no seat is free"]
"#;

fn signature_of(server: &Server, id: &str) -> String {
    job(server, id)["diagnosis"]["signature"]["id"].as_str().unwrap().to_owned()
}

fn reanalyze(server: &Server, flags: &[&str]) -> String {
    let output = server.command().arg("reanalyze").args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_better_rule_supersedes_a_signature_and_its_links_and_title_follow() {
    let (server, rules) = (Server::start(), tempfile::tempdir().unwrap());
    std::fs::write(rules.path().join("site.toml"), LICENCE_RULE).unwrap();
    let rules = rules.path().to_str().unwrap();
    server.post_jobs([
        record("1", json!({"state": "FAILED", "log": "RuntimeError: no seat is free\n"})),
        record("2", json!({"state": "FAILED", "log": "KeyError: 'lr'\n"})),
    ]);
    let old = signature_of(&server, "1");
    server.api("PATCH", &format!("/signatures/{old}"), json!({"title": "Out of seats"})).ok();

    let preview = reanalyze(&server, &["--rules-dir", rules, "--dry-run"]);
    assert!(
        preview.contains("c job 1 ")
            && preview.contains("now: No licence seat")
            && !preview.contains("job 2")
    );
    assert_eq!(signature_of(&server, "1"), old);

    assert!(reanalyze(&server, &["--rules-dir", rules]).contains("changed: 1. Signatures superseded: 1."));
    assert_eq!(signature_of(&server, "1"), "site-licence");
    let followed = server.get(&format!("/signatures/{old}"));
    assert_eq!((&followed["id"], &followed["title"]), (&json!("site-licence"), &json!("Out of seats")));
    assert!(reanalyze(&server, &["--rules-dir", rules]).contains("changed: 0."));

    reanalyze(&server, &[]);
    assert_eq!(signature_of(&server, "1"), old, "taking the rule away brings the old id back");
    assert_eq!(server.get("/signatures/site-licence")["id"], old);
}

const NO_SEAT: &str = "RuntimeError: no seat is free\n";

fn site_rules() -> tempfile::TempDir {
    let rules = tempfile::tempdir().unwrap();
    std::fs::write(rules.path().join("site.toml"), LICENCE_RULE).unwrap();
    rules
}

fn start_with_rules(beside: &Server, rules: &tempfile::TempDir) -> Server {
    Server::spawn_on(beside.database.clone(), &["--rules-dir", rules.path().to_str().unwrap()])
}

fn post_failures(server: &Server, ids: std::ops::RangeInclusive<u32>) {
    server.post_jobs(ids.map(|id| record(&id.to_string(), json!({"state": "FAILED", "log": NO_SEAT}))));
}

fn has_runs_left(server: &Server, count: u32) -> bool {
    server.metric("rapsheet_runs_to_reanalyze") == f64::from(count)
}

fn licence_failures(server: &Server) -> String {
    server.database.sql("select count(*) from failures where signature_id = 'site-licence'").remove(0)
}

#[test]
fn a_restart_with_a_new_rule_rediagnoses_newest_first_and_outlasts_a_kill() {
    let (mut first, rules) = (Server::spawn(&[]), site_rules());
    post_failures(&first, 1..=120);
    let old = signature_of(&first, "1");
    first.api("PATCH", &format!("/signatures/{old}"), json!({"title": "Out of seats"})).ok();
    first.post(&format!("/signatures/{old}/notes"), json!({"text": "Asked the vendor."}));
    first.api("PUT", "/clusters/c/jobs/2/correction", json!({"domain": "node"})).ok();
    first.process.kill();

    let held = first.database.begin("select from runs where job_id = '1' for update");
    let mut second = start_with_rules(&first, &rules);
    eventually("the two newest batches are done", || has_runs_left(&second, 20));
    assert_eq!([signature_of(&second, "120"), signature_of(&second, "20")], ["site-licence", &old]);
    post_failures(&second, 121..=121);
    second.process.kill();
    drop(held);

    let third = start_with_rules(&first, &rules);
    eventually("the rest is done", || has_runs_left(&third, 0));
    assert_eq!(third.process.logged_after("runs_left=").unwrap(), "20");
    assert_eq!(licence_failures(&third), "121");
    assert_eq!(job(&third, "2")["diagnosis"]["cause"]["domain"], "node");
    let followed = third.get(&format!("/signatures/{old}"));
    assert_eq!((&followed["id"], &followed["title"]), (&json!("site-licence"), &json!("Out of seats")));
    assert!(followed.to_string().contains("Asked the vendor."), "{followed}");
}

#[test]
fn servers_with_different_rules_follow_the_one_that_started_last() {
    let (mut older, rules) = (Server::spawn(&[]), site_rules());
    post_failures(&older, 1..=2);
    let newer = start_with_rules(&older, &rules);
    eventually("the older server gives way", || older.process.log().contains("a server with other rules"));
    eventually("the newer server is done", || has_runs_left(&newer, 0));
    post_failures(&older, 3..=3);
    assert_eq!(licence_failures(&newer), "2");

    older.process.kill();
    newer.database.sql("update reanalysis set others_seen_at = others_seen_at - interval '1 hour'");
    eventually("what the older server took meanwhile follows", || licence_failures(&newer) == "3");
}

#[test]
fn rules_that_no_server_has_any_more_give_way() {
    let (server, rules) = (Server::start(), site_rules());
    post_failures(&server, 1..=2);
    let mut trial = start_with_rules(&server, &rules);
    eventually("the rule applies", || has_runs_left(&trial, 0) && licence_failures(&server) == "2");
    trial.process.kill();
    server.database.sql("update reanalysis set seen_at = seen_at - interval '1 hour'");
    eventually("the remaining server's rules apply", || licence_failures(&server) == "0");
}
