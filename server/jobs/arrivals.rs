//! When a cluster's uploads arrive.

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use crate::base::error::Result;
use crate::clusters::Cluster;

pub struct Arrivals {
    pub last_received: Option<DateTime<Utc>>,
    /// The longest pause between two of the newest thousand runs.
    pub longest_pause_seconds: Option<f64>,
}

pub async fn arrivals(db: &PgPool, cluster: &Cluster) -> Result<Arrivals> {
    let query = sqlx::query_as!(
        Arrivals,
        "with newest as (select at from runs where cluster_id = $1 order by at desc limit 1000),
              pauses as (select at - lag(at) over (order by at) as pause from newest)
         select (select max(received_at) from runs where cluster_id = $1) as last_received,
                (select extract(epoch from max(pause))::float8 from pauses) as longest_pause_seconds",
        cluster.id,
    );
    Ok(query.fetch_one(db).await?)
}
