//! What the first release stored opens whole, and what it answered and documented still holds.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::backup::{restore, tables};
use super::{first_schema, fixture, read};
use crate::access::stdout_of;
use crate::support::{Database, Server};

/// Fields that follow the clock, or the worker's attempts to deliver.
const CHANGING: [&str; 6] = ["computed_at", "generated_at", "stalled", "attempts", "due_at", "last_error_at"];

/// How a finding is weighed and worded follows the model. Its nodes, verdict and runs must not change.
const JUDGED: [&str; 3] = ["pattern", "strength", "reason"];

/// Texts in which the release sent users' own words to outsiders, or took a domain for the blame: the call,
/// the field, and what it says now.
const CORRECTED: [(&str, &str, &str); 4] = [
    (
        "/deliveries",
        "/items/0/message/reason",
        "2 hardware errors since 30 December 2026, striking 2 users; its peers average under 0.01. \
         Drain it, run the vendor's diagnostics and open a ticket.",
    ),
    ("/clusters/alps/nodes/n003/ticket", "", include_str!("corrected_ticket.txt")),
    (
        "/clusters/alps/reports/2025-W11",
        "/summary/1",
        "The system caused 5 failures and 10 of the 12 node-hours lost (83%).",
    ),
    (
        "/clusters/alps/jobs/41/triage",
        "/reply",
        "Hello,\n\nYour job 41 (wärme \"1\") on alps failed on 16 March 2025: Segmentation fault. It was our machine, \
         not your job, and we are sorry. A node failed under the job. The error arose on the node n002.\n\nYou can see \
         it on line 3 of out:\n\n    srun: error: n002: task 1: Segmentation fault (core dumped)\n\nYou can submit it \
         again as it is.\n",
    ),
];

#[test]
fn its_database_opens_whole() {
    check_answers(released_database());
}

/// Restoring builds the backup's own schema, so this also fails if a released migration is edited.
#[test]
fn its_backup_opens_whole() {
    let database = Database::create();
    stdout_of(&mut restore(&fixture("backup"), &database));
    check_answers(database);
}

#[test]
fn its_drains_and_repairs_are_cases() {
    let server = Server::start_on(Arc::new(released_database()), &[]);
    for kind in ["drained", "repaired"] {
        let event = server.get(&format!("/clusters/alps/events?kind={kind}"))["items"][0].take();
        let cases = server.get(&format!("/clusters/alps/cases?node={}", event["node"].as_str().unwrap()));
        let case = server.get(&format!("/clusters/alps/cases/{}", cases["items"][0]["id"]));
        assert!(case["timeline"].as_array().unwrap().iter().any(|entry| entry["kind"] == kind), "{case}");
    }
}

#[test]
fn the_fixture_has_rows_in_every_table() {
    let database = released_database();
    let is_empty = |table: &String| database.sql(&format!("select count(*) from {table}")) == ["0"];
    // That one has rows only while a reanalysis runs.
    assert_eq!(tables(&first_schema()).into_iter().filter(is_empty).collect_vec(), ["signature_moves"]);
}

#[test]
fn the_api_document_has_lost_nothing() {
    let (document, released) = (Server::start().get("/openapi.json"), read(fixture("api.txt")));
    let mut lost = Vec::new();
    for (name, words) in released.lines().map(|line| line.split_once(':').unwrap()) {
        let part = match name.split_once(' ') {
            Some((method, path)) => &document["paths"][path][method],
            None => &document["components"]["schemas"][name],
        };
        let mut kept = HashSet::new();
        collect_words(&document, part, &mut kept);
        if part.is_null() {
            lost.push(name.to_owned());
        }
        lost.extend(
            words
                .split_whitespace()
                .filter(|word| !kept.contains(word))
                .map(|word| format!("{name}: {word}")),
        );
    }
    assert!(lost.is_empty(), "{lost:#?}");
}

