use super::*;
use crate::support::Server;

const UNEXPLAINED: &str = "job-failed unknown";

/// Each case is a job on nodes of its own, which `@` stands for, and a log. Both orders of arrival must agree.
#[track_caller]
fn check(cases: &[(Value, String, &str)]) {
    let server = Server::start();
    for (id, (facts, log, expected)) in (0..).step_by(2).zip(cases) {
        for id in [id, id + 1] {
            let own = |text: &str| text.replace("@", &format!("r{id}n")).replace("JOB", &id.to_string());
            let job: Value =
                serde_json::from_str(&own(&with(silent(id, "@[1-512]", 0), facts.clone()).to_string()))
                    .unwrap();
            let (log, job_first) = (own(&log.replace(" n", " @")), id % 2 == 0);
            if job_first {
                server.post_jobs([&job]);
            }
            upload(&server, &log);
            if !job_first {
                server.post_jobs([&job]);
            }
            assert_eq!(
                verdict(&server, id),
                own(expected),
                "{job}\n{}",
                log.chars().take(500).collect::<String>()
            );
        }
    }
}

#[test]
fn a_fault_shortly_before_a_silent_end_is_its_cause_and_origin() {
    let (none, off_bus) = (json!({}), "gpu-fallen-off-bus node @7");
    let victims = json!({"log": "srun: error: @300: task 299: Exited with exit code 1\n"});
    check(&[
        (none.clone(), kernel("n7", -40, OFF_BUS), off_bus),
        (none.clone(), kernel("n7.hpc.example.org", -600, OFF_BUS), off_bus),
        (none.clone(), kernel("n7", 150, OFF_BUS), off_bus),
        (victims, kernel("n7", -40, OFF_BUS), off_bus),
        (none.clone(), kernel("n9", -20, BAD_MEMORY) + &kernel("n7", -90, OFF_BUS), off_bus),
        (
            json!({"state": "NODE_FAIL", "failed_node": "@7"}),
            kernel("n7", -300, BAD_MEMORY),
            "memory-uncorrectable node @7",
        ),
        (
            json!({"log": "RuntimeError: CUDA error: an illegal memory access was encountered\n"}),
            kernel("n7", -9, OFF_BUS),
            off_bus,
        ),
        (none.clone(), kernel("n7", -40, "mlx5_core 0000:41:00.0 ib0: Link down"), "link-down network @7"),
        (
            none,
            kernel("n7", -40, "LustreError: 167-0: This client was evicted by fs-OST0003"),
            "lustre-evicted storage",
        ),
    ]);
}

#[test]
fn an_unproven_line_explains_a_job_but_never_displaces_a_proven_one() {
    let (none, off_bus) = (json!({}), "gpu-fallen-off-bus node @7");
    let everyday: String =
        (1..=100).map(|step| plain(&format!("n{}", 100 + step), -2200 - 800 * step, OFF_BUS)).collect();
    let proven = kernel("n7", -40, OFF_BUS);
    check(&[
        (none.clone(), plain("n7", -40, OFF_BUS), off_bus),
        (none.clone(), format!("{} n7 kernel: {OFF_BUS}\n", at(-40).format("%b %e %T")), off_bus),
        (none.clone(), plain("n9", -50, OFF_BUS) + &proven, off_bus),
        (none, everyday + &proven, off_bus),
    ]);
}

#[test]
fn a_warning_a_distant_fault_or_another_nodes_convicts_nobody() {
    let none = json!({});
    check(&[
        (none.clone(), kernel("n7", -40, "EDAC MC1: 9 CE memory read error on DIMM#0"), UNEXPLAINED),
        (
            none.clone(),
            kernel("n7", -40, &OFF_BUS.replace("79, pid=0, GPU has fallen off the bus.", "13, pid=7")),
            UNEXPLAINED,
        ),
        (none.clone(), kernel("n7", -3000, OFF_BUS), UNEXPLAINED),
        (none.clone(), kernel("n7", 400, OFF_BUS), UNEXPLAINED),
        (none, kernel("n600", -40, OFF_BUS), UNEXPLAINED),
        (json!({"gpus": 0}), kernel("n7", -40, OFF_BUS), UNEXPLAINED),
        (json!({"started_at": at(-60)}), kernel("n7", -600, OFF_BUS), UNEXPLAINED),
        (
            json!({"state": "NODE_FAIL", "failed_node": "@9"}),
            kernel("n7", -40, OFF_BUS),
            "node-failure node @9",
        ),
    ]);
}

#[test]
fn a_job_that_passed_was_stopped_or_says_why_it_failed_keeps_its_diagnosis() {
    let fault = kernel("n7", -40, OFF_BUS);
    check(&[
        (json!({"state": "COMPLETED", "exit_code": 0}), fault.clone(), "- -"),
        (json!({"state": "TIMEOUT"}), fault.clone(), "time-limit limit"),
        (json!({"state": "CANCELLED"}), fault.clone(), "cancelled cancelled"),
        (json!({"state": "OUT_OF_MEMORY"}), fault.clone(), "out-of-memory limit"),
        (json!({"log": "cp: error writing 'a': Disk quota exceeded\n"}), fault, "quota-exceeded limit"),
    ]);
}

