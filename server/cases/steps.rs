//! What staff do to cases. The steps of one request are a batch, which can be undone.

use chrono::{DateTime, SubsecRound, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::{EventKind, EventRecord};
use rapsheet_ingest::nodes::Hostlist;
use serde::Deserialize;
use sqlx::types::Json;
use sqlx::{PgConnection, PgTransaction};
use utoipa::ToSchema;

use super::read::Case;
use super::record::CaseRecord;
use super::{Cases, Outcome, Source, Stage, follow};
use crate::accounts::audit;
use crate::assessments::Freshness;
use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::clusters::Cluster;
use crate::nodes::action::ResolvedNodes;
use crate::nodes::events;
use crate::nodes::events::RecordedBy;

const LONGEST_NOTE: usize = 9000;
const LONGEST_FIELD: usize = 500;
const MOST_CASES: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, sqlx::Type, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[sqlx(type_name = "case_step_kind", rename_all = "lowercase")]
pub enum StepKind {
    Opened,
    Named,
    Relapsed,
    Owner,
    Ticket,
    Replaced,
    Note,
    Drained,
    Repaired,
    Returned,
    Closed,
    Reopened,
}

/// What can be done to a case with one click.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = CaseMove)]
pub enum Move {
    /// Makes the caller its owner.
    Take,
    /// This and the next two record that node event.
    Drained,
    Repaired,
    Returned,
    /// Closes it with the outcome that its events give.
    Close,
    Confirmed,
    /// Closes it and clears its nodes, so that the same evidence does not accuse them again.
    Unfounded,
    Reopen,
}

impl Move {
    pub fn label(self) -> &'static str {
        match self {
            Self::Take => "Take",
            Self::Drained => "Record drain",
            Self::Repaired => "Record repair",
            Self::Returned => "Record return",
            Self::Close => "Close",
            Self::Confirmed => "Close as confirmed",
            Self::Unfounded => "Close as unfounded",
            Self::Reopen => "Reopen",
        }
    }
}

/// What to do to a case. What is left out stays, and a blank takes a field's text away.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = CaseChange)]
pub struct Change {
    pub step: Option<Move>,
    pub owner: Option<String>,
    pub ticket: Option<String>,
    pub replaced: Option<String>,
    pub note: Option<String>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[schema(as = CaseOpening)]
pub struct Opening {
    /// A hostlist of known nodes.
    pub nodes: Hostlist,
    #[serde(default)]
    pub reason: String,
}

#[derive(Default)]
struct Step {
    text: String,
    outcome: Option<Outcome>,
    event_ids: Vec<i64>,
}

fn checked(field: &str, text: &str, most: usize) -> Result<String> {
    if text.chars().count() > most || text.contains('\0') {
        return Err(Error::BadInput(format!("`{field}` holds at most {most} characters, and no NUL")));
    }
    Ok(text.trim().replace("\r\n", "\n"))
}

impl Cases {
    /// Gives the new case's id.
    pub async fn open(&self, cluster: &Cluster, limits: &Limits, opening: &Opening, by: &str) -> Result<i64> {
        let reason = checked("reason", &opening.reason, LONGEST_NOTE)?;
        let resolved = ResolvedNodes::checked(&self.db, &self.names, limits, cluster, &opening.nodes).await?;
        if !resolved.unknown.is_empty() {
            return Err(Error::in_field(
                "nodes",
                format!("the cluster {} has no node {}", cluster.name, resolved.unknown),
            ));
        }
        let directory = self.names.directory(&self.db, cluster).await?;
        let nodes = resolved.nodes.hosts().filter_map(|name| directory.by_name(&name));
        let name_ids = nodes.sorted_by_key(|node| node.index).map(|node| node.name_ids[0]).collect_vec();
        self.catch_up(cluster, Freshness::Stored).await?;
        let (mut tx, batch) = self.begin_steps(cluster).await?;
        let same = sqlx::query_scalar!(
            "select id from cases where cluster_id = $1 and stage in ('open', 'out') and name_ids = $2",
            cluster.id,
            &name_ids
        );
        if let Some(id) = same.fetch_optional(&mut *tx).await? {
            return Err(Error::Conflict(format!(
                "`nodes`: case {id} is already open for {}",
                resolved.nodes
            )));
        }
        let now = Utc::now().trunc_subsecs(0);
        let insert = sqlx::query_scalar!(
            "insert into cases (cluster_id, name_ids, stage, record) values ($1, $2, 'open', $3) returning id",
            cluster.id,
            &name_ids,
            Json(CaseRecord::new(Source::Staff, now, &reason)) as _,
        );
        let id = insert.fetch_one(&mut *tx).await?;
        add(&mut tx, id, batch, (StepKind::Opened, Step { text: reason, ..Step::default() }), by, now)
            .await?;
        self.finish_steps(tx, cluster, by, &format!("opened case {id} for {}", resolved.nodes)).await?;
        Ok(id)
    }

