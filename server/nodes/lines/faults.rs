//! The lines that can end a job, looked up by the job's nodes.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::node_log::{BACKGROUND, NodeFault};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use sqlx::PgConnection;
use sqlx::types::Text;

use crate::base::error::Result;
use crate::nodes::{Directory, Node};

/// The first and last time that a fault may have started at.
pub type Span = (DateTime<Utc>, DateTime<Utc>);

struct Row {
    name: Text<NodeName>,
    at: DateTime<Utc>,
    rule: String,
    detail: String,
    gpu: Option<String>,
    job_id: Option<String>,
    text: String,
    unproven: bool,
}

/// A cluster's faults in some spans of time, and in the day before each.
pub struct Faults {
    /// Oldest first.
    rows: Vec<Row>,
    /// Under the stem of every name of the row's node. The directory may lack the newest names.
    by_stem: HashMap<String, Vec<usize>>,
}

impl Faults {
    pub async fn load(
        db: &mut PgConnection,
        cluster_id: i32,
        directory: &Directory,
        spans: impl Iterator<Item = Span>,
    ) -> Result<Self> {
        let spans = spans.map(|(from, to)| (from - BACKGROUND, to)).sorted();
        let apart = spans.coalesce(|a, b| if b.0 <= a.1 { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) });
        let (starts, ends): (Vec<_>, Vec<_>) = apart.unzip();
        let query = sqlx::query_as!(
            Row,
            r#"select names.name as "name: _", first_at as "at!", rule, detail, gpu, job_id, text,
                      writer = 'unproven' as "unproven!"
               from unnest($2::timestamptz[], $3::timestamptz[]) as span (earliest, latest)
               join node_lines l on l.cluster_id = $1 and ends_jobs and first_at between earliest and latest
               join names on names.id = name_id
               order by first_at, l.id"#,
            cluster_id,
            &starts,
            &ends,
        );
        let rows = query.fetch_all(db).await?;
        let stems = rows.iter().enumerate().flat_map(|(index, Row { name, .. })| {
            let others = directory.find(name.as_str()).into_iter().flat_map(Node::names).cloned();
            let names = others.chain(directory.aliases().of(name)).chain([name.0.clone()]);
            names.map(|name| name.stem()).unique().map(move |stem| (stem, index))
        });
        Ok(Self { by_stem: stems.into_group_map(), rows })
    }

    /// Whether any node had one in this span, which spares a look at a job's nodes.
    pub fn has_any(&self, (from, to): Span) -> bool {
        self.rows.get(self.rows.partition_point(|row| row.at < from)).is_some_and(|row| row.at <= to)
    }

    /// Those of a job's nodes within the span, oldest first, under the job's names for them.
    pub fn of_job(&self, job_id: &str, nodes: &Hostlist, (from, to): Span) -> Vec<NodeFault> {
        let of_node = |node: NodeName| {
            let indexes = self.by_stem.get(&node.stem()).into_iter().flatten();
            indexes.map(move |&index| (index, node.clone()))
        };
        let own = nodes.hosts().flat_map(of_node).sorted().dedup_by(|a, b| a.0 == b.0);
        let own = own.map(|(index, node)| (&self.rows[index], node)).collect_vec();
        let is_wanted =
            |row: &Row| (from..=to).contains(&row.at) && row.job_id.as_ref().is_none_or(|id| id == job_id);
        let fault = |(row, node): &(&Row, NodeName)| {
            // Those within the span may be one event that struck many nodes.
            let earlier = own.iter().take_while(|(other, _)| other.at < from);
            let alike = earlier
                .filter(|(other, of)| other.at >= from - BACKGROUND && other.rule == row.rule && of != node);
            // Forged lines must not make a proven one look like chance.
            let alike = alike.filter(|(other, _)| row.unproven || !other.unproven);
            NodeFault {
                node: node.clone(),
                at: row.at,
                rule: row.rule.clone(),
                detail: row.detail.clone(),
                gpu: row.gpu.clone(),
                text: row.text.clone(),
                unproven: row.unproven,
                names_the_job: row.job_id.is_some(),
                background: alike.count() as u32,
                others_ended_at: Vec::new(),
            }
        };
        own.iter().filter(|(row, _)| is_wanted(row)).map(fault).collect()
    }
}
