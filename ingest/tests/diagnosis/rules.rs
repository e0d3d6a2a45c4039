//! The built-in rules, and a site's own.

use std::fs;

use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rapsheet_ingest::job::Facts;
use rapsheet_ingest::nodes::Aliases;
use rapsheet_ingest::{Catalogue, Evidence, RuleError, diagnose, scan};

use crate::{CATALOGUE, log, summary};

const SEAT_RULE: &str = r#"
[[rule]]
id = "no-seat"
title = "No seat"
domain = "setup"
advice = "Wait."
phrases = ["seats are taken"]
pattern = 'taken on %{host}'
examples = ["all seats are taken on n04"]
"#;

fn site(text: &str) -> Result<Catalogue, RuleError> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("site.toml"), text).unwrap();
    Catalogue::with_site_rules(dir.path())
}

fn summarise(catalogue: &Catalogue, evidence: &Evidence) -> String {
    summary(&diagnose(catalogue, &[("a.log", evidence)], &Facts::default(), &Aliases::default()))
}

#[test]
fn every_example_holds() {
    let mistakes = CATALOGUE.check();
    assert!(mistakes.is_empty(), "{}", mistakes.iter().join("\n"));
}

#[test]
fn a_site_adds_replaces_and_disables_rules() {
    let under = |rules: &str, text: &str| {
        let catalogue = site(rules).unwrap();
        summarise(&catalogue, &scan(&catalogue, text.as_bytes()))
    };
    assert_eq!(under(SEAT_RULE, "all seats are taken on n04"), "1 setup no-seat on n04");
    assert_eq!(
        under(&format!("\u{feff}{}", SEAT_RULE.replace('\n', "\r\n")), "all seats are taken on n04"),
        "1 setup no-seat on n04"
    );
    assert_eq!(
        under(&SEAT_RULE.replace("no-seat", "heap-corruption"), "double free or corruption (out)"),
        "healthy"
    );
    assert_eq!(
        under("[[rule]]\nid = 'heap-corruption'\ndisabled = true", "double free or corruption (out)"),
        "healthy"
    );
}

#[test]
fn evidence_outlives_its_rule() {
    let evidence = scan(&site(SEAT_RULE).unwrap(), b"all seats are taken on n04");
    assert_eq!(summarise(&CATALOGUE, &evidence), "1 unknown no-seat on n04");
}

#[test]
fn a_mistake_names_its_file_line_and_cause() {
    for (from, to, line, cause) in [
        ("\"setup\"", "\"set-up\"", 5, "unknown variant `set-up`"),
        ("advice", "advise", 6, "unknown field `advise`"),
        ("\"Wait.\"", "\"Wait.", 6, "string"),
        ("seats are taken\"]", "seat\"]", 2, "6 to 128 bytes"),
        ("%{host}", "%{node}", 2, "no shorthand %{node}"),
        ("%{host}", "(?<node>x)", 2, "no field \"node\""),
        ("%{host}", "(", 2, "unclosed group"),
        ("taken on n04", "taken at n04", 2, "does not match"),
        ("examples", "counterexamples = ['seats are taken on n1']\nexamples", 2, "counterexample"),
        ("\n[[rule]]", &format!("{SEAT_RULE}[[rule]]"), 10, "site.toml:2 has that id"),
    ] {
        let mistake = site(&SEAT_RULE.replacen(from, to, 1))
            .map_or_else(|error| error, |catalogue| catalogue.check().remove(0));
        let mistake = mistake.to_string();
        assert!(mistake.contains(&format!("site.toml:{line}: ")) && mistake.contains(cause), "{mistake}");
    }
}

#[test]
fn the_fingerprint_changes_with_the_rules_alone() {
    let of = |rules: &str| site(rules).unwrap().fingerprint();
    assert_eq!(CATALOGUE.fingerprint(), Catalogue::builtin().fingerprint());
    assert_eq!(of(SEAT_RULE), of(&format!("# Seats\n{}", SEAT_RULE.replace('\n', "\r\n"))));
    assert_ne!(of(SEAT_RULE), CATALOGUE.fingerprint());
    assert_ne!(of(SEAT_RULE), of(&SEAT_RULE.replace("setup", "limit")));
}

#[test]
fn a_sites_foreword_is_a_verdict() {
    let rule = SEAT_RULE.replace("phrases", "kind = 'fallout'\nforeword = true\nphrases");
    let catalogue = site(&rule).unwrap();
    let under = |text: &str| summarise(&catalogue, &scan(&catalogue, text.as_bytes()));
    assert!(catalogue.check().is_empty());
    assert_eq!(under("all seats are taken on n04"), "1 setup no-seat");
    assert_eq!(
        under("all seats are taken on n04\nsrun: error: n02: task 1: Killed"),
        "2 unknown killed on n02"
    );
}

#[test]
fn evidence_of_the_first_version_is_still_read() {
    let evidence = serde_json::from_str(include_str!("evidence-v1.json")).unwrap();
    assert_eq!(summarise(&CATALOGUE, &evidence), "3 application error on n02");
}

#[test]
fn a_limit_that_jobs_inherit_from_the_nodes_daemon_may_be_the_nodes_fault() {
    for (line, caused_by) in [
        ("UCX  ERROR ibv_reg_mr(length=4096) failed: Cannot allocate memory", CausedBy::Either),
        ("OSError: [Errno 24] Too many open files", CausedBy::Either),
        ("libgomp: Thread creation failed: Resource temporarily unavailable", CausedBy::Either),
        ("OSError: [Errno 122] Disk quota exceeded", CausedBy::Job),
        ("Licensed number of users already reached.", CausedBy::Job),
    ] {
        assert_eq!(log(line).diagnose().cause.unwrap().caused_by, caused_by, "{line}");
    }
}

#[test]
fn what_can_cause_an_error_is_read_from_its_reason_and_not_from_its_wrapper() {
    let cannot_open = "forrtl: severe (30): open failure, unit 9, file /w/in.dat";
    for (text, caused_by) in [
        (format!("forrtl: Cannot send after transport endpoint shutdown\n{cannot_open}"), CausedBy::Machine),
        (format!("forrtl: Stale file handle\n{cannot_open}"), CausedBy::Machine),
        (format!("forrtl: Disk quota exceeded\n{cannot_open}"), CausedBy::Job),
        (cannot_open.into(), CausedBy::Either),
        ("Error in m[, 9] : subscript out of bounds\nExecution halted".into(), CausedBy::Job),
        ("Error in readRDS(f) : error reading from connection\nExecution halted".into(), CausedBy::Either),
        ("Caught signal 7 (Bus error: nonexistent physical address)".into(), CausedBy::Either),
        (
            "Caught signal 7 (Bus error: Hardware memory error consumed on a machine check)".into(),
            CausedBy::Machine,
        ),
    ] {
        assert_eq!(log(&text).diagnose().cause.unwrap().caused_by, caused_by, "{text}");
    }
}