/// The names of parameters, statuses, media types, fields and enum values.
fn collect_words<'a>(document: &'a Value, part: &'a Value, words: &mut HashSet<&'a str>) {
    let list = |key: &str| part[key].as_array().into_iter().flatten();
    words.extend(
        list("parameters").map(|parameter| &parameter["name"]).chain(list("enum")).filter_map(Value::as_str),
    );
    let maps = ["properties", "responses", "content"].into_iter().filter_map(|key| part[key].as_object());
    words.extend(maps.flat_map(|map| map.keys()).map(String::as_str));
    let included = list("allOf").filter_map(|schema| document.pointer(&schema["$ref"].as_str()?[1..]));
    let members = part.as_object().into_iter().flat_map(|object| object.values());
    for inner in members.chain(part.as_array().into_iter().flatten()).chain(included) {
        collect_words(document, inner, words);
    }
}

fn released_database() -> Database {
    let database = Database::create();
    database.sql(&format!("set check_function_bodies = off; {}", read(fixture("database.sql"))));
    database
}

fn check_answers(database: Database) {
    let server = &Server::start_on(Arc::new(database), &["--public-url", "https://rapsheet.example.org"]);
    let mut differences = Vec::new();
    for line in read(fixture("answers.ndjson")).lines() {
        let mut call: Value = serde_json::from_str(line).unwrap();
        let (mut then, path) = (call["answer"].take(), call["path"].as_str().unwrap());
        for (_, field, value) in CORRECTED.iter().filter(|(corrected, ..)| *corrected == path) {
            *then.pointer_mut(field).unwrap() = (*value).into();
        }
        let reply = server.api("GET", path, Value::Null).ok();
        let mut now = if then.is_string() { reply.text().into() } else { reply.json() };
        if path == "/deliveries" {
            // Weekly reports have fallen due since.
            now["items"].as_array_mut().unwrap().retain(|delivery| delivery["id"] == 1);
        }
        compare(&format!("{path} "), &then, Some(&now), &mut differences);
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    let log = server.api("GET", "/clusters/alps/jobs/41/logs/out", Value::Null).ok().body;
    assert!(log.starts_with(b"step 1\r\n\0\xff\tand a backslash \\\nsrun: error: n002"));
    check_sign_in(server);
    let added = server.put_log("/clusters/alps/jobs/60/logs/out?nodes=n009", log).ok().json();
    assert!(added["run_id"].as_i64() > server.get("/clusters/alps/jobs/51")["run_id"].as_i64());
}

/// An answer may have gained fields, and nothing else may differ.
fn compare(place: &str, then: &Value, now: Option<&Value>, differences: &mut Vec<String>) {
    match (then, now) {
        (Value::Object(then), Some(Value::Object(now))) => {
            for (field, value) in then {
                let is_judged = JUDGED.contains(&field.as_str())
                    && (then.contains_key("verdict") || then.contains_key("concern"));
                if !((is_judged || CHANGING.contains(&field.as_str())) && now.contains_key(field)) {
                    compare(&format!("{place}/{field}"), value, now.get(field), differences);
                }
            }
        }
        (Value::Array(then), Some(Value::Array(now))) if then.len() == now.len() => {
            for (index, (then, now)) in then.iter().zip(now).enumerate() {
                compare(&format!("{place}/{index}"), then, Some(now), differences);
            }
        }
        // The script's jq writes 2.0 as 2.
        (Value::Number(then), Some(Value::Number(now))) if then.as_f64() == now.as_f64() => {}
        (_, Some(now)) if then == now => {}
        (_, Some(now)) => differences.push(format!("{place} was {then} and is {now}")),
        (_, None) => differences.push(format!("{place} is gone")),
    }
}

/// The password, the session, the link and the token all still let their holders in.
fn check_sign_in(server: &Server) {
    let secrets: Value = serde_json::from_str(&read(fixture("sign-in.json"))).unwrap();
    let secret = |name: &str| secrets[name].as_str().unwrap();
    let anyone = server.client(None);
    anyone.send("GET", "/api/v1/jobs", &[("Cookie", secret("cookie"))], &[]).ok();
    let by_password = format!("name=u1&password={}", secret("password").replace(' ', "+"));
    for (path, form) in
        [("/sign-in", &*by_password), ("/sign-in/link", secret("link").split_once('?').unwrap().1)]
    {
        let kind = [("Content-Type", "application/x-www-form-urlencoded")];
        assert_eq!(anyone.send("POST", path, &kind, form.as_bytes()).status, 303, "{path}");
    }
    server.client(Some(secret("token"))).put_log("/clusters/alps/jobs/61/logs/out", "starting\n").ok();
}
