//! The tasks of an array and the components of a heterogeneous job. `sbatch` prints one id for them all,
//! which is also the raw id of one of them.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::job::JobState;
use serde::Serialize;
use sqlx::PgPool;
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::clusters::Cluster;

/// Parts that ended longer before the newest are of an earlier job with the same id.
const LONGEST_ARRAY: TimeDelta = TimeDelta::days(90);

/// The newest run of one task or component.
#[derive(Debug, Serialize, ToSchema)]
pub struct JobPart {
    /// Such as `19_2` or `25+1`.
    pub job_id: String,
    pub run_id: i64,
    pub state: Option<JobState>,
    /// Null if it did not fail.
    pub blame: Option<Blame>,
    #[serde(skip)]
    pub blame_is_revisable: bool,
    #[serde(skip)]
    user: Option<String>,
    #[serde(skip)]
    at: DateTime<Utc>,
}

/// In the order of their numbers; none if the id is that of a plain job.
pub async fn of(db: &PgPool, cluster: &Cluster, user: Option<&str>, id: &str) -> Result<Vec<JobPart>> {
    if !id.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(Vec::new());
    }
    // In the C collation, a backtick follows `_` and a comma follows `+`.
    let query = sqlx::query_as!(
        JobPart,
        r#"select distinct on (1)
                  case when job_alias ~ '[_+]' then job_alias else job_id end as "job_id!", r.id as run_id,
                  r.state as "state: JobState", run_blame(f, b.blame) as "blame: Blame",
                  coalesce(is_revisable(f), false) as "blame_is_revisable!", r.user_name as user, r.at
           from runs r left join failures f on f.run_id = r.id left join revised_blames b on b.run_id = r.id
           where r.cluster_id = $1 and ($3::text is null or r.user_name = $3)
             and (job_id = $2
                  or job_id > $2 || '_' and job_id < $2 || '`' or job_alias > $2 || '_' and job_alias < $2 || '`'
                  or job_id > $2 || '+' and job_id < $2 || ',' or job_alias > $2 || '+' and job_alias < $2 || ',')
           order by 1, coalesce(r.started_at, r.at) desc, r.id desc"#,
        cluster.id,
        id,
        user,
    );
    let found = query.fetch_all(db).await?;
    let is_part =
        |part: &JobPart| part.job_id.strip_prefix(id).is_some_and(|rest| rest.starts_with(['_', '+']));
    let Some(newest) = found.iter().max_by_key(|part| part.at).filter(|part| is_part(part)) else {
        return Ok(Vec::new());
    };
    let (user, earliest) = (newest.user.clone(), newest.at - LONGEST_ARRAY);
    let parts = found.into_iter().filter(|part| is_part(part) && part.user == user && part.at > earliest);
    Ok(parts.sorted_by_key(|part| part.job_id.len()).collect())
}

pub fn is_array(parts: &[JobPart]) -> bool {
    parts.iter().any(|part| part.job_id.contains('_'))
}

/// The part that says most: the first of the weightiest blame.
pub fn telling(parts: &[JobPart]) -> Option<&JobPart> {
    let order = [Some(Blame::System), Some(Blame::User), Some(Blame::Unknown), Some(Blame::Nobody), None];
    order.into_iter().find_map(|blame| parts.iter().find(|part| part.blame == blame))
}

/// Whether the telling part's blame does not hold for the whole. Tasks fail each by itself, while a
/// component that dies takes the others with it, without a word.
pub fn disagree(parts: &[JobPart]) -> bool {
    let is_array = is_array(parts);
    let counts = |blame: &Blame| match blame {
        Blame::System | Blame::User => true,
        Blame::Unknown => is_array,
        Blame::Nobody => false,
    };
    !parts.iter().filter_map(|part| part.blame).filter(counts).all_equal()
}
