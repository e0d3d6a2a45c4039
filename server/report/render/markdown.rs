//! For a ticket or a wiki, in GitHub's dialect.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::outline::Block;
use super::table::{Cell, Table};
use super::{outline, tables};
use crate::base::text::defused;
use crate::report::Report;
use crate::report::nodes::ReportFinding;

pub struct Markdown<'a>(pub &'a Report);

impl Display for Markdown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        writeln!(f, "# {}\n", link(&report.title(), &report.url))?;
        if report.period.is_week() {
            writeln!(f, "{}\n", report.period.dates())?;
        }
        list(f, &report.opening())?;
        if report.totals.has_data() {
            table(f, &tables::figures(report).brief(usize::MAX))?;
        }
        for section in outline::sections(report) {
            writeln!(f, "## {}\n", section.title)?;
            for block in &section.blocks {
                match block {
                    Block::Heading(title) => writeln!(f, "### {title}\n")?,
                    Block::Remark(text) => writeln!(f, "{}\n", escaped(text))?,
                    Block::List(items) => list(f, items)?,
                    Block::Exclude(hostlist) => writeln!(f, "Exclude list:\n\n```\n{hostlist}\n```\n")?,
                    Block::Findings(findings) => findings.iter().try_for_each(|each| finding(f, each))?,
                    Block::Table(rows) => table(f, rows)?,
                    Block::Charts(_) => {}
                }
            }
        }
        writeln!(f, "{}", escaped(&outline::small_print(report)))
    }
}

fn list(f: &mut Formatter<'_>, items: &[String]) -> fmt::Result {
    writeln!(f, "{}\n", items.iter().map(|item| format!("- {}", escaped(item))).join("\n"))
}

fn finding(f: &mut Formatter<'_>, finding: &ReportFinding) -> fmt::Result {
    let alias = finding.scheduler_name().map(|name| format!(" ({})", escaped(name))).unwrap_or_default();
    let name = link(&finding.name, &finding.url);
    writeln!(
        f,
        "- **{name}**{alias}: {}, {}. {}",
        finding.verdict,
        finding.status,
        escaped(&finding.reason)
    )?;
    writeln!(f, "  - **Next step:** {}", escaped(&finding.next_step))?;
    if let Some(error) = finding.latest_error() {
        let jobs = finding.jobs.iter().map(|job| link(&job.job_id, &job.url));
        let more = (finding.uncited_jobs() > 0).then(|| format!("and {} more", finding.uncited_jobs()));
        writeln!(f, "  - Jobs: {}", jobs.chain(more).join(", "))?;
        writeln!(f, "  - Latest error: {}", escaped(error))?;
    }
    writeln!(f)
}

fn table(f: &mut Formatter<'_>, table: &Table<'_>) -> fmt::Result {
    let rule = |column| if table.is_numeric(column) { "--:" } else { "---" };
    writeln!(f, "| {} |", table.columns.join(" | "))?;
    writeln!(f, "| {} |", (0..table.columns.len()).map(rule).join(" | "))?;
    for row in &table.rows {
        let cell = |cell: &Cell<'_>| match cell {
            Cell::Link(text, url) | Cell::Name(text, url) => link(text, url),
            _ if row.is_sum => format!("**{}**", escaped(&cell.shown(table.zone))),
            _ => escaped(&cell.shown(table.zone)),
        };
        writeln!(f, "| {} |", row.cells.iter().map(cell).join(" | "))?;
    }
    writeln!(f)
}

fn link(text: &str, url: &str) -> String {
    format!("[{}]({url})", escaped(text))
}

/// Text on one line that makes no markup, link or mention.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in defused(text).chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
