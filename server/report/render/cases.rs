//! The report's tables of cases, the scorecard and credits.

use super::table::{Cell, Table};
use crate::cases::scorecard::{Tally, Unit};
use crate::report::Report;

pub fn cases(report: &Report) -> Table<'_> {
    let columns =
        ["Case", "Nodes", "Stage today", "Standing", "Next step", "Owner", "Ticket", "Replaced", "Opened"];
    Table::of_list(report.period.time_zone, &report.cases, columns, |case| {
        [
            Cell::text(case.id.to_string()),
            Cell::Link(&case.title, &case.url),
            Cell::text(case.stage.to_string()),
            Cell::text(&case.standing),
            Cell::maybe(case.next_step, Cell::text),
            Cell::maybe(case.owner.as_ref(), Cell::text),
            Cell::maybe(case.ticket.as_ref(), Cell::text),
            Cell::maybe(case.replaced.as_ref(), Cell::text),
            Cell::Time(case.opened_at),
        ]
    })
}

/// Empty until the history is replayed, since a part of it would mislead.
pub fn advice(report: &Report) -> Table<'_> {
    let advice = &report.scorecard.advice;
    let row = |name, tally: Tally| {
        [
            Cell::text(name),
            Cell::number(tally.count),
            Cell::number(tally.of),
            Cell::maybe(tally.share, Cell::Share),
        ]
    };
    let killed = Cell::number(advice.jobs_killed_after_naming);
    let rows = [
        row("Findings that were confirmed", advice.confirmed),
        row("Findings that were unfounded", advice.unfounded),
        row("Findings whose outcome is unknown", advice.unknown),
        row("Drained findings that were raised first", advice.raised_before_drain),
        row("Hardware drains that were not seen coming", advice.unforeseen),
        [Cell::text("Jobs killed after their node was named"), killed, Cell::Empty, Cell::Empty],
    ];
    let rows = rows.into_iter().filter(|_| report.scorecard.moments_left == 0);
    Table::new(report.period.time_zone, ["Our advice", "Count", "Of", "Share"], rows)
}

pub fn reliability(report: &Report) -> Table<'_> {
    let columns = ["Figure", "90 days", "First 30", "Next 30", "Last 30", "Rests on", "Definition"];
    let rows = report.scorecard.figures.iter().map(|figure| {
        let cell =
            |value| Cell::maybe(value, if figure.unit == Unit::Share { Cell::Share } else { Cell::Number });
        let [first, next, last] = [0, 1, 2].map(|stretch| cell(figure.trend[stretch].value));
        let name = format!("{}{}", figure.name, if figure.unit == Unit::Hours { ", in hours" } else { "" });
        let (whole, basis) = (cell(figure.reading.value), Cell::text(&figure.reading.basis));
        [Cell::text(name), whole, first, next, last, basis, Cell::text(figure.definition)]
    });
    Table::new(report.period.time_zone, columns, rows)
}

pub fn credits(report: &Report) -> Table<'_> {
    let columns = ["Account", "Runs", "Node-hours", "CPU hours", "GPU hours", "Node-hours to approve"];
    Table::of_list(report.period.time_zone, &report.credits.accounts, columns, |credit| {
        [
            Cell::text(credit.account.as_deref().unwrap_or("No account")),
            Cell::number(credit.run_count),
            Cell::Number(credit.lost.node_hours),
            Cell::Number(credit.lost.cpu_hours),
            Cell::Number(credit.lost.gpu_hours),
            Cell::Number(credit.due.node_hours),
        ]
    })
}
