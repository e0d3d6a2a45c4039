use super::*;
use crate::collect::site::{Site, failed, succeeded};
use crate::support::{Server, gzip, rapsheet};

#[test]
fn analyze_prints_each_known_line_as_json_or_each_storm_as_text() {
    let site = Site::new();
    let log = site.write(
        "kern.gz",
        gzip(
            kernel("n1", 0, "usb 1-1: new device")
                + &kernel("n1", 0, OFF_BUS).repeat(2)
                + "[1.5] "
                + BAD_MEMORY,
        ),
    );
    let analyze =
        |flags: &[&str]| succeeded(rapsheet().args(["analyze", "--node-log"]).args(flags).arg(&log));
    let lines: Value = analyze(&["--json", "--node", "n2"])
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    assert_eq!(
        table(&lines, &["line", "class", "node", "at", "trusted"]),
        json!([
            [2, "fault", "n1", at(0), true],
            [3, "fault", "n1", at(0), true],
            [4, "fault", "n2", null, true]
        ])
    );
    assert_holds(&analyze(&[]), &["n1  GPU has fallen off the bus, 2 times", "time unknown  node unknown"]);
}

#[test]
fn import_takes_node_logs_beside_records_and_again_changes_nothing() {
    let (site, server) = (Site::new(), Server::start());
    site.write("in/jobs.ndjson", silent(1, "n[1-4]", 0).to_string());
    site.write("in/hosts/messages.1.gz", gzip(kernel("n2", -9, OFF_BUS)));
    let journal = json!({"_HOSTNAME": "n8", "_TRANSPORT": "kernel", "MESSAGE": BAD_MEMORY, "__REALTIME_TIMESTAMP": at(5).timestamp_micros().to_string()});
    site.write("in/journal.json", journal.to_string());
    // A job's own output may look like anything.
    site.write("in/slurm-77.out", kernel("n3", -9, "Kernel panic - not syncing: x"));
    let import = |arguments: &[&str]| {
        let mut command = server.command();
        command
            .current_dir(site.path(""))
            .args(["import", "--cluster", "c1", "--time-zone", "UTC"])
            .args(arguments);
        command
    };
    for _ in 0..2 {
        assert_holds(
            &succeeded(&mut import(&["in"])),
            &["Files read as a node's log: 2", "Lines of nodes' logs stored: 2"],
        );
        assert_eq!(stored(&server, &["node", "count"]), json!([["n8", 1], ["n2", 1]]));
    }
    assert_eq!(verdict(&server, 1), "gpu-fallen-off-bus node n2");

    site.write(
        "dmesg",
        format!("[{}] usb 1-1: new device\n[  +0.000012] {OFF_BUS}\n", at(3600).format("%b%d %R")),
    );
    assert_holds(&failed(&mut import(&["dmesg"])), &["lines that name no node: 1. Give it with --node."]);
    site.write("gpus.csv", "uuid, serial\nGPU-0a1b2c3d-0000-1111-2222-333344445555, 1650001\n");
    succeeded(&mut import(&["--node", "n4", "dmesg", "gpus.csv"]));
    let node = server.get("/clusters/c1/nodes/n4");
    assert_eq!(
        [&node["node_lines"][0]["first_at"], &node["gpus"][0]["serial"]],
        [&json!(at(3600)), &json!("1650001")]
    );
}
