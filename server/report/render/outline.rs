//! The report as a document: what HTML and Markdown both say, in order.

use itertools::Itertools;

use super::table::Table;
use super::{cases, tables};
use crate::base::text::format::{Time, count, number};
use crate::report::charts::{Series, StackedBars};
use crate::report::nodes::ReportFinding;
use crate::report::totals::Losses;
use crate::report::{Report, ReportTotals};

/// How many findings and rows a document has room for. The workbook has the rest.
const FINDINGS: usize = 25;
const ROWS: usize = 15;
const TOP_SIGNATURES: usize = 10;

pub struct Section<'a> {
    pub id: &'static str,
    pub title: &'static str,
    pub blocks: Vec<Block<'a>>,
}

pub enum Block<'a> {
    Heading(&'static str),
    Remark(String),
    List(&'a [String]),
    Exclude(&'a str),
    Findings(&'a [ReportFinding]),
    Table(Table<'a>),
    Charts(Vec<StackedBars>),
}

/// The sections that follow the summary.
pub fn sections(report: &Report) -> Vec<Section<'_>> {
    let section = |id, title, blocks| Section { id, title, blocks };
    vec![
        section("nodes", "Nodes that need action", nodes(report)),
        section("cases", "Cases", case_list(report)),
        section("actions", "What was done", actions(report)),
        section("losses", "Failures and node-hours lost", losses(report)),
        section("signatures", "Signatures and incidents", signatures(report)),
        section("credits", "Credits", credits(report)),
        section("scorecard", "Scorecard", scorecard(report)),
        section("coverage", "Coverage", coverage(report)),
    ]
}

/// What a reader must know of where the figures come from.
pub fn small_print(report: &Report) -> String {
    let zone = report.period.time_zone;
    let written = Time::of(report.generated_at, zone).map(|time| time.full()).unwrap_or_default();
    let remarks = [
        Some(format!("Written by rapsheet on {written}. Times are in {zone}.")),
        report.anonymous.then(|| "All that users and staff wrote is left out.".into()),
        report.demo.then(|| "This cluster and its history are made up.".into()),
    ];
    remarks.into_iter().flatten().join(" ")
}

fn nodes(report: &Report) -> Vec<Block<'_>> {
    let shown = &report.findings.items[..report.findings.items.len().min(FINDINGS)];
    let mut blocks =
        Vec::from_iter((!report.exclude.is_empty()).then(|| Block::Exclude(report.exclude.as_str())));
    blocks.push(match shown {
        [] => Block::Remark("The jobs on record accuse no node.".into()),
        _ => Block::Findings(shown),
    });
    blocks.extend(more(report.findings.count - shown.len()));
    if report.gone.count > 0 {
        let names = report.gone.items.iter().take(FINDINGS).map(|finding| &finding.name).join(", ");
        let rest = if report.gone.count > FINDINGS { " and others" } else { "" };
        blocks.push(Block::Remark(format!("No longer listed: {names}{rest}.")));
    }
    for (title, list) in [
        ("Not accused, but to check after a hardware error", &report.to_check),
        ("Still to check from before", &report.to_check_earlier),
    ] {
        blocks.extend(titled(title, tables::to_check(report, list), ROWS));
    }
    blocks
}

fn case_list(report: &Report) -> Vec<Block<'_>> {
    match report.cases.count {
        0 => vec![Block::Remark(format!("No case was open this {}.", report.period.noun()))],
        _ => table(cases::cases(report), ROWS),
    }
}

fn credits(report: &Report) -> Vec<Block<'_>> {
    let (lost, accounts) = (report.credits.lost, report.credits.account_count);
    let mut blocks = vec![Block::Remark(match accounts {
        0 => "No account is known to have lost work to the system.".into(),
        _ => format!(
            "The credits of {} come to {}, {} and {}.",
            count(accounts, "account"),
            count(lost.node_hours, "node-hour"),
            count(lost.cpu_hours, "CPU hour"),
            count(lost.gpu_hours, "GPU hour")
        ),
    })];
    blocks.extend(table(cases::credits(report), ROWS));
    blocks
}

fn scorecard(report: &Report) -> Vec<Block<'_>> {
    let card = &report.scorecard;
    let caveat = if card.moments_left > 0 { " Our advice in that time has not been replayed." } else { "" };
    let mut blocks = vec![Block::Remark(format!("It covers {}.{caveat}", card.period.dates()))];
    blocks.extend(table(cases::advice(report), usize::MAX));
    blocks.extend(table(cases::reliability(report), usize::MAX));
    blocks
}

