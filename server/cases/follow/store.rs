//! Reads a cluster's cases and events, and writes the cases that have changed.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_ingest::job::EventKind;
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use super::events::Action;
use super::reasons::gist;
use super::{Decisions, Tracked};
use crate::assessments::DEFAULT_DAYS;
use crate::base::error::Result;
use crate::cases::record::CaseRecord;
use crate::cases::steps::StepKind;
use crate::cases::{Outcome, Stage};
use crate::clusters::Cluster;
use crate::nodes::Directory;

/// The clusters with an assessment that their cases do not follow. One that lacks a decision is soon replaced.
pub async fn clusters_behind(db: impl PgExecutor<'_>) -> Result<Vec<i32>> {
    let query = sqlx::query_scalar!(
        r#"select distinct cluster_id as "id!" from assessment_states as stored
           left join followed_assessments as followed using (cluster_id)
           where days = $1 and until is null and stored.computed_at is not null and not lacks_decision
             and coalesce(stored.computed_at > followed.computed_at or followed.is_outdated, true)"#,
        DEFAULT_DAYS.cast_signed(),
    );
    Ok(query.fetch_all(db).await?)
}

/// Whether the cases follow this assessment and staff's last step, or else a newer assessment.
pub async fn is_followed(
    db: impl PgExecutor<'_>,
    cluster: &Cluster,
    computed_at: DateTime<Utc>,
) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"select computed_at > $2 or (computed_at = $2 and not is_outdated) as "is_followed!"
           from followed_assessments where cluster_id = $1"#,
        cluster.id,
        computed_at,
    );
    Ok(query.fetch_optional(db).await?.unwrap_or(false))
}

pub async fn has_more_cases_than(db: impl PgExecutor<'_>, cluster: &Cluster, count: i64) -> Result<bool> {
    let query = sqlx::query_scalar!(
        r#"select exists (select from cases where cluster_id = $1 offset $2) as "has!""#,
        cluster.id,
        count
    );
    Ok(query.fetch_one(db).await?)
}

/// None if a case has a node that is newer than the directory.
pub async fn load(
    db: &mut PgConnection,
    cluster: &Cluster,
    directory: &Directory,
) -> Result<Option<Vec<Tracked>>> {
    let query = sqlx::query!(
        r#"select id, name_ids, record as "record: Json<CaseRecord>",
                  exists (select from case_steps where case_id = cases.id and taken_by is not null) as "is_touched!",
                  (select owner is not null from case_fields(cases.id)) as "has_owner!",
                  closing.at as "closed_at?", closing.outcome as "outcome?: Outcome",
                  (select max(at) from case_steps where case_id = cases.id and kind = 'reopened') as reopened_at
           from cases left join lateral (
               select at, outcome from case_steps where case_id = cases.id and kind = 'closed' order by id desc limit 1
           ) as closing on true
           where cluster_id = $1 order by id"#,
        cluster.id,
    );
    let cases = query.fetch_all(db).await?.into_iter().map(|row| {
        let nodes = row.name_ids.iter().map(|&id| directory.index_of_name_id(id)).collect::<Option<_>>()?;
        Some(Tracked {
            stored: Some((row.id, row.name_ids, row.record.0.clone())),
            staff: Decisions {
                is_touched: row.is_touched,
                has_owner: row.has_owner,
                closed: row.closed_at.zip(row.outcome),
                reopened_at: row.reopened_at,
            },
            ..Tracked::new(nodes, row.record.0)
        })
    });
    Ok(cases.collect())
}

pub async fn actions(db: &mut PgConnection, cluster: &Cluster, directory: &Directory) -> Result<Vec<Action>> {
    let query = sqlx::query!(
        r#"select e.id as "id!", name_id as "name_id!", kind as "kind!: EventKind", at as "at!",
                  coalesce(step.text, note) as "note!", s.id as "signature_id?", step.case_id as "case_id?"
           from node_events e
           left join current_signatures s on s.stored_id = e.signature_id
           left join (select unnest(event_ids) as event_id, case_id, text from case_steps
                      where event_ids <> '{}') as step on event_id = e.id
           where cluster_id = $1 and kind not in ('fault', 'note') order by at, kind, note, e.id"#,
        cluster.id,
    );
    let actions = query.fetch_all(db).await?.into_iter().filter_map(|row| {
        let node = directory.index_of_name_id(row.name_id)?;
        Some(Action {
            id: row.id,
            node,
            kind: row.kind,
            at: row.at,
            gist: gist(&row.note),
            note: row.note,
            case_id: row.case_id,
            signature_id: row.signature_id,
        })
    });
    Ok(actions.collect())
}

/// Stored cases that are not among these are deleted.
pub async fn save(
    tx: &mut PgConnection,
    cluster: &Cluster,
    directory: &Directory,
    cases: &[Tracked],
    computed_at: DateTime<Utc>,
) -> Result<()> {
    let kept = cases.iter().filter_map(Tracked::id).collect_vec();
    let delete = sqlx::query!(
        "delete from cases where cluster_id = $1 and id not in (select unnest($2::bigint[]))",
        cluster.id,
        &kept
    );
    delete.execute(&mut *tx).await?;
    for case in cases {
        let name_ids = case.nodes.iter().map(|&node| directory.nodes()[node].name_ids[0]).collect_vec();
        if case.stored.as_ref().is_some_and(|(_, ids, record)| *ids == name_ids && *record == case.record) {
            continue;
        }
        let (kinds, times): (Vec<_>, Vec<_>) = case.news.iter().copied().unzip();
        let write = sqlx::query!(
            "with written as (
                 insert into cases (id, cluster_id, name_ids, stage, closed_at, record)
                 values (coalesce($1, nextval('cases_id_seq')), $2, $3, $4, $5, $6)
                 on conflict (id) do update set name_ids = $3, stage = $4, closed_at = $5, record = $6 returning id
             )
             insert into case_steps (case_id, kind, at)
             select id, kind, at from written, unnest($7::case_step_kind[], $8::timestamptz[]) as news (kind, at)",
            case.id(),
            cluster.id,
            &name_ids,
            case.record.progress.stage as Stage,
            case.record.progress.closed_at,
            Json(&case.record) as _,
            &kinds as &[StepKind],
            &times,
        );
        write.execute(&mut *tx).await?;
    }
    let followed = sqlx::query!(
        "insert into followed_assessments (cluster_id, computed_at) values ($1, $2)
         on conflict (cluster_id) do update set computed_at = $2, is_outdated = false",
        cluster.id,
        computed_at,
    );
    followed.execute(tx).await?;
    Ok(())
}
