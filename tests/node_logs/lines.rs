use super::*;
use crate::support::Server;

fn storm(seconds: std::ops::Range<i64>) -> String {
    seconds
        .map(|second| kernel("n1", second, OFF_BUS) + &kernel("n1", second, "usb 1-1: new device"))
        .collect()
}

#[test]
fn a_storm_is_one_event_with_its_count_however_it_is_cut_and_resent() {
    let server = Server::start();
    assert_eq!(upload(&server, &storm(0..100))["stored"], 100);
    for seconds in [0..100, 1000..1100, 40..60] {
        upload(&server, &storm(seconds));
    }
    assert_eq!(stored(&server, &["count"]), json!([[100], [100]]));
    upload(&server, &storm(100..1000));
    upload(&server, &storm(0..1100));
    assert_eq!(stored(&server, &["count", "first_at", "last_at"]), json!([[1100, at(0), at(1099)]]));
    assert_eq!(
        table(&server.get("/clusters/c1/events")["items"], &["kind", "at", "note"]),
        json!([["fault", at(0), OFF_BUS]])
    );
}

#[test]
fn servers_that_get_one_storm_at_once_store_it_once() {
    let server = Server::start();
    std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(|| upload(&server, &storm(0..50))))));
    assert_eq!((stored(&server, &["count"]), faults(&server)), (json!([[50]]), json!([["n1"]])));
}

#[test]
fn all_gpus_of_a_node_are_one_witness_and_a_deleted_event_stays_deleted() {
    let server = Server::start();
    let log = ["3b", "5e", "9b"].map(|bus| kernel("n1", 0, &OFF_BUS.replace("3b", bus))).concat();
    upload(&server, &log);
    assert_eq!((stored(&server, &["count"]), faults(&server)), (json!([[1], [1], [1]]), json!([["n1"]])));
    let event = &server.get("/clusters/c1/events")["items"][0]["id"];
    server.api("DELETE", &format!("/clusters/c1/events/{event}"), Value::Null).ok();
    upload(&server, &log);
    assert_eq!(faults(&server), json!([]));
}

#[test]
fn a_fault_under_another_tag_is_shown_and_counts_for_nothing() {
    let server = Server::start();
    for day in 0..12 {
        let time = stamp(at(-86_400 * day));
        let forged =
            ["alice:", "kernel[77]:", "a b:"].map(|tag| format!("{time} n1 {tag} {OFF_BUS}\n")).concat();
        upload(
            &server,
            &format!(
                "{forged}<12>{time} n1 kernel: {OFF_BUS}\n{time} n1 alice[7]: Health check failed:  x\n"
            ),
        );
        server.post_jobs([silent(day as u32, "n[1-4]", 30 - 86_400 * day)]);
    }
    assert_eq!((faults(&server), verdict(&server, 0)), (json!([]), "job-failed unknown".into()));
    assert_eq!(server.send("GET", "/api/v1/clusters/c1/exclude", &[], &[]).text().trim(), "");
    assert_holds(&text(&server.page("/clusters/c1/jobs/0"), "#node-lines"), &["writer not proven", OFF_BUS]);
}

#[test]
fn a_bare_kernel_tag_is_proven_once_the_sender_vouches_for_it() {
    let (server, log) = (Server::start(), format!("{} n1 kernel: {OFF_BUS}\n", stamp(at(0))));
    assert_eq!(upload(&server, &log)["unproven_faults"], 1);
    assert_eq!(server.database.sql("select count(*) from node_events where unproven"), ["1"]);
    try_upload(&server, "trust_kernel_tag=true", &log).ok();
    assert_eq!(server.database.sql("select count(*) from node_events where unproven"), ["0"]);
    assert_eq!(
        (faults(&server), stored(&server, &["trusted", "count"])),
        (json!([["n1"]]), json!([[true, 1]]))
    );
}

#[test]
fn a_link_that_is_down_as_a_node_starts_is_no_fault() {
    let (server, down) = (Server::start(), "mlx5_core 0000:41:00.1 ib1: Link down");
    upload(&server, &kernel("n1", 0, "Linux version 6.1.0 (gcc 12)"));
    upload(&server, &[kernel("n1", 40, down), kernel("n2", 40, down), kernel("n1", 7200, down)].concat());
    upload(
        &server,
        &(plain("n2", 0, "Linux version 6.1.0 (gcc 12)") + &plain("n3", 0, "Linux version 6.1.0 (gcc 12)")),
    );
    upload(&server, &plain("n3", 40, down));
    assert_eq!(
        table(&server.get("/clusters/c1/events")["items"], &["node", "at"]),
        json!([["n1", at(7200)], ["n2", at(40)]])
    );
}

#[test]
fn dmesg_needs_its_node_and_its_time_is_said_to_be_unknown() {
    let (server, log) = (Server::start(), format!("[ 81.5] {OFF_BUS}\n"));
    let detail = try_upload(&server, "", &(kernel("n2", 0, BAD_MEMORY) + &log)).problem(422);
    assert_eq!(detail, "1 stored, 1 refused; line 2: the line names no node: give `node`");
    for _ in 0..2 {
        assert_eq!(try_upload(&server, "node=n1", &log).ok().json()["undated"], 1);
    }
    assert_eq!(stored(&server, &["node", "first_at", "count"]), json!([["n1", null, 1], ["n2", at(0), 1]]));
    assert_eq!(faults(&server), json!([["n2"]]));
    assert_holds(&text(&server.page("/clusters/c1/nodes/n1"), "#node-lines"), &["time unknown"]);
    assert_holds(&try_upload(&server, "", "__CURSOR=s=1\n").problem(422), &["journalctl -o json"]);
    assert_holds(&try_upload(&server, "as_of=9999-01-01T00:00:00Z", &log).problem(422), &["as_of"]);
}

#[test]
fn times_without_a_zone_are_the_clusters_and_text_stays_text() {
    let server = Server::start();
    upload(&server, "");
    server.api("PATCH", "/clusters/c1", json!({"time_zone": "Asia/Tokyo"})).ok();
    let time = at(9 * 3600).format("%b %e %T");
    upload(
        &server,
        &format!("<4>{time} n1 kernel: {OFF_BUS} <script>x</script>\0 password=hunter2hunter2\n"),
    );
    assert_eq!(stored(&server, &["first_at"]), json!([[at(0)]]));
    let page = server.page("/clusters/c1/nodes/n1");
    assert_holds(&text(&page, "#node-lines pre"), &["<script>x</script>", "[secret]"]);
    assert_holds(&text(&page, "#timeline"), &["Its own log"]);
}

#[test]
fn lines_are_listed_by_node_and_class_a_page_at_a_time_and_go_with_their_cluster() {
    let server = Server::start();
    let warning = "INFO: task a:7 blocked for more than 120 seconds.";
    upload(
        &server,
        &[kernel("n1", 0, OFF_BUS), kernel("N1.example.org", 5, warning), kernel("n2", 9, OFF_BUS)].concat(),
    );
    let first = server.get("/clusters/c1/node-logs?node=n1&limit=1");
    let second =
        server.get(&format!("/clusters/c1/node-logs?node=n1&cursor={}", first["next"].as_str().unwrap()));
    assert_eq!(
        [table(&first["items"], &["class"]), table(&second["items"], &["class"])],
        [json!([["warning"]]), json!([["fault"]])]
    );
    assert_eq!(server.get("/clusters/c1/node-logs?class=fault")["items"].as_array().unwrap().len(), 2);
    server.api("DELETE", "/clusters/c1", Value::Null).ok();
    assert_eq!(server.database.sql("select count(*) from node_lines"), ["0"]);
}
