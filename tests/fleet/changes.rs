//! Recording a change, and finding it beside the error that began with it.

use super::*;

const PATH: &str = "/clusters/peak/changes";
const NO_LIBRARY: &str =
    "./solver: error while loading shared libraries: libm7.so: cannot open shared object file";

fn record(server: &Server, note: &str, at: &str, nodes: Option<&str>) -> Value {
    server.post(PATH, json!({"note": note, "at": format!("2024-03-{at}:00:00Z"), "nodes": nodes}))
}

fn notes(changes: &Value) -> Vec<&str> {
    changes.as_array().unwrap().iter().map(|change| change["note"].as_str().unwrap()).collect()
}

#[test]
fn a_change_is_recorded_once_listed_and_deleted() {
    let server = peak();
    let driver = record(&server, "Driver", "05T12", Some("N002, n001.example.org"));
    assert_eq!(driver["nodes"], "n[001-002]");
    assert_eq!(record(&server, " Driver ", "05T12", Some("n[001-002]")), driver);
    assert_eq!(record(&server, "Kernel", "06T12", None)["nodes"], Value::Null);
    let first = server.get(&format!("{PATH}?limit=1"));
    let rest = server.get(&format!("{PATH}?cursor={}", first["next"].as_str().unwrap()));
    assert_eq!([notes(&first["items"]), notes(&rest["items"])], [["Kernel"], ["Driver"]]);

    server.api("DELETE", &format!("{PATH}/{}", driver["id"]), Value::Null).ok();
    server.api("DELETE", &format!("{PATH}/{}", driver["id"]), Value::Null).problem(404);
    assert_eq!(
        server.database.sql("select summary from actions where summary like '%the change%' order by id"),
        [
            "recorded the change \"Driver\" on peak, to n[001-002]",
            "recorded the change \"Kernel\" on peak, to all nodes",
            "deleted the change \"Driver\" on peak, to n[001-002]"
        ]
    );
}

#[test]
fn a_slip_never_passes_for_the_whole_cluster() {
    let server = peak();
    for (change, cause) in [
        (json!({"note": "x", "nodes": ""}), "at least one node"),
        (json!({"note": "x", "hosts": "n001"}), "hosts"),
        (json!({"note": "x", "nodes": "n001.n002"}), "put a comma"),
        (json!({"note": "x", "nodes": "n[1-200001]"}), "--max-hosts"),
        (json!({"note": " "}), "say what was changed"),
        (json!({"note": "x".repeat(1001)}), "1000 characters"),
        (json!({"note": "x", "at": "2999-01-01T00:00:00Z"}), "still to come"),
    ] {
        let refusal = server.api("POST", PATH, change).problem(422);
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(server.get(PATH)["items"], json!([]));
}

#[test]
fn the_form_asks_before_it_records_unknown_nodes() {
    let server = peak();
    let form = [("note", "<b>BIOS</b>"), ("nodes", "n[399-401]"), ("date", "2024-03-05"), ("time", "12:00")];
    let asked = Html::parse_document(&submit(&server, PATH, &form).text());
    assert!(text(&asked, "[role=alert]").contains("never seen n401"));
    assert_eq!(server.get(PATH)["items"], json!([]));

    let page = follow(&server, &submit(&server, PATH, &[&form[..], &[("agreed", "n[399-401]")]].concat()));
    assert_eq!([text(&page, ".change .prose"), text(&page, ".change .id")], ["<b>BIOS</b>", "n[399-401]"]);
    assert_eq!(submit(&server, PATH, &[("note", "x"), ("date", "2024-03-05")]).status, 422);
    let page = follow(&server, &submit(&server, &attributes(&page, "#changes form", "action")[0], &[]));
    assert!(text(&page, "#changes").contains("No changes"));
}

#[test]
fn a_new_error_shows_its_last_good_run_and_what_changed_since() {
    let server = Server::start();
    let mut other_work = passed(21, 9, "n1");
    other_work["name"] = "mesher".into();
    // Ids that differ by 7 are of one user.
    server.post_jobs([
        passed(7, 2, "n1"),
        passed(14, 5, "n1"),
        other_work,
        passed(22, 9, "n1"),
        passed(42, 14, "n3"),
    ]);
    server.post_jobs([28, 35].map(|id| failed(id, id / 7 + 7, "n[1-2]", "n1", NO_LIBRARY)));
    for (note, at, nodes) in [
        ("Before", "04T12", None),
        ("During the good run", "05T09", None),
        ("Elsewhere", "07T12", Some("n3")),
        ("Here", "08T12", Some("n[2-3]")),
        ("After", "11T12", None),
    ] {
        record(&server, note, at, nodes);
    }
    let id = server.get("/clusters/peak/jobs/28")["diagnosis"]["signature"]["id"].take();
    let path = format!("/signatures/{}", id.as_str().unwrap());
    let onset = server.get(&path)["onsets"][0].take();
    assert_eq!([&onset["last_good_run"]["job_id"], &onset["first_bad_run"]["job_id"]], ["14", "28"]);
    assert_eq!(notes(&onset["changes"]), ["Here", "During the good run"]);
    let page = server.page(&path);
    assert_eq!(texts(&page, ".onset a.id"), ["28", "14"]);
    assert_eq!(texts(&page, ".onset .prose"), ["Here", "During the good run"]);

    server.post_jobs([failed(3, 10, "n3", "n3", NO_LIBRARY)]);
    let onset = server.get(&path)["onsets"][0].take();
    assert_eq!(onset["last_good_run"], Value::Null);
    assert_eq!(notes(&onset["changes"]), ["Here", "Elsewhere", "During the good run", "Before"]);
}
