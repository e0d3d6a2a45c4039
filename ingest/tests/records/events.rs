use serde_json::json;

use crate::check;

#[test]
fn sacctmgr_outages_end_in_one_return() {
    check(
        include_str!("samples/sacctmgr.txt"),
        json!([
            {"node": "g01", "kind": "drained", "at": "2024-03-14T10:31:00Z", "note": "Xid 79 | ticket 52", "done_by": "root"},
            {"node": "g01", "kind": "drained", "at": "2024-03-14T11:00:00Z", "note": "Not responding"},
            {"node": "g01", "kind": "returned", "at": "2024-03-15T08:00:00Z", "note": null, "done_by": null},
            {"node": "g07", "kind": "drained"},
        ]),
    );
}

#[test]
fn sacctmgr_is_read_without_parsable_too() {
    check(
        "   Cluster  NodeName           TimeStart             TimeEnd  State          Reason       User \n\
         ---------- --------- ------------------- ------------------- ------ --------------- ---------- \n      \
         tern       g01 2024-03-14T11:31:00             Unknown  DOWN*  Not responding slurm(400) \n",
        json!([{"node": "g01", "kind": "drained", "at": "2024-03-14T10:31:00Z", "note": "Not responding"}]),
    );
}

#[test]
fn every_layout_of_sinfo_gives_an_event_for_each_node() {
    let event =
        |node| json!({"node": node, "kind": "drained", "at": "2024-03-14T11:00:00Z", "note": "bad fan | 2"});
    for text in [
        "REASON               USER      TIMESTAMP           NODELIST\nbad fan | 2          root      2024-03-14T12:00:00 g[01,07]\n",
        "bad fan | 2          root      2024-03-14T12:00:00 g[01,07]\n",
        "Thu Mar 14 13:00:00 2024\nREASON               USER         TIMESTAMP           STATE  NODELIST\n\
         bad fan | 2          root(0)      2024-03-14T12:00:00 drng   g[01,07]\n",
        "g01|down*|slurm|2024-03-14T12:00:00|bad fan | 2\ng07|drained|root|1710414000|bad fan | 2\n",
        "NODELIST|STATE|USER|TIMESTAMP|REASON\ng[01,07]|drained*|root|1710414000|bad fan | 2\n",
    ] {
        check(text, json!([event("g01"), event("g07")]));
    }
}

#[test]
fn a_repair_log_may_cite_jobs_and_split_date_from_time() {
    check(
        "Date,Time,Host,Action,Job,Comment\n2024-03-14,11:31,g01,Replaced,7001,\"riser, again\"\n2024-03-15,,g02,resume,,\n",
        json!([
            {"node": "g01", "kind": "repaired", "at": "2024-03-14T10:31:00Z", "note": "riser, again"},
            {"node": "g02", "kind": "returned", "at": "2024-03-14T23:00:00Z"},
        ]),
    );
}

#[test]
fn an_event_needs_a_kind_a_time_and_a_sane_number_of_nodes() {
    check(
        "node,kind,at\ng01,exploded,2024-03-14\ng01,fault,\n,fault,2024-03-14\ng[1-999999999],fault,2024-03-14\n",
        json!([{"bad": "use one of drained"}, {"bad": "no time"}, {"bad": "no node"}, {"bad": "200000"}]),
    );
}

const SACCTMGR: &str = "NodeName|TimeStart|TimeEnd|State|Reason|User\n";

#[test]
fn what_slurm_does_to_a_sound_node_is_no_outage() {
    for (state, reason) in [
        ("IDLE~", "Powered down after SuspendTimeout"),
        ("IDLE~", "Powered down after SuspendTim+"),
        ("IDLE~", "First Registration"),
        ("IDLE%", "left over from an earlier drain"),
        ("DOWN~", "Powered down after resume"),
        ("DRAIN!", ""),
        ("FUTR", "Future"),
        ("FUTR*", "NO NETWORK ADDRESS FOUND"),
        ("FUTR", "Set to State=FUTURE"),
        ("MAINT", ""),
        ("UNK", "cold-start"),
        ("DRAIN@", "Reboot ASAP"),
        ("BOOT^", "reboot requested : reboot issued"),
    ] {
        check(&format!("{SACCTMGR}g01|1710414000|1710417600|{state}|{reason}|slurm(400)\n"), json!([]));
    }
    check("NodeName|TimeStart|Reason\ng01|1710414000|Powered down after SuspendTimeout\n", json!([]));
    check("Reboot ASAP : reboot root      2024-03-14T12:00:00 g[01,07]\n", json!([]));
}

#[test]
fn a_node_that_is_out_for_a_reason_is_drained_whatever_its_power() {
    for (state, reason) in [
        ("DOWN~", "ResumeTimeout reached"),
        ("DRAIN~", "Powered down for a new supply"),
        ("DOWN*", "Reboot ASAP : reboot issued : reboot timed out"),
        ("BOOT^", "bad DIMM : reboot issued"),
        ("DOWN", "Node unexpectedly rebooted"),
        ("IDLE+CLOUD+DRAIN", "fan"),
    ] {
        let row = format!("{SACCTMGR}g01|1710414000|Unknown|{state}|{reason}|slurm(400)\n");
        check(&row, json!([{"kind": "drained", "note": reason}]));
    }
}

#[test]
fn powering_down_a_drained_node_does_not_return_it() {
    let drained = "g01|1710414000|1710417600|DRAIN|fan|root(0)\n";
    let off = |end| format!("g01|1710417600|{end}|DRAIN~|Powered down after SuspendTimeout|root(0)\n");
    let drain = json!({"kind": "drained", "note": "fan"});
    check(&format!("{SACCTMGR}{drained}{}", off("Unknown")), json!([drain]));
    let ended = format!("{SACCTMGR}{drained}{}", off("1710421200"));
    check(&ended, json!([drain, {"kind": "returned", "at": "2024-03-14T13:00:00Z"}]));
    check(&format!("{ended}g01|1710421200|Unknown|DRAIN#|fan|root(0)\n"), json!([drain, drain]));
}
