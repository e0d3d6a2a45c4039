use itertools::Itertools;
use serde_json::{Value, json};

use crate::findings::site::{DAY, Site, illegal_access, strike};
use crate::support::Server;
use crate::triage::html::{attributes, follow, submit, text, texts};

const CREDITS: &str = "/clusters/lab/credits";

/// Ten hours on two nodes, on a day of March 2025.
fn job(id: u32, day: u32, state: &str, account: &str) -> Value {
    json!({"cluster": "lab", "job_id": id.to_string(), "user": "u1", "nodes": format!("n{id}a,n{id}b"),
           "state": state, "account": account, "cpus": 8, "gpus": 1,
           "started_at": format!("2025-03-{day:02}T00:00:00Z"), "ended_at": format!("2025-03-{day:02}T10:00:00Z")})
}

fn lab() -> Server {
    let server = Server::start();
    server.post_jobs([
        job(1, 1, "NODE_FAIL", "chem"),
        job(2, 5, "NODE_FAIL", "chem"),
        job(3, 9, "NODE_FAIL", "=astro"),
        job(4, 12, "OUT_OF_MEMORY", "chem"),
        job(5, 14, "COMPLETED", "bio"),
    ]);
    server
}

/// Each account with its node, CPU and GPU hours, and the node-hours that are due.
fn credits(server: &Server, query: &str) -> Vec<String> {
    let line = |it: &Value| {
        let hours = [&it["node_hours"], &it["cpu_hours"], &it["gpu_hours"], &it["due"]["node_hours"]];
        format!(
            "{} {}",
            it["account"].as_str().unwrap_or("-"),
            hours.map(|it| it.as_f64().unwrap()).iter().join(" ")
        )
    };
    server.get(&format!("{CREDITS}?{query}"))["items"].as_array().unwrap().iter().map(line).collect()
}

fn approve(server: &Server, body: Value) -> crate::support::Reply {
    server.api("POST", &format!("{CREDITS}/batches"), body)
}

#[test]
fn only_the_systems_failures_count_within_the_days_and_the_cap() {
    let server = lab();
    assert_eq!(credits(&server, ""), ["chem 40 160 20 40", "=astro 20 80 10 20"]);
    assert_eq!(credits(&server, "from=2025-03-05&to=2025-03-05"), ["chem 20 80 10 20"]);
    server.api("PUT", &format!("{CREDITS}/policy"), json!({"cap_hours": 4})).ok();
    assert_eq!(credits(&server, ""), ["chem 16 64 8 16", "=astro 8 32 4 8"]);
    let runs = server.get(&format!("{CREDITS}/runs?account=chem"));
    assert_eq!(runs["items"].as_array().unwrap().iter().map(|run| &run["job_id"]).collect_vec(), ["2", "1"]);

    server.api("PUT", &format!("{CREDITS}/policy"), json!({"cap_hours": 0})).problem(422);
    server.api("GET", &format!("{CREDITS}?from=2025-03-05&to=2025-03-01"), Value::Null).problem(422);
}

#[test]
fn a_run_without_times_is_worth_nothing_even_under_a_cap() {
    let server = Server::start();
    server.post_jobs([
        json!({"cluster": "lab", "job_id": "1", "nodes": "n1", "state": "NODE_FAIL", "cpus": 4}),
    ]);
    server.api("PUT", &format!("{CREDITS}/policy"), json!({"cap_hours": 4})).ok();
    assert_eq!(credits(&server, ""), ["- 0 0 0 0"]);
}

#[test]
fn a_run_is_credited_once_and_a_change_of_blame_is_a_correction() {
    let server = lab();
    let statuses = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| approve(&server, json!({})).status)).map(|it| it.join().unwrap())
    });
    assert_eq!(statuses.into_iter().sorted().collect_vec(), [200, 409, 409]);
    // Neither a new cap nor the same record again makes anything due.
    server.api("PUT", &format!("{CREDITS}/policy"), json!({"cap_hours": 4})).ok();
    server.post_jobs([job(1, 1, "NODE_FAIL", "chem")]);
    assert_eq!(credits(&server, ""), ["chem 40 160 20 0", "=astro 20 80 10 0"]);

    server.api("PUT", "/clusters/lab/jobs/1/correction", json!({"blame": "user"})).ok();
    assert_eq!(credits(&server, "from=2025-03-20"), ["chem 0 0 0 -20"]);
    let batch = approve(&server, json!({"from": "2025-03-20"})).ok().json();
    let file = server.api("GET", &format!("{CREDITS}/batches/{}", batch["id"]), Value::Null).ok().text();
    assert!(file.ends_with(",u1,2025-03-01T10:00:00Z,correction,-20,-80,-10,,false\n"), "{file}");
    assert_eq!(file.lines().count(), 2);
    approve(&server, json!({})).problem(409);
}

