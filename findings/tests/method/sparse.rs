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

#[test]
fn two_bad_nodes_in_a_quiet_cluster_are_offenders_at_any_hour() {
    for now in (0..72).map(|step| 16.0 * DAY + f64::from(step) / 3.0) {
        let ending = |node: &str, user: usize, hours_ago: f64| Job::on(node, user % 7, now - hours_ago - 2.0);
        let mut cluster = Cluster::of(0);
        cluster.configured_size = Some(500);
        cluster.run((48..384).map(|ago| ending(&format!("n{}", ago % 61), ago + 6, ago as f64)));
        cluster.run((0..16).map(|nth| {
            ending(&format!("n{}", 100 + nth), nth + 2, 22.0 - nth as f64 * 4.0 / 3.0).failing(typo())
        }));
        for (node, user, last) in [("last1", 4, 1.0), ("last2", 0, 2.0)] {
            cluster
                .run((0..4).map(|nth| ending(node, user + nth, last + 3.0 * nth as f64).failing(ecc(node))));
        }
        let mut verdicts = cluster.verdicts(&cluster.assess().findings);
        verdicts.sort();
        assert_eq!(verdicts, ["offender last1", "offender last2"], "at {now}");
    }
}
