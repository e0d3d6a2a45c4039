//! Signatures, jobs, logs and pasted text, through their pages and their twins in the API.

mod arrays;
mod blame;
mod compare;
mod diagnose;
pub mod html;
mod job;
mod jobs;
mod log;
mod secrets;
mod signatures;

use scraper::{Html, Selector};
use serde_json::{Value, json};

use self::html::{attributes, follow, submit, text, texts};
use crate::support::{Client, Reply, Server};

const C: &str = "/clusters/c1";
const NO_LIBRARY: &str =
    "./wave: error while loading shared libraries: libwave.so.2: cannot open shared object file\n";
const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn ecc_error(node: &str) -> String {
    format!(
        "{node}: RuntimeError: CUDA error: uncorrectable ECC error encountered\nsrun: error: {node}: task 0: Exited with exit code 1\n"
    )
}

fn exception(place: &str, message: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/opt/app/{place}.py\", line 12, in step\n    go()\n{message}\n"
    )
}

/// A job of `c1` that ended on this day of March 2019, with these fields as well.
fn job(id: &str, day: u32, fields: Value) -> Value {
    let mut record = json!({
        "cluster": "c1", "job_id": id, "user": "u1", "name": "wave", "nodes": "n[01-04]", "state": "FAILED",
        "started_at": format!("2019-03-{day:02}T10:00:00Z"), "ended_at": format!("2019-03-{day:02}T12:00:00Z"),
    });
    record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    record
}

fn signature_of(server: &Server, job: &str) -> String {
    server.get(&format!("{C}/jobs/{job}"))["diagnosis"]["signature"]["id"].as_str().unwrap().to_owned()
}

fn viewer(server: &Server) -> Client {
    server.client(server.post("/tokens", json!({"name": "reader", "role": "viewer"}))["token"].as_str())
}

/// One string field of each item.
fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

#[test]
fn markup_stays_text_on_every_page() {
    let server = Server::start();
    let log = exception("main", &format!("ValueError: {MARKUP}"));
    let fields = json!({"user": MARKUP, "name": MARKUP, "partition": MARKUP, "log": log});
    server.post_jobs([job("1", 1, fields.clone()), job("2", 2, fields)]);
    let signature = format!("/signatures/{}", signature_of(&server, "1"));
    server.api("PATCH", &signature, json!({"title": MARKUP})).ok();
    server.post(&format!("{signature}/notes"), json!({"text": MARKUP}));
    server
        .post(&format!("{signature}/fixes"), json!({"text": format!("</textarea>{MARKUP}"), "user": MARKUP}));
    server.api("PUT", &format!("{C}/jobs/1/correction"), json!({"domain": "setup", "note": MARKUP})).ok();

    let paths = [
        "/signatures",
        &signature,
        "/jobs",
        "/jobs?q=%22%3E%3Cimg+src%3Dx+onerror%3Dalert(1)%3E",
        "/compare?run=1&run=2",
        "/clusters/c1/jobs/1",
        "/clusters/c1/jobs/1/logs/job.log",
        "/clusters/c1/jobs/1/logs/job.log?q=%3Cimg",
    ];
    let pasted = submit(&server, "/diagnose", &[("text", &format!("</textarea>{MARKUP}\n{log}"))]).ok();
    for page in paths.map(|path| server.page(path)).into_iter().chain([Html::parse_document(&pasted.text())])
    {
        let title = text(&page, "title");
        assert!(texts(&page, "[onerror]").is_empty(), "{title}");
        assert!(text(&page, "#content").contains(MARKUP), "{title}");
    }
}

#[test]
fn a_viewer_reads_but_neither_writes_nor_opens_logs() {
    let server = Server::start();
    let log = format!("secret start\n{}{NO_LIBRARY}", "step\n".repeat(20));
    server.post_jobs([job("1", 1, json!({"log": log}))]);
    let (viewer, signature) = (viewer(&server), format!("/signatures/{}", signature_of(&server, "1")));

    let page = viewer.page(&format!("{C}/jobs/1"));
    assert!(text(&page, ".log .cause").contains("libwave.so.2"));
    assert!(!page.html().contains("secret start"));
    assert!(attributes(&page, "#content a", "href").iter().all(|link| !link.contains("/logs/")));
    for page in [page, viewer.page(&signature)] {
        assert!(texts(&page, "#content form[method=post]").is_empty());
    }

    let log = format!("{C}/jobs/1/logs/job.log");
    for path in [format!("/api/v1{log}/lines"), format!("/api/v1{log}/search?q=secret"), log] {
        assert_eq!(viewer.send("GET", &path, &[], &[]).status, 403, "{path}");
    }
    let fields = [("text", "x"), ("into", "x")];
    for (path, fields) in [
        (signature.clone(), &[("muted", "true")][..]),
        (format!("{signature}/notes"), &fields),
        (format!("{signature}/merge"), &fields),
        (format!("{signature}/unmerge"), &fields),
        (format!("{signature}/fixes"), &fields[..1]),
        (format!("{signature}/fixes/1"), &fields[..1]),
        (format!("{signature}/fixes/1/remove"), &fields),
        (format!("{C}/jobs/1/correction"), &fields),
        (format!("{C}/jobs/1/correction/withdraw"), &fields),
        ("/diagnose/save".into(), &fields),
        ("/diagnose/file/save".into(), &fields),
    ] {
        assert_eq!(submit(&viewer, &path, fields).status, 403, "{path}");
    }
    for (method, path, body) in [
        ("PATCH", "", json!({"muted": true})),
        ("POST", "/notes", json!({"text": "x"})),
        ("POST", "/merge", json!({"into": "x"})),
        ("DELETE", "/merge", Value::Null),
        ("POST", "/fixes", json!({"text": "x"})),
        ("PUT", "/fixes/1", json!({"text": "x"})),
        ("DELETE", "/fixes/1", Value::Null),
    ] {
        viewer.api(method, &format!("{signature}{path}"), body).problem(403);
    }
}

#[test]
fn links_and_forms_keep_to_a_sub_path() {
    let server = Server::start_with(&["--public-url", "https://example.org/rapsheet"]);
    server.post_jobs(["1", "2"].map(|id| job(id, 1, json!({"log": ecc_error("n02")}))));
    let signature = format!("/signatures/{}", signature_of(&server, "1"));
    let (job, log) = (format!("{C}/jobs/1"), format!("{C}/jobs/1/logs/job.log"));
    for path in ["/signatures", &signature, "/jobs", &job, &log, "/compare?run=1&run=2", "/diagnose"] {
        let page = server.page(&format!("/rapsheet{path}"));
        for name in ["href", "src", "action", "formaction", "data-file-action"] {
            let mut targets = attributes(&page, "*", name);
            targets.retain(|target| !target.starts_with("/rapsheet/") && !target.starts_with(['#', '?']));
            assert!(targets.is_empty(), "{path}: {targets:?}");
        }
    }
    let reply = submit(&server, &format!("/rapsheet{signature}"), &[("muted", "true")]);
    assert_eq!(reply.header("location"), format!("/rapsheet{signature}"));
}
