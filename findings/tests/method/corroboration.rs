//! One user's logs against a node, and who can agree with them.

use itertools::Itertools;
use rapsheet_findings::{Concern, Verdict};
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind::{Fault, Repaired};

use crate::cluster::*;

const END: f64 = 10.0 * DAY;

/// Twelve users on 100 healthy nodes, some of whose programs crash.
fn busy_cluster() -> Cluster {
    let mut cluster = Cluster::of(100);
    let mut jobs = cluster.routine(0..10, 10);
    jobs.iter_mut().step_by(15).for_each(|job| job.error = Some(segfault(&job.nodes[0])));
    cluster.run(jobs);
    cluster
}

/// Each node has a user of its own for this.
fn printing_ecc(node: &str, starts: impl IntoIterator<Item = f64>) -> Vec<Job> {
    let loner = 100 + node[1..].parse::<usize>().unwrap();
    starts.into_iter().map(|start| Job::on(node, loner, start).lasting(0.001).failing(ecc(node))).collect()
}

fn in_a_row(node: &str) -> Vec<Job> {
    printing_ecc(node, [END, END + 2.0, END + 4.0])
}

fn all_of(user: Option<usize>, jobs: Vec<Job>) -> impl Iterator<Item = Job> {
    jobs.into_iter().map(move |job| Job { user, ..job })
}

#[track_caller]
fn assert_only_suspects(cluster: &Cluster, nodes: &[&str]) {
    let findings = cluster.assess().findings;
    let suspects = nodes.iter().map(|node| format!("suspect {node}")).collect_vec();
    assert_eq!(cluster.verdicts(&findings).into_iter().sorted().collect_vec(), suspects);
    findings.iter().for_each(|finding| assert_says(&finding.reason, "rests on one user's logs"));
}

#[test]
fn one_users_hardware_errors_make_a_suspect_however_they_come() {
    let mut cluster = busy_cluster();
    cluster.run(in_a_row("n10"));
    cluster.run(printing_ecc("n20", (0..8).map(|day| f64::from(day) * DAY + 11.0)));
    cluster.record("n30", Repaired, 2.0 * DAY);
    cluster.run(printing_ecc("n30", (3..10).map(|day| f64::from(day) * DAY + 23.0)));
    assert_only_suspects(&cluster, &["n10", "n20", "n30"]);
}

#[test]
fn a_retry_loop_that_outnumbers_all_other_jobs_makes_one_suspect() {
    let mut cluster = busy_cluster();
    cluster.run([(1, 30.0), (2, 150.0)].map(|(user, start)| Job::on("n50", user, start).failing(ecc("n50"))));
    cluster.run(printing_ecc("n10", (0..900).map(|retry| END + f64::from(retry) / 180.0)));
    let findings = cluster.assess().findings;
    assert!(findings.iter().all(|finding| finding.verdict != Verdict::Offender));
    assert_says(&findings[0].reason, "rests on one user's logs");
    assert_says(&cluster.standing("n11").why_not.unwrap(), " in 20 jobs");
}

#[test]
fn agreement_from_before_a_repair_or_on_a_neighbour_is_none() {
    let mut cluster = busy_cluster();
    cluster.record("n10", Fault, DAY);
    cluster.record("n10", Repaired, 2.0 * DAY);
    cluster.run(in_a_row("n10"));
    let on_both = Error::new("ECC error", Domain::Node, &["n20", "n21"]);
    let jobs = in_a_row("n20").into_iter();
    cluster.run(jobs.map(|job| job.across(&["n20", "n21", "n22"]).failing(on_both.clone())));
    cluster.record("n20", Fault, END + 30.0);
    for node in ["n10", "n21"] {
        assert_ne!(cluster.standing(node).concern, Concern::Offender, "{node}");
    }
    assert_eq!(cluster.standing("n21").hardware_errors, 3);
}

#[test]
fn a_run_with_no_user_is_no_second_user() {
    let mut cluster = busy_cluster();
    cluster.run(all_of(None, in_a_row("n10")));
    cluster.run(in_a_row("n20"));
    cluster.run(all_of(None, printing_ecc("n20", [END + 9.0])));
    assert_only_suspects(&cluster, &["n10", "n20"]);
}

#[test]
fn one_account_that_runs_nearly_everything_gets_offenders() {
    for user in [Some(50), None] {
        let mut cluster = Cluster::of(100);
        cluster.run(all_of(user, [cluster.routine(0..10, 10), in_a_row("n10")].concat()));
        cluster.check(&["offender n10"]);
        cluster.run((0..30).map(|check| Job::on("n00", check % 4, check as f64).lasting(0.1)));
        cluster.run(in_a_row("n20"));
        cluster.check(&["offender n10", "suspect n20"]);
    }
}

#[test]
fn hardware_errors_that_follow_one_user_from_node_to_node_accuse_none() {
    let mut cluster = busy_cluster();
    cluster.run((0..40).map(|nth| {
        let node = format!("n{}", 10 + nth % 10);
        Job::on(&node, 99, f64::from(nth) * 5.0).dying(ecc(&node))
    }));
    cluster.check(&[]);
    assert_eq!(cluster.blames(|job| job.user == Some(99)), [Blame::Unknown; 40]);
}

#[test]
fn several_users_streaks_on_one_day_are_judged_node_by_node() {
    let mut cluster = busy_cluster();
    let accused = ["n10", "n20", "n30", "n40"];
    cluster.run(accused.into_iter().zip([0.0, 4.7, 1.3, 3.1]).flat_map(|(node, later)| {
        in_a_row(node).into_iter().map(move |job| Job { start: job.start + later, ..job })
    }));
    cluster
        .run(cluster.routine(10..11, 1).into_iter().filter(|job| !accused.iter().any(|node| job.uses(node))));
    assert_only_suspects(&cluster, &accused);
    cluster.run([Job::on("n10", 1, END + 10.0).failing(ecc("n10"))]);
    assert_eq!(cluster.standing("n10").concern, Concern::Offender);
}
