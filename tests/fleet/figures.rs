//! One figure is the same on every page, and leads to the runs that it counts.

use regex::Regex;
use scraper::Selector;

use super::*;

fn number(text: &str) -> Option<f64> {
    let figure = Regex::new(r"^(?:All |[a-z]+ )?([\d,.]+)(?: jobs?| jobs? in all| of all time)?$").unwrap();
    figure.captures(text.split_whitespace().join(" ").as_str())?[1].replace(',', "").parse().ok()
}

/// How many runs a link lists, and their lost node-hours.
fn listed(client: &Client, link: &str) -> (f64, f64) {
    let csv = client.send("GET", &format!("{link}&format=csv"), &[], &[]).ok().text();
    let mut table = csv::Reader::from_reader(csv.as_bytes());
    let hours = table.headers().unwrap().iter().position(|name| name == "node_hours_lost").unwrap();
    let rows = table.records().map(|row| row.unwrap()[hours].parse().unwrap_or(0.0)).collect_vec();
    (rows.len() as f64, rows.iter().sum())
}

/// Follows every figure on a page that links to jobs, and says how many there were.
fn follow_figures(client: &Client, path: &str) -> usize {
    let (page, links) = (client.page(path), Selector::parse(r#"a[href*="/jobs?"]"#).unwrap());
    let mut followed = 0;
    for link in page.select(&links) {
        let (href, text) = (link.attr("href").unwrap(), link.text().join(""));
        let Some(figure) = number(&text) else { continue };
        let tile = link.parent().and_then(|figure| scraper::ElementRef::wrap(figure.prev_sibling()?));
        let (count, hours) = listed(client, href);
        if tile.is_some_and(|label| label.text().join("").to_lowercase().contains("lost")) {
            assert!(
                (hours - figure).abs() < 1.0 + 0.005 * count,
                "{path}: {text} hours, but {hours} at {href}"
            );
        } else {
            assert_eq!(count, figure, "{path}: {href}");
        }
        followed += 1;
    }
    followed
}

/// On the demo, which takes too long to start twice.
pub fn assert_that_they_agree(client: &Client) {
    assert!(follow_figures(client, "/clusters/demo?days=7") >= 6);
    for window in ["", "?days=14"] {
        let list = client.page(&format!("/clusters/demo/offenders{window}"));
        assert!(follow_figures(client, &format!("/clusters/demo/offenders{window}")) >= 4);
        let nodes = attributes(&list, "#findings th a[href*='/nodes/'], #to-check th a", "href");
        assert!(nodes.len() >= 4 && nodes.iter().all(|node| node.ends_with(window)), "{nodes:?}");
        assert!(nodes.iter().take(8).all(|node| follow_figures(client, node) >= 3));
    }

    let report = client.get("/clusters/demo/reports/last");
    let (period, totals) = (&report["period"], &report["totals"]);
    let days = format!("from={}&to={}", period["first_day"], period["last_day"]).replace('"', "");
    for (filter, figure) in
        [("failed=true", &totals["failure_count"]), ("blame=system", &totals["system"]["failure_count"])]
    {
        assert_eq!(
            listed(client, &format!("/clusters/demo/jobs?{filter}&{days}")).0,
            figure.as_f64().unwrap()
        );
    }
    let findings =
        client.get(&format!("/clusters/demo/offenders?to={}", period["last_day"].as_str().unwrap()));
    let said = |list: &Value| {
        let findings = list["items"].as_array().unwrap().iter();
        findings.map(|it| format!("{} {}", it["job_count"], it["reason"])).sorted().collect_vec()
    };
    assert_eq!(said(&report["findings"]), said(&findings));
}
