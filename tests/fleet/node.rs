use super::*;
use crate::support::ndjson;

fn job_ids(failures: &Value) -> Vec<&str> {
    failures.as_array().unwrap().iter().map(|failure| failure["job_id"].as_str().unwrap()).collect()
}

#[test]
fn what_arose_on_a_node_stands_apart_from_what_it_took_part_in() {
    let server = peak();
    let all_five = ["2015", "2012", "2009", "2006", "2003"];
    let (bad, bystander) = (server.get("/clusters/peak/nodes/n007"), server.get("/clusters/peak/nodes/n006"));
    assert_eq!((job_ids(&bad["failures"]), job_ids(&bad["took_part"])), (all_five.into(), vec![]));
    assert_eq!(
        (job_ids(&bystander["failures"]), job_ids(&bystander["took_part"])),
        (vec![], all_five.into())
    );
    assert_eq!(bystander["jobs_by_day"][5], json!({"day": "2024-03-15", "jobs": 2, "took_part": 1}));

    let page = server.page("/clusters/peak/nodes/n007");
    assert_eq!(text(&page, "h1"), "n007 offender");
    assert_eq!(texts(&page, "#failures a.id"), all_five);
    assert_eq!(texts(&page, "#failures pre"), [ECC; 5]);
    assert_eq!(texts(&page, "#neighbours a"), ["n005", "n006", "n008", "n009"]);
    let page = server.page("/clusters/peak/nodes/n006");
    assert_eq!(texts(&page, "#took-part a.id"), all_five);
    assert!(text(&page, "#standing").starts_with("No failure arose here"));
}

#[test]
fn any_alias_answers_until_it_is_undone() {
    let server = peak();
    server
        .post_ndjson("/clusters/peak/aliases", &ndjson([json!({"node": "n007", "aliases": ["gpu-a"]})]))
        .ok();
    let page = server.page("/clusters/peak/nodes/GPU-A");
    assert_eq!(text(&page, "h1 .id"), "n007");
    let undo = &attributes(&page, "#about form", "action")[0];
    assert_eq!(submit(&with_role(&server, "viewer"), undo, &[]).status, 403);
    assert_eq!(submit(&server, undo, &[]).header("location"), "/clusters/peak/nodes/n007");
    assert_eq!(server.get("/clusters/peak/nodes/n007")["aliases"], json!([]));
    assert_eq!(server.get("/clusters/peak/nodes/gpu-a")["failure_count"], 0);
}

#[test]
fn the_vendor_ticket_holds_the_evidence_and_no_people() {
    let server = peak();
    let own_fault = "slurmstepd: error: Detected 1 oom_kill event in StepId=7002.0.";
    server.post_jobs([
        failed(7001, 17, "n[005-008]", "n007", &format!("{ECC} at /home/u1/secret/halo.cu:31")),
        failed(7002, 19, "n[005-008]", "n007", own_fault),
    ]);
    let note = "Serial 0324; u3 says so in ~u3/notes.txt\nBMC password=hunter2222";
    server.post(
        "/clusters/peak/nodes/n007/events",
        json!({"kind": "drained", "at": "2024-03-20T12:00:00Z", "note": note}),
    );

    let ticket = fetch(&server, "/api/v1/clusters/peak/nodes/n007/ticket").ok().text();
    for expected in [
        "Node:      n007\n",
        "  2024-03-17 10:00:00 UTC, job 7001\n    Uncorrectable GPU memory error",
        "  2024-03-20 12:00 UTC, drained\n",
        "On its peers, for as much work:",
    ] {
        assert!(ticket.contains(expected), "{expected:?} in\n{ticket}");
    }
    assert!(
        ["u1", "u3", "/secret", "hunter2222", "7002"].iter().all(|word| !ticket.contains(word)),
        "{ticket}"
    );
    assert_eq!(
        text(&server.page("/clusters/peak/nodes/n007"), "#ticket"),
        ticket.split_whitespace().join(" ")
    );
}

#[test]
fn the_page_says_when_a_drain_did_not_stop_the_failure() {
    let server = Server::start();
    let crash = |id: u32, day: u32| {
        json!({"cluster": "peak", "job_id": id.to_string(), "user": "u1", "state": "FAILED",
               "ended_at": format!("2024-03-{day:02}T10:00:00Z"),
               "log": "CUDA error: an illegal memory access was encountered\n"})
    };
    server.post_jobs([crash(1, 4), crash(2, 12)]);
    server.post("/clusters/peak/nodes/n9/events", json!({"kind": "drained", "at": "2024-03-04T12:00:00Z"}));
    assert!(text(&server.page("/clusters/peak/nodes/n9"), "#standing .notice").contains("did not stop it"));
    assert_eq!(texts(&server.page("/clusters/peak"), "#failed-drains a"), ["2"]);
}
