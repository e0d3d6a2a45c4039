//! An owner sees their own runs, and no word of anyone else's. `tests/access/roles.rs` tries every route.

use super::*;
use crate::triage::html::texts;

/// Whatever belongs to another user, or is among staff, holds this.
const PRIVATE: &str = "hush";

fn status(client: &Client, path: &str) -> u16 {
    client.send("GET", path, &[], &[]).status
}

/// All that the owner of this job can read of it, through the API and on pages.
fn everything(client: &Client, job: &str) -> String {
    let of_job = format!("{C}/jobs/{job}");
    let calls = ["/jobs".into(), of_job.clone(), format!("{of_job}/why"), format!("{C}/why")];
    let pages = ["/".into(), "/jobs".into(), C.into(), format!("{C}/jobs"), of_job];
    let paths = calls.map(|path| format!("/api/v1{path}")).into_iter().chain(pages);
    paths.map(|path: String| client.send("GET", &path, &[], &[]).ok().text()).collect()
}

fn listed(client: &Client, query: &str) -> Value {
    let jobs = client.get(&format!("/jobs?{query}"));
    jobs["items"].as_array().unwrap().iter().map(|job| job["job_id"].clone()).collect()
}

#[test]
fn lists_and_searches_hold_only_ones_own_jobs() {
    let server = Server::start();
    server.post_jobs([
        job("1", "u1", 9, json!({"log": TYPO})),
        job("2", "hush", 8, json!({"log": TYPO})),
        job("3", "hush", 7, json!({"log": exception("ValueError: hush")})),
        job("4", "U1", 6, json!({"log": TYPO})),
        job("5", "u1", 5, json!({"user": null, "log": TYPO})),
        job("6", "u1", 4, json!({"state": "COMPLETED"})),
    ]);
    let u1 = owner(&server, "u1");
    let signature = |job| signature_path(&server, job).replace("/signatures/", "signature=");
    for (query, expected) in [
        ("", json!(["6", "1"])),
        ("user=u1&cluster=c1&sort=job_id", json!(["1", "6"])),
        ("user=hush", json!([])),
        ("job=1,2,3", json!(["1"])),
        ("q=syntax", json!(["1"])),
        ("q=hush", json!([])),
        ("node=n01&blame=user", json!(["1"])),
        (&signature("2"), json!(["1"])),
        (&signature("3"), json!([])),
        ("signature=nobody-has-met-this", json!([])),
    ] {
        assert_eq!(listed(&u1, query), expected, "{query}");
    }
    u1.api("GET", "/jobs?cluster=c1&finding=n01", Value::Null).problem(403);
    assert_eq!(u1.get("/jobs?limit=2")["next"], Value::Null);
    assert_eq!(texts(&u1.page("/"), "h1, nav[aria-label=Main] a"), ["My jobs", "My jobs"]);
    assert_eq!(texts(&u1.page("/jobs?user=hush"), "tbody th"), ["6", "1"]);
    assert_eq!(texts(&u1.page("/jobs?q=syntax"), "tbody th"), ["1"]);
    assert_eq!(["1", "2", "9"].map(|id| status(&u1, &format!("/jobs?q={id}"))), [303, 200, 200]);
    assert_omits(&everything(&u1, "1"), &[PRIVATE]);
}

#[test]
fn another_users_job_is_like_one_that_does_not_exist() {
    let server = Server::start();
    server.post_jobs([job("1", "u1", 9, json!({"log": TYPO})), job("2", "hush", 8, json!({"log": TYPO}))]);
    let (u1, their_run) = (owner(&server, "u1"), server.get(&format!("{C}/jobs/2"))["run_id"].clone());
    let log = "/logs/job.log";
    let calls = ["", "/why", log, &format!("{log}/lines"), &format!("{log}/search?q=done")].map(String::from);
    let paths = calls.map(|rest| format!("/api/v1{C}/jobs/ID{rest}")).into_iter();
    for path in paths.chain(["", log].map(|rest| format!("{C}/jobs/ID{rest}"))) {
        assert_eq!(status(&u1, &path.replace("ID", "1")), 200, "{path}");
        let [theirs, missing] = ["2", "3"].map(|id| u1.send("GET", &path.replace("ID", id), &[], &[]));
        assert_eq!((theirs.status, theirs.text().replace("Job 2", "Job 3")), (404, missing.text()), "{path}");
        let separator = if path.contains('?') { '&' } else { '?' };
        for id in ["1", "2"] {
            assert_eq!(status(&u1, &format!("{}{separator}run={their_run}", path.replace("ID", id))), 404);
        }
    }
    assert_eq!(u1.api("GET", &format!("{C}/jobs/1{log}"), Value::Null).text(), TYPO);
}

#[test]
fn an_id_that_was_used_again_shows_each_user_their_own_run() {
    let server = Server::start();
    server.post_jobs([
        job("1", "u1", 90_000, json!({"log": TYPO})),
        job("1", "hush", 5, json!({"nodes": "hush1", "log": exception("ValueError: hush")})),
        job("1_1", "hush", 1, json!({})),
    ]);
    let u1 = owner(&server, "u1");
    let seen = u1.get(&format!("{C}/jobs/1/why"));
    assert_eq!(json!([seen["user"], seen["run_count"], seen["part_count"]]), json!(["u1", 1, 0]));
    assert_eq!(u1.api("GET", &format!("{C}/jobs/1/logs/job.log"), Value::Null).text(), TYPO);
    assert_omits(&everything(&u1, "1"), &[PRIVATE]);
}

