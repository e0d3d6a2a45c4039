//! One blame for each failed run, wherever it shows. How runs come to be revised is tested with the findings.

use itertools::Itertools;

use super::*;

const REASON: &str = "Jobs of 6 users failed on n02 in seconds.";
const WEEK: &str = "/clusters/c1/reports/2019-W10";

/// Jobs 1 to 3 lack a library, 4 meets a hardware error, 5 is cancelled, 6 says nothing and 7 runs out of
/// time, each after 8 node-hours. A job of years later leaves them all outside the assessed window.
fn site() -> Server {
    let server = Server::start();
    let later = json!({"state": "COMPLETED", "started_at": "2023-01-01T10:00:00Z", "ended_at": "2023-01-01T12:00:00Z"});
    server.post_jobs([
        job("1", 4, json!({"log": NO_LIBRARY})),
        job("2", 5, json!({"log": NO_LIBRARY})),
        job("3", 7, json!({"log": NO_LIBRARY})),
        job("4", 6, json!({"log": ecc_error("n04")})),
        job("5", 8, json!({"state": "CANCELLED"})),
        job("6", 9, json!({"exit_code": 1})),
        job("7", 10, json!({"state": "TIMEOUT"})),
        job("8", 1, later),
    ]);
    server.get(&format!("{C}/offenders"));
    server
}

/// As the worker does once other runs have explained these.
fn revise(server: &Server, jobs: &str) {
    server.database.sql(&format!(
        "insert into revised_blames (run_id, cluster_id, at, blame, reason)
         select id, cluster_id, at, 'system', '{REASON}' from runs where job_id::int in ({jobs})"
    ));
}

fn blame_of(server: &Server, job: &str) -> Value {
    server.get(&format!("{C}/jobs/{job}"))["blame"].take()
}

fn listed(server: &Server, query: &str) -> Vec<String> {
    each(&server.get(&format!("/jobs?{query}"))["items"], "job_id").into_iter().map_into().collect()
}

fn reply(server: &Server, job: &str) -> String {
    server.get(&format!("{C}/jobs/{job}/triage"))["reply"].as_str().unwrap().into()
}

fn overrule(server: &Server, job: &str, correction: Value) -> Value {
    server.api("PUT", &format!("{C}/jobs/{job}/correction"), correction).ok().json()
}

#[test]
fn a_run_starts_with_the_blame_of_its_log() {
    let server = site();
    let blames = ["1", "4", "5", "6", "7", "8"].map(|job| blame_of(&server, job));
    assert_eq!(json!(blames), json!(["user", "system", "nobody", "unknown", "user", null]));
    for item in &server.get("/jobs?failed=true")["items"].as_array().unwrap()[..] {
        let job = server.get(&format!("{C}/jobs/{}", item["job_id"].as_str().unwrap()));
        assert_eq!(
            [&item["failure"]["blame"], &item["failure"]["blame_reason"]],
            [&job["blame"], &job["blame_reason"]]
        );
    }
    assert!(reply(&server, "6").contains("We cannot tell"));
    assert!(server.api("GET", "/jobs?blame=me", Value::Null).problem(400).contains("blame"));
}

#[test]
fn a_revision_moves_a_run_in_every_list() {
    let server = site();
    // The last can only be the job's own doing, so its row is left over from an earlier diagnosis.
    revise(&server, "1, 3, 4, 7");
    assert_eq!(listed(&server, "blame=system"), ["3", "4", "1"]);
    assert_eq!(listed(&server, "blame=user"), ["7", "2"]);
    for query in ["domain=setup", "q=libwave", "user=u1&name=wave&domain=setup", "node=n01&domain=setup"] {
        assert_eq!(listed(&server, &format!("blame=system&{query}")), ["3", "1"], "{query}");
    }
    assert_eq!(listed(&server, "blame=system&sort=job_id&from=2019-03-05"), ["3", "4"]);
    let first = server.get("/jobs?blame=system&limit=2");
    assert_eq!(first["items"][0]["failure"]["blame_reason"], REASON);
    assert_eq!(listed(&server, &format!("blame=system&cursor={}", first["next"].as_str().unwrap())), ["1"]);

    assert_eq!(texts(&server.page(&format!("{C}/jobs?blame=system")), "tbody .blame-system").len(), 3);
    let csv = server.send("GET", "/jobs?format=csv&blame=system", &[], &[]).ok().text();
    assert_eq!(csv.lines().filter(|line| line.contains(&format!(",system,{REASON},"))).count(), 3, "{csv}");
}

