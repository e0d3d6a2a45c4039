//! A case from its finding to its outcome. Times are hours from 1 March 2025.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::findings::site::{DAY, Job, Site, ecc, illegal_access, segfault, text, time};
use crate::triage::html;
use crate::triage::html::{attributes, follow, submit, texts};

pub const TODAY: &str = "/clusters/lab/offenders";

/// Twenty days of work, in which each of these nodes fails five users' jobs.
pub fn site_with(offenders: &[&str]) -> Site {
    let site = Site::of(32);
    let mut routine = site.routine(0..20, 4);
    routine.retain(|job| job.start < 14.0 * DAY || !offenders.iter().any(|node| job.uses(node)));
    site.run(routine);
    for (shift, node) in offenders.iter().enumerate() {
        let at = |day: usize| (14 + day) as f64 * DAY + 7.0 * shift as f64;
        site.run((0..5).map(|day| Job::on(node, day, at(day)).failing(ecc(node))));
    }
    site
}

/// Each case as in "n03 closed confirmed", the oldest first.
pub fn cases(site: &Site) -> Vec<String> {
    let line = |case: &Value| {
        ["hostlist", "stage", "outcome"].iter().filter_map(|field| case[field].as_str()).join(" ")
    };
    site.list("cases").iter().rev().map(line).collect()
}

pub fn case_of(site: &Site, node: &str) -> Value {
    site.list(&format!("cases?node={node}")).remove(0)
}

pub fn change(site: &Site, case: &Value, change: Value) -> Value {
    site.server.api("PATCH", &format!("/clusters/lab/cases/{}", case["id"]), change).ok().json()
}

pub fn event(site: &Site, nodes: &str, kind: &str, at: f64, note: &str) {
    let nodes: rapsheet_ingest::nodes::Hostlist = nodes.parse().unwrap();
    let events = nodes.hosts().map(|node| json!({"node": node, "kind": kind, "at": time(at), "note": note}));
    site.server.post_ndjson("/clusters/lab/events", &crate::support::ndjson(events)).ok();
}

fn work(site: &Site, node: &str, from_day: u32, jobs: u32) {
    site.run(
        (0..jobs).map(|job| Job::on(node, 1, f64::from(from_day) * DAY + f64::from(job) * 6.0).lasting(6.0)),
    );
}

#[test]
fn it_follows_node_events_and_clean_work_and_reopens_for_the_same_fault() {
    let site = site_with(&["n03"]);
    assert_eq!(cases(&site), ["n03 open"]);
    site.record("n03", "drained", 20.0 * DAY);
    assert_eq!(cases(&site), ["n03 out"]);
    site.record("n03", "repaired", 21.0 * DAY);
    assert_eq!(case_of(&site, "n03")["can_return"], true);
    site.record("n03", "returned", 21.5 * DAY);
    work(&site, "n03", 22, 3);
    let case = case_of(&site, "n03");
    assert_eq!((&case["stage"], &case["can_return"]), (&json!("probation"), &json!(false)));
    assert_eq!([&case["probation"]["clean_hours"], &case["probation"]["needed_hours"]], [18.0, 24.0]);
    work(&site, "n03", 23, 1);
    assert_eq!(cases(&site), ["n03 closed confirmed"]);

    site.run([Job::on("n03", 2, 25.0 * DAY).failing(ecc("n03"))]);
    assert_eq!(cases(&site), ["n03 open"]);
    let back = site.server.get(&format!("/clusters/lab/cases/{}", case["id"]));
    let kinds = back["timeline"].as_array().unwrap().iter().map(|entry| text(&entry["kind"])).collect_vec();
    assert_eq!(kinds, ["relapsed", "returned", "repaired", "drained", "named"]);
    assert_eq!(texts(&site.server.page(TODAY), ".topic"), ["Back again"]);
    site.record("n03", "drained", 26.0 * DAY);
    assert_eq!(cases(&site), ["n03 out"]);
}

