//! Names, their aliases, and the nodes that they form.

pub mod action;
pub mod aliases;
pub mod changes;
pub mod delete;
mod directory;
pub mod events;
pub mod gpus;
mod grouping;
pub mod lines;
pub mod topology;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, RwLock};

pub use directory::{Directory, Node};
use itertools::Itertools;
use rapsheet_ingest::nodes::NodeName;
use sqlx::types::Text;
use sqlx::{PgConnection, PgExecutor, PgPool};

use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::clusters::scope::Scope;

#[derive(Debug, Clone)]
struct NameRow {
    id: i32,
    name: NodeName,
    scheduled: bool,
    deleted: bool,
    cabinet: Option<String>,
    chassis: Option<String>,
    blade: Option<String>,
}

#[derive(Debug, Clone, Copy)]
struct Known {
    id: i32,
    scheduled: bool,
}

/// A directory is current while these stay the same, since any change but adding a name or marking it as
/// scheduled raises the version.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Stamp {
    directory_version: i64,
    names: i64,
    scheduled: i64,
}

type DirectorySlot = Arc<tokio::sync::Mutex<Option<(Stamp, Arc<Directory>)>>>;

/// This server's cache of every cluster's names.
#[derive(Default)]
pub struct Names {
    known: RwLock<HashMap<i32, HashMap<NodeName, Known>>>,
    directories: Mutex<HashMap<i32, DirectorySlot>>,
}

/// Names to be given ids, each as a cluster's id, the name, and whether an allocation holds it.
pub type Wanted<'a> = (i32, &'a NodeName, bool);

/// The names that a transaction has created or marked, which count only once it has committed.
#[derive(Default)]
pub struct Registered(Vec<(i32, NodeName, Known)>);

impl Names {
    /// The cluster's nodes as they are now.
    pub async fn directory(&self, db: &PgPool, cluster: &Cluster) -> Result<Arc<Directory>> {
        let slot = self.slot(cluster);
        let stamp = stamp(db, cluster).await?;
        let mut slot = slot.lock().await;
        match &*slot {
            Some((cached, directory)) if *cached == stamp => Ok(directory.clone()),
            _ => Ok(slot.insert((stamp, self.load(db, cluster).await?)).1.clone()),
        }
    }

    /// The nodes of those of the scope's clusters that are among `ids`.
    pub async fn directories(
        &self,
        db: &PgPool,
        scope: &Scope,
        ids: &[i32],
    ) -> Result<HashMap<i32, Arc<Directory>>> {
        let mut directories = HashMap::new();
        for cluster in scope.clusters.iter().filter(|cluster| ids.contains(&cluster.id)) {
            directories.insert(cluster.id, self.directory(db, cluster).await?);
        }
        Ok(directories)
    }

    /// A directory with the cluster's current aliases, which may lack its newest names. It costs an
    /// upload no query.
    pub async fn directory_of_aliases(&self, db: &PgPool, cluster: &Cluster) -> Result<Arc<Directory>> {
        let slot = self.slot(cluster);
        let mut slot = slot.lock().await;
        match &*slot {
            Some((cached, directory)) if cached.directory_version >= cluster.directory_version => {
                Ok(directory.clone())
            }
            _ => Ok(slot.insert((stamp(db, cluster).await?, self.load(db, cluster).await?)).1.clone()),
        }
    }

    /// Forgets the ids of deleted nodes, so that naming one again brings it back.
    async fn load(&self, db: &PgPool, cluster: &Cluster) -> Result<Arc<Directory>> {
        let directory = Directory::load(&mut *db.acquire().await?, cluster).await?;
        if let Some(known) = self.known.write().expect("no panic holds it").get_mut(&cluster.id) {
            known.retain(|name, _| directory.name_id(name).is_some());
        }
        Ok(Arc::new(directory))
    }

    fn slot(&self, cluster: &Cluster) -> DirectorySlot {
        self.directories.lock().expect("no panic holds it").entry(cluster.id).or_default().clone()
    }

    /// The ids of these names, in order. Those that are new come into being at once.
    pub async fn ensure(&self, db: &PgPool, cluster: &Cluster, names: &[NodeName]) -> Result<Vec<i32>> {
        let wanted = names.iter().map(|name| (cluster.id, name, false)).collect_vec();
        let (ids, registered) = self.register(db, &wanted).await?;
        self.remember(registered);
        Ok(ids)
    }

