//! Keeps the sums of whole days, so that an assessment reads only the runs of those that have changed.

use std::collections::HashSet;

use rapsheet_findings::history::{DAY, Time};
use sqlx::{PgConnection, PgPool};

use super::builder::Builder;
use super::sums::Sums;
use crate::assessments::windows::BUILD;
use crate::base::error::Result;
use crate::clusters::Cluster;

/// The days that were summed from one snapshot.
pub struct NewSums {
    cluster_id: i32,
    revision: i64,
    days: Vec<(i32, Vec<u8>)>,
}

/// Adds the runs after one second and up to another.
pub async fn add_runs(
    db: &mut PgConnection,
    builder: &mut Builder<'_>,
    cluster: &Cluster,
    (after, to): (Time, Time),
) -> Result<NewSums> {
    let state = sqlx::query!(
        r#"select coalesce((select revision from revisions where cluster_id = $1), 0) as "revision!",
                  array(select distinct utc_day(hour) from changes where cluster_id = $1 and hour is not null) as "changed!",
                  (select min(at) from runs where cluster_id = $1 and at > to_timestamp($2::bigint)) as first"#,
        cluster.id,
        after,
    );
    let state = state.fetch_one(&mut *db).await?;
    let changed: HashSet<_> = state.changed.into_iter().collect();
    let mut new = NewSums { cluster_id: cluster.id, revision: state.revision, days: Vec::new() };
    let first_day = state.first.map_or(Time::MAX, |first| first.timestamp().div_euclid(DAY));
    for day in first_day..=to.div_euclid(DAY) {
        let whole = (day * DAY - 1, (day + 1) * DAY - 1);
        let (wanted, day) = ((whole.0.max(after), whole.1.min(to)), day as i32);
        let is_storable = wanted == whole && !changed.contains(&day);
        let stored = sqlx::query_scalar!(
            r#"select body as "body!" from day_sums where cluster_id = $1 and day = $2 and build = $3"#,
            cluster.id,
            day,
            BUILD,
        );
        let stored = if is_storable { stored.fetch_optional(&mut *db).await? } else { None };
        let sums = match &stored {
            Some(body) => Sums::unpack(body)?,
            None => Sums::read(db, cluster, wanted, None).await?,
        };
        if is_storable && stored.is_none() {
            new.days.push((day, sums.pack()?));
        }
        builder.add_sums(db, sums).await?;
    }
    Ok(new)
}

impl NewSums {
    /// Stores those that nothing has changed since their snapshot.
    pub async fn store(self, db: &PgPool) -> Result<()> {
        for (day, body) in self.days {
            let query = sqlx::query!(
                "insert into day_sums as old (cluster_id, day, changed_in, build, body)
                 select id, $2, 0, $4, $5 from clusters where id = $1
                 on conflict (cluster_id, day) do update set build = $4, body = $5 where old.changed_in <= $3",
                self.cluster_id,
                day,
                self.revision,
                BUILD,
                body,
            );
            query.execute(db).await?;
        }
        Ok(())
    }
}