#[test]
fn a_rare_fault_needs_more_clean_work() {
    let site = site_with(&["n03"]);
    work(&site, "n03", 14, 12);
    site.run((0..6).map(|user| Job::on("n03", user, 14.1 * DAY + 15.0 * user as f64).failing(ecc("n03"))));
    assert_eq!(cases(&site), ["n03 open"]);
    work(&site, "n03", 15, 12);
    site.record("n03", "repaired", 21.0 * DAY);
    // Three times the four days in which it worked, from its first failure to its last, over the ten gaps between them.
    assert_eq!(case_of(&site, "n03")["probation"]["needed_hours"], 29.0);
}

#[test]
fn unfounded_evidence_does_not_raise_it_again_unless_that_is_undone() {
    let site = site_with(&["n03"]);
    let closed =
        change(&site, &case_of(&site, "n03"), json!({"step": "unfounded", "note": "It was the code."}));
    site.run(site.routine(20..21, 4));
    assert_eq!((cases(&site), site.exclude().trim()), (vec!["n03 closed unfounded".to_owned()], ""));
    let undo = format!("/clusters/lab/case-steps/{}", closed["timeline"][0]["batch"]);
    site.server.api("DELETE", &undo, Value::Null).ok();
    assert_eq!(cases(&site), ["n03 open"]);
    assert!(site.list("events").is_empty());
    site.server.api("DELETE", &undo, Value::Null).problem(404);
}

#[test]
fn drains_alone_are_cases_in_whatever_order_they_arrive() {
    let history = [
        ("n01", "drained", 1.0, "bad DIMM"),
        ("n01", "repaired", 2.0, ""),
        ("n[00-31]", "drained", 10.0, "maintenance"),
        ("n[00-31]", "returned", 10.2, ""),
        ("n02", "drained", 12.0, "NHC: /tmp is full"),
        ("n02", "returned", 12.1, ""),
        ("n02", "drained", 13.0, "NHC: /tmp is full"),
        ("n02", "returned", 13.1, ""),
        ("n02", "drained", 19.9, "fan"),
        ("n04", "returned", 3.0, ""),
        // Jobs show that it came back.
        ("n05", "drained", 4.0, ""),
    ];
    for history in [history.to_vec(), history.into_iter().rev().collect()] {
        let site = site_with(&[]);
        for (nodes, kind, day, note) in history {
            event(&site, nodes, kind, day * DAY, note);
            cases(&site);
        }
        assert_eq!(
            cases(&site).into_iter().sorted().collect_vec(),
            [
                "n01 closed confirmed",
                "n02 closed unknown",
                "n02 out",
                "n05 closed unknown",
                "n[00-31] closed unknown"
            ]
        );
    }
}

#[test]
fn a_finding_joins_the_case_of_the_drain_that_came_first_and_a_deleted_drain_takes_its_case() {
    let site = Site::of(32);
    site.run(site.routine(0..14, 4));
    site.record("n03", "drained", 20.0 * DAY);
    let mistake = site.record("n09", "drained", 20.0 * DAY + 1.0);
    assert_eq!(cases(&site), ["n03 out", "n09 out"]);
    site.run((0..5).map(|day| Job::on("n03", day, (14 + day) as f64 * DAY).failing(ecc("n03"))));
    site.server.api("DELETE", &format!("/clusters/lab/nodes/n09/events/{}", mistake["id"]), Value::Null).ok();
    assert_eq!(cases(&site), ["n03 out"]);
    assert_eq!(case_of(&site, "n03")["is_listed"], true);
}

