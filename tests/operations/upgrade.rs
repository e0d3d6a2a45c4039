//! What migrations do to rows that the first release wrote.

use std::sync::Arc;

use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use crate::support::{Database, Server};

fn upgraded(rows: &str) -> Server {
    let database = Arc::new(Database::create());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut connection = PgConnection::connect(&database.url).await.unwrap();
        sqlx::migrate!().run_to(4, &mut connection).await.unwrap();
    });
    database.sql(rows);
    Server::start_on(database, &[])
}

fn column(list: &Value, field: &str) -> Value {
    list["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn clusters_that_differ_in_case_become_one() {
    let server = upgraded(
        "insert into clusters (name, time_zone, size) values ('Alps', 'UTC', 40), ('alps', 'Europe/Zurich', null);
         insert into names (cluster_id, name, scheduled)
         values (1, 'n1', true), (2, 'n2', true), (2, 'n1', true), (2, 'gpu-a', false);
         insert into aliases (cluster_id, name_id, other_id) values (2, 3, 4);
         insert into runs (cluster_id, job_id, user_name, nodes, name_ids, started_at, has_log, at, received_at)
         values (1, '7', 'u1', 'n1', '{1}', '2026-03-02', false, '2026-03-02', now()),
                (2, '7', null, 'n1', '{3}', '2026-03-02', true, '2026-03-02', now()),
                (2, '7', 'u1', 'n2,n1', '{2,3}', '2026-03-03', false, '2026-03-03', now());
         insert into logs (run_id, name, hash, size, line_count, cut, expired, evidence_version, received_at)
         values (2, 'slurm-7.out', 'x', 1, 1, false, true, 0, now());
         insert into corrections (run_id, note, corrected_by) values (1, 'a bad cable', 'ana');
         insert into node_events (cluster_id, name_id, kind, at, note, recorded_by)
         values (1, 1, 'drained', '2026-03-02', 'fan', 'ana'), (2, 3, 'drained', '2026-03-02', 'fan', 'ana'),
                (2, 3, 'repaired', '2026-03-04', '', 'ana');
         insert into destinations (kind, address, cluster, alerts, anonymous, created_by)
         values ('mail', 'ops@example.org', 'alps', false, false, 'ana')",
    );
    let clusters = server.get("/clusters");
    assert_eq!(
        ["name", "time_zone", "size"].map(|field| column(&clusters, field)),
        [json!(["Alps"]), json!(["Europe/Zurich"]), json!([40])]
    );
    let job = server.get("/clusters/alps/jobs/7?run=1");
    assert_eq!(
        json!([job["run_count"], job["user"], job["logs"][0]["name"], job["correction"]["note"]]),
        json!([2, "u1", "slurm-7.out", "a bad cable"])
    );
    assert_eq!(server.database.sql("select name_ids::text from runs order by id"), ["{1}", "{2,1}"]);
    let events = server.get("/clusters/alps/nodes/gpu-a/events");
    assert_eq!(column(&events, "kind"), json!(["repaired", "drained"]));
    assert_eq!(server.database.sql("select cluster from destinations"), ["Alps"]);
}

#[test]
fn power_saving_that_was_stored_as_a_drain_goes() {
    let server = upgraded(
        "insert into clusters (name) values ('c1');
         insert into names (cluster_id, name) values (1, 'n1');
         insert into node_events (cluster_id, name_id, recorded_by, at, kind, note)
         select 1, 1, who, timestamptz '2026-03-02' + hour * interval '1 hour', kind, note from (values
             ('token c', 1, 'drained', 'Powered down after SuspendTimeout'), ('token c', 2, 'returned', ''),
             ('token c', 3, 'drained', 'fan'), ('token c', 4, 'drained', 'Powered down after SuspendTimeout'),
             ('token c', 5, 'returned', ''),
             ('token c', 6, 'drained', 'Reboot ASAP : reboot issued'), ('token c', 6, 'returned', ''),
             ('ana', 7, 'drained', 'Powered down'), ('token c', 8, 'returned', ''),
             ('token c', 9, 'drained', 'First Registration')) as given (who, hour, kind, note)",
    );
    let events = server.get("/clusters/c1/nodes/n1/events");
    assert_eq!(column(&events, "kind"), json!(["returned", "drained", "returned", "drained"]));
    assert_eq!(column(&events, "note"), json!(["", "Powered down", "", "fan"]));
}

#[test]
fn stored_jobs_that_never_started_are_marked() {
    let server = upgraded(
        "insert into clusters (name) values ('c1');
         insert into runs (cluster_id, job_id, state, started_at, ended_at, has_log, at, received_at)
         values (1, '7', 'CANCELLED', '2026-03-02', '2026-03-02', false, now(), now()),
                (1, '8', 'CANCELLED', '2026-03-01', '2026-03-02', false, now(), now())",
    );
    let marks =
        ["7", "8"].map(|job| server.get(&format!("/clusters/c1/jobs/{job}"))["never_started"].clone());
    assert_eq!(marks, [true, false]);
}
