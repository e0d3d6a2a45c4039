//! Switches, rollouts and the whole cluster.

use itertools::{Itertools, chain, iproduct};
use rapsheet_findings::{Pattern, Verdict};
use rapsheet_ingest::blame::Blame::{System, User};
use rapsheet_ingest::diagnosis::Domain;

use crate::black_holes::campus;
use crate::cluster::*;

/// Every eighth node is on one switch, which kills a third of their jobs from the tenth day.
fn bad_switch() -> Cluster {
    let mut cluster = Cluster::of(96);
    cluster.switches =
        (0..8).map(|leaf| cluster.nodes.iter().skip(leaf).step_by(8).cloned().collect()).collect();
    let mut jobs = cluster.routine(0..20, 3);
    let on_it = jobs
        .iter_mut()
        .filter(|job| job.start > 10.0 * DAY && cluster.switches[2].iter().any(|node| job.uses(node)));
    on_it.step_by(3).for_each(|job| job.error = Some(Error::new("Retries exhausted", Domain::Network, &[])));
    cluster.run(jobs);
    cluster
}

/// Four nodes in each slot, with names that say where they are.
fn in_chassis(count: usize, slots: usize) -> Cluster {
    let names = iproduct!(0..count, 0..slots, 0..4);
    Cluster::named(names.map(|(chassis, slot, node)| format!("c0-0c{chassis}s{slot}n{node}")).collect())
}

#[test]
fn a_bad_switch_is_one_finding() {
    let [finding] = &bad_switch().assess().findings[..] else { panic!("not one finding") };
    assert_eq!((finding.verdict, finding.nodes.len()), (Verdict::Region, 12));
    assert_says(&finding.reason, "on the 12 nodes of switch leaf2");
}

#[test]
fn without_a_topology_its_nodes_are_not_excluded() {
    let mut cluster = bad_switch();
    let on_it = std::mem::take(&mut cluster.switches).swap_remove(2);
    let findings = cluster.assess().findings;
    assert!(findings.iter().all(|finding| finding.verdict != Verdict::Offender));
    let named =
        findings.iter().flat_map(|finding| &finding.nodes).map(|&node| &cluster.nodes[node]).collect_vec();
    assert!(!named.is_empty() && named.iter().all(|node| on_it.contains(node)), "{named:?}");
}

#[test]
fn a_rollout_is_one_region_with_or_without_its_record() {
    for is_recorded in [true, false] {
        let mut cluster = Cluster::of(64);
        let updated = cluster.nodes.iter().step_by(5).cloned().collect_vec();
        cluster.changes.extend(is_recorded.then(|| (10.0 * DAY, updated.clone())));
        let is_hit = |job: &Job| {
            job.start > 10.0 * DAY && !job.code.is_multiple_of(3) && updated.contains(&job.nodes[0])
        };
        cluster.run(
            cluster
                .routine(0..16, 1)
                .into_iter()
                .map(|job| if is_hit(&job) { job.dying(missing("library")) } else { job }),
        );
        let [finding] = &cluster.assess().findings[..] else { panic!("not one finding") };
        assert_eq!((finding.verdict, finding.pattern), (Verdict::Region, Pattern::Rollout));
        assert!(finding.nodes.len() > 8 && finding.nodes.iter().all(|node| node % 5 == 0));
        assert_eq!(finding.reason.contains("changed on 11 March 2025 (“New image”)"), is_recorded);
    }
}

#[test]
fn an_outage_shows_in_accounting_alone_and_takes_only_its_own_kind_of_error() {
    let mut cluster = campus();
    let is_during = |job: &Job| (10.0 * DAY..10.5 * DAY).contains(&job.start);
    let jobs = cluster.routine(10..12, 1).into_iter().map(|job| match job.nodes[0].as_str() {
        _ if !is_during(&job) => job,
        "n00" => job.dying(typo()),
        _ => job.dying(silent()),
    });
    cluster.run(jobs);
    let [incident] = &cluster.check(&[]).incidents[..] else { panic!("not one incident") };
    assert_says(&incident.summary, "31 jobs of ");
    assert_eq!(cluster.blames(|job| is_during(job) && job.uses("n00")), [User]);
    assert_eq!(cluster.blames(|job| is_during(job) && !job.uses("n00")), [System; 31]);
}

#[test]
fn an_outage_that_spares_a_large_array_is_still_found() {
    let mut cluster = campus();
    let is_victim = |job: &Job| job.start >= 10.0 * DAY && job.error.is_some();
    let victims = (0..30).map(|nth| {
        let job = Job::on(&cluster.nodes[nth], nth % 11, 10.0 * DAY + nth as f64 / 10.0);
        job.dying(silent())
    });
    let array = (0..1500).map(|task| {
        Job::on(&cluster.nodes[task % 32], 11, 10.0 * DAY + task as f64 / 500.0)
            .lasting(0.1 + (task % 7) as f64)
    });
    let jobs = victims.chain(array).chain(cluster.routine(11..12, 1)).collect_vec();
    cluster.run(jobs);
    assert_eq!(cluster.check(&[]).incidents.len(), 1);
    assert_eq!(cluster.blames(is_victim), [System; 30]);
}