    /// The ids of these names, in order. A transaction may call this once: one sorted statement
    /// cannot deadlock with another that names the same new nodes.
    pub async fn register(
        &self,
        db: impl PgExecutor<'_>,
        wanted: &[Wanted<'_>],
    ) -> Result<(Vec<i32>, Registered)> {
        let cached = self.cached_ids(wanted);
        let mut missing = BTreeMap::<_, bool>::new();
        for (&(cluster, name, scheduled), _) in wanted.iter().zip(&cached).filter(|(_, id)| id.is_none()) {
            *missing.entry((cluster, name.as_str())).or_default() |= scheduled;
        }
        if missing.is_empty() {
            return Ok((cached.into_iter().flatten().collect(), Registered::default()));
        }
        let (clusters, names): (Vec<i32>, Vec<&str>) = missing.keys().copied().unzip();
        let insert = sqlx::query!(
            "insert into names (cluster_id, name, scheduled)
             select cluster_id, name, scheduled
             from unnest($1::int[], $2::text[], $3::boolean[]) as given (cluster_id, name, scheduled)
             on conflict (cluster_id, name) do update
             set scheduled = names.scheduled or excluded.scheduled, deleted = false
             returning cluster_id, name, id, scheduled",
            &clusters,
            &names as &[&str],
            &missing.values().copied().collect_vec(),
        );
        let rows = insert.fetch_all(db).await?;
        let added: HashMap<_, _> =
            rows.iter().map(|row| ((row.cluster_id, row.name.as_str()), row.id)).collect();
        let id_of = |(&(cluster, name, _), id): (&Wanted<'_>, Option<i32>)| {
            id.unwrap_or_else(|| added[&(cluster, name.as_str())])
        };
        let ids = wanted.iter().zip(cached).map(id_of).collect();
        let known = rows.iter().filter_map(|row| {
            Some((row.cluster_id, row.name.parse().ok()?, Known { id: row.id, scheduled: row.scheduled }))
        });
        Ok((ids, Registered(known.collect())))
    }

    pub fn remember(&self, registered: Registered) {
        if registered.0.is_empty() {
            return;
        }
        let mut known = self.known.write().expect("no panic holds it");
        for (cluster, name, entry) in registered.0 {
            known.entry(cluster).or_default().insert(name, entry);
        }
    }

    fn cached_ids(&self, wanted: &[Wanted<'_>]) -> Vec<Option<i32>> {
        let known = self.known.read().expect("no panic holds it");
        let mut ids = Vec::with_capacity(wanted.len());
        for of_cluster in wanted.chunk_by(|a, b| a.0 == b.0) {
            let known = known.get(&of_cluster[0].0);
            ids.extend(of_cluster.iter().map(|&(_, name, scheduled)| {
                known?.get(name).filter(|known| known.scheduled || !scheduled).map(|known| known.id)
            }));
        }
        ids
    }
}

async fn stamp(db: &PgPool, cluster: &Cluster) -> Result<Stamp> {
    let query = sqlx::query_as!(
        Stamp,
        r#"select coalesce((select directory_version from clusters where id = $1), 0) as "directory_version!",
                  count(*) as "names!", count(*) filter (where scheduled) as "scheduled!"
           from names where cluster_id = $1 and not deleted"#,
        cluster.id,
    );
    Ok(query.fetch_one(db).await?)
}

async fn name_rows(db: &mut PgConnection, cluster: &Cluster) -> Result<Vec<NameRow>> {
    let query = sqlx::query!(
        r#"select id, name as "name: Text<NodeName>", scheduled, deleted, cabinet, chassis, blade
           from names where cluster_id = $1 order by id"#,
        cluster.id,
    );
    let query = query.map(|row| NameRow {
        id: row.id,
        name: row.name.0,
        scheduled: row.scheduled,
        deleted: row.deleted,
        cabinet: row.cabinet,
        chassis: row.chassis,
        blade: row.blade,
    });
    Ok(query.fetch_all(db).await?)
}

impl Directory {
    /// The nodes to judge. A name that only a log gave is among them while a failure points at it.
    pub async fn load_fleet(db: &mut PgConnection, cluster: &Cluster) -> Result<Self> {
        let directory = Self::load(db, cluster).await?;
        let unconfirmed = directory.nodes().iter().filter(|node| !node.confirmed);
        let unconfirmed = unconfirmed.flat_map(|node| &node.name_ids).copied().collect_vec();
        if unconfirmed.is_empty() {
            return Ok(directory);
        }
        let query = sqlx::query!(
            r#"select array(select given from unnest($1::int[]) as given
                            where exists (select from node_events where name_id = given)
                               or exists (select from runs join logs on run_id = runs.id
                                          where name_ids @> array[given] and pasted)) as "reported!",
                      array(select distinct unnest(origin_ids) from failures
                            where originates_on(failures, $1)) as "cited!""#,
            &unconfirmed,
        );
        let known = query.fetch_one(db).await?;
        Ok(directory.fleet(&HashSet::from_iter(known.reported), &HashSet::from_iter(known.cited)))
    }

    async fn load(db: &mut PgConnection, cluster: &Cluster) -> Result<Self> {
        // Links first, so that the names hold both ends of each.
        let links = aliases::links(db, cluster).await?;
        let names = name_rows(db, cluster).await?;
        Ok(tokio::task::spawn_blocking(move || Self::new(&names, &links)).await?)
    }
}
