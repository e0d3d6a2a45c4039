//! Which nodes are listed and which are spared, given full accounting.

use itertools::iproduct;
use rapsheet_findings::{Follows, Pattern, Verdict};
use rapsheet_ingest::blame::Blame::System;
use rapsheet_ingest::diagnosis::Domain;

use crate::cluster::*;

#[test]
fn a_crash_that_follows_a_node_across_users_is_the_nodes() {
    let mut cluster = Cluster::of(32);
    cluster.run(strike(cluster.routine(0..20, 4), "n11", 6, segfault("n11")));
    assert_eq!(cluster.check(&["offender n11"]).findings[0].pattern, Pattern::Disguised);
}

#[test]
fn a_node_that_no_log_names_is_found_by_the_allocations() {
    let mut cluster = Cluster::of(32);
    cluster.run(strike(cluster.routine(0..20, 4), "n20", 4, illegal_access()));
    assert_says(&cluster.check(&["offender n20"]).findings[0].reason, "No log names it");
}

#[test]
fn a_flaky_code_does_not_frame_the_nodes_that_are_reserved_for_it() {
    let mut cluster = Cluster::of(64);
    cluster.run(cluster.routine(0..30, 2));
    let reserved = (0..60).map(|shift| {
        Job::on("", 30, f64::from(shift) * 12.0).across(&["r1", "r2"]).lasting(2.0 + f64::from(shift % 7))
    });
    cluster.run(strike(reserved.collect(), "r2", 3, segfault("r2")));
    cluster.check(&[]);
}

#[test]
fn a_node_that_kills_every_job_is_an_offender_at_once() {
    for (error, victims) in [(ecc("n05"), 3), (Error::new("Missing library", Domain::Setup, &[]), 4)] {
        let mut cluster = Cluster::of(16);
        cluster.run(cluster.routine(0..10, 1));
        let victim =
            |user| Job::on("n05", user, 10.0 * DAY + user as f64 / 30.0).lasting(0.01).failing(error.clone());
        cluster.run((0..2).map(victim));
        assert!(cluster.assess().findings.iter().all(|finding| finding.verdict == Verdict::Suspect));
        cluster.run((2..victims).map(victim));
        let assessment = cluster.check(&["offender n05"]);
        assert_says(&assessment.findings[0].reason, "with no success between them");
        assert!(assessment.incidents.is_empty());
    }
}

#[test]
fn outages_are_incidents_and_count_against_no_node() {
    let mut cluster = Cluster::of(48);
    cluster.run(cluster.routine(0..20, 4));
    for (day, user) in iproduct!([3.0, 9.0, 15.0], 0..10) {
        let node = format!("n{user:02}");
        let job = Job::on(&node, user, day * DAY + 10.0 + user as f64 / 100.0).lasting(1.0);
        cluster.run([job.failing(Error::new("Node failure", Domain::Node, &[&node]))]);
    }
    let assessment = cluster.check(&[]);
    assert_eq!(assessment.incidents.len(), 3);
    assert_says(&assessment.incidents[0].summary, "10 jobs of 10 users failed");
    assert_eq!(assessment.conclusions[0].follows, Follows::Moment);
}

#[test]
fn on_shared_nodes_one_crash_is_one_and_more_jobs_excuse_more_bugs() {
    let mut cluster = Cluster::of(12);
    cluster.run(cluster.routine(0..15, 1));
    let crowd = iproduct!(0..30, 0..16).map(|(shift, slot)| {
        Job::on("n00", (shift + slot) % 12, shift as f64 * 12.0 + slot as f64 / 4.0).lasting(6.0)
    });
    cluster.run(strike(crowd.collect(), "n00", 19, segfault("n00")));
    for (user, start) in iproduct!(0..11, [40.0, 200.0]) {
        let node = format!("n{:02}", user + 1);
        cluster.run([Job::on(&node, user, start + user as f64 * 9.0).failing(segfault(&node))]);
    }
    cluster.run((0..8).map(|user| Job::on("n01", user, 100.0).failing(ecc("n01"))));
    cluster.check(&[]);
    assert_eq!(cluster.standing("n01").hardware_errors, 1);

    let crashes = iproduct!([150.0, 220.0, 300.0], 0..8);
    cluster.run(crashes.map(|(start, user)| Job::on("n01", user, start).failing(ecc("n01"))));
    assert_says(&cluster.check(&["offender n01"]).findings[0].reason, "4 hardware errors");
}

