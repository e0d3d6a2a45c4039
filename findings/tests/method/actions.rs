//! Repairs, drains and the passing of time.

use rapsheet_findings::{Effect, Status};
use rapsheet_ingest::job::EventKind::{Cleared, Drained, Repaired, Returned};

use crate::cluster::*;

/// n20 is bad, no log names it, and n21 is in each of its jobs.
fn inseparable_pair() -> Cluster {
    let mut cluster = Cluster::of(32);
    let mut jobs = cluster.routine(0..30, 4);
    jobs.retain(|job| !job.uses("n21"));
    jobs.iter_mut().filter(|job| job.uses("n20")).for_each(|job| job.nodes.push("n21".into()));
    cluster.run(strike(jobs, "n20", 4, illegal_access()));
    cluster.check(&["suspect n[20-21]"]);
    cluster
}

#[test]
fn a_finding_is_new_for_a_week() {
    let mut cluster = Cluster::of(12);
    cluster.run(cluster.routine(0..16, 2));
    cluster.run(strike(cluster.routine(16..20, 2), "n03", 3, ecc("n03")));
    assert_eq!(cluster.assess().findings[0].status, Status::New);
}

#[test]
fn repairing_a_silent_node_leaves_no_blame_on_its_partner() {
    let mut cluster = inseparable_pair();
    cluster.record("n20", Repaired, 31.0 * DAY);
    cluster.check(&[]);
}

#[test]
fn clearing_one_of_a_group_leaves_the_other() {
    let mut cluster = inseparable_pair();
    cluster.record("n21", Cleared, 31.0 * DAY);
    cluster.check(&["offender n20"]);
}

#[test]
fn another_nodes_hardware_fault_contradicts_no_drain() {
    let mut cluster = Cluster::of(0);
    cluster.run([Job::on("n1", 1, 0.0).failing(ecc("n1")), Job::on("n2", 1, 7.0 * DAY).failing(ecc("n2"))]);
    cluster.record("n1", Drained, 5.0);
    assert_eq!(cluster.assess().outcomes[0].effect, Effect::Untested);
    cluster.run([Job::on("n3", 1, 3.0 * DAY)]);
    assert_eq!(cluster.assess().outcomes[0].effect, Effect::Holding);
}

#[test]
fn clean_work_ends_a_fault_sooner_after_a_drain() {
    for (was_drained, verdicts) in [(true, &[][..]), (false, &["offender n03"])] {
        let mut cluster = Cluster::of(32);
        cluster.run(strike(cluster.routine(0..12, 2), "n03", 4, ecc("n03")));
        if was_drained {
            cluster.record("n03", Drained, 12.0 * DAY);
            cluster.record("n03", Returned, 12.0 * DAY + 0.1);
        }
        cluster.run(cluster.routine(12..18, 2));
        cluster.check(verdicts);
        cluster.run(cluster.routine(18..40, 2));
        cluster.check(&[]);
    }
}

#[test]
fn an_error_after_an_unrelated_repair_is_no_relapse() {
    let mut cluster = Cluster::of(32);
    cluster.run(cluster.routine(0..20, 2));
    cluster.record("n03", Repaired, 15.0 * DAY);
    cluster.run([Job::on("n03", 1, 17.0 * DAY).failing(ecc("n03"))]);
    assert_eq!(cluster.check(&[]).outcomes[0].effect, Effect::Holding);
}
