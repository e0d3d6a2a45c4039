use super::*;

const TYPO: &str = "/clusters/peak/nodes/m007";

fn delete_from_page(server: &Server, path: &str) -> Html {
    follow(server, &submit(server, &attributes(&server.page(path), "#delete", "action")[0], &[]))
}

#[test]
fn a_mistyped_node_is_deleted_from_its_page_and_comes_back_when_it_is_named() {
    let server = peak();
    let drain = || server.post(&format!("{TYPO}/events"), json!({"kind": "drained"}));
    drain();
    assert_eq!(text(&delete_from_page(&server, TYPO), ".notice"), "The node m007 is deleted.");
    server.api("GET", TYPO, Value::Null).problem(404);
    assert_eq!(server.get("/clusters/peak/events")["items"], json!([]));
    assert_eq!(server.get("/clusters/peak/nodes?limit=1000")["items"].as_array().unwrap().len(), 400);

    drain();
    assert_eq!(server.get(TYPO)["event_count"], 1);
    server.api("DELETE", TYPO, Value::Null).ok();
    let mut unallocated = failed(4000, 19, "", "m007", ECC);
    unallocated["nodes"] = Value::Null;
    server.post_jobs([unallocated]);
    assert_eq!(server.get(TYPO)["failures"][0]["job_id"], "4000");
}

#[test]
fn a_node_that_jobs_name_stays() {
    let server = peak();
    assert!(texts(&server.page("/clusters/peak/nodes/n200"), "#delete").is_empty());
    let refusal = server.api("DELETE", "/clusters/peak/nodes/n200", Value::Null).problem(409);
    assert_eq!(refusal, "jobs name n200: correct or delete those first");
}

#[test]
fn an_admin_deletes_a_job_from_its_page() {
    let (server, path) = (peak(), "/clusters/peak/jobs/3001");
    assert!(texts(&with_role(&server, "staff").page(path), "#delete").is_empty());
    assert_eq!(text(&delete_from_page(&server, path), ".notice"), "The job 3001 is deleted.");
    server.api("GET", path, Value::Null).problem(404);
}

#[test]
fn a_misspelt_run_deletes_nothing() {
    let server = peak();
    server.api("DELETE", "/clusters/peak/jobs/3001?rnu=1", Value::Null).problem(422);
    assert_eq!(server.get("/clusters/peak/jobs/3001")["state"], "FAILED");
}
