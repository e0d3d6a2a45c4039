//! Who is accused and who is spared, given full accounting.

use itertools::{Itertools, iproduct};
use serde_json::json;

use super::site::*;

pub fn three_users_meet_an_ecc_error() -> [Job; 3] {
    [(1, 20.0), (2, 70.0), (3, 120.0)].map(|(user, start)| Job::on("n02", user, start).failing(ecc("n02")))
}

#[test]
fn a_loud_node_is_found_among_twelve_with_a_reason_for_a_ticket() {
    let site = Site::of(12);
    let jobs = strike(site.routine(0..20, 2), "n03", 8, || ecc("n03"));
    site.run(strike(jobs, "n07", 100, || ecc("n07")).into_iter().skip(6));
    site.run([Job::on("n09", 1, 200.0).failing(ecc("n09"))]);

    assert_eq!(site.verdicts(), ["offender n03"]);
    assert_eq!(site.exclude(), "n03");
    let finding = &site.list("offenders")[0];
    assert_says(&finding["reason"], "4 hardware errors (");
    assert_says(&finding["reason"], "in 39 jobs since 1 March 2025");
    assert_says(&finding["reason"], "its peers average 0.");
    assert_says(&finding["next_step"], "Drain it");
    assert_eq!(finding["node_hours_lost"], 4.0 * 2.0 * 6.0);
    assert_eq!(finding["jobs"][0], finding["runs"][0]["job_id"]);
    assert_says(&finding["runs"][0]["cause_text"], "uncorrectable ECC");
    assert_eq!(finding["runs"][0]["cause_line"], 1);

    assert_eq!(site.list("checks").iter().map(|check| &check["node"]).collect_vec(), ["n09"]);
    assert_says(&site.standing("n09")["reason"], "can happen to a sound node");
    assert_says(&site.standing("n00")["reason"], "No failure arose here in 39 jobs");
}

#[test]
fn nodes_that_always_run_together_are_a_group_and_too_many_are_a_region() {
    for (width, verdict, halves) in
        [(4, "suspect n[00-03]", ["n[00-01]", "n[02-03]"]), (16, "region n[00-15]", ["n[00-07]", "n[08-15]"])]
    {
        let site = Site::of(96);
        let shifts = iproduct!(0..40, site.nodes.chunks(width).enumerate());
        let jobs = shifts.map(|(shift, (block, nodes))| Job {
            nodes: nodes.to_vec(),
            ..Job::on("", (shift + block) % 11, shift as f64 * 12.0).lasting(6.0)
        });
        site.run(strike(jobs.collect(), "n02", 4, illegal_access));
        assert_eq!(site.verdicts(), [verdict]);
        assert_eq!(site.list("offenders")[0]["rerun_on"], json!(halves));
        assert_eq!(site.exclude(), "");
    }
}

#[test]
fn a_retry_loop_an_array_and_a_head_node_accuse_nobody() {
    let site = Site::of(32);
    let mut jobs = site.routine(0..20, 4);
    for job in &mut jobs {
        job.nodes.sort();
    }
    jobs.iter_mut().step_by(5).for_each(|job| job.log = Some(segfault(&job.nodes[0])));
    site.run(jobs);
    let crash = |node, user, start| Job::on(node, user, start).failing(segfault(node));
    site.run((0..25).map(|rerun| crash("n30", 20, 100.0 + f64::from(rerun) / 10.0).lasting(0.05)));
    site.run((0..10).map(|task| {
        let hours = 1.5 + f64::from(task) / 3.0;
        crash("n31", 21, f64::from(task) * 30.0).lasting(hours).with(json!({"job_id": format!("900_{task}")}))
    }));

    assert_eq!(site.verdicts(), NO_FINDINGS);
    assert_says(&site.standing("n30")["reason"], "24 repeated an earlier one");
    assert_says(&site.standing("n00")["reason"], "first node");
}

