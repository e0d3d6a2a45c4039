//! One user's logs against a node, and who can agree with them.

use itertools::Itertools;
use serde_json::{Value, json};

use super::site::*;

const END: f64 = 10.0 * DAY;

/// Twelve users on 100 healthy nodes, some of whose programs crash.
fn busy_site() -> Site {
    let site = Site::of(100);
    let mut jobs = site.routine(0..10, 10);
    jobs.iter_mut().step_by(15).for_each(|job| job.log = Some(segfault(&job.nodes[0])));
    site.run(jobs);
    site
}

/// The user who fails on this node and on no other.
fn loner(node: &str) -> usize {
    100 + node[1..].parse::<usize>().unwrap()
}

fn printing_ecc(node: &str, starts: impl IntoIterator<Item = f64>) -> Vec<Job> {
    starts
        .into_iter()
        .map(|start| Job::on(node, loner(node), start).lasting(0.001).failing(ecc(node)))
        .collect()
}

fn in_a_row(node: &str) -> Vec<Job> {
    printing_ecc(node, [END, END + 2.0, END + 4.0])
}

fn all_with(jobs: Vec<Job>, facts: Value) -> Vec<Job> {
    jobs.into_iter().map(|job| job.with(facts.clone())).collect()
}

#[track_caller]
fn assert_only_suspects(site: &Site, nodes: &[&str]) {
    let findings = site.list("offenders");
    assert_eq!(findings.iter().map(|finding| text(&finding["hostlist"])).sorted().collect_vec(), nodes);
    for finding in &findings {
        assert_eq!(finding["verdict"], "suspect");
        assert_says(&finding["reason"], "rests on one user's logs");
    }
    assert_eq!(site.exclude(), "");
}

#[test]
fn completed_jobs_that_grep_old_logs_make_a_suspect() {
    let site = busy_site();
    site.run(all_with(in_a_row("n10"), json!({"state": "COMPLETED", "exit_code": 0})));
    assert_only_suspects(&site, &["n10"]);
}

#[test]
fn what_a_job_does_to_itself_accuses_no_node() {
    let site = busy_site();
    for (node, error) in [
        ("n10", "RuntimeError: CUDA error: initialization error"),
        ("n20", "slurmstepd: error: --task-prolog failed status=1"),
        ("n30", "slurmstepd: error: TaskProlog failed status=1"),
    ] {
        let log = format!("{error}\nsrun: error: {node}: task 0: Exited with exit code 1\n");
        site.run(in_a_row(node).into_iter().map(|job| job.failing(log.clone())));
    }
    assert_eq!(site.exclude(), "");
    assert!(site.verdicts().iter().all(|verdict| verdict == "suspect n30"));
}

#[test]
fn another_user_the_scheduler_or_a_fault_makes_the_offender() {
    let site = busy_site();
    let accused = ["n10", "n20", "n30", "n40"];
    site.run(accused.into_iter().zip([0.0, 4.7, 1.3, 3.1]).flat_map(|(node, later)| {
        in_a_row(node).into_iter().map(move |job| Job { start: job.start + later, ..job })
    }));
    site.run(site.routine(10..11, 1).into_iter().filter(|job| !accused.iter().any(|node| job.uses(node))));
    site.run([Job::on("n10", 1, END + 10.0).failing(ecc("n10"))]);
    site.run([Job::on("n20", loner("n20"), END + 20.0).with(json!({"state": "NODE_FAIL"}))]);
    site.record("n30", "fault", END + 30.0);
    site.run([Job::on("n40", 1, END + 40.0).failing(segfault("n40"))]);
    assert_eq!(site.exclude(), "n[10,20,30]");
}

#[test]
fn a_users_own_token_speaks_neither_for_the_scheduler_nor_for_the_cluster() {
    let site = busy_site();
    let [first, own] = ["n10", "n20"].map(|node| {
        let token =
            site.server.post("/tokens", json!({"role": "upload", "user": format!("u{}", loner(node))}));
        site.server.client(token["token"].as_str())
    });
    let lost = |id: &str| json!({"job_id": id, "state": "NODE_FAIL"});
    site.upload(&first, [Job::on("n[00-99]", loner("n10"), -300.0 * DAY).lasting(301.0 * DAY)]);
    site.upload(&first, all_with(in_a_row("n10"), json!({"state": "NODE_FAIL"})));
    let ids = site.run(in_a_row("n20"));
    site.upload(&own, all_with(in_a_row("n20")[..1].to_vec(), lost(&ids[0])));
    assert_only_suspects(&site, &["n10", "n20"]);

    site.run(all_with(in_a_row("n20")[..1].to_vec(), lost(&ids[0])));
    own.put_log(&format!("/clusters/lab/jobs/{}/logs/more", ids[0]), "starting\n").ok();
    assert_eq!(site.exclude(), "n20");
}
