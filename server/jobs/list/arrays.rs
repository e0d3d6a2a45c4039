//! What became of the tasks of an array: how many failed, of what, and on which nodes.

use std::cmp::Reverse;

use itertools::Itertools;
use rapsheet_ingest::nodes::NodeName;
use sqlx::PgPool;

use crate::base::error::Result;
use crate::clusters::scope::Scope;
use crate::nodes::Names;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ArrayId {
    pub cluster_id: i32,
    pub job: String,
}

/// It counts all the array's runs, whatever the list is narrowed to. Its lists start with the most frequent.
pub struct ArraySummary {
    pub job_id: String,
    pub run_count: i64,
    pub node_hours_lost: f64,
    pub signatures: Vec<SignatureCount>,
    /// Where its failed runs were, or their failures arose.
    pub nodes: Vec<(NodeName, usize)>,
}

pub struct SignatureCount {
    pub id: String,
    pub title: String,
    pub run_count: i64,
}

impl ArraySummary {
    pub fn failure_count(&self) -> i64 {
        self.signatures.iter().map(|signature| signature.run_count).sum()
    }
}

/// One for each array, in order.
pub async fn summaries(
    db: &PgPool,
    names: &Names,
    scope: &Scope,
    arrays: &[&ArrayId],
) -> Result<Vec<ArraySummary>> {
    if arrays.is_empty() {
        return Ok(Vec::new());
    }
    let (cluster_ids, jobs): (Vec<_>, Vec<_>) = arrays.iter().map(|id| (id.cluster_id, &*id.job)).unzip();
    let query = sqlx::query!(
        r#"select place as "place!", s.id as "signature_id?", s.title as "title?", count(*) as "run_count!",
                  coalesce(sum(f.node_hours), 0) as "node_hours!",
                  coalesce(jsonb_agg(coalesce(r.name_ids || f.origin_ids, '{}')) filter (where f.run_id is not null), '[]')
                      as "name_ids!: sqlx::types::Json<Vec<Vec<i32>>>"
           from unnest($1::int[], $2::text[]) with ordinality as wanted (cluster_id, job, place)
           join lateral runs_of_job(job) r on r.cluster_id = wanted.cluster_id
           left join failures f on f.run_id = r.id
           left join current_signatures s on s.stored_id = f.signature_id
           group by place, s.id, s.title order by count(*) desc, s.id"#,
        &cluster_ids,
        &jobs as &[&str],
    );
    let mut groups = query.fetch_all(db).await?.into_iter().into_group_map_by(|group| group.place);
    let directories = names.directories(db, scope, &cluster_ids).await?;
    let summary = |(array, place): (&&ArrayId, i64)| {
        let (groups, directory) =
            (groups.remove(&place).unwrap_or_default(), &directories[&array.cluster_id]);
        let failed = groups.iter().flat_map(|group| &group.name_ids.0);
        let nodes =
            failed.flat_map(|ids| ids.iter().filter_map(|&id| directory.index_of_name_id(id)).unique());
        let nodes = nodes.counts().into_iter().sorted_by_key(|&(node, count)| (Reverse(count), node));
        ArraySummary {
            job_id: array.job.clone(),
            run_count: groups.iter().map(|group| group.run_count).sum(),
            node_hours_lost: groups.iter().fold(0.0, |sum, group| sum + group.node_hours),
            nodes: nodes.map(|(node, count)| (directory.nodes()[node].name.clone(), count)).collect(),
            signatures: (groups.into_iter())
                .filter_map(|it| {
                    Some(SignatureCount { id: it.signature_id?, title: it.title?, run_count: it.run_count })
                })
                .collect(),
        }
    };
    Ok(arrays.iter().zip(1..).map(summary).collect())
}
