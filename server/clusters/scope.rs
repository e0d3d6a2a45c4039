//! The clusters that a view covers.

use chrono_tz::Tz;
use itertools::Itertools;
use sqlx::PgPool;

use super::Cluster;
use crate::base::error::Result;

pub struct Scope {
    pub clusters: Vec<Cluster>,
}

impl Scope {
    /// The cluster of that name, or every cluster.
    pub async fn of(db: &PgPool, cluster: Option<&str>) -> Result<Self> {
        let clusters = match cluster {
            Some(name) => vec![super::get(db, name).await?],
            None => super::all(db).await?,
        };
        Ok(Self { clusters })
    }

    pub fn ids(&self) -> Vec<i32> {
        self.clusters.iter().map(|cluster| cluster.id).collect()
    }

    pub fn cluster(&self, id: i32) -> Option<&Cluster> {
        self.clusters.iter().find(|cluster| cluster.id == id)
    }

    /// The clusters' own zone if they agree on one.
    pub fn zone(&self) -> Tz {
        self.clusters.iter().map(|cluster| cluster.time_zone).all_equal_value().unwrap_or(Tz::UTC)
    }
}
