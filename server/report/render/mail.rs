//! The report as a mail: its first screen in the body, and the whole of it attached.

use askama::Template;

use super::table::Table;
use super::{Format, file_stem, html, outline, tables, xlsx};
use crate::assessments::Verdict;
use crate::base::text::format::count;
use crate::report::Report;
use crate::report::nodes::ReportFinding;

const FINDINGS: usize = 10;

pub struct Letter {
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
    pub attachments: Vec<Attachment>,
}

pub struct Attachment {
    pub name: String,
    pub format: Format,
    pub bytes: Vec<u8>,
}

/// Mail clients drop style sheets and SVG, so this has neither.
#[derive(Template)]
#[template(path = "report/mail.html")]
struct Rich<'a> {
    report: &'a Report,
    findings: &'a [ReportFinding],
    figures: Table<'a>,
}

#[derive(Template)]
#[template(path = "report/mail.txt")]
struct Plain<'a> {
    report: &'a Report,
    findings: &'a [ReportFinding],
}

impl Letter {
    /// The report must be the one for `Format::Xlsx`.
    pub fn of_report(report: &Report) -> anyhow::Result<Self> {
        let findings = &report.findings.items[..report.findings.items.len().min(FINDINGS)];
        let stem = file_stem(report.cluster.as_str(), &report.period);
        let attach = |format, bytes| Attachment { name: format!("{stem}.{format}"), format, bytes };
        Ok(Self {
            subject: format!("{}, {}", report.title(), headline(report)),
            text: Plain { report, findings }.render()?,
            html: Some(Rich { report, findings, figures: tables::figures(report) }.render()?),
            attachments: vec![
                attach(Format::Xlsx, xlsx::workbook(report)?),
                attach(Format::Html, html::File::new(report).render()?.into()),
            ],
        })
    }
}

fn headline(report: &Report) -> String {
    if !report.totals.has_data() {
        return "no data".into();
    }
    let offenders = report.findings.items.iter().filter(|finding| finding.verdict == Verdict::Offender);
    let failures = count(report.totals.losses.failure_count, "failure");
    format!("{} and {failures}", count(offenders.count(), "offender"))
}