#[test]
fn staff_open_a_case_and_keep_its_facts() {
    let site = site_with(&[]);
    let open = |nodes| {
        site.server.api("POST", "/clusters/lab/cases", json!({"nodes": nodes, "reason": "It rattles"}))
    };
    let case = open("n07").ok().json();
    assert!(open("n07").problem(409).contains("already open"));
    assert!(open("n7x").problem(422).contains("no node n7x"));
    change(&site, &case, json!({"owner": "ana", "ticket": "javascript:alert(1)", "replaced": "Fan 2"}));
    let changed = change(&site, &case, json!({"owner": "", "step": "drained"}));
    assert_eq!(
        ["owner", "replaced", "stage"].map(|field| changed[field].as_str()),
        [None, Some("Fan 2"), Some("out")]
    );

    let path = format!("/clusters/lab/cases/{}", case["id"]);
    assert!(attributes(&site.server.page(&path), "#evidence a[rel]", "href").is_empty());
    // A field that was left as the page showed it does not overwrite a later edit.
    let form =
        [("ticket", "https://example.org/7"), ("shown_ticket", ""), ("replaced", ""), ("shown_replaced", "")];
    let page = follow(&site.server, &submit(&site.server, &path, &form));
    assert_eq!(attributes(&page, "#evidence a[rel]", "href"), ["https://example.org/7"]);
    assert_eq!(case_of(&site, "n07")["replaced"], "Fan 2");

    assert_eq!(change(&site, &case, json!({"step": "confirmed"}))["outcome"], "confirmed");
    site.server.api("PATCH", &path, json!({"step": "drained"})).problem(409);
    assert_eq!(change(&site, &case, json!({"step": "reopen"}))["stage"], "out");
}

#[test]
fn the_morning_page_takes_several_next_steps_at_once_and_undoes_them() {
    let site = site_with(&["n03", "n11"]);
    event(&site, "n20", "drained", 19.9 * DAY, "fan");
    let page = site.server.page(TODAY);
    assert_eq!(texts(&page, ".topic"), ["New", "Out of service, longest first"]);
    assert_eq!(texts(&page, ".case button"), ["Record drain", "Record drain", "Take"]);
    let rows = attributes(&page, "[name=row]", "value");
    let form = rows.iter().map(|row| ("row", row.as_str())).collect_vec();
    let page = follow(&site.server, &submit(&site.server, "/clusters/lab/case-steps", &form));
    assert_eq!(texts(&page, ".findings tbody th")[0], "n20");
    assert_eq!(texts(&page, ".case button"), ["Record repair", "Take", "Take"]);

    let page =
        follow(&site.server, &submit(&site.server, &attributes(&page, ".notice form", "action")[0], &[]));
    assert_eq!(html::text(&page, ".case button"), "Record drain\nRecord drain\nTake");
}

#[test]
fn another_fault_is_another_case() {
    let site = site_with(&["n03"]);
    assert_eq!(cases(&site), ["n03 open"]);
    site.record("n03", "repaired", 20.0 * DAY);
    work(&site, "n03", 21, 4);
    site.run(site.routine(22..32, 4).into_iter().filter(|job| !job.uses("n03")));
    site.run((0..9).map(|user| Job::on("n03", user, (23 + user) as f64 * DAY).failing(segfault("n03"))));
    assert_eq!(cases(&site), ["n03 closed confirmed", "n03 open"]);
}

#[test]
fn a_group_that_narrows_keeps_its_case() {
    let site = Site::of(32);
    let mut routine = site.routine(0..20, 4);
    routine.retain(|job| !job.uses("n03") && !job.uses("n04"));
    site.run(routine);
    let crashes = |nodes: &'static str, from: usize| {
        (0..10).map(move |user| Job::on(nodes, user, (from + user) as f64 * DAY).failing(illegal_access()))
    };
    site.run(crashes("n[03-04]", 0));
    assert_eq!(cases(&site), ["n[03-04] open"]);
    let case = change(&site, &case_of(&site, "n03"), json!({"owner": "ana"}));
    site.run(crashes("n03", 10));
    work(&site, "n04", 10, 20);
    assert_eq!(cases(&site), ["n03 open"]);
    assert_eq!(case_of(&site, "n03")["id"], case["id"]);
}

