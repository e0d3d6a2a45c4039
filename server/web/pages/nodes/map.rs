//! The map of the machine, coloured by the evidence against each node.

use askama::Template;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::Response;
use itertools::Itertools;

use super::rack;
use super::rack::{Cell, Rack};
use crate::assessments;
use crate::assessments::{Concern, Finding, Verdict, Window};
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::clusters::Cluster;
use crate::dashboard::map;
use crate::dashboard::map::NodeBrief;
use crate::web::app::App;
use crate::web::pages::{Frame, download, render};
use crate::web::parameters;

/// A link for every node of a large machine would weigh megabytes.
const MOST_LINKS: usize = 600;
const LEGEND: [(Concern, &str); 6] = [
    (Concern::Offender, "offender"),
    (Concern::Suspect, "suspect"),
    (Concern::Check, "to check"),
    (Concern::Region, "in a region"),
    (Concern::Explained, "failures, explained"),
    (Concern::Clear, "clear"),
];

#[derive(Template)]
#[template(path = "nodes/map.html")]
struct Page<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    window: &'a Window,
    regions: Vec<&'a Finding>,
    /// The one cabinet or block that is shown close up.
    only: Option<&'a str>,
    /// By the row of the machine room.
    floor: Vec<Vec<Rack<'a>>>,
    nodes: &'a [&'a NodeBrief],
    /// The least concern for which a node's square is a link.
    linked_from: Option<Concern>,
    sort: &'a str,
    list: List<&'a NodeBrief>,
}

pub async fn page(
    State(app): State<App>,
    frame: Frame,
    Query(window): Query<assessments::Query>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<Response> {
    parameters::check_page::<assessments::Query>(&uri, &["cabinet", "deleted"])?;
    let cluster = frame.cluster()?;
    let assessment = app.assessments.get(cluster, &window, assessments::Freshness::Stored).await?;
    let only = Some(frame.param("cabinet")).filter(|label| !label.is_empty());
    let directory = app.names.directory(&app.db, cluster).await?;
    let groups = map::groups(&directory, &assessment, only)?;
    let nodes = groups.iter().flat_map(|group| &group.nodes).collect_vec();
    if frame.wants_csv() {
        return csv(cluster, &nodes);
    }
    let racks = groups.iter().map(Rack::new).sorted_by_key(|rack| (rack.floor_row.is_none(), rack.floor_row));
    let floor = racks.chunk_by(|rack| rack.floor_row).into_iter().map(|(_, row)| row.collect()).collect();
    let are_few = |least: &Concern| nodes.iter().filter(|node| node.concern >= *least).count() <= MOST_LINKS;
    let linked_from = LEGEND.iter().map(|(concern, _)| *concern).take_while(are_few).last();
    let is_listed =
        |node: &&NodeBrief| only.is_some() || node.concern >= Concern::Region || node.out_since.is_some();
    let sort = frame.param_or("sort", "-concern");
    let list = paging.slice(map::sorted(nodes.iter().copied().filter(is_listed).collect(), sort)?)?;
    let window = &assessment.window;
    let regions = assessment.findings.iter().filter(|finding| finding.verdict == Verdict::Region).collect();
    render(&Page {
        frame: &frame,
        cluster,
        window,
        regions,
        only,
        floor,
        nodes: &nodes,
        linked_from,
        sort,
        list,
    })
}

pub fn csv(cluster: &Cluster, nodes: &[&NodeBrief]) -> Result<Response> {
    let columns =
        ["node", "aliases", "cabinet", "chassis", "blade", "concern", "jobs", "failures_here", "out_since"];
    let rows = nodes.iter().map(|node| {
        [
            node.name.to_string(),
            node.aliases.iter().join(" "),
            node.location.cabinet.clone().unwrap_or_default(),
            node.location.chassis.clone().unwrap_or_default(),
            node.location.blade.clone().unwrap_or_default(),
            node.concern.to_string(),
            node.jobs.to_string(),
            node.failures_here.to_string(),
            download::time(node.out_since, cluster.time_zone),
        ]
    });
    download::csv(&format!("{}-nodes", cluster.name), columns, rows)
}

impl Page<'_> {
    /// Pixels for each unit of a rack.
    fn scale(&self) -> f64 {
        match self.floor.iter().map(Vec::len).sum() {
            1 => 3.2,
            2..=12 => 1.6,
            13..=30 => 1.0,
            _ => 0.62,
        }
    }

    fn pixels(&self, units: &usize) -> f64 {
        (*units as f64 * self.scale()).round()
    }

    fn is_linked(&self, cell: &Cell<'_>) -> bool {
        self.linked_from.is_some_and(|least| cell.node.concern >= least)
    }

    fn count_of(&self, concern: &Concern) -> usize {
        self.nodes.iter().filter(|node| node.concern == *concern).count()
    }

    fn count_out(&self) -> usize {
        self.nodes.iter().filter(|node| node.out_since.is_some()).count()
    }
}
