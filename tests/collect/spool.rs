use serde_json::json;

use super::site::{CRASH, Site, stored_log};
use crate::support::Server;

const ENDING: &str = r#"{"ended_at":"2026-03-02T10:00:00.099672464Z",
    "record":{"cluster":"c1","job_id":"7","user":"u1","nodes":"n1","ended_at":"2026-03-02T10:00:00Z","exit_code":1},
    "launch":{"uid":null,"gid":null,"name":{"Unix":[]},"work_dir":{"Unix":[47,119]},"stdout":null,"stderr":null,
              "batch_host":null,"interactive":false,"restart_count":0,"sluid":null}}"#;
const RUN: &str = r#"{"run":{"record":{"cluster":"c1","job_id":"8","nodes":"n[1-2]","state":"FAILED"},
    "logs":[{"name":"slurm-8.out","modified_at":"2026-03-02T10:00:00Z","cut":false}]}}"#;
const EVENTS: &str = r#"{"events":{"cluster":"c1",
    "events":[{"node":"n1","kind":"drained","at":"2026-03-02T10:00:00Z","note":"fan"}]}}"#;

#[test]
fn a_spool_of_the_first_release_is_delivered() {
    let (site, server) = (Site::new(), Server::start());
    site.write("spool/incoming/1772445600099672-7", ENDING);
    site.write("spool/outbox/1772445600099673-8/parcel.json", RUN);
    site.write("spool/outbox/1772445600099673-8/0.zst", zstd::encode_all(CRASH.as_bytes(), 0).unwrap());
    site.write("spool/outbox/1772445600099674-events/parcel.json", EVENTS);
    site.collect(&server, &[]);

    let job = server.get("/clusters/c1/jobs/7");
    assert_eq!(json!([job["state"], job["user"]]), json!(["FAILED", "u1"]));
    assert_eq!(stored_log(&server, "8", "slurm-8.out").as_deref(), Some(CRASH));
    assert_eq!(server.get("/clusters/c1/nodes/n1/events")["items"][0]["note"], "fan");
}
