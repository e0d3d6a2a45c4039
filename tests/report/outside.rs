//! What leaves the centre holds no word that a user or staff chose.

use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::formats::text;
use super::{assert_says, at, failing, job, lab, with};
use crate::support::Server;

const PRIVATE: [&str; 9] =
    ["alice", "jsmith", "kowalski", "genome", "thesis", "quarrel", "sequenc", "embargo", "admin token"];

fn xid(id: u32, nodes: &str, origin: &str, address: &str, day: u32) -> Value {
    let log = format!(
        "NVRM: Xid (PCI:{address}): 48, pid=7, name=jsmith_md, DBE in results/genomeX for Alice\n\
         srun: error: {origin}: task 0: Exited with exit code 1\n"
    );
    failing(job(id, nodes, at(&format!("2025-03-{day}T10:00"))), &log)
}

/// In 2025-W11, with private words in every field that takes text.
fn site() -> Server {
    let server = lab(&[]);
    let logs = [
        "ModuleNotFoundError: No module named 'alice'",
        "ImportError: libjsmith_md.so: cannot open shared object file",
        "ValueError: JSMITH and mkowalski2 may not read /data/my thesis/genomeX",
    ];
    let own = (20..).zip(logs).map(|(id, log)| failing(job(id, "n1", at("2025-03-12T10:00")), log));
    let outage = (100..105).map(|id| {
        let job = job(id, &format!("n{id}"), at(&format!("2025-03-13T10:0{}", id - 100)));
        failing(job, "OSError: [Errno 116] Stale file handle: 'results/genomeX'")
    });
    let named = with(xid(30, "n9", "n9", "0000:5e:00", 14), json!({"job_id": "alice-run"}));
    let lost = with(job(31, "n2", at("2025-03-12T11:00")), json!({"no_log_reason": "thesis.out is gone"}));
    let offence = (10..14).map(|day| xid(day, "n7", "n7", "0000:3b:00", day));
    let jobs = chain!(own, outage, offence, [named, lost]).enumerate();
    server.post_jobs(jobs.map(|(index, job)| {
        with(
            job,
            json!({"user": format!("kowalski{index}"), "name": "sequencer", "partition": "embargo",
                         "account": "thesis"}),
        )
    }));
    let fault = "NVRM: Xid (PCI:0000:86:00): 79, name=sequencer, GPU has fallen off the bus";
    for (node, kind, note) in [
        ("n7", "fault", fault),
        ("n7", "drained", "after a quarrel"),
        ("n7", "note", "the quarrel goes on"),
        ("n8", "fault", "the quarrel broke it"),
    ] {
        let event = json!({"kind": kind, "at": at("2025-03-14T12:00"), "note": note});
        server.post(&format!("/clusters/lab/nodes/{node}/events"), event);
    }
    let id = server.get("/clusters/lab/jobs/10")["diagnosis"]["signature"]["id"].take();
    let path = format!("/signatures/{}", id.as_str().unwrap());
    server.api("PATCH", &path, json!({"title": "The embargo card"})).ok();
    // Staff can only open a case today, so it is dated back into the week.
    server.post("/clusters/lab/cases", json!({"nodes": "n2", "reason": "Alice complains"}));
    server.database.sql(r#"update cases set record = record || '{"opened_at": "2025-03-12T00:00:00Z"}'"#);
    for case in super::items(&server.get("/clusters/lab/cases")) {
        let typed =
            json!({"owner": "jsmith", "ticket": "embargo-7", "replaced": "sequencer", "note": "a quarrel"});
        server.api("PATCH", &format!("/clusters/lab/cases/{}", case["id"]), typed).ok();
    }
    server.post("/clusters/lab/credits/batches", json!({}));
    server.get("/clusters/lab/scorecard?to=2025-03-16");
    server
}

#[track_caller]
fn assert_nothing_private(text: &str) {
    let lower = text.to_lowercase();
    assert_eq!(PRIVATE.iter().filter(|word| lower.contains(**word)).collect_vec(), [&""; 0], "{text}");
}

#[test]
fn the_anonymous_report_holds_rules_titles_and_codes_alone() {
    let server = site();
    let full = text(&server, "json").to_lowercase();
    PRIVATE.iter().for_each(|word| assert_says(&full, word));
    for format in ["html", "md", "csv", "xlsx", "json"] {
        let anonymous = text(&server, &format!("{format}&anonymous=true"));
        assert_nothing_private(&anonymous);
        for safe in ["n7", "GPU memory error", "Xid 48", "No Python module …"] {
            assert_says(&anonymous, safe);
        }
    }
}

#[test]
fn a_ticket_holds_the_codes_of_its_own_node_alone() {
    let server = site();
    let on = |node, address| format!("[{node}:4711] NVRM: Xid (PCI:{address}): 48, pid=7, DBE\n");
    let both = on("n6", "0000:af:00") + &on("n7", "0000:18:00");
    server.post_jobs([
        failing(job(40, "n[4-7]", at("2025-03-11T20:00")), &both),
        xid(41, "n[6-7]", "n6", "0000:d8:00", 12),
    ]);
    let ticket = server.api("GET", "/clusters/lab/nodes/n7/ticket", Value::Null).ok().text();
    assert_nothing_private(&ticket);
    for own in ["2025-03-10 10:00:00 UTC, job 10", "(Xid 48): 0000:3b:00", "Xid 79", "0000:86:00", "job 40"] {
        assert_says(&ticket, own);
    }
    for others in ["n6", "0000:af:00", "0000:d8:00", "job 41"] {
        assert!(!ticket.contains(others), "{others} in {ticket}");
    }
}
