//! A topology, from a file to a node's page and the assessment's input.

use serde_json::{Value, json};

use super::Site;

const CONF: &str = "SwitchName=leaf1 Nodes=n[1-2],store1\nSwitchName=leaf2 Nodes=N2.example.org,n3\n";
const JOBS: &str = "JobID|State|NodeList\n1|COMPLETED|n[1-3]\n";
const PATH: &str = "/clusters/tern/topology";

fn put(site: &Site, text: impl AsRef<[u8]>) -> crate::support::Reply {
    site.server.send("PUT", &format!("/api/v1{PATH}"), &[], text.as_ref())
}

#[test]
fn it_is_imported_before_the_nodes_are_known_and_creates_none() {
    let site = Site::new();
    site.write("fabric", CONF).write("jobs.txt", JOBS);
    site.import(&["fabric", "jobs.txt"]).check(
        true,
        &["as topology: 1", "Switches with nodes stored: 2"],
        &[],
    );
    assert_eq!(site.server.get(PATH)["items"][0], json!({"name": "leaf1", "nodes": "n[1-2],store1"}));
    assert_eq!(site.count("names"), 3);
    let switches = site.server.get("/clusters/tern/nodes/n2")["switches"].take();
    assert_eq!([&switches[0]["name"], &switches[1]["name"]], ["leaf1", "leaf2"]);
    let page = site.server.page("/clusters/tern/nodes/n3").html();
    assert!(page.contains(">leaf2</a>") && !page.contains("leaf1"));
}

#[test]
fn a_new_one_replaces_the_old_unless_it_is_bad() {
    let site = Site::new();
    assert_eq!(
        put(&site, CONF).ok().json(),
        json!({"switch_count": 2, "node_count": 4, "unnamed_adapter_count": 0})
    );
    site.write("bad.conf", "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n[2\n");
    site.import(&["bad.conf"]).check(false, &["Files that failed: 1"], &["bad.conf", "line 2"]);
    assert!(put(&site, "SwitchName=a Nodes=n[1-200001]").problem(422).contains("--max-hosts"));
    assert!(put(&site, "SwitchName=a Nodes=n1.n2").problem(422).contains("put a comma"));
    assert_eq!(site.count("switches"), 2);

    let utf16 = "\u{feff}BlockName=b1 Nodes=n[1-3]\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    put(&site, utf16.collect::<Vec<_>>()).ok();
    assert_eq!(site.server.get(PATH)["items"], json!([{"name": "b1", "nodes": "n[1-3]"}]));
    site.server.api("DELETE", PATH, Value::Null).ok();
    assert_eq!(site.count("switches"), 0);
}

#[test]
fn one_that_a_job_printed_is_only_its_log() {
    let site = Site::new();
    site.write("logs/88123/fabric.txt", CONF).write("logs/slurm-88124.out", CONF);
    site.import(&["logs"]).check(true, &["Logs stored: 2"], &[]);
    assert_eq!(site.count("switches"), 0);
}

#[test]
fn a_topology_or_a_change_has_the_cluster_assessed_again() {
    let site = Site::new();
    site.server.post_jobs([
        json!({"cluster": "tern", "job_id": "1", "nodes": "n1", "ended_at": "2025-03-01T00:00:00Z"}),
    ]);
    let computed_at = || site.server.get("/clusters/tern/overview")["window"]["computed_at"].take();
    let writes: [&dyn Fn() -> crate::support::Reply; 4] = [
        &|| put(&site, CONF),
        &|| site.server.api("DELETE", PATH, Value::Null),
        &|| site.server.api("POST", "/clusters/tern/changes", json!({"note": "New kernel"})),
        &|| site.server.api("DELETE", "/clusters/tern/changes/1", Value::Null),
    ];
    for write in writes {
        let before = computed_at();
        assert_eq!(computed_at(), before);
        write().ok();
        assert_ne!(computed_at(), before);
    }
}
