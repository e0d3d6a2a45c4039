use super::*;
use crate::support::Server;

const BAD: &str = "GPU-0a1b2c3d-0000-1111-2222-333344445555";
const SPARE: &str = "GPU-9a1b2c3d-0000-1111-2222-333344445555";

fn list(server: &Client, node: &str, seconds: i64, uuid: &str, serial: &str, bus: &str) {
    let listing = format!("name, serial, uuid, pci.bus_id\nH100, {serial}, {uuid}, 00000000:{bus}:00.0\n");
    try_upload(server, &format!("node={node}&as_of={}", stamp(at(seconds))), &listing).ok();
}

fn ticket(server: &Client, node: &str) -> String {
    server.send("GET", &format!("/api/v1/clusters/c1/nodes/{node}/ticket"), &[], &[]).ok().text()
}

#[test]
fn a_bad_gpu_is_recognised_in_its_next_node_and_the_ticket_gives_its_serial() {
    let server = Server::start();
    let named = |bus, uuid, serial| {
        kernel("n1", 0, &format!("NVRM: GPU at PCI:0000:{bus}:00: {uuid}"))
            + &kernel("n1", 0, &format!("NVRM: GPU Board Serial Number: {serial}"))
    };
    let other = "GPU-5a1b2c3d-0000-1111-2222-333344445555";
    upload(
        &server,
        &[named("3b", BAD, "1650001"), named("5e", other, "1650002"), kernel("n1", 0, OFF_BUS).repeat(3)]
            .concat(),
    );
    let before = ticket(&server, "n1");
    assert_holds(
        &before,
        &[&format!("serial 1650001, {BAD}, 0000:3b:00"), "node log, 3 times", "GPU has fallen off the bus"],
    );
    assert!(!before.contains("1650002"));

    list(&server, "n1", 7200, SPARE, "1650003", "3B");
    list(&server, "n2", 9000, BAD, "N/A", "9B");
    upload(&server, &kernel("n1", 20_000, OFF_BUS));
    let gpu = server.get("/clusters/c1/gpus/1650001");
    assert_eq!(
        table(&gpu["places"], &["node", "address", "left_by"]),
        json!([["n2", "0000:9b:00", null], ["n1", "0000:3b:00", at(7200)]])
    );
    assert_eq!(table(&gpu["lines"], &["node", "first_at"]), json!([["n1", at(0)]]));
    assert_eq!(
        table(&server.get(&format!("/clusters/c1/gpus/{SPARE}"))["lines"], &["first_at"]),
        json!([[at(20_000)]])
    );
    assert_holds(
        &text(&server.page("/clusters/c1/nodes/n2"), "#gpus"),
        &["1650001", "0 here 1 in other nodes"],
    );
    assert_holds(
        &text(&server.page(&format!("/clusters/c1/gpus/{BAD}")), "main"),
        &["H100 1650001", "there now", OFF_BUS],
    );
    assert_holds(&ticket(&server, "n2"), &["serial 1650001", "the same GPU while in n1"]);
    server.api("GET", "/clusters/c1/gpus/7", Value::Null).problem(404);
}

#[test]
fn a_listing_after_a_fault_names_its_gpu_unless_the_node_was_repaired_between() {
    let server = Server::start();
    upload(&server, &(kernel("n1", 0, OFF_BUS) + &kernel("n2", 0, OFF_BUS)));
    server.post("/clusters/c1/nodes/n2/events", json!({"kind": "repaired", "at": at(1800)}));
    list(&server, "n1", 3600, BAD, "1650001", "3B");
    list(&server, "n2", 3600, SPARE, "1650003", "3B");
    assert!(ticket(&server, "n1").contains("1650001") && !ticket(&server, "n2").contains("1650003"));
}