#[test]
fn an_oom_kill_explains_the_job_whose_cgroup_it_names() {
    let killed = |job| {
        kernel(
            "n7",
            -5,
            &format!("oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/slurm/uid_5/job_{job}/step_0,task=a"),
        )
    };
    check(&[
        (json!({}), killed("JOB"), "out-of-memory limit @7"),
        (json!({"state": "OUT_OF_MEMORY"}), killed("JOB"), "out-of-memory limit @7"),
        (json!({}), killed("9JOB"), UNEXPLAINED),
    ]);
}

#[test]
fn among_nodes_that_always_log_something_only_a_rare_fault_counts() {
    let everyday: String =
        (1..=100).map(|step| kernel(&format!("n{}", 100 + step), -2200 - 800 * step, BAD_MEMORY)).collect();
    check(&[
        (json!({}), everyday.clone() + &kernel("n7", -40, BAD_MEMORY), UNEXPLAINED),
        (json!({}), everyday.clone() + &kernel("n7", -40, OFF_BUS), "gpu-fallen-off-bus node @7"),
    ]);
    let server = Server::start();
    server.post_jobs([silent(1, "n[1-512]", 0)]);
    upload(&server, &kernel("n7", -40, BAD_MEMORY));
    assert_eq!(verdict(&server, 1), "memory-uncorrectable node n7");
    upload(&server, &everyday);
    assert_eq!(verdict(&server, 1), UNEXPLAINED);
}

#[test]
fn on_a_shared_node_a_gpus_fault_goes_to_the_job_that_died_at_it_or_to_none() {
    let server = Server::start();
    upload(&server, &["n1", "n2", "n3"].map(|node| kernel(node, 0, OFF_BUS)).concat());
    server.post_jobs([silent(1, "n1", 500), silent(3, "n2", 10), silent(5, "n3", 10), silent(6, "n3", 15)]);
    server.post_jobs([silent(2, "n1", 10), silent(4, "n2", 15)]);
    let verdicts = [1, 2, 3, 4, 5, 6].map(|id| verdict(&server, id));
    assert_eq!(
        verdicts,
        [UNEXPLAINED, "gpu-fallen-off-bus node n1", UNEXPLAINED, UNEXPLAINED, UNEXPLAINED, UNEXPLAINED]
    );
}

#[test]
fn a_fault_on_every_node_is_evidence_against_none() {
    let server = Server::start();
    server.post_jobs([silent(1, "n[1-3]", 0)]);
    upload(
        &server,
        &["n1", "n2", "n3"].map(|node| kernel(node, -9, "mlx5_core 0000:41:00.0 ib0: Link down")).concat(),
    );
    assert_eq!(server.get("/clusters/c1/jobs/1")["diagnosis"]["origin_scope"], "all");
}

#[test]
fn an_alias_that_is_stated_later_joins_the_two() {
    let server = Server::start();
    server.post_jobs([silent(1, "nid[001-004]", 0)]);
    upload(&server, &kernel("x1c0s0b0n1", -40, OFF_BUS));
    assert_eq!(verdict(&server, 1), UNEXPLAINED);
    server.post_ndjson("/clusters/c1/aliases", br#"{"node": "nid002", "aliases": ["x1c0s0b0n1"]}"#).ok();
    assert!(verdict(&server, 1).starts_with("gpu-fallen-off-bus node"));
}

#[test]
fn a_job_and_its_fault_that_arrive_at_once_still_meet() {
    let server = Server::start();
    upload(&server, "");
    std::thread::scope(|scope| {
        scope.spawn(|| (0..30).for_each(|id| server.post_jobs([silent(id, &format!("n{id}"), 0)])));
        scope.spawn(|| (0..30).for_each(|id| drop(upload(&server, &kernel(&format!("n{id}"), -5, OFF_BUS)))));
    });
    assert!((0..30).all(|id| verdict(&server, id) == format!("gpu-fallen-off-bus node n{id}")));
}

#[test]
fn the_job_page_shows_its_nodes_lines_and_the_finding_cites_them() {
    let server = Server::start();
    for id in 1..=4 {
        let end = -86_400 * i64::from(id);
        server.post_jobs([silent(id, "n[1-64]", end)]);
        let hung = "INFO: task a:7 blocked for more than 120 seconds.";
        upload(
            &server,
            &[kernel("n9", end - 99, hung), kernel("n7", end - 40, OFF_BUS), kernel("n99", end, BAD_MEMORY)]
                .concat(),
        );
    }
    let job = server.get("/clusters/c1/jobs/1");
    assert_eq!(json!([job["blame"], job["diagnosis"]["cause"]["in_node_log"]]), json!(["system", true]));
    let lines = &server.get("/clusters/c1/jobs/1/triage")["node_lines"];
    assert_eq!(table(lines, &["node", "class"]), json!([["n9", "warning"], ["n7", "fault"]]));
    assert_holds(
        &text(&server.page("/clusters/c1/jobs/1"), "#cause, #node-lines"),
        &["A node logged it", "blocked for more"],
    );
    let findings = server.get("/clusters/c1/offenders");
    let finding = findings["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["nodes"] == json!(["n7"]))
        .unwrap();
    assert_eq!(finding["verdict"], "offender");
    assert_holds(&finding.to_string(), &[OFF_BUS]);
}