#[test]
fn facts_that_come_later_fill_in_a_run_and_move_its_credit() {
    let server = Server::start();
    let mut bare = job(1, 1, "NODE_FAIL", "");
    bare.as_object_mut().unwrap().retain(|field, _| !["cpus", "gpus"].contains(&field.as_str()));
    server.post_jobs([&bare]);
    approve(&server, json!({})).ok();
    server.post_jobs([job(1, 1, "NODE_FAIL", "chem"), bare]);
    assert_eq!(credits(&server, ""), ["chem 20 80 10 20", "- 0 0 0 -20"]);
}

#[test]
fn the_page_approves_only_what_it_showed_and_exports_it() {
    let server = lab();
    let shown = || attributes(&server.page(CREDITS), "[name=fingerprint]", "value").remove(0);
    let stale = shown();
    server.post_jobs([job(6, 13, "NODE_FAIL", "bio")]);
    assert_eq!(submit(&server, CREDITS, &[("fingerprint", &stale)]).status, 409);
    let page = follow(&server, &submit(&server, CREDITS, &[("fingerprint", &shown()), ("to", "")]));
    assert_eq!(texts(&page, "#batches .num")[5..], ["4", "0", "80", "320", "40"]);
    let [csv, xlsx] = attributes(&page, "#batches a", "href").try_into().unwrap();
    assert!(server.send("GET", &csv, &[], &[]).ok().text().contains("\n'=astro,3,"));
    assert!(server.send("GET", &xlsx, &[], &[]).ok().body.starts_with(b"PK"));
    assert_eq!(text(&server.page(&format!("{CREDITS}?account=bio")), "#runs tbody th"), "6");
}

fn with(mut job: Value, facts: Value) -> Value {
    job.as_object_mut().unwrap().extend(facts.as_object().unwrap().clone());
    job
}

#[test]
fn a_job_on_part_of_a_node_is_charged_its_part_and_keeps_it_once_approved() {
    let server = Server::start();
    let on = |id, state, account, nodes: &str, cpus: u32, gpus: u32| {
        with(job(id, id, state, account), json!({"nodes": nodes, "cpus": cpus, "gpus": gpus}))
    };
    server.post_jobs([
        on(1, "NODE_FAIL", "cpus", "a1", 16, 0),
        on(2, "NODE_FAIL", "gpus", "a2", 8, 2),
        on(3, "NODE_FAIL", "mixed", "a3,b1", 192, 0),
        on(4, "NODE_FAIL", "spread", "a[4-5]", 8, 0),
    ]);
    // Until other jobs show how large the nodes are, each is taken to be full.
    assert_eq!(credits(&server, "to=2025-03-01"), ["cpus 10 160 0 10"]);
    server.post_jobs([on(19, "COMPLETED", "", "b1", 128, 0)]);
    assert_eq!(credits(&server, "from=2025-03-03&to=2025-03-03"), ["mixed 20 1920 0 20"]);
    server.post_jobs((1..6).map(|node| on(10 + node, "COMPLETED", "", &format!("a{node}"), 64, 4)));
    assert_eq!(
        credits(&server, ""),
        ["mixed 20 1920 0 20", "gpus 5 80 20 5", "cpus 2.5 160 0 2.5", "spread 1.25 80 0 1.25"]
    );
    approve(&server, json!({})).ok();
    server.post_jobs([
        on(21, "COMPLETED", "", "a1", 128, 0),
        with(on(1, "NODE_FAIL", "cpus", "a1", 16, 0), json!({"name": "md"})),
    ]);
    assert_eq!(credits(&server, "to=2025-03-01"), ["cpus 2.5 160 0 0"]);
}

#[test]
fn each_component_of_a_heterogeneous_job_is_credited_once() {
    let server = Server::start();
    let component = |offset: u32, state, nodes: &str| {
        with(job(25 + offset, 1, state, "chem"), json!({"job_alias": format!("25+{offset}"), "nodes": nodes}))
    };
    // As the collector sends it: the first has the nodes of all, and its own CPUs and GPUs.
    server.post_jobs([component(0, "NODE_FAIL", "n[1-4]")]);
    assert_eq!(credits(&server, ""), ["chem 40 80 10 40"]);
    server.post_jobs([component(1, "NODE_FAIL", "n[2-3]")]);
    assert_eq!(credits(&server, ""), ["chem 40 160 20 40"]);
    server.post_jobs([component(2, "COMPLETED", "n4")]);
    assert_eq!(credits(&server, ""), ["chem 40 240 30 40"]);
    server.api("PUT", "/clusters/lab/jobs/26/correction", json!({"blame": "user"})).ok();
    assert_eq!(credits(&server, ""), ["chem 40 240 30 40"]);
}

