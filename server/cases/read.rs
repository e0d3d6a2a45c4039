//! Cases as they are shown. Call `Cases::catch_up` first.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use itertools::{Itertools, chain};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::{IntoParams, ToSchema};

use super::record::{CaseRecord, Probation};
use super::steps::StepKind;
use super::{Cases, FEW_NODES, Outcome, Relapse, Source, Stage};
use crate::assessments::Finding;
use crate::base::error::{Error, Result};
use crate::base::paging::{List, MAX_INNER_LIST, Paging};
use crate::base::text::format::count;
use crate::clusters::Cluster;
use crate::nodes::{Directory, events};

const LONGEST_TITLE: usize = 40;

/// What staff do about a fault, from suspicion to outcome.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Case {
    pub id: i64,
    pub title: String,
    /// The first 1,000. An incident has none.
    pub nodes: Vec<NodeName>,
    pub node_count: usize,
    /// All of them, under the scheduler's names.
    pub hostlist: Hostlist,
    pub source: Source,
    pub stage: Stage,
    /// Null until it is closed.
    pub outcome: Option<Outcome>,
    /// Its last finding's reason, or else that of its drain or of whoever opened it.
    pub reason: String,
    pub owner: Option<String>,
    /// A link to the site's or the vendor's ticket, or its number.
    pub ticket: Option<String>,
    pub replaced: Option<String>,
    pub opened_at: DateTime<Utc>,
    pub closed_at: Option<DateTime<Utc>>,
    /// The latest sign of its fault.
    pub last_seen: Option<DateTime<Utc>>,
    /// A finding stands against it now.
    pub is_listed: bool,
    /// The same fault has come again since its last repair, return or closing.
    pub is_back: bool,
    /// It is repaired, and has neither returned nor worked since.
    pub can_return: bool,
    pub out_since: Option<DateTime<Utc>>,
    /// What the nodes that are out could have worked since their drain.
    pub node_hours_out: f64,
    pub probation: Option<Probation>,
    /// Of the failed jobs behind its last finding.
    pub job_count: usize,
    pub node_hours_lost: f64,
    #[serde(skip)]
    pub(super) record: CaseRecord,
    #[serde(skip)]
    pub(super) name_ids: Vec<i32>,
}

/// Which cases to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CaseFilter {
    pub stage: Option<Stage>,
    /// By any of its names.
    pub node: Option<String>,
}

/// One line of a case's timeline.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = CaseEntry)]
pub struct Entry {
    pub at: DateTime<Utc>,
    /// The kind of a step or of a node event.
    pub kind: String,
    pub text: String,
    /// The nodes of an event.
    pub nodes: Option<Hostlist>,
    /// Null for rapsheet itself.
    pub by: Option<String>,
    /// Of a step that can be undone.
    pub batch: Option<i64>,
}

#[derive(Default)]
struct Selection<'a> {
    ids: Option<&'a [i64]>,
    stage: Option<Stage>,
    name_ids: Option<&'a [i32]>,
    /// Leaves out those that were closed before.
    alive_at: Option<DateTime<Utc>>,
    below_id: Option<i64>,
    limit: Option<i64>,
}

impl Cases {
    /// The highest number first.
    pub async fn list(&self, cluster: &Cluster, filter: &CaseFilter, paging: &Paging) -> Result<List<Case>> {
        let directory = self.names.directory(&self.db, cluster).await?;
        let selection = Selection {
            stage: filter.stage,
            name_ids: filter
                .node
                .as_ref()
                .map(|name| directory.get(cluster, name))
                .transpose()?
                .map(|node| &*node.name_ids),
            below_id: paging.after()?,
            limit: Some(paging.rows_to_fetch()),
            ..Selection::default()
        };
        Ok(paging.page(self.select(cluster, selection).await?, |case| case.id))
    }

    /// All but those that were closed before this time.
    pub async fn alive_at(&self, cluster: &Cluster, at: DateTime<Utc>) -> Result<Vec<Case>> {
        self.select(cluster, Selection { alive_at: Some(at), ..Selection::default() }).await
    }

    /// Those that are not closed, or whose finding still stands.
    pub async fn current(&self, cluster: &Cluster) -> Result<Vec<Case>> {
        let ids = sqlx::query_scalar!(
            "select id from cases where cluster_id = $1
               and (stage <> 'closed' or record -> 'evidence' -> 'unlisted_at' = 'null')",
            cluster.id
        );
        self.select(cluster, Selection { ids: Some(&ids.fetch_all(&self.db).await?), ..Selection::default() })
            .await
    }

