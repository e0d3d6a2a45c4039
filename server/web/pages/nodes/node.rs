//! One node's history, and what to do about it.

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use itertools::Itertools;

use super::lanes::Plotter;
use crate::assessments;
use crate::assessments::{Concern, Standing};
use crate::base::error::Result;
use crate::base::text::format::segment;
use crate::cases::read::Case;
use crate::clusters::Cluster;
use crate::dashboard::node;
use crate::dashboard::node::{NodeFailure, NodeHistory};
use crate::intake::aliases;
use crate::nodes::action::Action;
use crate::nodes::delete;
use crate::report::charts::timeline::Timeline;
use crate::report::ticket;
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::pages::{Frame, render};

/// How many entries of each list the timeline and the ticket draw on. The tables show fewer.
const ENTRIES: usize = 100;
const ROWS: usize = 12;
const LESSER_ROWS: usize = 8;

#[derive(Template)]
#[template(path = "nodes/node.html")]
struct Page<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    node: NodeHistory,
    open_cases: Vec<Case>,
    timeline: Timeline,
    ticket: String,
    action: Action,
}

pub async fn page(
    State(app): State<App>,
    frame: Frame,
    Path((_, name)): Path<(String, String)>,
    Query(window): Query<assessments::Query>,
) -> Result<Response> {
    let cluster = frame.cluster()?;
    let assessment = app.assessments.get(cluster, &window, assessments::Freshness::Stored).await?;
    let node = node::history(&app.sources, cluster, &assessment, &name, ENTRIES).await?;
    app.sources.cases.follow_for_page(cluster, &window, &assessment).await?;
    render(&Page {
        frame: &frame,
        cluster,
        open_cases: app.sources.cases.of_node(cluster, &node.name).await?,
        timeline: Plotter { frame: &frame, cluster, window: &node.window }.node(&node),
        ticket: ticket::write(&app.sources, cluster, &node).await?,
        action: Action {
            nodes: node.name.to_string(),
            kind: likely_action(&node).into(),
            ..Action::default()
        },
        node,
    })
}

pub async fn undo_alias(
    State(app): State<App>,
    frame: Frame,
    Path((_, node, alias)): Path<(String, String, String)>,
) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    aliases::undo(&app.intake, cluster, &node, &alias, &caller.name).await?;
    Ok(frame.redirect(format_args!("/clusters/{}/nodes/{}", cluster.name, segment(node))))
}

pub async fn delete(
    State(app): State<App>,
    frame: Frame,
    Path((_, node)): Path<(String, String)>,
) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    delete::delete(&app.db, &app.names, cluster, &node, &caller.name).await?;
    Ok(frame.redirect(format_args!("/clusters/{}/map?deleted={}", cluster.name, segment(node))))
}

fn likely_action(node: &NodeHistory) -> &'static str {
    match &node.standing {
        Some(standing) if standing.out_since.is_some() => "repaired",
        Some(standing) if standing.concern >= Concern::Suspect => "drained",
        _ => "note",
    }
}

impl Page<'_> {
    /// The runs behind one of the standing's counts. The node's name follows `query`.
    fn counted_url(&self, standing: &Standing, query: &str) -> String {
        let query = format_args!("{query}{}", segment(&self.node.name));
        self.frame.jobs_between(query, standing.counted_from, self.node.window.to)
    }

    fn action_url(&self, rest: &str) -> String {
        self.frame.cluster_url(format_args!("/nodes/{}/{rest}", segment(&self.node.name)))
    }

    /// The evidence against it comes before the rest.
    fn took_part(&self) -> Vec<&NodeFailure> {
        let cited = self.node.took_part.iter().filter(|failure| failure.cited).count();
        let cited_first = self.node.took_part.iter().sorted_by_key(|failure| !failure.cited);
        cited_first.take(cited.clamp(LESSER_ROWS, ROWS)).collect()
    }

    fn line_url(&self, failure: &NodeFailure) -> Option<String> {
        if !self.frame.may_read_logs() {
            return None;
        }
        let line = failure.cause_line?;
        let (job, log, run) =
            (segment(&failure.job_id), segment(failure.cause_file.as_ref()?), failure.run_id);
        Some(self.frame.cluster_url(format_args!("/jobs/{job}/logs/{log}?run={run}&line={line}#L{line}")))
    }

    /// The ids and titles of the signatures that an action may be for.
    fn signatures(&self) -> Vec<(&str, &str)> {
        let failures = self.node.failures.iter().chain(&self.node.took_part);
        failures.map(|failure| (failure.signature_id.as_str(), failure.title.as_str())).unique().collect()
    }
}