#[test]
fn nodes_of_a_chassis_that_go_down_together_are_a_region_of_those_nodes() {
    let mut cluster = in_chassis(3, 16);
    cluster.run(cluster.routine(0..15, 1));
    let on_one_feed = (0..6).map(|slot| format!("c0-0c1s{slot}n0")).collect_vec();
    let spared = cluster.nodes.iter().filter(|node| !on_one_feed.contains(node)).enumerate();
    cluster.run(spared.map(|(nth, node)| Job::on(node, nth % 12, 15.0 * DAY).lasting(5.0)).collect_vec());
    cluster.run(iproduct!(0..2, on_one_feed.iter().enumerate()).map(|(cut, (user, node))| {
        let job = Job::on(node, user, 15.0 * DAY + f64::from(cut) * 0.6).lasting(0.5);
        job.failing(Error::new("Node failure", Domain::Node, &[node]))
    }));
    let finding = &cluster.check(&[&format!("region {}", on_one_feed.join(","))]).findings[0];
    assert_says(&finding.reason, "on 6 nodes of chassis c0-0c1");
}

#[test]
fn a_node_that_a_rollout_hits_hardest_is_part_of_its_region() {
    let mut cluster = Cluster::of(64);
    let updated = cluster.nodes.iter().step_by(5).cloned().collect_vec();
    let is_hit =
        |job: &Job| job.start > 10.0 * DAY && !job.code.is_multiple_of(3) && updated.contains(&job.nodes[0]);
    let jobs = cluster.routine(0..16, 1).into_iter().filter(|job| !job.uses("n00") || job.start < 10.0 * DAY);
    cluster.run(jobs.map(|job| if is_hit(&job) { job.dying(missing("library")) } else { job }));
    cluster.run(
        [1, 2, 4, 5].map(|user| Job::on("n00", user, 15.0 * DAY + user as f64).dying(missing("library"))),
    );
    let [finding] = &cluster.assess().findings[..] else { panic!("not one finding") };
    assert_eq!((finding.verdict, finding.nodes[0]), (Verdict::Region, 0));
}

#[test]
fn an_outage_is_one_incident_although_the_work_crowds_into_one_chassis() {
    let mut cluster = in_chassis(4, 4);
    let stale = Error::new("Stale file handle", Domain::Storage, &[]);
    let jobs = (0..240).map(|nth| {
        let node = &cluster.nodes[if nth % 4 > 0 { nth * 7 / 4 % 16 } else { 16 + nth * 7 / 4 % 32 }];
        Job::on(node, nth / 7 % 12, 10.0 * DAY - 1.5 + nth as f64 / 80.0).lasting(1.5).failing(stale.clone())
    });
    let jobs = chain!(cluster.routine(0..9, 1), jobs).collect_vec();
    cluster.run(jobs);
    let [incident] = &cluster.check(&[]).incidents[..] else { panic!("not one incident") };
    assert_says(&incident.summary, "240 jobs of 12 users");
}

#[test]
fn a_node_whose_jobs_die_only_during_an_outage_is_part_of_it_until_it_outlasts_it() {
    let mut cluster = campus();
    cluster.run((0..60).map(|nth| {
        let job = Job::on(&format!("n{}", 10 + nth % 22), nth % 12, 10.0 * DAY - 2.0 + nth as f64 / 20.0);
        job.failing(Error::new("Name lookup failed", Domain::Network, &[]))
    }));
    let victim = |user: usize, start| Job::on("n05", user, start + user as f64 / 4.0).dying(silent());
    cluster.run((0..6).map(|user| victim(user, 10.0 * DAY + 1.0)));
    assert_eq!(cluster.check(&[]).incidents.len(), 1);
    cluster.run((6..12).map(|user| victim(user, 10.0 * DAY + 4.0)));
    cluster.check(&["offender n05"]);
}

#[test]
fn the_few_nodes_that_logs_name_at_launch_do_not_make_their_chassis_a_region() {
    let mut cluster = in_chassis(3, 16);
    cluster.run(cluster.routine(0..10, 8));
    let chassis = cluster.nodes[64..128].to_vec();
    let updated = chassis.iter().skip(5).step_by(8).cloned().collect_vec();
    cluster.run((0..16).map(|nth| {
        let error = Error::new("Memory cannot be locked", Domain::Setup, &[&updated[nth % 8]]);
        Job::on("", nth % 11, 10.0 * DAY + nth as f64).across(&chassis[nth % 8 * 8..][..8]).dying(error)
    }));
    let others = [&cluster.nodes[..64], &cluster.nodes[128..]].concat();
    let elsewhere = Cluster::named(others).routine(10..11, 8);
    cluster.run(elsewhere);
    cluster.check(&[]);
}

#[test]
fn the_node_that_gets_most_launches_in_an_outage_is_no_black_hole() {
    let mut cluster = campus();
    cluster.run((0..12).map(|nth| {
        let node = if nth % 2 == 0 { "n05".into() } else { format!("n{}", 10 + nth) };
        let error = if nth % 4 == 3 { silent() } else { missing("answer from the registry") };
        Job::on(&node, nth, 10.0 * DAY + nth as f64 / 6.0).dying(error)
    }));
    cluster.check(&[]);
}
