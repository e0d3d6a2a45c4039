use std::path::Path;
use std::sync::Arc;

use sqlx::{Connection, PgConnection};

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
#[ignore = "rewrites the fixture, which is right only until the first release"]
fn rewrite_the_first_schema() {
    let server = Server::start();
    history::make(&server);
    stdout_of(server.command().args(["backup", "--overwrite", FIRST_SCHEMA]));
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