    /// Those of a node that are not closed.
    pub async fn of_node(&self, cluster: &Cluster, node: &NodeName) -> Result<Vec<Case>> {
        let directory = self.names.directory(&self.db, cluster).await?;
        let name_ids = directory.by_name(node).map_or(&[][..], |node| &node.name_ids);
        let ids = sqlx::query_scalar!(
            "select id from cases where cluster_id = $1 and stage <> 'closed' and name_ids && $2",
            cluster.id,
            name_ids
        );
        self.select(cluster, Selection { ids: Some(&ids.fetch_all(&self.db).await?), ..Selection::default() })
            .await
    }

    pub async fn get(&self, cluster: &Cluster, id: i64) -> Result<Case> {
        let found = self.select(cluster, Selection { ids: Some(&[id]), ..Selection::default() }).await?.pop();
        found.ok_or_else(|| Error::NotFound(format!("there is no case {id} in {}", cluster.name)))
    }

    /// How many are at each stage that has any.
    pub async fn counts(&self, cluster: &Cluster) -> Result<Vec<(Stage, i64)>> {
        let query = sqlx::query!(
            r#"select stage as "stage: Stage", count(*) as "count!" from cases where cluster_id = $1 group by 1"#,
            cluster.id
        );
        Ok(query.map(|row| (row.stage, row.count)).fetch_all(&self.db).await?)
    }

    async fn select(&self, cluster: &Cluster, selection: Selection<'_>) -> Result<Vec<Case>> {
        let query = sqlx::query!(
            r#"select id as "id!", name_ids as "name_ids!", record as "record!: Json<CaseRecord>", owner, ticket,
                      replaced
               from cases left join case_fields(cases.id) on true
               where cluster_id = $1 and ($2::bigint[] is null or id = any($2))
                 and ($3::case_stage is null or stage = $3) and ($4::int[] is null or name_ids && $4)
                 and coalesce(closed_at >= $5, true) and coalesce(id < $6, true)
               order by id desc limit $7"#,
            cluster.id,
            selection.ids,
            selection.stage as Option<Stage>,
            selection.name_ids,
            selection.alive_at,
            selection.below_id,
            selection.limit,
        );
        let rows = query.fetch_all(&self.db).await?;
        let directory = self.names.directory(&self.db, cluster).await?;
        let cases = rows.into_iter().map(|row| Case {
            owner: row.owner,
            ticket: row.ticket,
            replaced: row.replaced,
            ..Case::new(row.id, row.name_ids, row.record.0, &directory, cluster.time_zone)
        });
        Ok(cases.collect())
    }

    /// The events in which staff wrote of its nodes meanwhile. Those of a large case would be of other matters.
    async fn notes_on_nodes(&self, case: &Case, directory: &Directory) -> Result<Vec<i64>> {
        if case.node_count > FEW_NODES {
            return Ok(Vec::new());
        }
        let nodes = case.name_ids.iter().filter_map(|&id| directory.by_name_id(id));
        let query = sqlx::query_scalar!(
            "select id from node_events
             where name_id = any($1) and kind = 'note' and at >= $2 and coalesce(at <= $3, true)",
            &nodes.flat_map(|node| &node.name_ids).copied().collect_vec(),
            case.began_at(),
            case.closed_at,
        );
        Ok(query.fetch_all(&self.db).await?)
    }