    /// Gives the batch's number, and how many cases it changed. Nothing is done unless it can be done to all.
    pub async fn change(
        &self,
        cluster: &Cluster,
        changes: &[(i64, Change)],
        by: &str,
    ) -> Result<(i64, usize)> {
        if !(1..=MOST_CASES).contains(&changes.len()) {
            return Err(Error::BadInput(format!("choose from 1 to {MOST_CASES} cases")));
        }
        let mut planned = Vec::new();
        for (id, change) in changes.iter().unique_by(|(id, _)| id) {
            let case = self.get(cluster, *id).await?;
            planned.push((plan(&case, change, by)?, case));
        }
        let (now, mut steps) = (Utc::now(), Vec::new());
        for (plan, case) in planned {
            for (kind, mut step) in plan {
                step.event_ids = self.record_events(cluster, &case, (kind, &step), by, now).await?;
                steps.push((case.id, (kind, step)));
            }
        }
        let (mut tx, batch) = self.begin_steps(cluster).await?;
        let changed = steps.iter().unique_by(|(id, _)| id).count();
        let summary = steps.iter().map(|(id, (kind, _))| format!("\"{kind}\" for case {id}")).join(", ");
        for (id, step) in steps {
            add(&mut tx, id, batch, step, by, now).await?;
        }
        let summary = if summary.is_empty() { "no change to a case" } else { &summary };
        self.finish_steps(tx, cluster, by, &format!("recorded {summary}")).await?;
        Ok((batch, changed))
    }

    /// Deletes a batch of steps, and the node events that they recorded.
    pub async fn undo(&self, cluster: &Cluster, batch: i64, by: &str) -> Result<()> {
        let (mut tx, _) = self.begin_steps(cluster).await?;
        let delete = sqlx::query_scalar!(
            "with undone as (
                 delete from case_steps using cases
                 where batch = $2 and cases.id = case_id and cluster_id = $1 returning case_id, event_ids
             ), events as (
                 delete from node_events where id in (select unnest(event_ids) from undone)
             )
             select distinct case_id from undone",
            cluster.id,
            batch,
        );
        let ids = delete.fetch_all(&mut *tx).await?;
        if ids.is_empty() {
            return Err(Error::NotFound("there is nothing to undo: it may be undone already".into()));
        }
        self.finish_steps(tx, cluster, by, &format!("undid steps of case {}", ids.iter().join(", "))).await
    }

    async fn record_events(
        &self,
        cluster: &Cluster,
        case: &Case,
        (kind, step): (StepKind, &Step),
        by: &str,
        at: DateTime<Utc>,
    ) -> Result<Vec<i64>> {
        let kind = match (kind, step.outcome) {
            (StepKind::Drained, _) => EventKind::Drained,
            (StepKind::Repaired, _) => EventKind::Repaired,
            (StepKind::Returned, _) => EventKind::Returned,
            (StepKind::Closed, Some(Outcome::Unfounded)) => EventKind::Cleared,
            _ => return Ok(Vec::new()),
        };
        let mut name_ids = case.name_ids.clone();
        // That a region is mended or sound says nothing of an offender within it.
        if case.node_count > 1 && kind != EventKind::Drained {
            let others = self.current(cluster).await?;
            let within = others.iter().filter(|other| other.is_listed && other.node_count < case.node_count);
            let within: std::collections::HashSet<_> = within.flat_map(|other| &other.name_ids).collect();
            name_ids.retain(|id| !within.contains(id));
        }
        let directory = self.names.directory(&self.db, cluster).await?;
        let note = format!("Case {}. {}", case.id, step.text);
        let records = name_ids.iter().filter_map(|&id| directory.by_name_id(id)).map(|node| EventRecord {
            node: node.name.clone(),
            kind,
            at: Some(at),
            note: Some(note.clone()),
            signature: None,
            done_by: None,
        });
        let by = RecordedBy { name: by, is_staff: true };
        events::store(&self.db, &self.names, cluster, by, &records.collect_vec()).await
    }

