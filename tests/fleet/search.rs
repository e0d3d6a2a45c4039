use super::*;
use crate::support::ndjson;

fn address(typed: &str) -> String {
    format!("/search?q={}", url::form_urlencoded::byte_serialize(typed.as_bytes()).join(""))
}

fn leads_to(server: &Server, address: &str) -> String {
    fetch(server, address).header("location").split("?run=").next().unwrap().to_owned()
}

#[test]
fn what_names_one_thing_leads_straight_to_it() {
    let server = peak();
    server.post_jobs([
        json!({"cluster": "peak", "job_id": "32", "job_alias": "19_2", "nodes": "nid03939"}),
        json!({"cluster": "peak", "job_id": "25+1"}),
    ]);
    server
        .post_ndjson("/clusters/peak/aliases", &ndjson([json!({"node": "n007", "aliases": ["gpu-a"]})]))
        .ok();
    for (forms, target) in [
        (
            &["2003", " 2003.4 ", "2003.pbs.example.org", "job2003", "JobId=2003", "slurm-2003.out", "#2003"]
                [..],
            "jobs/2003",
        ),
        (&["19_2", "19[2].server"], "jobs/32"),
        (&["25+1"], "jobs/25%2B1"),
        (&["n007", "N007.example.org", "gpu-a", "node n007", "n007:", "n[007]", "n7", "N0007"], "nodes/n007"),
        (&["3939"], "nodes/nid03939"),
        (&["u3", "user u3"], "jobs?user=u3"),
    ] {
        for typed in forms {
            assert_eq!(leads_to(&server, &address(typed)), format!("/clusters/peak/{target}"), "{typed}");
        }
    }
}

#[test]
fn an_id_on_two_clusters_means_the_reader_s_own_or_else_is_listed() {
    let server = peak();
    server.post_jobs([json!({"cluster": "vale", "job_id": "2003"})]);
    assert_eq!(leads_to(&server, "/search?q=2003&cluster=vale"), "/clusters/vale/jobs/2003");
    assert_eq!(leads_to(&server, "/search?q=2006&cluster=vale"), "/clusters/peak/jobs/2006");
    assert_eq!(texts(&server.page("/search?q=2003"), "#jobs th + td"), ["peak", "vale"]);
}

#[test]
fn an_array_s_id_lists_its_tasks() {
    let server = Server::start();
    let jobs = [("19_1", None), ("33", Some("19_2")), ("190", None), ("191_1", None)];
    server.post_jobs(jobs.map(|(id, alias)| json!({"cluster": "peak", "job_id": id, "job_alias": alias})));
    assert_eq!(texts(&server.page("/search?q=19"), "#jobs tbody th"), ["19_1", "33"]);
}

#[test]
fn a_hostlist_lists_its_nodes_worst_first() {
    let server = peak();
    let page = server.page(&address("n[006-007,101,999]"));
    assert_eq!(texts(&page, ".nodes tbody th"), ["n007", "n101", "n006"]);
    assert!(text(&page, ".nodes p").contains("does not know 1 other name"));
    assert!(server.api("GET", &address("n[1-999999]"), Value::Null).problem(422).contains("--max-hosts"));
}

#[test]
fn a_pasted_list_gives_its_jobs_or_nodes_to_sort_and_export() {
    let server = peak();
    for typed in ["2003 2006 999", "2003,2006", "jobs 2003, 2006 and 999.", "slurm-2003.out\nslurm-2006.out"]
    {
        let page = server.page(&address(typed));
        assert_eq!(texts(&page, "#jobs tbody th"), ["2003", "2006"], "{typed}");
        let list = server.page(&attributes(&page, "#jobs .actions a", "href")[0]);
        assert_eq!(texts(&list, "tbody th a"), ["2006", "2003"], "{typed}");
    }
    for typed in ["n006 n7 n999", "n006\r\nn007\r\n", "nodes n006, n007."] {
        assert_eq!(texts(&server.page(&address(typed)), ".nodes tbody th"), ["n007", "n006"], "{typed}");
    }
    let page = server.page(&format!("{}&sort=-name", address("n[001-300]")));
    assert_eq!(texts(&page, ".nodes tbody th")[..2], ["n300", "n299"]);
    let export = fetch(&server, &attributes(&page, ".nodes [download]", "href")[0]).ok().text();
    assert_eq!(export.lines().count(), 301);
}

#[test]
fn a_place_or_a_switch_gives_its_nodes() {
    let server = peak();
    let placed = [("n001", "b1"), ("n002", "b1"), ("n003", "b2")]
        .map(|(node, blade)| json!({"node": node, "blade": blade, "chassis": "ch1", "cabinet": "Rack 04"}));
    server.post_ndjson("/clusters/peak/aliases", &ndjson(placed)).ok();
    server.put_log("/clusters/peak/topology", "SwitchName=leaf9 Nodes=n[010-011]\n").ok();
    for (typed, nodes) in [
        ("b1", "n001 n002"),
        ("chassis CH1", "n001 n002 n003"),
        ("rack 4", "n001 n002 n003"),
        ("leaf9", "n010 n011"),
    ] {
        assert_eq!(texts(&server.page(&address(typed)), ".nodes tbody th").join(" "), nodes, "{typed}");
    }
}

#[test]
fn words_find_a_signature_by_its_title_and_an_event_by_its_note() {
    let server = peak();
    let id = server.get("/clusters/peak/jobs/3001")["diagnosis"]["signature"]["id"].take();
    server
        .api(
            "PATCH",
            &format!("/signatures/{}", id.as_str().unwrap()),
            json!({"title": "The Friday gremlin"}),
        )
        .ok();
    assert_eq!(texts(&server.page(&address("friday gremlin")), "#signatures li a"), ["The Friday gremlin"]);

    for (node, note) in [("n079", "Xid 48"), ("n200", "NVRM: Xid (PCI:0000:3b:00): 79, fell off the bus")] {
        server.post(&format!("/clusters/peak/nodes/{node}/events"), json!({"kind": "note", "note": note}));
    }
    let page = server.page(&address("Xid 79"));
    assert_eq!(texts(&page, ".noted li a"), ["n200"]);
    let list = server.page(&attributes(&page, ".noted header a", "href")[0]);
    assert_eq!(texts(&list, ".events > li > strong"), ["n200"]);
}

#[test]
fn anything_else_is_looked_for_in_errors() {
    let server = peak();
    assert_eq!(texts(&server.page(&address("uncorrectable ecc")), "#errors a.id")[..2], ["3001", "2015"]);
    assert_eq!(server.get(&address(ECC))["errors"].as_array().unwrap().len(), 6);
    for typed in ["", "n007 is on fire", "%' \\ & | ! ( <b>", &"long ".repeat(900)] {
        assert_eq!(text(&server.page(&address(typed)), ".empty h2"), "Nothing matches", "{typed}");
    }
}

#[test]
fn it_says_which_ids_it_lacks_and_offers_a_word_as_a_jobs_name() {
    let server = peak();
    assert_eq!(text(&server.page(&address("2003, 9999999")), "#unknown"), "Not on record: 9999999");
    server.post_jobs([json!({"cluster": "peak", "job_id": "77", "name": "wavesolver"})]);
    let link = attributes(&server.page(&address("wavesolver")), "#also a", "href").remove(0);
    assert_eq!(texts(&server.page(&link), "tbody th"), ["77"]);
}
