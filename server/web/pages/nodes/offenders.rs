//! The list of offenders, suspects and regions.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;
use itertools::Itertools;

use super::lanes::Plotter;
use crate::assessments;
use crate::assessments::{Assessment, Finding};
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::clusters::Cluster;
use crate::dashboard::offenders;
use crate::report::charts::timeline::Timeline;
use crate::web::app::App;
use crate::web::pages::{Frame, download, render};

const ON_A_PAGE: u32 = 40;
/// The most rows of each of the lesser lists.
const LESSER_ROWS: usize = 50;

#[derive(Template)]
#[template(path = "nodes/offenders.html")]
struct Page<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    assessment: &'a Assessment,
    sort: &'a str,
    list: List<&'a Finding>,
    plot: Timeline,
}

pub async fn page(
    State(app): State<App>,
    frame: Frame,
    Query(window): Query<assessments::Query>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let cluster = frame.cluster()?;
    let assessment = app.assessments.get(cluster, &window, assessments::Freshness::Stored).await?;
    let sort = frame.param_or("sort", "rank");
    let findings = offenders::sorted(&assessment, frame.param("verdict"), sort)?;
    if frame.wants_csv() {
        return csv(cluster, &findings);
    }
    let list = Paging { limit: paging.limit.or(Some(ON_A_PAGE)), ..paging }.slice(findings)?;
    let plot =
        Plotter { frame: &frame, cluster, window: &assessment.window }.offenders(&assessment, &list.items);
    render(&Page { frame: &frame, cluster, assessment: &assessment, sort, list, plot })
}

fn csv(cluster: &Cluster, findings: &[&Finding]) -> Result<Response> {
    let columns = [
        "nodes",
        "verdict",
        "status",
        "strength",
        "reason",
        "next_step",
        "job_count",
        "node_hours_lost",
        "last_seen",
        "out_since",
        "jobs",
    ];
    let rows = findings.iter().map(|finding| {
        [
            finding.hostlist.to_string(),
            finding.verdict.to_string(),
            finding.status.to_string(),
            finding.strength.to_string(),
            finding.reason.clone(),
            finding.next_step.clone(),
            finding.job_count.to_string(),
            format!("{:.1}", finding.node_hours_lost),
            download::time(finding.last_seen),
            download::time(finding.out_since),
            finding.jobs.iter().join(" "),
        ]
    });
    download::csv(&format!("{}-offenders", cluster.name), columns, rows)
}

impl Page<'_> {
    /// The odds against chance in words, from their decimal logarithm.
    fn odds(&self, finding: &Finding) -> Option<String> {
        match finding.strength.floor() {
            ..1.0 => None,
            6.0.. => Some("over a million to 1".into()),
            power => Some(format!("over {} to 1", crate::base::text::format::number(10_f64.powf(power)))),
        }
    }
}
