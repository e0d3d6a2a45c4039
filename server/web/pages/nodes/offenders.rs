//! The morning page: offenders, suspects and regions with their cases, and the other cases in hand.

use askama::Template;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::Response;
use itertools::Itertools;

use super::lanes::Plotter;
use crate::assessments;
use crate::assessments::{Assessment, Finding};
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::cases::agenda::{Item, Topic};
use crate::cases::read::Case;
use crate::cases::{Stage, agenda};
use crate::clusters::Cluster;
use crate::dashboard::offenders;
use crate::report::charts::timeline::Timeline;
use crate::web::app::App;
use crate::web::pages::{Frame, download, render};
use crate::web::parameters;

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
    list: List<Item<'a>>,
    /// Its rows are under their topics.
    is_agenda: bool,
    cases: &'a [Case],
    plot: Timeline,
}

pub async fn page(
    State(app): State<App>,
    frame: Frame,
    Query(window): Query<assessments::Query>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<Response> {
    parameters::check_page::<assessments::Query>(&uri, &["verdict", "changed", "undo", "undone"])?;
    let cluster = frame.cluster()?;
    let assessment = app.assessments.get(cluster, &window, assessments::Freshness::Stored).await?;
    let sort = frame.param_or("sort", "rank");
    let findings = offenders::sorted(&assessment, frame.param("verdict"), sort)?;
    if frame.wants_csv() {
        return csv(cluster, &findings);
    }
    // Cases follow the usual window, and say nothing of an earlier time.
    let mut cases = Vec::new();
    if window.to.is_none() {
        app.sources.cases.follow_for_page(cluster, &window, &assessment).await?;
        cases = app.sources.cases.current(cluster).await?;
    }
    let mut items = agenda::items(&findings, &cases, assessment.window.to);
    let is_agenda = window.to.is_none() && sort == "rank" && frame.param("verdict").is_empty();
    if is_agenda {
        agenda::sort_by_topic(&mut items);
    } else {
        items.truncate(findings.len());
    }
    let list = Paging { limit: paging.limit.or(Some(ON_A_PAGE)), ..paging }.slice(items)?;
    // The plot keeps the findings' own order.
    let is_shown = |finding: &&Finding| {
        list.items.iter().filter_map(|item| item.finding).any(|it| std::ptr::eq(it, *finding))
    };
    let shown = findings.iter().copied().filter(is_shown).collect_vec();
    let plot = Plotter { frame: &frame, cluster, window: &assessment.window }.offenders(&assessment, &shown);
    render(&Page {
        frame: &frame,
        cluster,
        assessment: &assessment,
        sort,
        list,
        is_agenda,
        cases: &cases,
        plot,
    })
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
            download::time(finding.last_seen, cluster.time_zone),
            download::time(finding.out_since, cluster.time_zone),
            finding.jobs.iter().join(" "),
        ]
    });
    download::csv(&format!("{}-offenders", cluster.name), columns, rows)
}

impl Page<'_> {
    fn count_of(&self, topic: Topic) -> usize {
        self.cases.iter().filter(|case| case.topic(self.assessment.window.to) == topic).count()
    }

    fn unowned_count(&self) -> usize {
        let needs_one = |case: &&Case| matches!(case.stage, Stage::Open | Stage::Out);
        self.cases.iter().filter(needs_one).filter(|case| case.owner.is_none()).count()
    }

    fn node_hours_out(&self) -> f64 {
        self.cases
            .iter()
            .filter(|case| case.stage == Stage::Out)
            .fold(0.0, |sum, case| sum + case.node_hours_out)
    }

    fn starts_topic(&self, row: &usize) -> bool {
        self.is_agenda && (*row == 0 || self.list.items[row - 1].topic != self.list.items[*row].topic)
    }

    /// The odds against chance in words, from their decimal logarithm.
    fn odds(&self, finding: &Finding) -> Option<String> {
        match finding.strength.floor() {
            ..1.0 => None,
            6.0.. => Some("over a million to 1".into()),
            power => Some(format!("over {} to 1", crate::base::text::format::number(10_f64.powf(power)))),
        }
    }
}