#[test]
fn outages_are_listed_as_incidents() {
    let site = Site::of(10);
    site.run(site.routine(0..20, 10));
    for outage in [3.0, 9.0, 15.0] {
        site.run(site.nodes.iter().enumerate().map(|(user, node)| {
            let log = format!("srun: error: Node failure on {node}\n");
            Job::on(node, user, outage * DAY + 10.0 + user as f64 / 100.0).lasting(1.0).failing(log)
        }));
    }
    assert_eq!(site.verdicts(), NO_FINDINGS);
    let incidents = site.list("incidents");
    assert_eq!(incidents.len(), 3);
    assert_says(&incidents[0]["summary"], "10 jobs of 10 users failed");
    assert_eq!(site.list("conclusions")[0]["follows"], "moment");
}

#[test]
fn the_names_of_nodes_give_their_blade() {
    let names =
        iproduct!(0..2, 0..16, 0..4).map(|(chassis, slot, node)| format!("c0-0c{chassis}s{slot}n{node}"));
    let site = Site::named(names.collect());
    site.run(site.routine(0..15, 16));
    let blade = site.nodes[20..24].iter().enumerate();
    site.run(blade.map(|(user, node)| Job::on(node, user, 30.0 + user as f64 / 100.0).failing(ecc(node))));
    site.run([Job::on("c0-0c1s2n0", 1, 77.0).failing(ecc("c0-0c1s2n0"))]);

    assert_eq!(site.verdicts(), ["region c0-0c0s5n[0-3]"]);
    assert_eq!(site.list("offenders")[0]["place"], json!({"level": "blade", "label": "c0-0c0s5"}));
    assert_eq!(site.exclude(), "");
}

#[test]
fn hangs_are_weak_evidence_and_a_busy_time_limit_is_none() {
    for (silent_hours, verdicts) in [(5.0, &["suspect n06"][..]), (0.1, &[])] {
        let site = Site::of(32);
        let mut jobs = site.routine(0..20, 4);
        for job in jobs.iter_mut().filter(|job| job.uses("n06")).step_by(3) {
            job.facts =
                json!({"state": "TIMEOUT", "log_modified_at": time(job.start + job.hours - silent_hours)});
        }
        site.run(jobs);
        assert_eq!(site.verdicts(), verdicts);
    }
}

#[test]
fn findings_follow_a_correction() {
    let site = Site::of(12);
    site.run(site.routine(0..10, 1));
    let ids = site.run(three_users_meet_an_ecc_error().map(|job| job.with(json!({"nodes": "n02,n08"}))));
    assert_eq!(site.exclude(), "n02");
    let correct = |job: &String, correction| {
        site.server.api("PUT", &format!("/clusters/lab/jobs/{job}/correction"), correction).ok();
    };
    ids.iter().for_each(|job| correct(job, json!({"origin": ["n08"]})));
    assert_eq!(site.exclude(), "n08");
    ids.iter().for_each(|job| correct(job, json!({"origin": []})));
    assert_eq!(site.verdicts(), NO_FINDINGS);
    ids.iter().for_each(|job| correct(job, json!({"domain": "setup"})));
    assert_eq!(site.verdicts(), NO_FINDINGS);
}

#[test]
fn a_bad_window_is_refused_with_its_cause() {
    let site = Site::of(1);
    site.run(site.routine(0..1, 1));
    let get = |query| site.server.api("GET", &format!("/clusters/lab/offenders?{query}"), json!(null));
    assert!(get("days=0").problem(422).contains("`days`"));
    assert!(get("to=yesterday").text().contains("give a date or a time"));
    assert_eq!(get("to=2025-03-01").json()["window"]["to"], "2025-03-01T23:59:59Z");
    assert_eq!(get("to=2025-03-01T12:00:00+02:00").json()["window"]["to"], "2025-03-01T10:00:00Z");
    assert_eq!(get("to=0001-01-01&days=3660").json()["items"], json!([]));
}
