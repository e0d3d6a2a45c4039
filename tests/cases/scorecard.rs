use itertools::Itertools;
use serde_json::{Value, json};

use super::life::{event, site_with};
use crate::findings::site::{DAY, Job, Site, ecc, text};
use crate::triage::html;

fn card(site: &Site) -> Value {
    site.server.get("/clusters/lab/scorecard")
}

fn figure<'a>(card: &'a Value, id: &str) -> &'a Value {
    card["figures"].as_array().unwrap().iter().find(|figure| figure["id"] == id).unwrap()
}

#[test]
fn imported_history_is_judged_from_what_was_known_at_each_time() {
    let site = site_with(&["n03", "n11", "n19"]);
    event(&site, "n03", "drained", 19.5 * DAY, "");
    event(&site, "n03", "repaired", 19.7 * DAY, "");
    event(&site, "n11", "cleared", 19.8 * DAY, "");
    event(&site, "n25", "drained", 19.6 * DAY, "PSU failed");
    event(&site, "n26", "drained", 19.65 * DAY, "kernel update");
    let card = card(&site);
    let advice = &card["advice"];
    for outcome in ["confirmed", "unfounded", "unknown"] {
        assert_eq!(advice[outcome], json!({"count": 1, "of": 3, "share": null}), "{outcome}");
    }
    assert_eq!(advice["unforeseen"], json!({"count": 1, "of": 2, "share": null}));
    assert_eq!(advice["unforeseen_drains"][0]["hostlist"], "n25");

    // It is named on the first day whose own offender list holds it. It fails one job a day, up to day 18.
    let is_listed = |day: &u32| {
        site.verdicts_with(&format!("to=2025-03-{:02}", day + 1)).iter().any(|it| it.ends_with("n03"))
    };
    let day = (14..19).find(is_listed).unwrap();
    let finding = advice["findings"].as_array().unwrap().iter().find(|it| it["hostlist"] == "n03").unwrap();
    assert_eq!(text(&finding["named_at"]), format!("2025-03-{:02}T23:59:59Z", day + 1));
    assert_eq!(finding["jobs_killed_after_naming"], 18 - day);
    assert_eq!(finding["lead_hours"].as_f64().unwrap().round(), (18.5 - f64::from(day)) * DAY);

    let page = site.server.page("/clusters/lab/scorecard");
    assert!(html::text(&page, "#advice").starts_with("Findings confirmed1 of 31 unfounded"));
    assert!(html::text(&page, ".notice").is_empty());
}

#[test]
fn a_later_import_is_replayed_too() {
    let site = site_with(&["n03"]);
    let named = || card(&site)["advice"]["findings"][0]["named_at"].as_str().unwrap().to_owned();
    let before = named();
    site.run(
        (5..10).map(|user| Job::on("n03", user, 14.0 * DAY + 3.0 * (user - 4) as f64).failing(ecc("n03"))),
    );
    assert!(before.as_str() > "2025-03-16", "{before}");
    assert_eq!(named(), "2025-03-15T23:59:59Z");
}

#[test]
fn rates_come_with_their_basis_and_not_from_a_handful() {
    let site = Site::of(8);
    site.run((0..10).map(|day| Job::on("n[00-07]", 1, f64::from(day) * DAY).lasting(21.0)));
    let dead = |day: u32| {
        Job::on("n[00-07]", 2, f64::from(day) * DAY + 21.0).lasting(3.0).with(json!({"state": "NODE_FAIL"}))
    };
    site.run((0..9).map(dead));
    let few = card(&site);
    assert_eq!(figure(&few, "failure_rate")["value"], Value::Null);
    assert_eq!(figure(&few, "failure_rate")["basis"], "9 failures in 79 node-days");

    site.run([dead(9)]);
    for (node, hours) in [1.0, 2.0, 3.0, 4.0, 20.0].into_iter().enumerate() {
        event(&site, &format!("spare{node}"), "drained", DAY, "bad DIMM");
        event(&site, &format!("spare{node}"), "returned", DAY + hours, "");
    }
    let card = card(&site);
    let values = ["failure_rate", "share_lost", "time_to_failure_1", "time_to_failure_8", "time_to_repair"];
    assert_eq!(
        values.map(|id| figure(&card, id)["value"].as_f64().unwrap()),
        [125.0, 0.125, 192.0, 24.0, 3.0]
    );
    let trend =
        figure(&card, "failure_rate")["trend"].as_array().unwrap().iter().map(|it| it["value"].as_f64());
    assert_eq!(trend.collect_vec(), [None, None, Some(125.0)]);
}

#[test]
fn nothing_that_came_later_changes_when_a_finding_was_raised() {
    let site = site_with(&["n03"]);
    // One error says little, until more of its kind follow.
    site.run([Job::on("n19", 1, 10.0 * DAY + 11.0).failing(ecc("n19"))]);
    let raised = || {
        site.server.database.sql("delete from replays");
        let findings = card(&site)["advice"]["findings"].take();
        let line = |it: &Value| format!("{} {}", text(&it["hostlist"]), text(&it["named_at"]));
        findings.as_array().unwrap().iter().map(line).collect_vec()
    };
    let [early] = raised().try_into().unwrap();

    event(&site, "n03", "cleared", 20.5 * DAY, "");
    site.run(site.routine(21..30, 4).into_iter().filter(|job| !job.uses("n19")));
    site.run((0..6).map(|user| Job::on("n19", user, 25.0 * DAY + 3.0 * user as f64).failing(ecc("n19"))));
    assert_eq!(raised(), ["n19 2025-03-26T23:59:59Z".to_owned(), early]);
}

#[test]
fn a_finding_from_before_the_quarter_has_no_time_to_detect() {
    let site = site_with(&["n03"]);
    site.run([Job::on("n20", 1, 21.0 * DAY).failing(ecc("n20"))]);
    let basis = |to| {
        let card = site.server.get(&format!("/clusters/lab/scorecard?to={to}"));
        (card["advice"]["confirmed"]["of"].clone(), figure(&card, "time_to_detect")["basis"].clone())
    };
    assert_eq!(basis("2025-06-01"), (json!(1), json!("1 finding")));
    assert_eq!(basis("2025-06-18"), (json!(1), json!("0 findings")));
}
