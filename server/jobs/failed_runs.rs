//! A failed run, as every list shows it.

use std::ops::Range;

use chrono::{DateTime, Utc};
use rapsheet_ingest::blame::{Blame, CausedBy};
use rapsheet_ingest::diagnosis::{Domain, OriginScope};
use sqlx::{PgExecutor, PgPool};

use crate::base::error::Result;

/// So that no statement of a long export meets the time limit.
const READ_AT_ONCE: usize = 50_000;
/// Why a run is not the system's, though its error is.
pub const COMPLETED_ALL_THE_SAME: &str =
    "The error points at the machine, but the job completed, and nothing shows that its work was lost.";

#[derive(Debug, Clone)]
pub struct FailedRun {
    pub run_id: i64,
    pub job_id: String,
    pub at: DateTime<Utc>,
    pub user: Option<String>,
    pub job_name: Option<String>,
    pub node_count: Option<i32>,
    pub node_hours: Option<f64>,
    pub domain: Domain,
    pub signature_id: String,
    pub title: String,
    pub variant: Option<String>,
    pub origin_scope: OriginScope,
    /// Empty unless the failure points at nodes.
    pub origin_ids: Vec<i32>,
    pub cause_file: Option<String>,
    pub cause_line: Option<i64>,
    pub cause_text: String,
    pub blame: Blame,
    /// An assessment may yet change the blame.
    pub blame_is_revisable: bool,
    blame_overruled: bool,
    revised_blame: Option<Blame>,
    revised_reason: Option<String>,
    caused_by: CausedBy,
}

impl FailedRun {
    /// One sentence, fit for the job's owner.
    pub fn blame_reason(&self) -> &str {
        let of_error = self.revised_blame.unwrap_or(Blame::of_log(self.domain, self.caused_by));
        match self.blame {
            Blame::Unknown if !self.blame_overruled && of_error == Blame::System => COMPLETED_ALL_THE_SAME,
            _ if !self.blame_overruled => {
                self.revised_reason.as_deref().unwrap_or(Blame::reason_of_log(self.domain, self.caused_by))
            }
            Blame::System => "Staff looked into this run and found that the machine was at fault.",
            Blame::User => "Staff looked into this run and found the cause in the job itself.",
            Blame::Nobody => "Staff looked into this run and found that nothing was at fault.",
            Blame::Unknown => "Staff looked into this run and could not tell what was at fault.",
        }
    }
}

/// Those of these runs that failed, newest first.
pub async fn by_ids(db: impl PgExecutor<'_>, run_ids: &[i64]) -> Result<Vec<FailedRun>> {
    let query = sqlx::query_as!(
        FailedRun,
        r#"select f.run_id, (select job_id from runs where id = f.run_id) as "job_id!", f.at, f.user_name as user,
                  f.job_name, f.node_count, f.node_hours, f.domain as "domain: Domain", s.id as "signature_id!",
                  s.title as "title!", f.variant, f.origin_scope as "origin_scope: OriginScope",
                  origin_name_ids(f) as "origin_ids!", f.cause_file, f.cause_line, f.cause_text,
                  run_blame(f, b.blame) as "blame!: Blame", is_revisable(f) as "blame_is_revisable!",
                  f.blame_overruled, case when is_revisable(f) then b.blame end as "revised_blame: Blame",
                  case when is_revisable(f) then b.reason end as revised_reason, f.caused_by as "caused_by: CausedBy"
           from failures f join current_signatures s on s.stored_id = f.signature_id
           left join revised_blames b on b.run_id = f.run_id
           where f.run_id = any($1) order by f.at desc, f.run_id desc"#,
        run_ids,
    );
    Ok(query.fetch_all(db).await?)
}

/// A cluster's newest failed runs within these times, newest first.
pub async fn newest(
    db: &PgPool,
    cluster_id: i32,
    times: Range<DateTime<Utc>>,
    limit: i64,
) -> Result<Vec<FailedRun>> {
    let query = sqlx::query_scalar!(
        "select run_id from failures where cluster_id = $1 and at >= $2 and at < $3
         order by at desc, run_id desc limit $4",
        cluster_id,
        times.start,
        times.end,
        limit,
    );
    let mut runs = Vec::new();
    for run_ids in query.fetch_all(db).await?.chunks(READ_AT_ONCE) {
        runs.extend(by_ids(db, run_ids).await?);
    }
    Ok(runs)
}
