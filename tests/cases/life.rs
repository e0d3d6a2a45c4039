//! A case from its finding to its outcome. Times are hours from 1 March 2025.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::findings::site::{DAY, Job, Site, ecc, illegal_access, segfault, text, time};
use crate::triage::html;
use crate::triage::html::{attributes, follow, submit, texts};

const TODAY: &str = "/clusters/lab/offenders";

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
fn cases(site: &Site) -> Vec<String> {
    let line = |case: &Value| {
        ["hostlist", "stage", "outcome"].iter().filter_map(|field| case[field].as_str()).join(" ")
    };
    site.list("cases").iter().rev().map(line).collect()
}

fn case_of(site: &Site, node: &str) -> Value {
    site.list(&format!("cases?node={node}")).remove(0)
}

fn change(site: &Site, case: &Value, change: Value) -> Value {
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
    // Three times the 158 hours of work from its first failure to its last, over the ten gaps between them.
    assert_eq!(case_of(&site, "n03")["probation"]["needed_hours"], 48.0);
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
fn an_incident_is_one_case_as_it_grows() {
    let site = site_with(&[]);
    let lost = |user: usize| {
        let log = "OSError: [Errno 116] Stale file handle: '/scratch/input'\n".to_owned();
        Job::on(&format!("n{:02}", 2 * user), user, 19.5 * DAY + user as f64 / 60.0).failing(log)
    };
    site.run((4..12).map(lost));
    let first = site.list("cases");
    site.run((0..4).map(lost));
    let [case] = site.list("cases").try_into().unwrap();
    assert_eq!(
        (&case["id"], text(&case["source"]), &case["job_count"]),
        (&first[0]["id"], "incident", &json!(12))
    );
    assert_eq!(change(&site, &case, json!({"step": "confirmed"}))["stage"], "closed");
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