#[test]
fn credits_follow_a_findings_blame_and_a_deleted_run() {
    let site = Site::of(32);
    let jobs = strike(site.routine(0..20, 4), "n20", 4, illegal_access);
    site.run(jobs);
    assert_eq!(credits(&site.server, ""), ["- 240 0 0 240"]);
    approve(&site.server, json!({})).ok();
    let run = site.list("credits/runs").remove(0);
    site.server
        .api("DELETE", &format!("/clusters/lab/jobs/{}", run["job_id"].as_str().unwrap()), Value::Null)
        .ok();
    assert_eq!(credits(&site.server, ""), ["- 216 0 0 -24"]);
    site.record("n20", "cleared", 21.0 * DAY);
    assert_eq!(credits(&site.server, ""), ["- 0 0 0 -240"]);
}

#[test]
fn the_schedulers_word_sizes_a_node_that_no_job_has_filled() {
    let server = lab();
    assert_eq!(credits(&server, "to=2025-03-01"), ["chem 20 80 10 20"]);
    let sizes = json!([{"nodes": "n1a,n1b,unheard-of", "cpus": 64, "gpus": 4}]);
    server.api("PUT", "/clusters/lab/node-sizes", sizes).ok();
    assert_eq!(credits(&server, "to=2025-03-01"), ["chem 2.5 80 10 2.5"]);
    server.api("GET", "/clusters/lab/nodes/unheard-of", Value::Null).problem(404);
}

#[test]
fn what_falls_due_for_an_approved_time_comes_with_the_next_batch() {
    let server = lab();
    approve(&server, json!({"from": "2025-03-02", "to": "2025-03-15"})).ok();
    server.api("PUT", "/clusters/lab/jobs/4/correction", json!({"blame": "system"})).ok();
    // The first job lies before that time, and nobody has asked for it.
    assert_eq!(credits(&server, "from=2025-03-16"), ["chem 0 0 0 20"]);
    assert_eq!(approve(&server, json!({"from": "2025-03-16"})).ok().json()["correction_count"], 1);
}

#[test]
fn a_completed_run_is_credited_only_on_staffs_word() {
    let server = Server::start();
    let log =
        "CUDA error: uncorrectable ECC error encountered\nsrun: error: n1a: task 0: Exited with exit code 1";
    server.post_jobs([
        with(job(1, 1, "COMPLETED", "chem"), json!({"log": log})),
        with(job(2, 5, "", "chem"), json!({"log": log, "state": null, "exit_code": 0})),
        with(job(3, 9, "", "bio"), json!({"log": log, "state": null})),
    ]);
    assert_eq!(credits(&server, ""), ["bio 20 80 10 20"]);
    server.post_jobs([job(3, 9, "COMPLETED", "bio")]);
    assert!(credits(&server, "").is_empty());
    let why = |job: u32| server.get(&format!("/clusters/lab/jobs/{job}/why"));
    for answer in [1, 2, 3].map(why) {
        assert_eq!(json!([answer["blame"], answer["exit_status"]]), json!(["unknown", 12]));
        let text = answer["text"].as_str().unwrap();
        assert!(text.contains("met an error") && text.contains("but the job completed"), "{text}");
        assert!(text.contains("If its results are incomplete") && !text.contains("It was our"), "{text}");
    }
    assert_eq!(server.get("/jobs?cluster=lab&origin=n1a")["items"][0]["job_id"], "1");

    server.api("PUT", "/clusters/lab/jobs/1/correction", json!({"blame": "system"})).ok();
    assert_eq!(credits(&server, ""), ["chem 20 80 10 20"]);
    assert_eq!(why(1)["exit_status"], 10);
}

#[test]
fn a_failure_that_arrives_under_a_revision_is_credited() {
    let server = Server::start();
    server.post_jobs([job(1, 1, "COMPLETED", "chem")]);
    server.database.sql(
        "insert into revised_blames (run_id, cluster_id, at, blame, reason)
         select id, cluster_id, at, 'system', 'From an earlier diagnosis.' from runs",
    );
    assert!(credits(&server, "").is_empty());
    server.post_jobs([job(1, 1, "FAILED", "chem")]);
    assert_eq!(credits(&server, ""), ["chem 20 80 10 20"]);
}

#[test]
fn the_page_tells_of_earlier_runs_and_leaves_no_gap_after_an_approval() {
    let server = lab();
    server.post_jobs([
        json!({"cluster": "lab", "job_id": "9", "state": "COMPLETED", "ended_at": "2025-06-01T00:00:00Z"}),
    ]);
    assert!(text(&server.page(CREDITS), "#earlier").ends_with("2025-03-01"));
    approve(&server, json!({"to": "2025-03-02"})).ok();
    let page = server.page(CREDITS);
    assert_eq!(attributes(&page, "input[name=from]", "value")[0], "2025-03-05");
    assert!(texts(&page, "#earlier").is_empty());
}