    /// The newest 1,000 entries, newest first.
    pub async fn timeline(&self, cluster: &Cluster, case: &Case) -> Result<Vec<Entry>> {
        let steps = sqlx::query!(
            r#"select kind as "kind: StepKind", text, outcome as "outcome: Outcome", taken_by, at, batch, event_ids
               from case_steps where case_id = $1 order by id desc"#,
            case.id
        );
        let steps = steps.fetch_all(&self.db).await?;
        let directory = self.names.directory(&self.db, cluster).await?;
        let event_ids =
            [self.notes_on_nodes(case, &directory).await?, case.record.progress.event_ids.clone()].concat();
        let mut events = events::by_ids(&self.db, cluster, &directory, &event_ids).await?;
        let of_steps: std::collections::HashSet<_> = steps.iter().flat_map(|step| &step.event_ids).collect();
        events.retain(|event| !of_steps.contains(&event.id));
        let events =
            events.chunk_by(|a, b| (a.at, a.kind, &a.note) == (b.at, b.kind, &b.note)).map(|alike| Entry {
                at: alike[0].at,
                kind: alike[0].kind.to_string(),
                text: alike[0].note.clone(),
                nodes: Some(Hostlist::fold_sorted(alike.iter().map(|event| &event.node))),
                by: Some(alike[0].done_by.as_ref().unwrap_or(&alike[0].recorded_by).clone()),
                batch: None,
            });
        let steps = steps.into_iter().map(|step| Entry {
            at: step.at,
            kind: step.kind.to_string(),
            text: chain(step.outcome.map(|outcome| format!("As {outcome}.")), [step.text])
                .join(" ")
                .trim()
                .into(),
            nodes: None,
            by: step.taken_by,
            batch: step.batch,
        });
        let proof = case.probation.filter(|_| case.stage == Stage::Closed).and_then(|probation| {
            let text =
                format!("The fault did not show in {} of jobs.", count(probation.needed_hours, "hour"));
            Some(Entry {
                at: probation.passed_at?,
                kind: "passed".into(),
                text,
                nodes: None,
                by: None,
                batch: None,
            })
        });
        let entries = chain!(proof, steps, events).sorted_by_key(|entry| std::cmp::Reverse(entry.at));
        Ok(entries.take(MAX_INNER_LIST).collect())
    }
}

impl Case {
    fn new(id: i64, name_ids: Vec<i32>, record: CaseRecord, directory: &Directory, zone: Tz) -> Self {
        let nodes = name_ids.iter().filter_map(|&id| directory.by_name_id(id)).collect_vec();
        let shown = Hostlist::fold_sorted(nodes.iter().map(|node| &node.name));
        let (progress, evidence) = (&record.progress, record.evidence.clone().unwrap_or_default());
        let out_since = || progress.out.iter().map(|&(_, since)| since);
        let hours = |since: DateTime<Utc>| (Utc::now() - since).as_seconds_f64().max(0.0) / 3600.0;
        Self {
            id,
            title: match evidence.place {
                _ if record.source == Source::Incident => {
                    format!("Incident of {}", record.opened_at.with_timezone(&zone).format("%-d %B"))
                }
                Some(place) => place,
                None if nodes.len() > 1 && shown.as_str().len() > LONGEST_TITLE => count(nodes.len(), "node"),
                None => shown.to_string(),
            },
            nodes: nodes.iter().take(MAX_INNER_LIST).map(|node| node.name.clone()).collect(),
            node_count: nodes.len(),
            hostlist: Hostlist::fold_sorted(nodes.iter().map(|node| &node.scheduler_name)),
            source: record.source,
            stage: progress.stage,
            outcome: (progress.stage == Stage::Closed).then_some(progress.outcome),
            reason: record.reason.clone(),
            owner: None,
            ticket: None,
            replaced: None,
            opened_at: record.opened_at,
            closed_at: progress.closed_at,
            last_seen: record.last_seen.max(progress.relapse.map(|relapse| relapse.at)),
            is_listed: record.is_listed(),
            is_back: progress.is_back,
            can_return: progress.can_return,
            out_since: out_since().min(),
            node_hours_out: out_since().map(hours).fold(0.0, |sum, more| sum + more).round(),
            probation: progress.probation,
            job_count: evidence.job_count,
            node_hours_lost: evidence.node_hours_lost,
            name_ids,
            record,
        }
    }

    pub fn is_of(&self, finding: &Finding) -> bool {
        self.is_listed && self.hostlist == finding.hostlist
    }

    /// Its first sign, which may lie well before its opening.
    pub fn began_at(&self) -> DateTime<Utc> {
        self.record.began_at.min(self.opened_at)
    }

    pub fn relapse(&self) -> Option<Relapse> {
        self.record.progress.relapse
    }

    pub fn has_event(&self, id: i64) -> bool {
        self.record.progress.event_ids.contains(&id)
    }

    /// Its ticket, if a browser may follow it.
    pub fn ticket_url(&self) -> Option<&str> {
        let is_web = |ticket: &&str| {
            url::Url::parse(ticket).is_ok_and(|url| ["http", "https"].contains(&url.scheme()))
        };
        self.ticket.as_deref().filter(is_web)
    }
}
