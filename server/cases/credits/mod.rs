//! The hours that accounts lost to the system. Call `lines::catch_up` before reading them.

pub mod batches;
pub mod lines;
pub mod sizes;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{PgExecutor, PgPool};
use utoipa::{IntoParams, ToSchema};

use crate::accounts::audit;
use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::base::time::TimeBound;
use crate::clusters::Cluster;

const LARGEST_CAP: f64 = 10_000.0;

/// When the runs ended.
#[derive(Debug, Clone, Copy, Default, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
#[schema(as = CreditSpan)]
pub struct Span {
    /// The first day, in the cluster's zone, or the first time. By default, since records began.
    #[serde(default, deserialize_with = "TimeBound::unless_blank")]
    #[param(value_type = Option<String>)]
    #[schema(value_type = Option<String>)]
    pub from: Option<TimeBound>,
    /// The last day, or the last time. By default, now.
    #[serde(default, deserialize_with = "TimeBound::unless_blank")]
    #[param(value_type = Option<String>)]
    #[schema(value_type = Option<String>)]
    pub to: Option<TimeBound>,
}

impl Span {
    fn bounds(self, cluster: &Cluster) -> Result<(DateTime<Utc>, DateTime<Utc>)> {
        let zone = cluster.time_zone;
        let from = self.from.map(|from| from.start(zone));
        let to = self.to.map(|to| to.end(zone, TimeDelta::microseconds(1)));
        if from.zip(to).is_some_and(|(from, to)| to < from) {
            return Err(Error::BadInput("`to` lies before `from`".into()));
        }
        Ok((from.unwrap_or(DateTime::UNIX_EPOCH), to.unwrap_or_else(Utc::now)))
    }
}

/// A run's hours, up to the cap, times its part of its nodes, its CPUs and its GPUs.
#[derive(Debug, Clone, Copy, Default, Serialize, ToSchema)]
#[schema(as = CreditHours)]
pub struct Hours {
    pub node_hours: f64,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
}

impl std::iter::Sum for Hours {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self {
            node_hours: sum.node_hours + more.node_hours,
            cpu_hours: sum.cpu_hours + more.cpu_hours,
            gpu_hours: sum.gpu_hours + more.gpu_hours,
        })
    }
}

/// What one account lost to the system.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct AccountCredit {
    /// Null for the runs that name none.
    pub account: Option<String>,
    pub run_count: i64,
    #[serde(flatten)]
    pub lost: Hours,
    /// What the next batch would credit: the hours that are not yet approved, and corrections.
    pub due: Hours,
    pub due_count: i64,
    /// Runs of this time or earlier that have changed, or fallen due, since a batch was approved for their time.
    pub correction_count: i64,
}

/// What one run lost to the system.
#[derive(Debug, Serialize, ToSchema)]
pub struct RunCredit {
    pub run_id: i64,
    pub job_id: String,
    pub user: Option<String>,
    pub account: Option<String>,
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    pub lost: Hours,
    pub due: Hours,
    /// False once it is approved as it stands.
    pub is_due: bool,
    /// `due` puts right an earlier batch.
    pub is_correction: bool,
    /// Its facts rest on its owner's word.
    pub self_reported: bool,
}

/// The largest loss first.
pub async fn accounts(db: impl PgExecutor<'_>, cluster: &Cluster, span: Span) -> Result<Vec<AccountCredit>> {
    let (from, to) = span.bounds(cluster)?;
    let query = sqlx::query!(
        r#"select nullif(account, '') as account, count(*) filter (where is_lost) as "runs!",
                  count(*) filter (where is_due) as "due!", count(*) filter (where is_correction) as "corrections!",
                  sum(node_hours)::float8 as "nodes!", sum(cpu_hours)::float8 as "cpus!",
                  sum(gpu_hours)::float8 as "gpus!", sum(due_node_hours)::float8 as "due_nodes!",
                  sum(due_cpu_hours)::float8 as "due_cpus!", sum(due_gpu_hours)::float8 as "due_gpus!"
           from credits_between($1, $2, $3) group by 1 order by sum(node_hours) desc, 1"#,
        cluster.id,
        from,
        to,
    );
    let query = query.map(|row| AccountCredit {
        account: row.account,
        run_count: row.runs,
        lost: Hours { node_hours: row.nodes, cpu_hours: row.cpus, gpu_hours: row.gpus },
        due: Hours { node_hours: row.due_nodes, cpu_hours: row.due_cpus, gpu_hours: row.due_gpus },
        due_count: row.due,
        correction_count: row.corrections,
    });
    Ok(query.fetch_all(db).await?)
}

