use serde_json::{Value, json};

use super::{ecc_on, record};
use crate::support::{ADMIN_TOKEN, Server};

#[test]
fn metrics_count_uploads_and_offenders() {
    let server = Server::start();
    for day in 1..=4 {
        let path = format!("/clusters/c/jobs/{day}/logs/out?ended_at=2026-03-0{day}T00:00:00Z&user=u{day}");
        server.put_log(&path, ecc_on("n1")).ok();
    }
    server.api("POST", "/jobs", json!({})).problem(422);

    assert_eq!(server.metric(r#"rapsheet_uploads_total{kind="log",status="200"}"#), 4.0);
    assert_eq!(server.metric(r#"rapsheet_uploads_total{kind="records",status="422"}"#), 1.0);
    assert_eq!(
        server.metric(r#"rapsheet_request_duration_seconds_count{method="POST",route="/api/v1/jobs"}"#),
        1.0
    );
    assert_eq!(server.metric(r#"rapsheet_offenders{cluster="c",verdict="offender"}"#), 1.0);
    assert!(server.metric(r#"rapsheet_last_upload_timestamp_seconds{cluster="c"}"#) > 1.7e9);
    assert_eq!(server.metric("rapsheet_failed_deliveries"), 0.0);
    server.client(None).send("GET", "/metrics", &[], &[]).problem(401);
}

#[test]
fn the_log_is_json_on_request_and_holds_no_token() {
    let server = Server::spawn(&["--log-json", "--log-level", "debug"]);
    server.post("/jobs?secret=in-the-query", record("1", json!({})));
    server.client(Some("a-wrong-token")).api("POST", "/jobs", json!({})).problem(401);
    crate::support::eventually("the refusal is logged", || server.process.log().contains("refused"));

    let log = server.process.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["path"] == "/api/v1/jobs" && line["status"] == 401));
    assert!(![ADMIN_TOKEN, "a-wrong-token", "in-the-query"].iter().any(|secret| log.contains(secret)));
}
