//! The report's tables, for every format.

use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Domain;
use strum::VariantArray;

use super::table::{Cell, Table};
use crate::assessments::Effect;
use crate::dashboard::signatures::Status;
use crate::report::failures::ReportFailure;
use crate::report::nodes::{ReportEvidence, ReportNodeToCheck};
use crate::report::signatures::ReportSignature;
use crate::report::totals::Losses;
use crate::report::{Capped, Report, ReportTotals};

/// Programs rely on these names.
pub const FAILURE_COLUMNS: [&str; 16] = [
    "at",
    "job_id",
    "run_id",
    "user",
    "job_name",
    "node_count",
    "node_hours_lost",
    "domain",
    "signature_id",
    "signature",
    "origin_scope",
    "origin",
    "cause",
    "url",
    "blame",
    "blame_reason",
];

pub fn failure(failure: &ReportFailure) -> [Cell<'_>; FAILURE_COLUMNS.len()] {
    [
        Cell::Time(failure.at),
        Cell::text(&failure.job_id),
        Cell::number(failure.run_id),
        Cell::maybe(failure.user.as_ref(), Cell::text),
        Cell::maybe(failure.job_name.as_ref(), Cell::text),
        Cell::maybe(failure.node_count, Cell::number),
        Cell::maybe(failure.node_hours_lost, Cell::number),
        Cell::Domain(failure.domain),
        Cell::text(&failure.signature_id),
        Cell::text(&failure.signature),
        Cell::text(<&str>::from(failure.origin_scope)),
        Cell::text(failure.origin.as_str()).only_if(!failure.origin.is_empty()),
        Cell::text(&failure.cause),
        Cell::text(&failure.url),
        Cell::text(<&str>::from(failure.blame)),
        Cell::maybe(failure.blame_reason.as_ref(), Cell::text),
    ]
}

pub fn findings(report: &Report) -> Table<'_> {
    let columns = [
        "Nodes",
        "Verdict",
        "Status",
        "Reason",
        "Next step",
        "Failed jobs",
        "Node-hours lost",
        "Last seen",
        "Drained since",
        "Newest jobs",
    ];
    Table::of_list(report.period.time_zone, &report.findings, columns, |finding| {
        [
            Cell::Name(&finding.name, &finding.url),
            Cell::text(finding.verdict.to_string()),
            Cell::text(finding.status.to_string()),
            Cell::text(&finding.reason),
            Cell::text(&finding.next_step),
            Cell::number(finding.job_count),
            known_hours(finding.node_hours_lost),
            Cell::Time(finding.last_seen),
            Cell::maybe(finding.out_since, Cell::Time),
            Cell::text(itertools::join(finding.jobs.iter().map(|job| &job.job_id), ", ")),
        ]
    })
}

pub fn to_check<'a>(report: &Report, list: &'a Capped<ReportNodeToCheck>) -> Table<'a> {
    let columns = ["Node", "Hardware error", "When", "Job", "Clean jobs since", "Drained since"];
    Table::of_list(report.period.time_zone, list, columns, |check| {
        [
            Cell::Name(check.node.as_str(), &check.url),
            Cell::text(&check.error),
            Cell::Time(check.at),
            Cell::maybe(check.job.as_ref(), job),
            Cell::number(check.clean_jobs_since),
            Cell::maybe(check.out_since, Cell::Time),
        ]
    })
}

pub fn actions(report: &Report) -> Table<'_> {
    let columns = ["When", "Node", "Action", "Did it help?", "What followed"];
    Table::of_list(report.period.time_zone, &report.actions, columns, |action| {
        let mut done = action.kind.to_string();
        done.extend(action.recorded_by.iter().map(|name| format!(" by {name}")));
        done.extend((!action.note.is_empty()).then(|| format!(": {}", action.note)));
        [
            Cell::Time(action.at),
            Cell::Name(action.node.as_str(), &action.url),
            Cell::text(done),
            Cell::maybe(action.effect, |effect| match effect {
                Effect::Holding => Cell::Badge("holding", "good"),
                Effect::Untested => Cell::Badge("untested", ""),
                Effect::DidNotStop => Cell::Badge("did not stop it", "bad"),
                Effect::Relapsed => Cell::Badge("relapsed", "bad"),
            }),
            Cell::maybe(action.summary.as_ref(), Cell::text),
        ]
    })
}

/// Each blame links to its runs.
pub fn blames(report: &Report) -> Table<'_> {
    let label = |blame| match blame {
        Blame::System => "The system's",
        Blame::User => "The users'",
        Blame::Nobody => "Nobody's: cancelled or preempted",
        Blame::Unknown => "Not known",
    };
    let parts = report.blame_urls.iter().map(|(&blame, url)| (Cell::Link(label(blame), url), blame));
    losses(report, "Blame", parts, ReportTotals::of_blame)
}

pub fn domains(report: &Report) -> Table<'_> {
    let parts = Domain::VARIANTS.iter().map(|&domain| (Cell::Domain(domain), domain));
    losses(report, "Domain", parts, ReportTotals::of_domain)
}

