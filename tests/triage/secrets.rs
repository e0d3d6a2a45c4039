//! A secret in a log is in nothing but the log's own bytes.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{C, exception, job, signature_of, viewer};
use crate::access::stdout_of;
use crate::support::{Database, Server, rapsheet};

/// Every secret here holds these letters, in one case or the other.
const MARK: &str = "qzqz";

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(text.contains("[secret]") && !text.to_lowercase().contains(MARK), "{text}");
}

#[test]
fn only_the_raw_log_holds_a_secret() {
    let server = Server::start();
    let error = exception("main", "ValueError: the hub refused hf_QzQzQzQz7QzQzQzQzQz4QzQz");
    let key = "-----BEGIN PRIVATE KEY-----\nMIIEQzQz\n-----END PRIVATE KEY-----";
    let log = format!("+ HF_TOKEN=QzQz1 DB_PASSWORD='a QzQz'\n{error}{key}\n");
    server.post_jobs([job("1", 4, json!({})), job("2", 5, json!({"log": log}))]);
    assert_hidden(&server.put_log(&format!("{C}/jobs/1/logs/out"), &log).ok().text());

    let signature = format!("/signatures/{}", signature_of(&server, "1"));
    let (reader, job) = (viewer(&server), format!("{C}/jobs/1"));
    for path in [&job, "/jobs", "/signatures", &signature] {
        assert_hidden(&reader.get(path).to_string());
        assert_hidden(&reader.page(path).html());
    }
    assert_hidden(&reader.get(&format!("{job}/triage")).to_string());
    assert_eq!(reader.get("/jobs?q=hf_QzQz")["items"], json!([]));
    assert_hidden(&server.send("POST", "/api/v1/diagnose", &[], log.as_bytes()).ok().text());
    for part in ["lines", "search?q=DB_PASS"] {
        assert_hidden(&server.get(&format!("{job}/logs/out/{part}")).to_string());
    }
    assert_eq!(server.api("GET", &format!("{job}/logs/out"), Value::Null).ok().text(), log);
}

/// Version 0.1 wrote the backup: three jobs whose errors hold secrets, a note, and a merge.
#[test]
fn secrets_that_an_older_version_stored_are_hidden_at_the_start() {
    let database = Arc::new(Database::create());
    let backup = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/triage/secrets.backup");
    stdout_of(rapsheet().args(["restore", backup]).env("DATABASE_URL", &database.url));
    let server = Server::start_on(database, &[]);

    assert_hidden(&server.get("/jobs").to_string());
    for id in ["1", "2", "3"] {
        assert_hidden(&server.get(&format!("{C}/jobs/{id}")).to_string());
        assert_hidden(&server.get(&format!("/signatures/{}", signature_of(&server, id))).to_string());
    }
    assert_eq!(signature_of(&server, "3"), signature_of(&server, "1"));
    let by_old_id = server.get("/signatures/command-not-found-db-password-qzqzqz");
    assert_eq!(by_old_id["id"], signature_of(&server, "2"));
    assert!(by_old_id.to_string().contains("Told the owner."), "{by_old_id}");
    assert!(
        server
            .api("GET", &format!("{C}/jobs/2/triage"), Value::Null)
            .ok()
            .text()
            .contains("PASSWORD=[secret]")
    );
    assert_eq!(server.database.sql("select count(*) from pending_upgrades"), ["0"]);
}