#[test]
fn a_merge_a_title_or_a_note_brings_no_words_of_others() {
    let server = Server::start();
    server.post_jobs([
        job("1", "u1", 9, json!({"log": exception("ValueError: no mesh"), "cancelled_by": "hush"})),
        job("2", "hush", 8, json!({"log": exception("ModuleNotFoundError: No module named 'hush'")})),
    ]);
    let (mine, theirs) = (signature_path(&server, "1"), signature_path(&server, "2"));
    server.post(&format!("{mine}/merge"), json!({"into": theirs.strip_prefix("/signatures/")}));
    server.post(&format!("{theirs}/notes"), json!({"text": "hush"}));
    server.post(&format!("{theirs}/fixes"), json!({"text": "Load mesh/2."}));
    server.post(&format!("{theirs}/fixes"), json!({"text": "hush", "user": "hush"}));
    let staff = server.post("/tokens", json!({"name": "hush", "role": "staff"}));
    let correction = json!({"origin": ["n01"], "note": "hush"});
    server.client(staff["token"].as_str()).api("PUT", &format!("{C}/jobs/1/correction"), correction).ok();
    assert_says(&server.get(&format!("{C}/jobs/1"))["diagnosis"]["signature"].to_string(), &[PRIVATE]);

    let seen = everything(&owner(&server, "u1"), "1");
    assert_says(&seen, &["no mesh", "Load mesh/2."]);
    assert_omits(&seen, &[PRIVATE]);
    server.api("PATCH", &theirs, json!({"title": "hush"})).ok();
    assert_omits(&everything(&owner(&server, "u1"), "1"), &[PRIVATE]);
}

#[test]
fn a_nodes_line_is_told_without_the_process_that_it_names() {
    let server = Server::start();
    let failed = job("1", "u1", 5, json!({"exit_code": 1}));
    let line = format!(
        "{} n02 kernel: NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=hush, GPU has fallen off the bus.\n",
        failed["ended_at"].as_str().unwrap()
    );
    server.send("POST", &format!("/api/v1{C}/node-logs"), &[], line.as_bytes()).ok();
    server.post_jobs([failed]);
    assert_says(&server.get(&format!("{C}/jobs/1"))["diagnosis"]["cause"].to_string(), &[PRIVATE]);
    let reply = server.get(&format!("{C}/jobs/1/triage"))["reply"].to_string();
    for text in [everything(&owner(&server, "u1"), "1"), reply] {
        assert_says(&text, &["Xid 79", "0000:3b:00"]);
        assert_omits(&text, &[PRIVATE]);
    }
    // Nor can it be spelled out by searching.
    assert_eq!(listed(&server, "q=hus"), json!(["1"]));
    assert_eq!(listed(&owner(&server, "u1"), "q=hus"), json!([]));
}

#[test]
fn a_ticket_that_staff_saved_is_not_the_owners_to_read() {
    let server = Server::start();
    server.post_jobs([job("1", "u1", 5, json!({"log": format!("hush wrote:\n{TYPO}")}))]);
    server.database.sql("update logs set pasted = true");
    let u1 = owner(&server, "u1");
    let seen = everything(&u1, "1");
    assert_says(&seen, &["unexpected token"]);
    assert_omits(&seen, &[PRIVATE]);
    for path in ["/api/v1", ""].map(|root| format!("{root}{C}/jobs/1/logs/job.log")) {
        assert_eq!((status(&u1, &path), status(&server, &path)), (403, 200));
    }
}

#[test]
fn a_blame_that_rests_on_other_users_jobs_names_none_of_them() {
    let server = Server::start();
    let missing =
        "./solver: error while loading shared libraries: libfftw3.so.3: cannot open shared object file\n";
    let jobs = (0..240).map(|number: i64| {
        let (node, user) = (number % 8, number / 8 % 6);
        let outcome = if node == 2 { ("FAILED", Some(missing)) } else { ("COMPLETED", None) };
        let (id, user, name) = match user {
            0 => (number.to_string(), "u1".into(), "wave".into()),
            _ => (format!("77{number:04}77"), format!("hush{user}"), format!("hush-code{user}")),
        };
        let fields =
            json!({"nodes": format!("n0{node}"), "name": name, "state": outcome.0, "log": outcome.1});
        job(&id, &user, 600 - 2 * number, fields)
    });
    server.post_jobs(jobs);
    let u1 = owner(&server, "u1");
    let answer = u1.get(&format!("{C}/jobs/2/why"));
    assert_eq!(answer["blame"], "system");
    assert_says(answer["blame_reason"].as_str().unwrap(), &["n02"]);
    assert_omits(answer["text"].as_str().unwrap(), &["LD_LIBRARY_PATH"]);
    assert_omits(&everything(&u1, "2"), &[PRIVATE, "77001077"]);
}

#[test]
fn an_account_reads_the_jobs_of_its_name_on_the_cluster() {
    let server = Server::start();
    server.post_jobs([job("1", "u1", 9, json!({})), job("2", "u2", 8, json!({}))]);
    let password = "correct-horse-battery";
    server.post("/users", json!({"name": "u1", "role": "owner", "password": password}));
    let (anyone, form) = (server.client(None), format!("name=u1&password={password}"));
    let kind = [("Content-Type", "application/x-www-form-urlencoded")];
    let signed_in = anyone.send("POST", "/sign-in", &kind, form.as_bytes());
    let cookie = [("Cookie", signed_in.header("set-cookie").split(';').next().unwrap())];
    let only_job = || {
        let jobs = anyone.send("GET", "/api/v1/jobs", &cookie, &[]).ok().json();
        let [job] = &jobs["items"].as_array().unwrap()[..] else { panic!("{jobs}") };
        job["job_id"].clone()
    };
    assert_eq!(only_job(), "1");
    anyone.send("GET", "/account", &cookie, &[]).ok();
    server.api("PATCH", "/users/u1", json!({"cluster_user": "u2"})).ok();
    assert_eq!(only_job(), "2");
}
