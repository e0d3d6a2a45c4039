//! Only a run that passed speaks for a node.

use serde_json::{Value, json};

use super::site::*;

const END: f64 = 10.0 * DAY;

/// In its last minutes, n05 kills the jobs of three users.
fn site_with_streak() -> Site {
    let site = Site::of(16);
    site.run(site.routine(0..10, 2));
    site.run((0..3).map(kill));
    site
}

fn kill(user: usize) -> Job {
    Job::on("n05", user, END + user as f64 / 10.0).lasting(0.01).failing(ecc("n05"))
}

fn later_runs(facts: &Value) -> impl Iterator<Item = Job> {
    (1..=25).map(|run| Job::on("n05", 1, END + f64::from(run) * 3.0).with(facts.clone()))
}

fn undecided() -> [Value; 2] {
    [json!({"state": "REQUEUED", "exit_code": 0}), json!({"state": null})]
}

#[test]
fn only_passes_free_a_node_after_a_streak() {
    for passed in [json!({"state": "COMPLETED"}), json!({"state": null, "exit_code": 0})] {
        let site = site_with_streak();
        for facts in undecided().into_iter().chain([json!({"state": "PREEMPTED"})]) {
            site.run(later_runs(&facts));
            assert_eq!(site.exclude(), "n05", "{facts}");
        }
        site.run(later_runs(&passed));
        assert_eq!(site.verdicts(), NO_FINDINGS);
    }
}

#[test]
fn a_run_with_no_outcome_breaks_no_streak_and_is_no_work() {
    let site = site_with_streak();
    site.run(undecided().map(|facts| Job::on("n05", 1, END + 0.05).lasting(0.01).with(facts)));
    assert_eq!(site.verdicts(), ["offender n05"]);
    assert_eq!(site.standing("n05")["jobs"], 20 + 3);
    assert_eq!(site.server.get("/clusters/lab/offenders")["window"]["run_count"], 160 + 3 + 2);
}

#[test]
fn a_run_with_no_outcome_does_not_test_a_repair() {
    let site = site_with_streak();
    site.record("n05", "repaired", END + 1.0);
    site.run(undecided().iter().flat_map(later_runs));
    let standing = site.standing("n05");
    assert_eq!(
        (&standing["clean_jobs_since"], &standing["outcomes"][0]["effect"]),
        (&json!(0), &json!("untested"))
    );
}

#[test]
fn runs_with_no_outcome_age_no_evidence() {
    let site = site_with_streak();
    let requeue = |job: Job| if job.uses("n05") { job.with(json!({"state": "REQUEUED"})) } else { job };
    site.run(site.routine(150..160, 2).into_iter().map(requeue));
    assert_eq!(site.exclude(), "n05");
}

#[test]
fn jobs_cancelled_in_the_queue_do_not_hide_that_passes_are_uploaded() {
    let site = Site::of(16);
    site.run(site.routine(0..5, 2));
    let cancelled = json!({"state": "CANCELLED", "nodes": null, "started_at": null});
    site.run((0..500).map(|job| Job::on("", job % 12, 50.0).with(cancelled.clone())));
    assert_says(&site.standing("n05")["reason"], "No failure arose here in 10 jobs");
}