#[test]
fn a_blade_whose_nodes_fail_together_or_in_turn_is_a_region() {
    for hours_apart in [0.01, 70.0] {
        let names =
            iproduct!(0..2, 0..16, 0..4).map(|(chassis, slot, node)| format!("c0-0c{chassis}s{slot}n{node}"));
        let mut cluster = Cluster::named(names.collect());
        cluster.run(cluster.routine(0..15, 16));
        for user in 0..4 {
            let node = format!("c0-0c0s5n{user}");
            cluster.run([Job::on(&node, user, 30.0 + user as f64 * hours_apart).failing(ecc(&node))]);
        }
        cluster.run([Job::on("c0-0c1s2n0", 1, 77.0).failing(ecc("c0-0c1s2n0"))]);

        let place = cluster.check(&["region c0-0c0s5n[0-3]"]).findings[0].place.clone().unwrap();
        assert_eq!(format!("{} {}", place.level, place.label), "blade c0-0c0s5");
    }
}

#[test]
fn hundreds_of_signatures_hide_no_bad_node_and_frame_no_good_one() {
    let mut cluster = Cluster::of(48);
    let mut jobs = cluster.routine(0..30, 2);
    let mut random = fastrand::Rng::with_seed(1);
    for (kind, job) in jobs.iter_mut().step_by(4).enumerate() {
        let origin = &job.nodes[random.usize(..2)];
        job.error = Some(Error::new(&format!("Error {kind}"), Domain::Application, &[origin]));
    }
    cluster.run(strike(jobs, "n40", 8, segfault("n40")));
    assert!(cluster.check(&["offender n40"]).conclusions.len() > 300);
}

#[test]
fn nodes_with_names_of_their_own_are_compared_with_each_other() {
    let mut cluster = Cluster::named(('a'..='t').map(|letter| format!("river{letter}")).collect());
    let mut jobs = cluster.routine(0..50, 1);
    let on_it = jobs.iter_mut().filter(|job| job.uses("riverc")).step_by(7);
    for (job, crash) in on_it.zip(["Bus error", "Heap corruption", "Abort"].iter().cycle()) {
        job.error = Some(Error::new(crash, Domain::Application, &[]));
    }
    cluster.run(jobs);
    cluster.check(&["offender riverc"]);
}

#[test]
fn two_hardware_errors_in_full_accounting_are_only_to_be_checked() {
    let mut cluster = Cluster::of(32);
    cluster.run(strike(cluster.routine(0..20, 2), "n03", 20, ecc("n03")));
    assert_eq!(cluster.check(&[]).to_check.len(), 1);
}

#[test]
fn the_peers_figure_is_their_count_for_the_same_hours() {
    let mut cluster = Cluster::of(21);
    let short = cluster.routine(0..30, 1).into_iter().map(|job| job.lasting(0.5));
    let mut jobs = strike(short.collect(), "n20", 5, ecc("n20"));
    for (day, node) in cluster.nodes[..10].iter().enumerate() {
        let job = jobs.iter_mut().find(|job| job.uses(node) && job.start > 3.0 * day as f64 * DAY);
        job.unwrap().error = Some(ecc(node));
    }
    cluster.run(jobs);
    // Twenty other nodes have worked as long, and have ten errors between them.
    assert_says(&cluster.check(&["offender n20"]).findings[0].reason, "its peers average 0.50 of these");
}

#[test]
fn a_node_that_only_ever_failed_in_company_needs_more_to_be_excluded() {
    let verdicts = |nth| {
        let mut cluster = Cluster::of(64);
        let mut jobs = cluster.routine(0..40, 4);
        jobs.iter_mut().step_by(45).for_each(|job| job.error = Some(illegal_access()));
        cluster.run(strike(jobs, "n20", nth, illegal_access()));
        cluster.verdicts(&cluster.assess().findings)
    };
    assert_eq!(verdicts(6), ["suspect n20"]);
    assert_eq!(verdicts(3), ["offender n20"]);
}

#[test]
fn a_late_fault_is_compared_with_its_peers_since_it_set_in() {
    let mut cluster = Cluster::of(20);
    let mut random = fastrand::Rng::with_seed(2);
    let jobs = cluster.routine(0..60, 1).into_iter().map(|job| {
        let fails = if job.uses("n07") { job.start > 55.0 * DAY } else { random.usize(..16) == 0 };
        if fails { job.lasting(1.5).failing(illegal_access()) } else { job }
    });
    cluster.run(jobs.collect::<Vec<_>>());
    let reason = &cluster.check(&["offender n07"]).findings[0].reason;
    assert_says(reason, "10 failures (Illegal memory access) arose here in 10 jobs since 25 April 2025");
    assert_says(reason, "its peers average 0.");
}

/// Jobs get blocks of neighbours, of several sizes.
fn in_blocks(cluster: &Cluster) -> Vec<Job> {
    let blocks =
        (0..120).flat_map(|shift| cluster.nodes.chunks([16, 4, 16, 2][shift % 4]).map(move |it| (shift, it)));
    let job = |(nth, (shift, nodes)): (usize, (usize, &[String]))| {
        Job::on("", nth % 11, shift as f64 * 8.0).across(nodes).lasting(6.0)
    };
    blocks.enumerate().map(job).collect()
}