fn actions(report: &Report) -> Vec<Block<'_>> {
    match report.actions.count {
        0 => vec![Block::Remark(format!(
            "No drain, repair or return was recorded this {}.",
            report.period.noun()
        ))],
        _ => table(tables::actions(report), ROWS),
    }
}

fn losses(report: &Report) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    if report.totals.has_data() {
        blocks.extend(table(tables::blames(report), usize::MAX));
        blocks.extend(titled("By what the logs show", tables::domains(report), usize::MAX));
        blocks.push(Block::Remark(time_between_node_failures(report)));
    } else {
        blocks.push(Block::Remark(format!("There are no data for this {}.", report.period.noun())));
    }
    if report.trend.iter().any(ReportTotals::has_data) {
        let charts = [
            chart(report, "Failures", |losses| losses.failure_count as f64),
            chart(report, "Node-hours lost", |losses| losses.node_hours_lost),
        ];
        let charts = charts.into_iter().filter(|chart| !chart.series.is_empty()).collect();
        blocks.extend([Block::Heading("Eight weeks"), Block::Charts(charts)]);
        blocks.extend(table(tables::trend(report), usize::MAX));
    }
    blocks
}

fn time_between_node_failures(Report { totals, before, period, coverage, .. }: &Report) -> String {
    let Some(hours) = totals.mean_hours_between_node_failures else {
        return "No failure is known to have been caused by a node.".into();
    };
    let before = before.mean_hours_between_node_failures;
    let before = before.map(|hours| format!(", against {} the {} before", number(hours), period.noun()));
    let doubt =
        if coverage.gaps.count > 0 { " Gaps in the record may make it look longer than it was." } else { "" };
    format!(
        "The mean time between node-caused failures was {}{}.{doubt}",
        count(hours, "hour"),
        before.unwrap_or_default()
    )
}

fn chart(report: &Report, title: &str, value: fn(Losses) -> f64) -> StackedBars {
    let label = |week: &ReportTotals| match week.period.is_week() {
        true => week.period.first_day.format("W%V").to_string(),
        false => week.period.first_day.format("%-d %b").to_string(),
    };
    let series = report.totals.domains.iter().map(|row| {
        Series::of_domain(
            row.domain,
            report.trend.iter().map(|week| value(week.of_domain(row.domain))).collect(),
        )
    });
    StackedBars {
        title: title.into(),
        labels: report.trend.iter().map(label).collect(),
        series: series.filter(|series| series.values.iter().any(|&value| value > 0.0)).collect(),
    }
}

fn signatures(report: &Report) -> Vec<Block<'_>> {
    let lists = &report.signatures;
    let mut blocks = titled("Incidents", tables::incidents(report), ROWS);
    blocks.extend(titled("Back after being resolved", tables::signatures(report, &lists.returning), ROWS));
    blocks.extend(titled("New signatures", tables::signatures(report, &lists.new), ROWS));
    if blocks.is_empty() {
        blocks.push(Block::Remark("No incident is on record, and no signature that is new or back.".into()));
    }
    if lists.top.count > lists.new.count + lists.returning.count {
        blocks.extend(titled("Top signatures", tables::signatures(report, &lists.top), TOP_SIGNATURES));
    }
    blocks
}

fn coverage(report: &Report) -> Vec<Block<'_>> {
    let mut blocks = vec![Block::List(&report.coverage.notes)];
    if report.totals.has_data() && report.coverage.gaps.count > 0 {
        blocks.extend(table(tables::gaps(report), ROWS));
    }
    blocks
}

/// Nothing for a table with no rows.
fn titled<'a>(title: &'static str, rows: Table<'a>, most_rows: usize) -> Vec<Block<'a>> {
    let heading = (!rows.rows.is_empty()).then_some(Block::Heading(title));
    heading.into_iter().chain(table(rows, most_rows)).collect()
}

fn table(table: Table<'_>, most_rows: usize) -> Vec<Block<'_>> {
    if table.rows.is_empty() {
        return Vec::new();
    }
    let table = table.brief(most_rows);
    let more = more(table.left_out);
    std::iter::once(Block::Table(table)).chain(more).collect()
}

fn more<'a>(left_out: usize) -> Option<Block<'a>> {
    (left_out > 0).then(|| Block::Remark(format!("And {} more: see the workbook.", number(left_out))))
}
