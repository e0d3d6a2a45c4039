use serde_json::{Value, json};

use super::*;

fn history() -> Server {
    let server = Server::start();
    server.api("PATCH", C, json!({"time_zone": "Pacific/Auckland"})).ok();
    server.post_jobs([
        job("8", 1, json!({"log": ecc_error("n02")})),
        job("9", 2, json!({"log": NO_LIBRARY, "user": "u2", "nodes": "n[05-06]", "name": "=1+1"})),
        job("10", 3, json!({"state": "COMPLETED", "nodes": "n[02-09]", "partition": "gpu"})),
        job("11", 4, json!({"state": "TIMEOUT", "nodes": "n09", "partition": "gpu", "account": "sea"})),
        job("12", 5, json!({"log": ecc_error("n03"), "nodes": null})),
        job("13", 6, json!({"cluster": "c2", "state": "COMPLETED"})),
    ]);
    server
}

#[test]
fn each_filter_gives_the_same_jobs_on_the_page_and_in_the_api() {
    let server = history();
    let of_signature = format!("signature={}", signature_of(&server, "8"));
    for (query, jobs) in [
        ("user=&node=&domain=&failed=&from=", &["12", "11", "10", "9", "8"][..]),
        ("user=u2", &["9"]),
        ("name=%3D1%2B1", &["9"]),
        ("node=N03", &["12", "10", "8"]),
        ("node=n[05-09]", &["11", "10", "9"]),
        ("node=n99", &[]),
        ("node=n9", &["11", "10"]),
        ("partition=gpu", &["11", "10"]),
        ("partition=gpu&failed=true", &["11"]),
        ("account=sea", &["11"]),
        ("job=8,10.batch+13", &["10", "8"]),
        ("origin=n02", &["8"]),
        ("state=timeout", &["11"]),
        ("failed=false", &["10"]),
        ("failed=true&user=u1&node=n09", &["11"]),
        ("failed=true&state=timeout", &["11"]),
        ("failed=true&state=completed", &[]),
        ("failed=false&state=timeout", &[]),
        ("failed=false&state=completed", &["10"]),
        ("domain=node", &["12", "8"]),
        (&of_signature, &["12", "8"]),
        ("q=ecc+UNCORR", &["12", "8"]),
        ("q=libwave.so", &["9"]),
        ("q=libwave+ecc", &[]),
        ("q=%25'%5C", &[]),
        // Noon in UTC is the next day in Auckland.
        ("from=2019-03-03&to=2019-03-04", &["10", "9"]),
        ("from=2019-03-04T12:00:00Z&to=2019-03-05T12:00:00Z", &["11"]),
        ("sort=job_id", &["8", "9", "10", "11", "12"]),
        ("sort=-node_count", &["10", "8", "9", "11", "12"]),
        ("sort=-node_hours&failed=true", &["8", "9", "11", "12"]),
    ] {
        assert_eq!(
            each(&server.get(&format!("/jobs?cluster=c1&{query}"))["items"], "job_id"),
            jobs,
            "{query}"
        );
        assert_eq!(texts(&server.page(&format!("{C}/jobs?{query}")), "tbody th a"), jobs, "{query}");
    }
    let form = server.page("/jobs?state=timeout&domain=limit&cluster=c1");
    assert_eq!(texts(&form, "[selected]"), ["c1", "limit", "TIMEOUT"]);
    assert_eq!(each(&server.get("/jobs?state=COMPLETED")["items"], "cluster"), ["c2", "c1"]);

    // A later record changes the state of a run that has already failed.
    server.post_jobs([json!({"cluster": "c1", "job_id": "8", "state": "COMPLETED"})]);
    assert_eq!(each(&server.get("/jobs?failed=true&state=COMPLETED")["items"], "job_id"), ["8"]);
}

#[test]
fn the_jobs_of_a_node_are_paged_whole_across_years() {
    let server = Server::start();
    // A Monday at midnight, where one week's key gives way to the next.
    let newest: chrono::DateTime<chrono::Utc> = "2019-03-04T00:00:00Z".parse().unwrap();
    let hours_ago = [0, 1, 24, 25, 168, 169, 192, 1000, 1536, 5000, 12_288, 30_000];
    server.post_jobs(hours_ago.iter().flat_map(|&hours| {
        let end = newest - chrono::TimeDelta::hours(hours);
        [("", "n02"), ("_1", "n03")].map(|(task, node)| {
            let fields = json!({"nodes": node, "started_at": end, "ended_at": end, "log": ecc_error(node)});
            job(&format!("{}{task}", hours + 1), 1, fields)
        })
    }));
    for filter in ["node=n02", "origin=n02", "node=n02&q=ecc"] {
        let (mut found, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = server.get(&format!("/jobs?cluster=c1&{filter}&limit=2{cursor}"));
            found.extend(each(&page["items"], "job_id").into_iter().map(String::from));
            let Some(next) = page["next"].as_str() else { break };
            cursor = format!("&cursor={next}");
        }
        assert_eq!(found, hours_ago.map(|hours| (hours + 1).to_string()), "{filter}");
    }
}

