use serde_json::{Value, json};

use super::life::site_with;
use crate::findings::site::{DAY, Job, ecc};

#[test]
fn the_report_leads_with_decisions_and_its_anonymous_form_holds_nothing_typed() {
    let site = site_with(&["n03"]);
    site.run([Job::on("n03", 7, 19.0 * DAY).failing(ecc("n03")).with(json!({"account": "secret-lab"}))]);
    let typed =
        json!({"owner": "secret-ana", "ticket": "secret-7", "replaced": "secret-fan", "note": "secret-note"});
    site.server.api("PATCH", &format!("/clusters/lab/cases/{}", site.list("cases")[0]["id"]), typed).ok();
    site.server.get("/clusters/lab/scorecard?to=2025-03-23");
    let report = |query: &str| {
        site.server.api("GET", &format!("/clusters/lab/reports/2025-W12?{query}"), Value::Null).ok()
    };

    assert_eq!(
        report("").json()["lead"],
        json!([
            "What changed: 1 case opened (n03).",
            "To decide: 1 case to drain (n03) and credits to approve for 4 runs."
        ])
    );
    let inside = report("format=md").text();
    for words in ["secret-ana", "secret-7", "secret-fan", "secret-lab", "outcome is unknown | 1 | 1"] {
        assert!(inside.replace('\\', "").contains(words), "{words} in {inside}");
    }
    assert!(inside.find("To decide") < inside.find("jobs failed"), "{inside}");
    for format in ["json", "md", "html"] {
        let outside = report(&format!("anonymous=true&format={format}")).text();
        assert!(outside.contains("To decide") && !outside.contains("secret"), "{outside}");
    }
}

#[test]
fn prometheus_gets_cases_by_stage_and_lost_hours() {
    let site = site_with(&["n03", "n11"]);
    site.record("n11", "drained", 19.9 * DAY);
    let ended_at = chrono::Utc::now() - chrono::TimeDelta::hours(1);
    let times = json!({"started_at": ended_at - chrono::TimeDelta::hours(3), "ended_at": ended_at, "state": "NODE_FAIL"});
    site.list("cases");
    let cases = |stage| site.server.metric(&format!(r#"rapsheet_cases{{cluster="lab",stage="{stage}"}}"#));
    assert_eq!(["open", "out", "probation"].map(cases), [1.0, 1.0, 0.0]);
    site.run([Job::on("n[20-21]", 1, 0.0).with(times)]);
    assert_eq!(site.server.metric(r#"rapsheet_lost_node_hours{cluster="lab",blame="system"}"#), 6.0);
}

#[test]
fn the_report_tells_of_a_relapse_that_goes_on_and_of_a_case_that_opened_after_its_week() {
    let site = site_with(&["n03"]);
    site.record("n03", "repaired", 19.0 * DAY);
    for node in ["n03", "n11"] {
        let shift = if node == "n03" { 0.0 } else { 9.0 };
        site.run((0..6).map(|user| Job::on(node, user, (20 + user) as f64 * DAY + shift).failing(ecc(node))));
    }
    let lead = site.server.get("/clusters/lab/reports/2025-W12")["lead"].to_string();
    assert!(
        lead.contains("1 case came back (n03)") && lead.contains("2 cases to drain (n03, n11)"),
        "{lead}"
    );
}
