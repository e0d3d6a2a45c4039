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
