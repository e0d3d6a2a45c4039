//! A log may not add to an allocation or to the fleet.

use serde_json::{Value, json};

use super::aliases::proof;
use super::{ECC, ecc_on, history, job, record};
use crate::support::Server;

fn ecc_on_each(hosts: impl Iterator<Item = String>) -> String {
    let line =
        |(task, host)| format!("{host}: {ECC}srun: error: {host}: task {task}: Exited with exit code 1\n");
    hosts.enumerate().map(line).collect()
}

fn allocated(id: &str) -> Value {
    record(id, json!({"nodes": "n[1-4]", "ended_at": "2026-03-01T00:00:00Z"}))
}

/// A cluster of 40 nodes that are seen at work.
fn busy_cluster() -> Server {
    let server = Server::start();
    server.post_jobs((1..=40).map(|node| {
        let facts =
            json!({"nodes": format!("n{node}"), "state": "COMPLETED", "ended_at": "2026-03-01T00:00:00Z"});
        record(&format!("9{node}"), facts)
    }));
    server
}

fn fleet_size(server: &Server) -> Value {
    server.get("/clusters/c/offenders?to=2026-03-02T00:00:00Z")["window"]["fleet_size"].clone()
}

#[test]
fn invented_hosts_are_neither_origin_nor_fleet_whichever_comes_first() {
    let server = busy_cluster();
    let named = |count| ecc_on_each((0..count).map(|host| format!("ghost{host}")));
    let located = ecc_on_each((0..50).map(|cabinet| format!("x{cabinet}c0s0b0n0")));
    for (id, log) in [("1", named(3)), ("2", named(1500)), ("3", located)] {
        server.post_jobs([allocated(id)]);
        server.put_log(&format!("/clusters/c/jobs/{id}/logs/out"), log).ok();
        assert_eq!(job(&server, id)["diagnosis"]["origin"], json!([]), "{id}");
    }
    assert_eq!(server.database.sql("select count(*) from names"), ["40"]);

    server.put_log("/clusters/c/jobs/4/logs/out", named(1500)).ok();
    assert_eq!(server.database.sql("select count(*) from names"), ["40"]);
    server.put_log("/clusters/c/jobs/5/logs/out", named(100)).ok();
    assert_eq!(fleet_size(&server), 40);
    server.post_jobs([allocated("4"), allocated("5")]);
    assert_eq!(job(&server, "5")["diagnosis"]["origin"], json!([]));
    assert_eq!(fleet_size(&server), 40);
}

#[test]
fn stored_names_count_in_the_fleet_once_something_but_a_log_knows_them() {
    let server = busy_cluster();
    server.database.sql(
        "insert into names (cluster_id, name) select id, 'ghost' || generate_series(1, 500) from clusters",
    );
    assert_eq!(fleet_size(&server), 40);
    server.post("/clusters/c/nodes/ghost1/events", json!({"kind": "drained"}));
    server.post("/clusters/c/aliases", json!({"node": "ghost2", "cabinet": "A"}));
    assert_eq!(fleet_size(&server), 42);
}

#[test]
fn a_job_cannot_accuse_a_node_of_another_partition() {
    let server = Server::start();
    server.post_jobs([
        record("1", json!({"nodes": "gpu07"})),
        record("2", json!({"nodes": "cpu[1-2]", "log": ecc_on("gpu07")})),
    ]);
    assert_eq!(history(&server, "gpu07"), [""; 0]);
}

#[test]
fn a_log_teaches_aliases_only_of_its_own_nodes_whichever_comes_first() {
    let server = busy_cluster();
    let aliases = |node| server.get(&format!("/clusters/c/nodes/{node}"))["aliases"].clone();
    server.post_jobs([allocated("1")]);
    server.put_log("/clusters/c/jobs/1/logs/out", proof("x1c0s0b0n0", "n20")).ok();
    server.put_log("/clusters/c/jobs/2/logs/out", proof("x2c0s0b0n0", "n21")).ok();
    server.put_log("/clusters/c/jobs/3/logs/out", proof("x3c0s0b0n0", "n3")).ok();
    assert_eq!(aliases("n21"), json!(["x2c0s0b0n0"]));
    server.post_jobs([allocated("2"), allocated("3")]);
    assert_eq!(json!(["n20", "n21", "n3"].map(aliases)), json!([[], [], ["x3c0s0b0n0"]]));
    assert_eq!(history(&server, "n21"), [""; 0]);
}
