use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use rapsheet_ingest::job::{EventKind, JobState};
use serde_json::json;
use sqlx::{Connection, PgConnection};
use strum::VariantArray;

use super::backup::restore;
use super::{DataDir, history};
use crate::access::{refusal_of, stdout_of};
use crate::support::{Database, Server};

const FIRST_SCHEMA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/operations/first-schema.backup");

/// An empty database as the first release made it.
pub fn first_schema() -> Database {
    let database = Database::create();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut connection = PgConnection::connect(&database.url).await.unwrap();
        sqlx::migrate!().run_to(4, &mut connection).await.unwrap();
    });
    database
}

/// Restoring builds the backup's own schema, fills it, and then runs every later migration on it.
/// So this fails if a migration breaks on old data or loses it, or if a released one is edited.
#[test]
fn a_database_of_the_first_schema_still_opens() {
    let database = Arc::new(Database::create());
    stdout_of(&mut restore(Path::new(FIRST_SCHEMA), &database));
    history::check(&Server::start_on(database, &[]));
}

#[test]
fn enums_have_the_same_values_in_rust_and_in_postgres() {
    fn check<T: VariantArray + ToString>(server: &Server, name: &str) {
        let stored = server.database.sql(&format!("select unnest(enum_range(null::{name}))::text"));
        let sorted = |values: Vec<String>| values.into_iter().sorted().collect_vec();
        assert_eq!(sorted(stored), sorted(T::VARIANTS.iter().map(T::to_string).collect()), "{name}");
    }
    let server = Server::start();
    check::<Blame>(&server, "blame");
    check::<JobState>(&server, "job_state");
    check::<Domain>(&server, "failure_domain");
    check::<OriginScope>(&server, "origin_scope");
    check::<EventKind>(&server, "event_kind");
}

#[test]
fn a_newer_schema_is_refused_but_can_be_backed_up() {
    let (server, dir) = (Server::start(), DataDir::new());
    server.database.sql(
        "insert into _sqlx_migrations (version, description, success, checksum, execution_time)
         values (9999, 'from the future', true, '', 0)",
    );
    stdout_of(server.command().arg("backup").arg(dir.file("backup")));
    for refusal in [
        refusal_of(server.command().args(["serve", "--listen", "127.0.0.1:0"])),
        refusal_of(server.command().args(["token", "list"])),
        refusal_of(&mut restore(&dir.file("backup"), &Database::create())),
    ] {
        assert!(refusal.contains("newer schema (version 9999)") && refusal.contains("upgrade"), "{refusal}");
    }
}

#[test]
fn a_database_that_cannot_be_used_is_named_without_its_password() {
    let (host, dir) = (Database::create(), DataDir::new());
    host.sql("create database in_latin1 template template0 encoding 'LATIN1'");
    let url_of = |name| {
        let mut url = url::Url::parse(&host.url).unwrap();
        url.set_path(name);
        url.set_password(Some("hush")).unwrap();
        url.to_string()
    };
    for (url, cause) in [
        (url_of("in_latin1"), "encoding is LATIN1"),
        (url_of("missing"), "\"missing\" does not exist"),
        ("mysql://u1:hush@db.example.org/rapsheet".into(), "must begin with postgres://"),
    ] {
        let refusal = refusal_of(dir.command().arg("serve").env("DATABASE_URL", url));
        assert!(refusal.contains(cause) && !refusal.contains("hush"), "{refusal}");
    }
}

/// As when a newer version migrates the database under a server that is still running.
#[test]
fn a_running_server_works_on_after_every_table_gains_a_column() {
    let server = Server::start();
    history::make(&server);
    let (job, correction) = ("/clusters/alps/jobs/42", json!({"domain": "network"}));
    let work = |id: &str| {
        let job = format!("/clusters/alps/jobs/{id}");
        server
            .post_jobs([json!({"cluster": "alps", "job_id": id, "nodes": "n[001-002]", "state": "RUNNING"})]);
        server.put_log(&format!("{job}/logs/out?state=FAILED"), "CUDA error: uncorrectable ECC error").ok();
        server.api("PUT", &format!("{job}/correction"), correction.clone()).ok();
        server.get("/clusters/alps/offenders");
        for page in ["", "/jobs", "/offenders", "/nodes/n002"] {
            server.page(&format!("/clusters/alps{page}"));
        }
        server.page(&job);
        server.page(&history::signature_path(&server));
    };
    // The server has then prepared its statements for the tables as they were.
    work("40");
    for table in server.database.sql("select tablename::text from pg_tables where schemaname = 'public'") {
        server.database.sql(&format!("alter table {table} add added_later int not null default 7"));
    }
    work("42");
    let job = server.get(job);
    assert_eq!((&job["state"], &job["diagnosis"]["cause"]["domain"]), (&json!("FAILED"), &json!("network")));
    history::check(&server);
}