fn bad_disk(node: &str) -> String {
    format!(
        "blk_update_request: critical medium error, dev sda, sector 4711\n\
         srun: error: {node}: task 0: Exited with exit code 1\n"
    )
}

#[test]
fn other_hardware_is_another_case_and_says_nothing_of_the_fix() {
    let site = site_with(&["n03"]);
    let first = case_of(&site, "n03");
    site.record("n03", "repaired", 20.0 * DAY);
    work(&site, "n03", 21, 4);
    let disk_errors = |users: std::ops::Range<usize>| {
        site.run(users.map(|user| Job::on("n03", user, (23 + user) as f64 * DAY).failing(bad_disk("n03"))))
    };
    disk_errors(0..1);
    assert_eq!((cases(&site), site.verdicts()), (vec!["n03 closed confirmed".to_owned()], vec![]));
    disk_errors(1..5);
    assert_eq!(cases(&site), ["n03 closed confirmed", "n03 open"]);
    assert_eq!(site.list("offenders")[0]["status"], "new");
    assert_eq!(site.list("outcomes")[0]["effect"], "holding");

    // Each fault comes back to its own case.
    site.record("n03", "repaired", 28.0 * DAY);
    work(&site, "n03", 29, 4);
    site.run((0..5).map(|user| Job::on("n03", user, (31 + user) as f64 * DAY).failing(ecc("n03"))));
    assert_eq!(cases(&site), ["n03 open", "n03 closed confirmed"]);
    assert_eq!(site.list("cases?stage=open")[0]["id"], first["id"]);
}

#[test]
fn a_drain_for_the_same_fault_is_back_again_and_one_for_another_is_not() {
    let site = site_with(&[]);
    for (node, first, second) in [
        ("n01", "NHC: /tmp is 97% full", "NHC: /tmp is 100% full"),
        ("n02", "bad DIMM A1", "EDAC errors again, waiting for maintenance"),
        ("n03", "bad DIMM A1", "GPU 2 is missing"),
        ("n04", "kernel update", "kernel update"),
    ] {
        event(&site, node, "drained", 10.0 * DAY, first);
        event(&site, node, "returned", 10.5 * DAY, "");
        cases(&site);
        event(&site, node, "drained", 19.9 * DAY, second);
    }
    assert_eq!(
        cases(&site).into_iter().sorted().collect_vec(),
        ["n01 out", "n02 out", "n03 closed unknown", "n03 out", "n04 closed unknown", "n04 out"]
    );
    let page = site.server.page(TODAY);
    assert_eq!(
        texts(&page, ".topic, .findings tbody th"),
        ["Back again", "n02", "n01", "Out of service, longest first", "n04", "n03"]
    );
    assert!(texts(&page, ".stats dd").contains(&"4".to_owned()));
    // Planned work ends with a return, and a fault of the hardware with a repair.
    for node in ["n03", "n04"] {
        change(&site, &case_of(&site, node), json!({"owner": "ana"}));
    }
    assert_eq!(texts(&site.server.page(TODAY), ".case button")[2..], ["Record return", "Record repair"]);
}

#[test]
fn a_step_stays_with_the_case_that_it_was_taken_on() {
    let site = site_with(&["n03"]);
    let case = case_of(&site, "n03");
    change(&site, &case, json!({"step": "repaired"}));
    assert_eq!(change(&site, &case, json!({"step": "drained"}))["stage"], "out");
    assert_eq!(cases(&site), ["n03 out"]);
}

