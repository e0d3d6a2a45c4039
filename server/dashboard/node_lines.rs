//! What a job's nodes logged around its end.

use itertools::Itertools;
use rapsheet_ingest::node_log::{DRIFT, LONGEST_LEAD};
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::dashboard::Sources;
use crate::jobs::detail::JobView;
use crate::jobs::{runs, stalls};
use crate::nodes::lines;
use crate::nodes::lines::NodeLine;

const SHOWN: i64 = 20;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct LinesAround {
    /// The 20 gravest storms of its nodes around its end or its stall, oldest first.
    pub node_lines: Vec<NodeLine>,
    pub node_line_count: i64,
}

pub async fn of_job(sources: &Sources, cluster: &Cluster, job: &JobView) -> Result<LinesAround> {
    let db = &sources.db;
    let Some(run) = runs::by_ids(db, &[job.run_id]).await?.pop().filter(|run| !run.is_undated()) else {
        return Ok(LinesAround::default());
    };
    let stalled = stalls::at_the_end_of(&mut *db.acquire().await?, &[&run]).await?.pop();
    let moment = stalled.map_or(run.at, |(_, stalled_at)| stalled_at);
    let from =
        (moment - LONGEST_LEAD).max(run.started_at.map_or(moment - LONGEST_LEAD, |start| start - DRIFT));
    let directory = sources.names.directory(db, cluster).await?;
    let nodes = run.name_ids.iter().flatten().filter_map(|&id| directory.by_name_id(id));
    let name_ids = nodes.flat_map(|node| &node.name_ids).copied().collect_vec();
    let (node_lines, node_line_count) =
        lines::around(db, &directory, &name_ids, [from, moment, run.at + DRIFT], SHOWN).await?;
    Ok(LinesAround { node_lines, node_line_count })
}
