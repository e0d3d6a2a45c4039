//! Slurm lower-cases a cluster's name, and people do not.

use serde_json::json;

use super::site::{FAILED, Site, succeeded};
use crate::support::Server;

#[test]
fn a_cluster_is_one_in_any_case() {
    let (site, server) = (Site::new(), Server::start());
    server.api("PATCH", "/clusters/Alps", json!({"size": 40})).ok();
    let token = server.post("/tokens", json!({"role": "upload", "cluster": "Alps"}))["token"].clone();
    site.end_job("7", &[FAILED, ("SLURM_CLUSTER_NAME", "alps")]);
    succeeded(site.collector(&server).arg("--once").env("RAPSHEET_TOKEN", token.as_str().unwrap()));
    server.client(token.as_str()).post("/clusters/ALPS/nodes/n1/events", json!({"kind": "fault"}));

    let clusters = server.get("/clusters")["items"].clone();
    assert_eq!(json!([clusters[0]["name"], clusters[0]["size"], clusters[1]]), json!(["Alps", 40, null]));
    assert_eq!(server.get("/clusters/aLPS/jobs/7")["cluster"], "Alps");
    server.page("/clusters/alps/offenders");
    let destination = json!({"kind": "webhook", "address": server.process.url, "cluster": "alps"});
    assert_eq!(server.post("/deliveries/destinations", destination)["cluster"], "Alps");
}
