//! Each format, read back by a reader that is not ours.

use std::collections::HashMap;

use calamine::DataType;
use itertools::{Itertools, chain};
use scraper::{Html, Selector};
use serde_json::json;

use super::{assert_says, at, failing, fetch, lab, offence, sheet, with};
use crate::support::Server;

const FORMULA: &str = "=cmd|' /C calc'!A0";
const MARKUP: &str = "<img src=x> | **bold** [a](https://example.org) @channel";
const SHEETS: [&str; 12] = [
    "Summary",
    "Nodes",
    "To check",
    "To check from before",
    "Actions",
    "Blame",
    "Domains",
    "Trend",
    "Signatures",
    "Incidents",
    "Gaps",
    "Failures",
];

fn secret() -> String {
    format!("hf_{}", "aB3d".repeat(8))
}

/// In 2025-W11, an offender and a job whose owner wrote what they liked.
fn site() -> Server {
    let server = lab(&[]);
    let log = format!("ValueError: {MARKUP} {} of owner7 in /home/owner7/case/mesh.h5", secret());
    let odd = failing(super::job(9, "n[1-3]", at("2025-03-15T23:30")), &log);
    let odd = with(odd, json!({"name": FORMULA, "user": "owner7"}));
    server.post_jobs(chain(offence(1, "n77", at("2025-03-14T20:00")), [odd]));
    let note = format!("{FORMULA}\n# {MARKUP} password={}", secret());
    server.post(
        "/clusters/lab/nodes/n77/events",
        json!({"kind": "drained", "at": at("2025-03-15T08:00"), "note": note}),
    );
    server
}

fn file(server: &Server, format: &str) -> Vec<u8> {
    fetch(server, &format!("2025-W11?format={format}")).ok().body
}

pub fn text(server: &Server, format: &str) -> String {
    let file = file(server, format);
    match format.starts_with("xlsx") {
        true => SHEETS.iter().flat_map(|name| sheet(&file, name)).flatten().join("\n"),
        false => String::from_utf8(file).unwrap(),
    }
}

fn select(page: &Html, selector: &str) -> Vec<String> {
    page.select(&Selector::parse(selector).unwrap()).map(|element| element.text().collect()).collect()
}

#[test]
fn the_csv_and_the_workbook_hold_each_failure_with_its_types() {
    let server = site();
    let csv = file(&server, "csv");
    let rows: Vec<HashMap<String, String>> =
        csv::Reader::from_reader(&csv[..]).deserialize().try_collect().unwrap();
    assert_eq!(rows.iter().map(|row| &row["job_id"]).collect_vec(), ["9", "1", "2", "3", "4"]);
    let cells = ["at", "node_hours_lost", "domain", "job_name"].map(|column| rows[0][column].as_str());
    assert_eq!(cells, ["2025-03-16T00:30:00+01:00", "6", "application", &format!("'{FORMULA}")]);
    assert_eq!(rows[1]["origin"], "n77");

    let workbook = file(&server, "xlsx");
    let failures = sheet(&workbook, "Failures");
    let cell = |name: &str| &failures[1][failures[0].iter().position(|title| title == name).unwrap()];
    assert_eq!(failures.len(), 1 + rows.len());
    assert!(cell("at").is_datetime());
    assert_eq!(cell("at").as_datetime(), Some(at("2025-03-16T00:30").naive_utc()));
    assert_eq!(cell("node_hours_lost").get_float(), Some(6.0));
    assert_eq!([cell("job_name"), cell("job_id")].map(DataType::get_string), [Some(FORMULA), Some("9")]);
    let all = sheet(&workbook, "Domains").pop().unwrap();
    assert_eq!([&all[1], &all[2], &all[3]].map(DataType::get_float), [Some(5.0), None, Some(14.0)]);
    assert_eq!(sheet(&workbook, "Nodes")[1][0], "n77");
}

#[test]
fn the_formats_the_page_and_the_command_agree() {
    let server = site();
    let report = fetch(&server, "2025-W11").ok().json();
    let [lead, summary] =
        ["lead", "summary"].map(|part| serde_json::from_value::<Vec<String>>(report[part].clone()).unwrap());
    assert_says(&summary[1], "caused 4 failures and 8 of the 14 node-hours lost");
    // The cost of nodes that are out grows with the clock.
    let summary = [&lead[..2], &summary].concat();
    for page in [Html::parse_document(&text(&server, "html")), server.page("/clusters/lab/reports/2025-W11")]
    {
        let mut shown = select(&page, ".summary li");
        assert_says(shown.remove(2), "The nodes that are still out have cost");
        assert_eq!(shown, summary);
        assert_eq!(select(&page, "#nodes pre"), ["n77"]);
        assert_eq!(select(&page, "#losses .sum:last-child td"), ["All", "5", "14", "100%"].repeat(2));
        assert_eq!(select(&page, ".charts figure > svg").len(), 2);
    }
    let printed =
        server.command().args(["report", "--cluster", "lab", "--week", "2025-W11"]).output().unwrap();
    let (markdown, workbook) = (String::from_utf8(printed.stdout).unwrap(), text(&server, "xlsx"));
    assert_says(&markdown, "| **All** | **5** | **14** | **100%** |");
    for sentence in &summary {
        assert_says(&markdown, sentence);
        assert_says(&workbook, sentence);
    }
    let index = server.page("/clusters/lab/reports");
    assert_eq!(select(&index, "tbody tr:first-child :is(th, .num)")[..4], ["2025-W11", "5", "5", "14"]);
    assert_eq!(
        server.send("GET", "/clusters/lab/reports/2025-W11?format=csv", &[], &[]).body,
        file(&server, "csv")
    );
    let range = server.send("GET", "/clusters/lab/reports?from=2025-03-01&to=2025-03-31", &[], &[]);
    assert_eq!(select(&server.page(range.header("location")), "h1"), ["lab: 1 to 31 March 2025"]);
}

#[test]
fn text_stays_text_and_the_html_needs_nothing_else() {
    let server = site();
    let page = Html::parse_document(&text(&server, "html"));
    assert_says(select(&page, "#actions").concat(), MARKUP);
    assert_eq!(select(&page, "img, script, link, [src]"), [""; 0]);

    let markdown = text(&server, "md");
    for live in ["<img", "**bold", "[a](", "https://example.org", "@channel", "\n# &lt;"] {
        assert!(!markdown.contains(live), "{live} in {markdown}");
    }
    let lines = markdown.lines().skip_while(|line| !line.starts_with("| When")).take(3);
    assert!(lines.map(|line| line.replace("\\|", "").matches('|').count()).all_equal(), "{markdown}");
}

#[test]
fn secrets_never_leave_and_people_stay_out_on_request() {
    let server = site();
    for format in ["html", "md", "csv", "xlsx", "json"] {
        let full = text(&server, format);
        assert!(full.contains("secret") && !full.contains("aB3d") && !full.contains("aB#d"), "{full}");
        let anonymous = text(&server, &format!("{format}&anonymous=true"));
        for private in ["owner7", "/home/", "admin token"] {
            assert!(!anonymous.contains(private), "{private} in {anonymous}");
            assert!(full.contains(private) || !matches!(format, "xlsx" | "json"), "no {private} in {full}");
        }
    }
}
