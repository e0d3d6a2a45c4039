//! What a signature follows.

use rapsheet_findings::Follows;

use crate::cluster::*;

/// Adds the jobs to a routine in which nothing fails, and checks what their one signature follows.
#[track_caller]
fn check(jobs: impl IntoIterator<Item = Job>, follows: Follows, evidence: &str) {
    let mut cluster = Cluster::of(12);
    cluster.run(cluster.routine(0..10, 1));
    cluster.run(jobs);
    let [conclusion] = &cluster.assess().conclusions[..] else { panic!("not one signature") };
    assert_says(&conclusion.evidence, evidence);
    assert_eq!(conclusion.follows, follows);
}

fn crash(user: usize, day: usize) -> Job {
    Job::on(&format!("n{day:02}"), user, day as f64 * DAY).failing(illegal_access())
}

#[test]
fn a_node() {
    let errors = (0..4).map(|day| Job::on("n05", day, day as f64 * 50.0).failing(ecc("n05")));
    check(errors, Follows::Node, "All 4 failures point at n05.");
}

#[test]
fn a_user() {
    check((0..4).map(|day| crash(3, day)), Follows::User, "All 4 failures are u3's");
}

#[test]
fn a_second_node() {
    let passes = (0..3).map(|day| Job::on("n00", 20, f64::from(day) * DAY));
    let crashes = (3..5).map(|day| crash(20, day).across(&["n01", &format!("n0{day}")]));
    check(passes.chain(crashes), Follows::Size, "Passes on one node, fails on two");
}

#[test]
fn a_moment() {
    let crashes = (0..6).map(|user| Job { start: 100.0 + user as f64 / 60.0, ..crash(user, user) });
    let evidence = "All 6 failures struck 6 users in one incident, on 5 March 2025 at 06:00 UTC.";
    check(crashes, Follows::Moment, evidence);
}

#[test]
fn nothing_yet() {
    check([crash(1, 1)], Follows::Nothing, "Too few to tell");
    check((0..6).map(|day| crash(day, day)), Follows::Nothing, "stands out among its 6 failures");
}
