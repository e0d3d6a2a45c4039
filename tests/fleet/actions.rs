use super::*;

const FORM: &str = "/clusters/peak/events";

fn events(server: &Server) -> Vec<String> {
    let listed = server.get(FORM)["items"].take();
    let describe =
        |event: &Value| ["node", "kind", "at"].map(|field| event[field].as_str().unwrap()).join(" ");
    listed.as_array().unwrap().iter().map(describe).sorted().collect()
}

#[test]
fn a_hostlist_is_drained_at_a_past_time_of_the_cluster_s_zone() {
    let server = peak();
    server.api("PATCH", "/clusters/peak", json!({"time_zone": "Europe/Zurich"})).ok();
    let fields =
        [("nodes", " N007, n[007-008] "), ("kind", "drained"), ("date", "2024-03-20"), ("time", "14:05")];
    let next = follow(&server, &submit(&server, FORM, &fields));
    assert!(text(&next, ".notice").starts_with("Recorded for 2 nodes"));
    assert_eq!(events(&server), ["n007 drained 2024-03-20T13:05:00Z", "n008 drained 2024-03-20T13:05:00Z"]);
    assert_eq!(text(&server.page("/clusters/peak/nodes/n007"), "h1"), "n007 offender out of service");
}

fn drain(server: &Server, nodes: &str, agreed: &str) -> Reply {
    let fields = [("kind", "drained"), ("date", "2024-03-20"), ("time", "09:00")];
    submit(server, FORM, &[&fields[..], &[("nodes", nodes), ("agreed", agreed)]].concat())
}

#[test]
fn an_unknown_node_is_created_only_once_staff_agree_to_that_very_name() {
    let server = peak();
    let asked = Html::parse_document(&drain(&server, "n007,m007", "").ok().text());
    assert!(text(&asked, "[role=alert]").contains("never seen m007, so this creates 1 new node"));
    assert_eq!(attributes(&asked, "[name=agreed]", "value"), ["m007,n007"]);
    assert_eq!(drain(&server, "n007,m008", "m007,n007").status, 200);
    assert!(events(&server).is_empty());
    server.api("GET", "/clusters/peak/nodes/m007", Value::Null).problem(404);
    assert_eq!(drain(&server, "n007,m007", "m007,n007").status, 303);
    assert_eq!(events(&server), ["m007 drained 2024-03-20T09:00:00Z", "n007 drained 2024-03-20T09:00:00Z"]);
}

#[test]
fn nodes_that_are_not_what_was_typed_are_shown_first() {
    let server = Server::start();
    server.post_jobs([passed(1, 1, "nid[00030-00040],gpu1")]);
    for (typed, shown, nodes) in [
        ("nid0034", "nid0034 is taken for nid00034", "nid00034"),
        ("nid00031,[34-36]", "[34-36] is taken for nid[00034-00036]", "nid[00031,00034-00036]"),
        ("nid00034.gpu1", "nid00034.gpu1 is taken for nid00034", "nid00034"),
        ("77", "never seen nid00077", "nid00077"),
    ] {
        let asked = Html::parse_document(&drain(&server, typed, "").ok().text());
        assert!(text(&asked, "[role=alert]").contains(shown), "{}", text(&asked, "[role=alert]"));
        assert_eq!(attributes(&asked, "[name=nodes], [name=agreed]", "value"), [nodes, typed]);
    }
    assert!(events(&server).is_empty());
    assert_eq!(drain(&server, "nid0034", "nid00034").status, 303);
    assert_eq!(events(&server), ["nid00034 drained 2024-03-20T09:00:00Z"]);
}

#[test]
fn the_api_refuses_a_dot_between_two_nodes() {
    let server = peak();
    for path in [FORM, "/clusters/peak/nodes/n007.n008/events"] {
        let reply = server.api("POST", path, json!({"node": "n001,n007.n008", "kind": "drained"}));
        assert!(reply.problem(422).contains("dot between the nodes in n007.n008"));
    }
    assert!(events(&server).is_empty());
}

