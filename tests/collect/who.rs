//! Who drained or cancelled, and whether a job had started, from Slurm's records to the pages.

use serde_json::json;

use super::site::{Site, succeeded};
use crate::support::Server;

fn import(server: &Server, text: &str) {
    let site = Site::new();
    succeeded(server.command().args(["import", "--cluster", "c1"]).arg(site.write("records.txt", text)));
}

fn page_text(server: &Server, path: &str) -> String {
    server.page(path).root_element().text().collect()
}

#[test]
fn a_cancel_says_who_and_whether_the_job_had_started() {
    let server = Server::start();
    import(
        &server,
        "JobID|State|ExitCode|Start|End|NodeList\n\
         7|CANCELLED by 1000|0:0|1710414000|1710414000|None assigned\n\
         8|CANCELLED by 0|0:0|None|1710414000|None assigned\n\
         9|CANCELLED by 0|0:15|1710414000|1710414000|n1\n\
         10|CANCELLED|0:0|Unknown|1710414000|\n",
    );
    for (id, who, never_started) in
        [(7, Some("1000"), true), (8, Some("root"), true), (9, Some("root"), false), (10, None, false)]
    {
        let job = server.get(&format!("/clusters/c1/jobs/{id}"));
        assert_eq!(json!([job["cancelled_by"], job["never_started"]]), json!([who, never_started]), "{id}");
        let cause = job["diagnosis"]["cause"]["text"].as_str().unwrap();
        assert_eq!(cause.contains("before the job had started"), never_started, "{cause}");
    }
    let page = page_text(&server, "/clusters/c1/jobs/7");
    assert!(page.contains("Cancelled byuid 1000") && page.contains("StartedNever"), "{page}");
    assert!(page_text(&server, "/clusters/c1/jobs/9").contains("exit code 143 (SIGTERM"));
}

#[test]
fn an_imported_uid_does_not_replace_a_name() {
    let server = Server::start();
    server.post_jobs([json!({"cluster": "c1", "job_id": "7", "state": "CANCELLED", "cancelled_by": "u1"})]);
    import(&server, "JobID|State\n7|CANCELLED by 1000\n");
    assert_eq!(server.get("/clusters/c1/jobs/7")["cancelled_by"], "u1");
}

#[test]
fn a_drain_says_who() {
    let server = Server::start();
    server.post(
        "/clusters/c1/nodes/n1/events",
        json!({"kind": "drained", "at": "2024-03-14T11:00:00Z", "note": "fan"}),
    );
    import(
        &server,
        "NodeName|TimeStart|TimeEnd|State|Reason|User\nn1|1710414000|Unknown|DRAIN|fan|ana(1000)\n",
    );
    import(&server, "n2|drained|bo|1710414000|fan\n");
    for (node, who) in [("n1", "ana"), ("n2", "bo")] {
        let events = server.get(&format!("/clusters/c1/nodes/{node}/events"))["items"].clone();
        assert_eq!(json!([events[0]["done_by"], events[1]]), json!([who, null]));
    }
    assert!(page_text(&server, "/clusters/c1/events").contains("Done by ana"));
}