#[test]
fn no_revision_makes_a_completed_run_the_systems() {
    let server = site();
    revise(&server, "1, 3, 4");
    server
        .post_jobs([job("1", 4, json!({"state": "COMPLETED"})), job("4", 6, json!({"state": "COMPLETED"}))]);
    assert_eq!(listed(&server, "blame=system"), ["3"]);
    assert_eq!(listed(&server, "blame=unknown"), ["6", "4", "1"]);
    assert_eq!(listed(&server, "blame=user"), ["7", "2"]);
    let totals = server.get(WEEK)["totals"].take();
    assert_eq!(json!([totals["system"]["failure_count"], totals["unknown"]["failure_count"]]), json!([1, 3]));
    assert_eq!(each(&server.get(&format!("{C}/credits/runs"))["items"], "job_id"), ["3"]);

    server
        .post(&format!("/signatures/{}/fixes", signature_of(&server, "1")), json!({"text": "Load wave/2."}));
    let reply = reply(&server, "1");
    assert!(reply.contains("but the job completed") && !reply.contains(REASON), "{reply}");
    assert!(reply.contains("\n\nIf its results are incomplete") && !reply.contains("wave/2"), "{reply}");
}

#[test]
fn a_victim_is_told_so_and_gets_no_advice_on_their_set_up() {
    let server = site();
    revise(&server, "1");
    server
        .post(&format!("/signatures/{}/fixes", signature_of(&server, "1")), json!({"text": "Load wave/2."}));
    let (victim, culprit) = (reply(&server, "1"), reply(&server, "2"));
    assert!(victim.contains(REASON) && victim.ends_with("You can submit it again as it is.\n"), "{victim}");
    assert!(victim.contains("It was our machine") && !culprit.contains("our machine"), "{culprit}");
    assert!(culprit.contains("Load wave/2."), "{culprit}");

    let [victim, culprit] = ["1", "2"].map(|job| server.page(&format!("{C}/jobs/{job}")));
    assert_eq!(attributes(&victim, ".with-aside section", "id")[0], "blame");
    assert_eq!([text(&victim, "#blame .badge"), text(&victim, "#blame .reason")], ["system", REASON]);
    assert_eq!([victim, culprit].map(|page| text(&page, "#cause").contains("Advice")), [false, true]);
}

#[test]
fn the_report_counts_by_blame_and_links_to_the_runs_that_it_counts() {
    let server = site();
    revise(&server, "1, 3, 4");
    overrule(&server, "3", json!({"blame": "unknown"}));
    let report = server.get(WEEK);
    for (part, blame, runs) in
        [("system", "system", 2), ("users", "user", 2), ("nobody", "nobody", 1), ("unknown", "unknown", 2)]
    {
        assert_eq!(
            report["totals"][part],
            json!({"failure_count": runs, "node_hours_lost": 8.0 * f64::from(runs)})
        );
        let (_, query) = report["blame_urls"][blame].as_str().unwrap().split_once('?').unwrap();
        assert_eq!(listed(&server, query).len(), runs as usize, "{blame}");
    }
    assert!(
        report["summary"][1].as_str().unwrap().starts_with("The system caused 2 failures and 16 of the 56")
    );
    for format in ["html", "md"] {
        let file = server.api("GET", &format!("{WEEK}?format={format}"), Value::Null).ok().text();
        assert!(file.contains("/jobs?blame=system&"), "{format}");
    }
    for (format, anonymous) in itertools::iproduct!(["csv", "json"], [false, true]) {
        let file = server
            .api("GET", &format!("{WEEK}?format={format}&anonymous={anonymous}"), Value::Null)
            .ok()
            .text();
        assert_eq!(file.contains(REASON), !anonymous, "{format}");
    }
}

