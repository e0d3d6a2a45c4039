//! What a signature follows.

use serde_json::json;

use super::site::*;

/// Adds the jobs to a routine in which nothing fails, and checks what their one signature follows.
#[track_caller]
fn check(jobs: impl IntoIterator<Item = Job>, follows: &str, evidence: &str) {
    let site = Site::of(12);
    site.run(site.routine(0..10, 1));
    site.run(jobs);
    let [conclusion] = &site.list("conclusions")[..] else { panic!("not one signature") };
    assert_says(&conclusion["evidence"], evidence);
    assert_eq!(conclusion["follows"], follows);
}

fn crash(user: usize, day: usize) -> Job {
    Job::on(&format!("n{day:02}"), user, day as f64 * DAY).failing(illegal_access())
}

#[test]
fn a_code_across_users() {
    let crashes = (0..4).map(|day| crash(day, day).with(json!({"name": "climate"})));
    check(crashes, "code", "jobs named climate, of 4 users");
}

#[test]
fn a_number_of_ranks() {
    let sized = |job: Job, ranks: u32| job.with(json!({"name": "snap", "nodes": null, "task_count": ranks}));
    let passes = (0..12).map(|hour| sized(Job::on("", 20, f64::from(hour)), 512 << (hour % 4)));
    let crashes = [10_368, 20_736].map(|ranks| sized(crash(20, ranks as usize / 5000), ranks));
    check(passes.chain(crashes), "size", "Only at 10,368 ranks or more: 2 failures; 12 smaller runs passed.");
}
