//! Clusters that send less than full accounting.

use itertools::Itertools;
use rapsheet_findings::Verdict;

use crate::cluster::*;

#[test]
fn pasted_crashes_accuse_a_node_only_across_users() {
    let mut cluster = Cluster::of(0);
    cluster.run((0..4).map(|day| Job::pasted(segfault("gpu7"), 1, f64::from(day) * DAY)));
    cluster.check(&[]);
    cluster.run([2, 3].map(|user| Job::pasted(segfault("gpu7"), user, 100.0 * user as f64)));
    cluster.check(&["suspect gpu7"]);
}

#[test]
fn a_cluster_that_uploads_only_failures_still_finds_its_bad_nodes() {
    let mut cluster = Cluster::of(64);
    let mut jobs = cluster.routine(0..30, 4);
    jobs.iter_mut().step_by(7).for_each(|job| job.error = Some(segfault(&job.nodes[job.code % 4])));
    jobs.iter_mut().step_by(101).for_each(|job| job.error = Some(ecc(&job.nodes[0])));
    let jobs = strike(strike(jobs, "n10", 12, ecc("n10")), "n50", 4, illegal_access());
    cluster.run(jobs.into_iter().filter(|job| job.error.is_some()));
    let verdicts = cluster.verdicts(&cluster.assess().findings);
    assert_eq!(verdicts.iter().sorted().collect_vec(), ["offender n10", "offender n50"]);
}

#[test]
fn pasted_logs_add_to_the_accounting() {
    let mut cluster = Cluster::of(32);
    cluster.run(strike(cluster.routine(0..20, 4), "n04", 20, ecc("n04")));
    assert!(cluster.assess().findings.iter().all(|finding| finding.verdict != Verdict::Offender));
    cluster.run([Job::pasted(ecc("n04"), 3, 15.0 * DAY)]);
    assert_eq!(cluster.check(&["offender n04"]).findings[0].runs.len(), 3);
}
