//! Deleting a cluster leaves nothing of it, whatever is in flight.

use std::sync::Arc;
use std::thread;

use serde_json::{Value, json};

use super::first_schema;
use crate::access::stdout_of;
use crate::support::{Server, eventually};

const ORPHANS: &str = "select count(*) from runs where cluster_id not in (select id from clusters);
                       select count(*) from names where cluster_id not in (select id from clusters)";

/// Deletes the cluster `lab` while an upload to it stands just before its first write to `table`.
fn race(table: &str, path: &str, record: Value) -> (Server, u16) {
    let server = Server::start();
    server.post_jobs([json!({"cluster": "lab", "job_id": "1", "nodes": "n1"})]);
    server.database.sql(&format!(
        "create table gate as select;
         create function wait() returns trigger language plpgsql as
         'begin while exists (select from gate) loop perform pg_sleep(0.01); end loop; return null; end';
         create trigger wait before insert on {table} execute function wait()"
    ));
    let is_waiting_for = |event: &str| {
        let query = "select pid from pg_stat_activity where datname = current_database() and wait_event";
        !server.database.sql(&format!("{query} = '{event}'")).is_empty()
    };
    let status = thread::scope(|scope| {
        let upload = scope.spawn(|| server.api("POST", path, record).status);
        eventually("the upload stands at the gate", || is_waiting_for("PgSleep"));
        let deletion = scope.spawn(|| server.api("DELETE", "/clusters/lab", Value::Null).ok());
        eventually("the deletion is over or waits", || deletion.is_finished() || is_waiting_for("advisory"));
        server.database.sql("delete from gate");
        upload.join().unwrap()
    });
    assert_eq!(server.database.sql(ORPHANS), ["0", "0"]);
    (server, status)
}

#[test]
fn an_upload_that_the_deletion_overtakes_starts_the_cluster_anew() {
    for (table, nodes) in [("runs", "n1"), ("names", "n2")] {
        let (server, status) = race(table, "/jobs", json!({"cluster": "lab", "job_id": "2", "nodes": nodes}));
        assert_eq!(status, 200);
        assert_eq!(server.get("/clusters/lab/jobs/2")["nodes"], nodes);
        server.api("GET", "/clusters/lab/jobs/1", Value::Null).problem(404);
    }
}

#[test]
fn an_upload_that_has_begun_to_write_is_deleted_too() {
    let (server, _) =
        race("failures", "/jobs", json!({"cluster": "lab", "job_id": "2", "nodes": "n2", "state": "FAILED"}));
    assert_eq!(server.database.sql("select count(*) from runs; select count(*) from clusters"), ["0", "0"]);
}

#[test]
fn an_event_that_the_deletion_overtakes_is_to_be_sent_again() {
    let (server, status) = race("node_events", "/clusters/lab/nodes/n1/events", json!({"kind": "fault"}));
    assert_eq!(status, 429);
    assert_eq!(server.database.sql("select count(*) from node_events"), ["0"]);
}

#[test]
fn a_slow_query_is_cancelled_in_a_request_but_not_in_a_deletion_or_a_command() {
    let server = Server::start_with(&["--max-query-time", "1s"]);
    server.post_jobs([json!({"cluster": "lab", "job_id": "1", "nodes": "n1"})]);
    server.database.sql(
        "create function dawdle() returns trigger language plpgsql as 'begin perform pg_sleep(1.2); return null; end';
         create trigger dawdle before insert on actions execute function dawdle();
         do $$ begin execute format('alter database %I set statement_timeout = 1100', current_database()); end $$",
    );
    let refusal = server.api("PATCH", "/clusters/lab", json!({"size": 8})).problem(503);
    assert!(refusal.contains("--max-query-time"), "{refusal}");
    assert_eq!(server.get("/clusters/lab")["size"], Value::Null);

    server.api("DELETE", "/clusters/lab", Value::Null).ok();
    stdout_of(server.command().args(["token", "create"]));
}

#[test]
fn an_upgrade_clears_what_earlier_deletions_left() {
    let database = first_schema();
    database.sql(
        r#"insert into clusters (name) values ('kept');
           insert into names (cluster_id, name) values (1, 'n1'), (2, 'n2');
           insert into runs (cluster_id, job_id, has_log, at, received_at)
           values (1, '11', false, now(), now()), (2, '22', false, now(), now());
           insert into destinations (kind, address, alerts, anonymous, created_by)
           values ('mail', 'u1@example.org', true, false, 'u1');
           insert into deliveries (destination_id, key, message)
           select 1, name, jsonb_build_object('type', 'report', 'cluster', name, 'week', '2026-W01')
           from unnest(array['kept', 'deleted']) as name"#,
    );
    let server = Server::start_on(Arc::new(database), &[]);
    let left =
        server.database.sql("select job_id from runs; select name from names; select key from deliveries");
    assert_eq!(left, ["11", "n1", "kept"]);
}
