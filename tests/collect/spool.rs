use serde_json::json;
use walkdir::WalkDir;

use super::site::{CRASH, Site, stored_log};
use crate::operations::fixture;
use crate::support::Server;

/// The first release wrote such parcels only when Slurm's commands answered.
const EVENTS: &str = r#"{"events":{"cluster":"c1",
    "events":[{"node":"n1","kind":"drained","at":"2026-03-02T10:00:00Z","note":"fan"}]}}"#;

#[test]
fn a_spool_of_the_first_release_is_delivered() {
    let (site, server) = (Site::new(), Server::start());
    for entry in WalkDir::new(fixture("spool")).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(fixture("")).unwrap();
            site.write(name.to_str().unwrap(), std::fs::read(entry.path()).unwrap());
        }
    }
    site.write("spool/outbox/1772445600099674-events/parcel.json", EVENTS);
    site.collect(&server, &[]);

    let job = server.get("/clusters/c1/jobs/7");
    assert_eq!(json!([job["state"], job["user"]]), json!(["FAILED", "u1"]));
    assert_eq!(stored_log(&server, "8", "slurm-8.out").as_deref(), Some(CRASH));
    assert_eq!(server.get("/clusters/c1/nodes/n1/events")["items"][0]["note"], "fan");
}