#[test]
fn undo_takes_back_the_events_of_every_row_and_is_offered_only_for_a_change() {
    let site = site_with(&["n03", "n11"]);
    event(&site, "n20", "drained", 19.9 * DAY, "fan");
    let before = (cases(&site), site.list("events"));
    let rows = attributes(&site.server.page(TODAY), "[name=row]", "value");
    let press = |step| {
        let form = rows.iter().map(|row| ("row", row.as_str())).chain([("step", step)]).collect_vec();
        let page = follow(&site.server, &submit(&site.server, "/clusters/lab/case-steps", &form));
        attributes(&page, ".notice form", "action")
    };
    let undo = press("unfounded");
    assert!(cases(&site).iter().all(|case| case.ends_with("closed unfounded")));
    follow(&site.server, &submit(&site.server, &undo[0], &[]));
    assert_eq!((cases(&site), site.list("events")), before);
    assert_eq!(site.exclude(), "n[03,11]");
    assert_eq!([press("take").len(), press("take").len()], [1, 0]);
}

#[test]
fn a_nodes_page_shows_its_case_and_the_case_shows_the_nodes_notes() {
    let site = site_with(&["n03"]);
    event(&site, "n03", "note", 2.0 * DAY, "Racked");
    event(&site, "n03", "note", 19.0 * DAY, "The vendor sends a GPU");
    let case = change(&site, &case_of(&site, "n03"), json!({"owner": "ana", "ticket": "RMA-7"}));
    let notes = case["timeline"].as_array().unwrap().iter().filter(|entry| entry["kind"] == "note");
    assert_eq!(notes.map(|entry| text(&entry["text"])).collect_vec(), ["The vendor sends a GPU"]);
    assert_eq!(
        html::text(&site.server.page("/clusters/lab/nodes/n03"), ".case"),
        format!("Case {} open ana is on it. Ticket: RMA-7", case["id"])
    );
}

#[test]
fn a_repair_of_other_hardware_ends_nothing_and_confirms_nothing() {
    let site = site_with(&["n03", "n11"]);
    cases(&site);
    for (node, drain) in [("n03", "disk failed"), ("n11", "")] {
        event(&site, node, "drained", 19.5 * DAY, drain);
        event(&site, node, "repaired", 19.6 * DAY, "disk replaced");
        event(&site, node, "returned", 19.7 * DAY, "");
    }
    assert_eq!(
        cases(&site).into_iter().sorted().collect_vec(),
        ["n03 open", "n03 probation", "n11 probation"]
    );
    assert_eq!(site.verdicts(), ["offender n03"]);
    let advice = site.server.get("/clusters/lab/scorecard")["advice"].take();
    let counts = ["confirmed", "raised_before_drain", "unforeseen"].map(|name| &advice[name]["count"]);
    assert_eq!(counts, [1, 1, 1], "{advice}");
}

#[test]
fn probation_counts_an_hour_once_and_only_work_that_tests_the_repair() {
    let site = site_with(&["n03"]);
    cases(&site);
    site.record("n03", "repaired", 20.0 * DAY);
    let job = |id: u32, start: f64, hours: f64, gpus: Option<u32>| {
        json!({"cluster": "lab", "job_id": format!("p{id}"), "nodes": "n03", "state": "COMPLETED", "gpus": gpus,
               "cpus": 1, "started_at": time(start), "ended_at": time(start + hours)})
    };
    site.server.post_jobs((0..40).map(|id| job(id, 21.0 * DAY + f64::from(id % 3), 2.0, Some(1))));
    site.server.post_jobs([job(40, 22.0 * DAY, 30.0, None)]);
    assert_eq!(case_of(&site, "n03")["probation"]["clean_hours"], 4.0);
}

#[test]
fn a_drain_belongs_to_a_closed_case_whose_finding_stands() {
    let site = site_with(&["n03"]);
    change(&site, &case_of(&site, "n03"), json!({"step": "confirmed"}));
    site.server.post(
        "/clusters/lab/nodes/n03/events",
        json!({"kind": "drained", "note": "GPU ECC",
        "at": chrono::Utc::now() + chrono::TimeDelta::seconds(2)}),
    );
    assert_eq!(site.list("cases").len(), 1);
}
