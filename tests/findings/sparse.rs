//! Clusters that send less than full accounting.

use itertools::Itertools;
use serde_json::{Value, json};

use super::site::*;

fn pasted(log: String, user: usize, at: f64) -> Job {
    Job::on("", user, at).failing(log).with(json!({"nodes": null, "started_at": null}))
}

#[test]
fn a_handful_of_pasted_logs_show_the_repeat() {
    let site = Site::of(0);
    let logs = ["gpu7", "gpu12", "gpu7", "gpu30"].into_iter().enumerate();
    let ids = site.run(logs.map(|(day, node)| pasted(ecc(node), 1, day as f64 * DAY)));
    assert_eq!(site.verdicts(), ["offender gpu7"]);
    assert_eq!(site.list("offenders")[0]["jobs"], json!([ids[2], ids[0]]));
    assert_eq!(site.list("checks").iter().map(|check| &check["node"]).collect_vec(), ["gpu30", "gpu12"]);
}

#[test]
fn logs_without_dates_are_not_one_moment() {
    let site = Site::of(0);
    let record = |(id, node)| json!({"cluster": "lab", "job_id": format!("{id}"), "log": ecc(node)});
    site.server.post_jobs(["gpu7", "gpu1", "gpu2", "gpu3", "gpu7"].into_iter().enumerate().map(record));
    assert_eq!(site.list("offenders").iter().map(|finding| &finding["hostlist"]).collect_vec(), ["gpu7"]);
    assert!(site.list("incidents").is_empty());
}

#[test]
fn the_exclude_list_uses_the_schedulers_names() {
    let site = Site::of(0);
    let abort = |cname: &str| {
        format!(
            "RuntimeError: CUDA error: uncorrectable ECC error encountered\n\
             Rank 0 [Sat Mar  1 10:00:00 2025] [{cname}] application called MPI_Abort(MPI_COMM_WORLD, 1) - process 0\n"
        )
    };
    let proof = abort("c1-1c0s0n1") + "srun: error: nid00961: task 0: Aborted\n";
    site.run([
        pasted(proof, 1, 0.0),
        pasted(abort("c0-1c0s1n0"), 1, 30.0),
        pasted(abort("c0-1c0s1n0"), 1, 90.0),
    ]);
    assert_eq!(site.exclude(), "nid00772");

    let printed = site.server.command().args(["exclude", "--cluster", "lab"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&printed.stdout), "nid00772\n");
    site.server.post("/clusters/lab/nodes/nid00772/events", json!({"kind": "repaired"}));
    assert_eq!(site.exclude(), "");
}

#[test]
fn faults_are_evidence_and_count_once_with_the_job_that_saw_them() {
    let site = Site::of(32);
    site.run(site.routine(0..20, 4));
    let fault = |at: f64| {
        let fault =
            json!({"kind": "fault", "at": time(at), "note": format!("Xid 79, pid={at}: off the bus")});
        site.server.post("/clusters/lab/nodes/n09/events", fault)
    };
    site.run([Job::on("n09", 1, 48.0).failing(ecc("n09"))]);
    let repeats: Vec<Value> = (0..12).map(|hour| fault(49.9 + f64::from(hour))).collect();
    assert_eq!(site.verdicts(), NO_FINDINGS);
    assert_eq!(site.standing("n09")["hardware_errors"], 1);

    fault(200.0);
    fault(300.0);
    assert_eq!(site.verdicts(), ["offender n09"]);
    let finding = &site.list("offenders")[0];
    assert_says(&finding["reason"], "3 hardware errors");
    assert_eq!((&finding["job_count"], &finding["fault_count"]), (&json!(1), &json!(repeats.len() + 2)));
}

#[test]
fn time_alone_clears_nobody_where_work_is_not_uploaded() {
    let site = Site::of(0);
    site.run([0.0, 5.0].map(|day| pasted(ecc("gpu7"), 1, day * DAY)));
    for day in [62.0, 70.0, 300.0] {
        site.run([Job::on("gpu1", 2, day * DAY)]);
        assert_eq!(site.exclude(), "gpu7", "on day {day}");
    }
    site.record("gpu2", "fault", 400.0 * DAY);
    assert_eq!(site.exclude(), "gpu7");
    assert_eq!(site.verdicts_with(&format!("to={}", stamp(200.0 * DAY))), ["offender gpu7"]);
    site.record("gpu7", "repaired", 100.0 * DAY);
    assert_eq!(site.verdicts(), NO_FINDINGS);
}

#[test]
fn reported_faults_keep_a_node_listed_until_it_is_seen_at_work() {
    let site = Site::of(0);
    let note = "The health check found that the second power supply of this node gives no voltage whatsoever";
    for day in [0.0, 5.0, 9.0] {
        site.server.post(
            "/clusters/lab/nodes/n1/events",
            json!({"kind": "fault", "at": time(day * DAY), "note": note}),
        );
    }
    site.run([Job::on("n2", 1, 200.0 * DAY)]);
    assert_eq!(site.exclude(), "n1");
    assert_says(&site.list("offenders")[0]["reason"], "gives no…)");
    site.run([Job::on("n1", 1, 100.0 * DAY)]);
    assert_eq!(site.verdicts(), NO_FINDINGS);
}

#[test]
fn a_few_allocations_take_no_accusation_away() {
    for nodes in [None, Some("gpu[5-8]")] {
        let site = Site::of(0);
        site.run([0.0, 5.0].map(|day| pasted(ecc("gpu7"), 1, day * DAY).with(json!({"nodes": nodes}))));
        assert_eq!(site.verdicts(), ["offender gpu7"]);
        site.run([Job::on("gpu1", 2, 6.0 * DAY)]);
        assert_eq!(site.verdicts(), ["offender gpu7"]);
    }
}

#[test]
fn errors_age_out_once_a_node_is_back_in_service() {
    let site = Site::of(0);
    site.run([0.0, 5.0].map(|day| pasted(ecc("gpu7"), 1, day * DAY)));
    site.record("gpu7", "drained", 6.0 * DAY);
    site.record("gpu7", "returned", 7.0 * DAY);
    assert_eq!(site.exclude(), "gpu7");
    site.run([Job::on("gpu1", 2, 70.0 * DAY)]);
    assert_eq!(site.verdicts(), NO_FINDINGS);
}
