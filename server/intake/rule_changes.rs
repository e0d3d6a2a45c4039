//! Brings stored diagnoses to new rules in the background, newest first.
//!
//! The database names one set of rules, that of the server that started last, and only servers with those
//! rules do the work. So servers that differ do not undo each other's.

use std::time::Duration;

use sqlx::{PgConnection, PgPool};
use tokio::time::{Instant, sleep};

use super::{Intake, reanalyze};
use crate::base::database::begin_without_time_limit;
use crate::base::error::Result;
use crate::signatures::succession;

/// After a batch, all servers rest this many times as long as it took.
const REST: u32 = 2;
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Makes this server's rules the database's, or resumes the work if they are.
pub async fn adopt(intake: &Intake) -> Result<()> {
    let rules = intake.catalogue.fingerprint();
    let resume =
        sqlx::query!("update reanalysis set resume_at = now(), seen_at = now() where rules = $1", rules);
    if resume.execute(&intake.db).await?.rows_affected() == 0 {
        begin(&intake.db, &rules, None).await?;
    }
    Ok(())
}

/// Notes that a server runs with these rules, and acts on those that have stopped.
pub async fn check_in(intake: Intake) -> Result<()> {
    let (db, rules) = (&intake.db, intake.catalogue.fingerprint());
    // The select sees the row as it was before the update.
    let state = sqlx::query!(
        r#"with noted as (
               update reanalysis
               set seen_at = case when rules = $1 then now() else seen_at end,
                   others_seen_at = case when rules = $1 then others_seen_at else now() end
               where coalesce(case when rules = $1 then seen_at else others_seen_at end, '-infinity')
                     < now() - interval '30 seconds')
           select rules = $1 as "is_ours!", newest_id, others_seen_at is not null as "has_seen_others!",
                  seen_at < now() - interval '10 minutes' as "is_abandoned!",
                  up_to_id is null and others_seen_at < now() - interval '2 minutes' as others_have_left
           from reanalysis"#,
        rules,
    );
    let Some(state) = state.fetch_optional(db).await? else { return begin(db, &rules, None).await };
    if state.is_ours {
        if state.others_have_left == Some(true) {
            begin(db, &rules, Some(state.newest_id)).await?;
        }
    } else if state.is_abandoned {
        begin(db, &rules, None).await?;
    } else if !state.has_seen_others {
        tracing::warn!(
            "a server with other rules or of another version has started; stored logs follow that one"
        );
    }
    Ok(())
}

/// Starts on all runs or, while the rules are still the database's, on those after an id.
async fn begin(db: &PgPool, rules: &str, after_id: Option<i64>) -> Result<()> {
    let query = sqlx::query!(
        "insert into reanalysis (rules, after_id, up_to_id, newest_id, runs_left)
         select $1, coalesce($2::bigint, 0), max(id), coalesce(max(id), $2, 0), count(*) from runs
         where id > coalesce($2, 0) and (has_log or id in (select run_id from failures))
         on conflict (is_only_row) do update
         set rules = $1, after_id = excluded.after_id, up_to_id = excluded.up_to_id, newest_id = excluded.newest_id,
             runs_left = excluded.runs_left, resume_at = now(), seen_at = now(), others_seen_at = null
         where $2 is null or reanalysis.rules = $1",
        rules,
        after_id,
    );
    let mut tx = begin_without_time_limit(db).await?;
    query.execute(&mut *tx).await?;
    Ok(tx.commit().await?)
}

/// How many runs have yet to be diagnosed with the database's rules.
pub async fn runs_left(db: &PgPool) -> Result<i64> {
    Ok(sqlx::query_scalar!("select runs_left from reanalysis").fetch_optional(db).await?.unwrap_or(0))
}

/// Takes batch after batch, for as long as there is one for this server.
pub async fn work(intake: Intake) -> Result<()> {
    let (db, rules) = (&intake.db, intake.catalogue.fingerprint());
    let mut logged_at = None::<Instant>;
    loop {
        // A time and not a lock, so that no transaction is open while logs are scanned.
        let claim = sqlx::query!(
            r#"update reanalysis set resume_at = now() + interval '1 minute'
               where rules = $1 and up_to_id is not null and resume_at <= now()
               returning after_id, up_to_id as "up_to_id!", runs_left"#,
            rules,
        );
        let Some(claim) = claim.fetch_optional(db).await? else { return Ok(()) };
        if logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            tracing::info!(runs_left = claim.runs_left, "diagnosing stored logs with new rules");
            logged_at = Some(Instant::now());
        }

        let started = Instant::now();
        let ids = reanalyze::newest(db, None, claim.after_id, claim.up_to_id).await?;
        if ids.is_empty() {
            let superseded = succession::settle_moves(db).await?;
            tracing::info!(superseded, "all stored logs are diagnosed with the new rules");
        } else {
            let scanned = reanalyze::scan(&intake, &ids).await?;
            let mut tx = db.begin().await?;
            if !hold_rules(&mut tx, &rules).await? {
                return Ok(());
            }
            reanalyze::rediagnose(&intake, tx, scanned, false).await?;
        }

        // A batch that a kill keeps from being noted here is done again, to the same effect.
        let rest = REST * started.elapsed();
        let advance = sqlx::query!(
            "update reanalysis
             set up_to_id = $3, resume_at = now() + make_interval(secs => $5),
                 runs_left = case when $3::bigint is null then 0 else greatest(runs_left - $4, 1) end
             where rules = $1 and up_to_id = $2",
            rules,
            claim.up_to_id,
            ids.last().map(|id| id - 1),
            ids.len() as i64,
            rest.as_secs_f64(),
        );
        advance.execute(db).await?;
        sleep(rest).await;
    }
}

/// Says whether these rules are still the database's, and keeps them so until the transaction ends.
async fn hold_rules(tx: &mut PgConnection, rules: &str) -> Result<bool> {
    let query = sqlx::query!("select rules from reanalysis where rules = $1 for share", rules);
    Ok(query.fetch_optional(tx).await?.is_some())
}