#[test]
fn a_loud_node_hides_no_silent_neighbour_and_keeps_its_own_unnamed_victims() {
    for (culprit, verdicts) in
        [("n24", &["offender n18", "suspect n[24-25]"][..]), ("n18", &["offender n18"])]
    {
        let mut cluster = Cluster::of(128);
        let mut jobs = in_blocks(&cluster);
        jobs.iter_mut().step_by(150).for_each(|job| job.error = Some(illegal_access()));
        for (nth, job) in jobs.iter_mut().filter(|job| job.uses(culprit)).enumerate() {
            if nth % 8 == 2 || nth % 24 == 3 {
                job.error = Some(illegal_access());
            }
        }
        cluster.run(strike(jobs, "n18", 4, ecc("n18")));
        cluster.check(verdicts);
        let blames = cluster.blames(|job| job.uses(culprit));
        assert!(blames.iter().all(|&blame| blame == System), "{culprit}: {blames:?}");
    }
}

#[test]
fn a_node_that_kills_a_few_launches_and_a_few_running_jobs_is_one_fault() {
    let mut cluster = Cluster::of(64);
    let mut jobs = cluster.routine(0..60, 4);
    for (nth, job) in jobs.iter_mut().step_by(40).enumerate() {
        *job = job.clone().failing(illegal_access()).lasting(if nth % 2 == 0 { 0.01 } else { 3.0 });
    }
    for (nth, job) in jobs.iter_mut().filter(|job| job.uses("n20")).step_by(11).enumerate() {
        *job = job.clone().failing(illegal_access()).lasting(if nth % 3 > 0 { 0.01 } else { 3.0 });
    }
    cluster.run(jobs);
    cluster.check(&["suspect n20"]);
}

#[test]
fn the_fewer_logs_there_are_the_more_it_takes_to_suspect_a_node_that_none_names() {
    let verdicts = |nth, others: Error| {
        let mut cluster = Cluster::of(64);
        let mut jobs = cluster.routine(0..40, 4);
        jobs.iter_mut().step_by(45).for_each(|job| job.error = Some(silent()));
        jobs.iter_mut().skip(1).step_by(6).for_each(|job| *job = job.clone().dying(others.clone()));
        cluster.run(strike(jobs, "n20", nth, silent()));
        cluster.verdicts(&cluster.assess().findings)
    };
    assert_eq!(verdicts(8, missing("file")), ["suspect n20"]);
    assert_eq!(verdicts(8, silent()), [""; 0]);
    assert_eq!(verdicts(4, silent()), ["offender n20"]);
}

#[test]
fn an_error_that_the_first_node_always_prints_does_not_accuse_it() {
    let mut cluster = Cluster::of(32);
    let mut jobs = cluster.routine(0..30, 4);
    jobs.iter_mut().for_each(|job| job.nodes.sort());
    for job in jobs.iter_mut().filter(|job| job.uses("n31")).step_by(2) {
        job.error = Some(Error::new("NaN in a global sum", Domain::Application, &[&job.nodes[0]]));
    }
    cluster.run(jobs);
    cluster.check(&["offender n31"]);
}

#[test]
fn one_error_of_its_own_does_not_exclude_a_node_for_those_of_its_company() {
    let mut cluster = Cluster::of(64);
    cluster.run(cluster.routine(0..20, 4));
    let job = |user: usize| {
        let nodes = [10 + user, 20 + user, 30 + user, 5].map(|node| format!("n{node:02}"));
        Job::on("", user, 20.0 * DAY + 24.0 * user as f64).across(&nodes).lasting(4.0)
    };
    cluster.run([job(0).failing(ecc("n05")), job(1).failing(silent()), job(2).failing(silent())]);
    cluster.check(&[]);
}

#[test]
fn a_node_that_logs_name_is_no_bystander_of_a_worse_one_in_its_jobs() {
    let mut cluster = Cluster::of(96);
    cluster.run(cluster.routine(0..30, 4));
    cluster.run((0..40).map(|nth| {
        let job = Job::on("", nth % 11, 10.0 * DAY + 12.0 * nth as f64).lasting(4.0);
        let (with_n05, without) = (["n01", "n05", "n09", "n20"], ["n02", "n09", "n10", "n21"]);
        match nth % 10 {
            0 => job.across(&with_n05).failing(segfault("n05")),
            1 | 4 | 6 => job.across(&with_n05).failing(ecc("n09")),
            2 | 5 => job.across(&with_n05).failing(silent()),
            _ => job.across(&without),
        }
    }));
    cluster.check(&["offender n09", "offender n05"]);
}
