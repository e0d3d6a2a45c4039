use serde_json::json;

use super::*;

#[test]
fn the_page_shows_cause_origin_and_similar_jobs() {
    let server = Server::start();
    server.api("PATCH", C, json!({"size": 1000})).ok();
    let log = format!("{}{}", "step done\n".repeat(30), ecc_error("n02"));
    server.post_jobs([
        job("1", 1, json!({"log": log, "state": "COMPLETED", "exit_code": 0})),
        job("2", 3, json!({"log": ecc_error("n02"), "user": "u2"})),
        job("3", 4, json!({"log": NO_LIBRARY})),
    ]);
    let page = server.page(&format!("{C}/jobs/1"));
    assert_eq!(texts(&page, "#cause .line > :first-child"), ["27", "28", "29", "30", "31", "32"]);
    assert!(text(&page, "#cause .line.cause").contains("uncorrectable ECC"));
    assert!(attributes(&page, "#cause header a", "href")[0].ends_with("/logs/job.log?run=1&line=31#L31"));
    assert_eq!(attributes(&page, ".origins a", "href"), [format!("{C}/nodes/n02")]);
    let finding = &server.get(&format!("{C}/offenders"))["items"][0];
    assert_eq!(text(&page, ".origins .badge"), finding["verdict"]);
    assert_eq!(text(&page, ".origins .standing"), finding["reason"]);
    assert_eq!(texts(&page, "#verdict dt + dd"), ["COMPLETED", "Failed"]);
    assert!(text(&page, "#verdict .notice").contains("saw a success"));
    assert_eq!(texts(&page, "#similar tbody th a"), ["2"]);
}

#[test]
fn the_reply_cites_the_line_the_node_and_the_fix() {
    let server = Server::start();
    server.post_jobs([job("1", 1, json!({"log": ecc_error("n02")}))]);
    server
        .post(&format!("/signatures/{}/fixes", signature_of(&server, "1")), json!({"text": "Resubmit it."}));
    let reply = server.get(&format!("{C}/jobs/1/triage"))["reply"].as_str().unwrap().to_owned();
    for part in
        ["Your job 1 (wave) on c1 failed on 1 March 2019", "line 1 of job.log", "node n02", "Resubmit it."]
    {
        assert!(reply.contains(part), "{reply}");
    }
    let shown = text(&server.page(&format!("{C}/jobs/1")), "#reply");
    assert!(shown.split_whitespace().eq(reply.split_whitespace()));
}

#[test]
fn jobs_with_no_failure_no_log_or_several_runs_say_so() {
    let server = Server::start();
    server.post_jobs([
        job("25+1", 1, json!({"state": "NODE_FAIL", "no_log_reason": "it wrote to /dev/null"})),
        job("25+1", 2, json!({"state": "COMPLETED"})),
    ]);
    let newest = server.page(&format!("{C}/jobs/25%2B1"));
    assert!(text(&newest, ".empty").contains("Nothing shows a failure"));
    assert_eq!(texts(&newest, "#runs .state"), ["COMPLETED", "NODE_FAIL"]);
    let earlier = server.page(&attributes(&newest, "#runs a", "href")[1]);
    assert!(text(&earlier, "#content > .notice").contains("earlier run"));
    assert!(text(&earlier, "#logs").contains("/dev/null"));
    assert_eq!(text(&earlier, "#origin .headline"), "Unknown");
    assert_eq!(server.send("GET", &format!("{C}/jobs/26"), &[], &[]).status, 404);
}

#[test]
fn an_expired_log_leaves_its_cause() {
    let server = Server::start();
    server.post_jobs([job("1", 1, json!({"log": NO_LIBRARY}))]);
    server.database.sql("update logs set expired = true; delete from log_chunks");
    let page = server.page(&format!("{C}/jobs/1"));
    assert!(text(&page, "pre.cause").contains("libwave.so.2") && text(&page, "#logs").contains("retention"));
    assert_eq!(server.send("GET", &format!("{C}/jobs/1/logs/job.log"), &[], &[]).status, 410);
}

#[test]
fn staff_correct_a_diagnosis_and_withdraw_that() {
    let server = Server::start();
    server.post_jobs([job("1", 1, json!({"log": ecc_error("n02")}))]);
    let path = format!("{C}/jobs/1/correction");
    let typed = [("origin", "n77"), ("note", "from the BMC"), ("shown_at", "/clusters/c1/jobs/1")];
    let refused = submit(&server, &path, &typed);
    let page = Html::parse_document(&refused.text());
    assert!(refused.status == 422 && text(&page, "[role=alert]").contains("n77"));
    assert_eq!(attributes(&page, "[name=note]", "value"), ["from the BMC"]);

    let page =
        follow(&server, &submit(&server, &path, &[("origin", "n03"), ("domain", "network"), ("note", "")]));
    assert_eq!([text(&page, ".origins a"), text(&page, "#cause .domain")], ["n03", "network"]);
    assert!(text(&page, "#blame .notice").starts_with("admin token corrected the origin and the domain"));
    let page = follow(&server, &submit(&server, &path, &[("no_origin", "true")]));
    assert_eq!(text(&page, "#origin .headline"), "Unknown");
    let page = follow(&server, &submit(&server, &format!("{path}/withdraw"), &[]));
    assert_eq!([text(&page, ".origins a"), text(&page, "#cause .domain")], ["n02", "node"]);
}

#[test]
fn a_secret_in_the_cause_leaves_in_no_reply_or_export() {
    let server = Server::start();
    let log = exception("main", "PermissionError: refused with password=opensesame");
    server.post_jobs([job("1", 1, json!({"log": log}))]);
    let export = |path| server.send("GET", path, &[], &[]).ok().text();
    let reply = server.get(&format!("{C}/jobs/1/triage"))["reply"].to_string();
    for sent in [reply, export("/jobs?format=csv"), export("/signatures?format=csv")] {
        assert!(sent.contains("Permission") && !sent.contains("opensesame"), "{sent}");
    }
}
