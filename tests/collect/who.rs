//! Who drained or cancelled, and whether a job had started, from Slurm's records to the pages.

use serde_json::json;

use super::site::{Site, succeeded};
use crate::support::Server;

fn import(server: &Server, text: &str) {
    let site = Site::new();
    succeeded(server.command().args(["import", "--cluster", "c1"]).arg(site.write("records.txt", text)));
}

fn page_text(server: &Server, path: &str) -> String {
    server.page(path).root_element().text().collect()
}

#[test]
fn a_drain_says_who() {
    let server = Server::start();
    server.post(
        "/clusters/c1/nodes/n1/events",
        json!({"kind": "drained", "at": "2024-03-14T11:00:00Z", "note": "fan"}),
    );
    import(
        &server,
        "NodeName|TimeStart|TimeEnd|State|Reason|User\nn1|1710414000|Unknown|DRAIN|fan|ana(1000)\n",
    );
    import(&server, "n2|drained|bo|1710414000|fan\n");
    for (node, who) in [("n1", "ana"), ("n2", "bo")] {
        let events = server.get(&format!("/clusters/c1/nodes/{node}/events"))["items"].clone();
        assert_eq!(json!([events[0]["done_by"], events[1]]), json!([who, null]));
    }
    assert!(page_text(&server, "/clusters/c1/events").contains("Done by ana"));
}