/// When the oldest runs ended that are due, and are not carried forward as corrections.
pub struct OldestDue {
    pub of_all: Option<DateTime<Utc>>,
    /// Among those since the first day that staff have approved.
    pub since_approvals: Option<DateTime<Utc>>,
}

pub async fn oldest_due(db: &PgPool, cluster: &Cluster) -> Result<OldestDue> {
    let query = sqlx::query_as!(
        OldestDue,
        "select min(at) as of_all,
                min(at) filter (where at >= (select min(lower(span)) from credit_batches where cluster_id = $1))
                    as since_approvals
         from credit_lines where cluster_id = $1 and is_due and not is_correction",
        cluster.id
    );
    Ok(query.fetch_one(db).await?)
}

/// Which runs to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunFilter {
    /// Only this account's; `-` for the runs that name none.
    pub account: Option<String>,
}

/// Corrections first, then the newest.
pub async fn runs(
    db: &PgPool,
    cluster: &Cluster,
    span: Span,
    filter: &RunFilter,
    paging: &Paging,
) -> Result<List<RunCredit>> {
    let (from, to) = span.bounds(cluster)?;
    let skipped = i64::from(paging.after::<u32>()?.unwrap_or(0));
    let query = sqlx::query!(
        r#"select run_id as "run_id!", job_id as "job_id!", user_name, nullif(account, '') as account, at as "at!",
                  is_due as "is_due!", is_correction as "is_correction!", self_reported as "self_reported!",
                  node_hours::float8 as "nodes!", cpu_hours::float8 as "cpus!", gpu_hours::float8 as "gpus!",
                  due_node_hours::float8 as "due_nodes!", due_cpu_hours::float8 as "due_cpus!",
                  due_gpu_hours::float8 as "due_gpus!"
           from credits_between($1, $2, $3) where $4::text is null or account = $4
           order by is_correction desc, at desc, run_id, account offset $5 limit $6"#,
        cluster.id,
        from,
        to,
        filter.account.as_deref().map(|account| if account == "-" { "" } else { account }),
        skipped,
        paging.rows_to_fetch(),
    );
    let query = query.map(|row| RunCredit {
        run_id: row.run_id,
        job_id: row.job_id,
        user: row.user_name,
        account: row.account,
        at: row.at,
        lost: Hours { node_hours: row.nodes, cpu_hours: row.cpus, gpu_hours: row.gpus },
        due: Hours { node_hours: row.due_nodes, cpu_hours: row.due_cpus, gpu_hours: row.due_gpus },
        is_due: row.is_due,
        is_correction: row.is_correction,
        self_reported: row.self_reported,
    });
    Ok(paging.page(query.fetch_all(db).await?, |_| skipped + paging.limit() as i64))
}

/// How a cluster credits.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = CreditPolicy)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The most hours of one run's time that count; null for all. An approved run keeps the cap that it had.
    pub cap_hours: Option<f64>,
}

pub async fn policy(db: &PgPool, cluster: &Cluster) -> Result<Policy> {
    let cap = sqlx::query_scalar!("select hours from credit_caps where cluster_id = $1", cluster.id);
    Ok(Policy { cap_hours: cap.fetch_optional(db).await? })
}

pub async fn set_policy(db: &PgPool, cluster: &Cluster, policy: &Policy, by: &str) -> Result<()> {
    if policy.cap_hours.is_some_and(|hours| !(hours > 0.0 && hours <= LARGEST_CAP)) {
        return Err(Error::in_field(
            "cap_hours",
            format!("the cap must be above 0 and at most {LARGEST_CAP} hours"),
        ));
    }
    let mut tx = db.begin().await?;
    lines::lock(&mut tx).await?;
    let outdate = sqlx::query!(
        "insert into credit_changes select run_id from credit_lines where cluster_id = $1 and is_due",
        cluster.id
    );
    outdate.execute(&mut *tx).await?;
    sqlx::query!("delete from credit_caps where cluster_id = $1", cluster.id).execute(&mut *tx).await?;
    if let Some(hours) = policy.cap_hours {
        let insert =
            sqlx::query!("insert into credit_caps (cluster_id, hours) values ($1, $2)", cluster.id, hours);
        insert.execute(&mut *tx).await?;
    }
    let cap = policy.cap_hours.map_or("none".into(), |hours| format!("{hours} hours"));
    audit::record(&mut *tx, by, &format!("set the cap on credits of {} to {cap}", cluster.name)).await?;
    Ok(tx.commit().await?)
}