#[test]
fn a_bad_filter_is_named() {
    let server = history();
    for (query, cause) in [
        ("from=yesterday", "`from`"),
        ("to=2019-03-04T12:00:00", "`to`"),
        ("state=broken", "NODE_FAIL"),
        ("node=n[1-", "`node`"),
        ("node=n[1-999999]", "--max-hosts"),
        ("sort=colour", "node_count"),
        ("cursor=31", "`cursor`"),
        ("job=%3Cb%3E", "`job`"),
        ("usr=u1", "no parameter \"usr\""),
        ("usr=", "no parameter \"usr\""),
    ] {
        let detail = server.api("GET", &format!("/jobs?{query}"), Value::Null).problem(422);
        assert!(detail.contains(cause), "{query}: {detail}");
    }
    for page in ["/jobs", "/signatures", "/clusters/c1/events", "/clusters/c1/map"] {
        let reply = server.send("GET", &format!("{page}?usr=u1"), &[], &[]);
        assert!(reply.status == 422 && reply.text().contains("no parameter"), "{page}");
    }
}

#[test]
fn an_export_gives_every_origin_and_the_cluster_s_time() {
    let server = history();
    let log: String = (10..22).map(|node| ecc_error(&format!("m{node}"))).collect();
    server.post_jobs([job("14", 7, json!({"nodes": "m[10-49]", "log": log}))]);
    let csv = server.send("GET", &format!("{C}/jobs?job=14&format=csv"), &[], &[]).ok().text();
    assert!(csv.contains(r#""m10,m11,m12,m13,m14,m15,m16,m17,m18,m19,m20,m21",12,"#), "{csv}");
    assert!(csv.contains(",2019-03-08T01:00:00+13:00,"), "{csv}");
}

#[test]
fn paging_meets_every_job_once_in_any_order() {
    let server = Server::start();
    let cluster = |id: u32| if id.is_multiple_of(3) { "c2" } else { "c1" };
    let record =
        |id: u32| job(&id.to_string(), 1 + id % 2, json!({"cluster": cluster(id), "log": NO_LIBRARY}));
    server.post_jobs((1..=11).map(record));
    for query in ["sort=-at", "sort=at", "sort=user", "sort=-job_id", "domain=setup", "q=libwave&sort=at"] {
        let (mut next, mut seen) = (Some(format!("/jobs?limit=3&{query}")), Vec::new());
        while let Some(path) = next {
            let page = server.page(&path);
            seen.extend(texts(&page, "tbody th a"));
            next = attributes(&page, "a[rel=next]", "href").pop();
        }
        assert_eq!(seen.len(), 11, "{query}");
        assert_eq!(seen, each(&server.get(&format!("/jobs?{query}"))["items"], "job_id"), "{query}");
    }
}

#[test]
fn a_page_says_when_it_sorts_only_the_newest_and_the_export_sorts_all() {
    let server = Server::start();
    let small = (2..=5002).map(
        |id| json!({"cluster": "c1", "job_id": id, "ended_at": "2019-03-02T00:00:00Z", "node_count": 1}),
    );
    server.post_jobs(small.chain([job("1", 1, json!({}))]));
    let page = server.page("/jobs?sort=-node_count");
    assert!(text(&page, ".notice").contains("newest 5,000"));
    assert!(texts(&server.page("/jobs?sort=-node_count&user=u1"), ".notice").is_empty());
    let csv = server.send("GET", "/jobs?sort=-node_count&format=csv", &[], &[]).ok().text();
    assert_eq!((csv.lines().count(), &csv.lines().nth(1).unwrap()[..5]), (5003, "c1,1,"));
}

#[test]
fn a_long_history_is_searched_to_its_start_and_counted_exactly() {
    let server = Server::start();
    let timeouts = (10..20_020).map(|id| job(&id.to_string(), 5, json!({"state": "TIMEOUT", "nodes": null})));
    let sought = [1, 7, 8, 9].map(|day| job(&day.to_string(), day, json!({"log": NO_LIBRARY})));
    server.post_jobs(timeouts.chain(sought));
    let first = server.page("/jobs?q=libwave&limit=2");
    let second = server.page(&attributes(&first, "a[rel=next]", "href")[0]);
    assert_eq!([first, second].map(|page| texts(&page, "tbody th a")), [["9", "8"], ["7", "1"]]);

    server.post_jobs([job("2", 2, json!({"log": NO_LIBRARY}))]);
    assert_eq!(server.get("/signatures?domain=setup")["items"][0]["job_count"], 5);
}

#[test]
fn the_export_keeps_the_filter_and_runs_no_formula() {
    let file = history().send("GET", &format!("{C}/jobs?user=u2&format=csv"), &[], &[]).ok().body;
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(&*file).deserialize().map(Result::unwrap).collect();
    let cells = ["job_id", "name", "domain", "node_hours_lost"].map(|column| &*rows[0][column]);
    assert_eq!((rows.len(), cells), (1, ["9", "'=1+1", "setup", "4.00"]));
}