/// A row for each part of the losses, and one for their sum.
fn losses<'a, Part: Copy>(
    report: &Report,
    heading: &'static str,
    parts: impl Iterator<Item = (Cell<'a>, Part)>,
    of_part: fn(&ReportTotals, Part) -> Losses,
) -> Table<'a> {
    let Report { totals, before, period, .. } = report;
    let row = |label, losses: &dyn Fn(&ReportTotals) -> Losses| {
        let failures = |of: &ReportTotals| Cell::number(losses(of).failure_count).only_if(of.has_data());
        let hours =
            |of: &ReportTotals| Cell::number(losses(of).node_hours_lost).only_if(of.knows_node_hours());
        let share = Cell::share(losses(totals).node_hours_lost, totals.losses.node_hours_lost);
        [label, failures(totals), failures(before), hours(totals), hours(before), share]
    };
    let rows = parts.map(|(label, part)| row(label, &|of| of_part(of, part)));
    let (failures_before, hours_before) = match period.is_week() {
        true => ("Failures, week before", "Node-hours, week before"),
        false => ("Failures, period before", "Node-hours, period before"),
    };
    let columns =
        [heading, "Failures", failures_before, "Node-hours lost", hours_before, "Share of node-hours"];
    let mut table =
        Table::new(period.time_zone, columns, rows.chain([row(Cell::text("All"), &|of| of.losses)]));
    table.rows.last_mut().expect("the sum is a row").is_sum = true;
    table
}

pub fn trend(report: &Report) -> Table<'_> {
    let columns = [
        "Week",
        "From",
        "Jobs",
        "Failures",
        "The system's failures",
        "Node-hours lost",
        "The system's node-hours",
        "Hours between node failures",
    ];
    let rows = report.trend.iter().map(|week| {
        [
            Cell::text(&week.period.name).only_if(week.period.is_week()),
            Cell::Date(week.period.first_day),
            if week.has_data() { Cell::number(week.job_count) } else { Cell::Badge("no data", "warn") },
            Cell::number(week.losses.failure_count).only_if(week.has_data()),
            Cell::number(week.system.failure_count).only_if(week.has_data()),
            Cell::number(week.losses.node_hours_lost).only_if(week.knows_node_hours()),
            Cell::number(week.system.node_hours_lost).only_if(week.knows_node_hours()),
            Cell::maybe(week.mean_hours_between_node_failures, Cell::number),
        ]
    });
    Table::new(report.period.time_zone, columns, rows)
}

pub fn signatures<'a>(report: &'a Report, list: &'a Capped<ReportSignature>) -> Table<'a> {
    let before = if report.period.is_week() { "Week before" } else { "Period before" };
    let columns = ["Signature", "Status", "Domain", "Failures", before, "Users", "Node-hours lost"];
    Table::of_list(report.period.time_zone, list, columns, |signature| {
        [
            Cell::Link(&signature.title, &signature.url),
            match signature.status {
                Status::BackAgain => Cell::Badge("back again", "bad"),
                Status::New => Cell::Badge("new", "info"),
                Status::Ongoing => Cell::text("ongoing"),
                Status::Resolved => Cell::Badge("resolved", "good"),
                Status::Muted => Cell::Badge("muted", ""),
            },
            Cell::Domain(signature.domain),
            Cell::number(signature.failure_count),
            Cell::number(signature.failure_count_before).only_if(report.before.has_data()),
            Cell::number(signature.user_count),
            known_hours(signature.node_hours_lost),
        ]
    })
}

pub fn incidents(report: &Report) -> Table<'_> {
    let columns = ["From", "What happened", "First job", "Jobs", "Node-hours lost"];
    Table::of_list(report.period.time_zone, &report.incidents, columns, |incident| {
        [
            Cell::Time(incident.from),
            Cell::text(&incident.summary),
            Cell::maybe(incident.jobs.first(), job),
            Cell::number(incident.job_count),
            known_hours(incident.node_hours_lost),
        ]
    })
}

pub fn gaps(report: &Report) -> Table<'_> {
    Table::of_list(report.period.time_zone, &report.coverage.gaps, ["No job from", "Until", "Hours"], |gap| {
        [Cell::Time(gap.from), Cell::Time(gap.to), Cell::number(gap.hours)]
    })
}

/// The headline figures, each beside that of the period before.
pub fn figures(report: &Report) -> Table<'_> {
    type Figure = fn(&ReportTotals) -> Cell<'static>;
    let figures: [(&str, Figure); 5] = [
        ("Jobs", |of| Cell::number(of.job_count).only_if(of.has_data())),
        ("Failures", |of| Cell::number(of.losses.failure_count).only_if(of.has_data())),
        ("Node-hours lost", |of| Cell::number(of.losses.node_hours_lost).only_if(of.knows_node_hours())),
        ("The system's share of those", |of| {
            Cell::share(of.system.node_hours_lost, of.losses.node_hours_lost)
        }),
        ("Mean hours between node failures", |of| {
            Cell::maybe(of.mean_hours_between_node_failures, Cell::number)
        }),
    ];
    let columns = match report.period.is_week() {
        true => ["Figure", "This week", "Week before"],
        false => ["Figure", "This period", "Period before"],
    };
    let rows =
        figures.map(|(label, figure)| [Cell::text(label), figure(&report.totals), figure(&report.before)]);
    Table::new(report.period.time_zone, columns, rows)
}

fn job(job: &ReportEvidence) -> Cell<'_> {
    Cell::Name(&job.job_id, &job.url)
}

/// Jobs that lost nothing at all are jobs whose size or times are not known.
fn known_hours(node_hours: f64) -> Cell<'static> {
    Cell::number(node_hours).only_if(node_hours > 0.0)
}