    /// A transaction that holds the cluster's cases, and a number for its batch.
    async fn begin_steps(&self, cluster: &Cluster) -> Result<(PgTransaction<'static>, i64)> {
        let mut tx = self.db.begin().await?;
        follow::lock(&mut tx, cluster).await?;
        let batch = sqlx::query_scalar!(
            r#"with outdated as (update followed_assessments set is_outdated = true where cluster_id = $1)
               select nextval('case_steps_id_seq') as "batch!""#,
            cluster.id
        );
        let batch = batch.fetch_one(&mut *tx).await?;
        Ok((tx, batch))
    }

    /// Whoever took a step looks for its effect next.
    async fn finish_steps(
        &self,
        mut tx: PgTransaction<'_>,
        cluster: &Cluster,
        by: &str,
        summary: &str,
    ) -> Result<()> {
        audit::record(&mut *tx, by, &format!("{summary} on {}", cluster.name)).await?;
        tx.commit().await?;
        let assessment = self.assessments.usual(cluster, Freshness::Stored).await?;
        self.follow(cluster, &assessment, Freshness::Current).await.map(drop)
    }
}

/// The steps that a change comes to.
fn plan(case: &Case, change: &Change, by: &str) -> Result<Vec<(StepKind, Step)>> {
    let step = |text| Step { text, ..Step::default() };
    let mut steps = Vec::new();
    let owner = if change.step == Some(Move::Take) { Some(by) } else { change.owner.as_deref() };
    for (kind, given, known) in [
        (StepKind::Owner, owner, &case.owner),
        (StepKind::Ticket, change.ticket.as_deref(), &case.ticket),
        (StepKind::Replaced, change.replaced.as_deref(), &case.replaced),
    ] {
        let text = given.map(|text| checked(&kind.to_string(), text, LONGEST_FIELD)).transpose()?;
        steps.extend(
            text.filter(|text| text != known.as_deref().unwrap_or_default()).map(|text| (kind, step(text))),
        );
    }
    let note = checked("note", change.note.as_deref().unwrap_or_default(), LONGEST_NOTE)?;
    let refuse = |why| Err(Error::Conflict(format!("case {} {why}", case.id)));
    let (kind, outcome) = match change.step {
        None | Some(Move::Take) if note.is_empty() => return Ok(steps),
        None | Some(Move::Take) => (StepKind::Note, None),
        Some(Move::Reopen) if case.stage != Stage::Closed => return refuse("is not closed"),
        Some(Move::Reopen) => (StepKind::Reopened, None),
        Some(Move::Close) => (StepKind::Closed, Some(case.record.progress.outcome)),
        Some(Move::Confirmed) => (StepKind::Closed, Some(Outcome::Confirmed)),
        Some(Move::Unfounded) => (StepKind::Closed, Some(Outcome::Unfounded)),
        Some(_) if case.stage == Stage::Closed => return refuse("is closed: reopen it first"),
        Some(_) if case.node_count == 0 => return refuse("is an incident, and has no nodes"),
        Some(Move::Drained) => (StepKind::Drained, None),
        Some(Move::Repaired) => (StepKind::Repaired, None),
        Some(Move::Returned) => (StepKind::Returned, None),
    };
    steps.push((kind, Step { outcome, ..step(note) }));
    Ok(steps)
}

async fn add(
    tx: &mut PgConnection,
    case_id: i64,
    batch: i64,
    (kind, step): (StepKind, Step),
    by: &str,
    at: DateTime<Utc>,
) -> Result<()> {
    let insert = sqlx::query!(
        "insert into case_steps (case_id, batch, kind, text, outcome, event_ids, taken_by, at)
         values ($1, $2, $3, $4, $5, $6, $7, $8)",
        case_id,
        batch,
        kind as StepKind,
        step.text,
        step.outcome as Option<Outcome>,
        &step.event_ids,
        by,
        at,
    );
    insert.execute(tx).await?;
    Ok(())
}
