//! Stores what an assessment makes of single runs, where that is not what their logs say.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use rapsheet_findings::RevisedBlame;
use rapsheet_ingest::blame::Blame;
use sqlx::PgConnection;

use super::naming::time;
use crate::base::error::Result;
use crate::clusters::Cluster;

/// Makes these the revisions of the runs after `start`. One whose evidence began before that stays, since
/// the window no longer shows all that it rests on.
pub async fn replace(
    tx: &mut PgConnection,
    cluster: &Cluster,
    start: DateTime<Utc>,
    blames: &[RevisedBlame],
) -> Result<()> {
    let query = sqlx::query!(
        "delete from revised_blames
         where cluster_id = $1 and blame = any(enum_range(null::blame)) and at > $2 and evidence_from > $2
           and run_id not in (select unnest($3::bigint[]))",
        cluster.id,
        start,
        &blames.iter().map(|revised| revised.run).collect_vec(),
    );
    query.execute(&mut *tx).await?;
    add(tx, cluster, start, blames).await
}

/// Adds revisions. They replace those whose evidence began after `start`, and any that say less.
pub async fn add(
    tx: &mut PgConnection,
    cluster: &Cluster,
    start: DateTime<Utc>,
    blames: &[RevisedBlame],
) -> Result<()> {
    let (runs, blames, reasons, evidence_from): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        blames.iter().map(|it| (it.run, it.blame, it.reason.clone(), time(it.evidence_from))).multiunzip();
    let query = sqlx::query!(
        "insert into revised_blames (run_id, cluster_id, at, blame, reason, evidence_from)
         select run_id, $1, f.at, new.blame, new.reason, new.evidence_from
         from unnest($3::bigint[], $4::blame[], $5::text[], $6::timestamptz[]) as new (run_id, blame, reason, evidence_from)
         join failures f using (run_id)
         left join revised_blames old using (run_id)
         where old.at is distinct from f.at
            or (old.blame, old.reason) <> (new.blame, new.reason) and (old.evidence_from > $2 or new.blame = 'system')
         on conflict (run_id) do update
         set at = excluded.at, blame = excluded.blame, reason = excluded.reason, evidence_from = excluded.evidence_from",
        cluster.id,
        start,
        &runs,
        &blames as &[Blame],
        &reasons,
        &evidence_from,
    );
    query.execute(tx).await?;
    Ok(())
}