#[test]
fn an_action_on_a_hostlist_is_undone_in_one_step_and_spares_what_was_there() {
    let server = peak();
    drain(&server, "n[007-008]", "");
    let before = events(&server);
    let page = follow(&server, &drain(&server, "n[001-301]", ""));
    let undo = &attributes(&page, "[role=status] form", "action")[0];
    assert_eq!(submit(&with_role(&server, "viewer"), undo, &[]).status, 403);
    let page = follow(&server, &submit(&server, undo, &[]));
    assert_eq!(text(&page, "[role=status].notice"), "The event is deleted from 299 nodes.");
    assert_eq!(events(&server), before);

    // This adds nothing, so an undo could only take n008's drain with it.
    assert!(texts(&follow(&server, &drain(&server, "n007", "")), "[role=status] form").is_empty());

    assert_eq!(texts(&page, "#events form[action$=undo]"), ["Delete from all 2"; 2]);
    server.post(&attributes(&page, "#events form[action$=undo]", "action")[0], Value::Null);
    assert!(events(&server).is_empty());
}

#[test]
fn a_mistake_brings_the_form_back_as_it_was_typed() {
    let server = peak();
    for (nodes, date, cause) in [
        ("n[007", "", "bracket"),
        ("n007.n008", "", "put a comma"),
        ("n007", "2024-03-15", "give the time"),
        ("n007", "2999-01-01", "still to come"),
        ("n[1-999999]", "", "--max-hosts"),
    ] {
        let reply = submit(
            &server,
            FORM,
            &[("nodes", nodes), ("kind", "repaired"), ("date", date), ("note", "<b>new GPU")],
        );
        let page = Html::parse_document(&reply.text());
        assert_eq!(reply.status, 422);
        assert!(text(&page, "[role=alert]").contains(cause), "{}", text(&page, "[role=alert]"));
        assert_eq!(attributes(&page, "[name=nodes], option[selected]", "value"), [nodes, "repaired"]);
        assert_eq!(text(&page, "[name=note]"), "<b>new GPU");
    }
    assert!(events(&server).is_empty());
}

#[test]
fn only_staff_record_and_delete() {
    let server = peak();
    let (viewer, staff) = (with_role(&server, "viewer"), with_role(&server, "staff"));
    let repair = [("nodes", "n007"), ("kind", "repaired")];
    assert!(texts(&viewer.page("/clusters/peak/nodes/n007"), "#content form").is_empty());
    assert_eq!(submit(&viewer, FORM, &repair).status, 403);

    let page = follow(&staff, &submit(&staff, FORM, &repair));
    assert_eq!(text(&page, "h1"), "n007 clear");
    let delete = &attributes(&page, "#events form", "action")[0];
    assert_eq!(submit(&viewer, delete, &[]).status, 403);
    assert_eq!(text(&follow(&staff, &submit(&staff, delete, &[])), "h1"), "n007 offender");
}

#[test]
fn the_csv_holds_no_formula_and_no_secret() {
    let server = peak();
    submit(&server, FORM, &[("nodes", "n007"), ("kind", "note"), ("note", "=1+1, \"größer\"\r\nline two")]);
    let file = fetch(&server, "/clusters/peak/events?node=n007&format=csv").ok();
    let row = csv::Reader::from_reader(file.body.as_slice()).into_records().next().unwrap().unwrap();
    assert_eq!(&row[3], "'=1+1, \"größer\"\nline two");
    submit(&server, FORM, &[("nodes", "n008"), ("kind", "note"), ("note", "BMC password=hunter2222")]);
    let file = fetch(&server, "/clusters/peak/events?node=n008&format=csv").ok().text();
    assert!(file.contains("BMC password") && !file.contains("hunter2222"), "{file}");
}