#[test]
fn the_overview_counts_by_blame_and_links_to_the_runs_that_it_counts() {
    let server = site();
    // Too late for the others to be assessed, and early enough for the longest overview to hold them.
    server.api("DELETE", &format!("{C}/jobs/8"), Value::Null).ok();
    server.post_jobs([job(
        "9",
        1,
        json!({"state": "COMPLETED", "started_at": null, "ended_at": "2019-08-20T12:00:00Z"}),
    )]);
    server.get(&format!("{C}/offenders"));
    revise(&server, "1, 2");
    let activity = server.get(&format!("{C}/overview?days=180"))["activity"].take();
    assert_eq!(
        activity["blames"][0],
        json!({"blame": "system", "failure_count": 3, "node_hours_lost": 24.0})
    );
    assert_eq!([&activity["node_hours_lost_to_system"], &activity["node_hours_lost"]], [24.0, 56.0]);

    let page = server.page(&format!("{C}?days=180"));
    assert_eq!(texts(&page, "#blames a"), ["3 jobs", "2 jobs", "1 job", "1 job"]);
    let runs = server.page(&attributes(&page, "#blames a", "href")[0]);
    assert_eq!(texts(&runs, "tbody th a"), ["4", "2", "1"]);
}

#[test]
fn staff_overrule_a_blame_for_good_until_they_withdraw_that() {
    let server = site();
    revise(&server, "1");
    let overruled = overrule(&server, "1", json!({"blame": "user", "note": "She said so"}));
    assert_eq!([&overruled["blame"], &overruled["correction"]["blame"]], ["user", "user"]);
    assert!(overruled["blame_reason"].as_str().unwrap().starts_with("Staff"));
    server.put_log(&format!("{C}/jobs/1/logs/more"), "one more log\n").ok();
    crate::access::stdout_of(server.command().arg("reanalyze"));
    assert_eq!(blame_of(&server, "1"), "user");
    assert_eq!(listed(&server, "blame=system"), ["4"]);
    assert_eq!(
        server.api("DELETE", &format!("{C}/jobs/1/correction"), Value::Null).ok().json()["blame"],
        "system"
    );

    assert_eq!(overrule(&server, "2", json!({"domain": "storage"}))["blame"], "system");
    let page = follow(&server, &submit(&server, &format!("{C}/jobs/4/correction"), &[("blame", "nobody")]));
    assert_eq!(text(&page, "#blame .badge"), "nobody");
    assert!(text(&page, "#blame .notice").contains("corrected the blame"));
}

#[test]
fn a_read_waits_for_the_assessment_only_if_that_may_change_its_blame() {
    let server = site();
    overrule(&server, "2", json!({"blame": "user"}));
    server.get(&format!("{C}/offenders"));
    // From now on no assessment can be stored, so a read that needs a new one fails.
    server.database.sql("alter table assessments add check (false) not valid");
    server.post_jobs([job("9", 11, json!({"log": NO_LIBRARY}))]);
    for (path, status) in [
        ("/clusters/c1/jobs/9", 500),
        ("/clusters/c1/jobs/9?max_age=3600", 200),
        ("/clusters/c1/jobs/2", 200),
        ("/clusters/c1/jobs/7", 200),
        ("/clusters/c1/jobs/8", 200),
        ("/jobs", 500),
        ("/jobs?max_age=3600", 200),
        ("/jobs?domain=limit", 200),
        ("/jobs?blame=system&user=nobody", 500),
    ] {
        assert_eq!(server.api("GET", path, Value::Null).status, status, "{path}");
    }
    assert_eq!(text(&server.page(&format!("{C}/jobs/9")), "#blame .badge"), "user");
    assert_eq!(texts(&server.page("/jobs?blame=system"), "tbody th a"), ["4"]);
}
