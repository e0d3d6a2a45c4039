//! What logs have proven, and the site has stated, about names. A trigger notes each change for the worker,
//! which diagnoses the runs that it bears on again.

use std::collections::HashSet;

use itertools::Itertools;
use rapsheet_ingest::nodes::{Location, NodeName};
use sqlx::PgConnection;

use super::{Directory, Node, name_rows};
use crate::base::error::Result;
use crate::clusters::Cluster;

/// Two names that are one machine or, if undone, are not.
#[derive(Debug, Clone, Copy)]
pub(super) struct Link {
    pub name_id: i32,
    pub other_id: i32,
    pub stated: bool,
    pub undone: bool,
}

/// Two names that a run's log shows to be one machine.
#[derive(Debug, Clone, Copy)]
pub struct Proof {
    pub cluster_id: i32,
    pub run_id: i64,
    pub name_ids: (i32, i32),
}

pub(super) async fn links(db: &mut PgConnection, cluster: &Cluster) -> Result<Vec<Link>> {
    let links = sqlx::query_as!(
        Link,
        r#"select name_id, other_id, run_id is null as "stated!", undone
           from aliases where cluster_id = $1 order by run_id is not null, id"#,
        cluster.id,
    );
    Ok(links.fetch_all(db).await?)
}

/// Stores the proofs that are new. None overrides what staff decided.
pub async fn learn(tx: &mut PgConnection, proofs: &[Proof]) -> Result<()> {
    if proofs.is_empty() {
        return Ok(());
    }
    let (clusters, runs, names, others): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = proofs
        .iter()
        .map(|proof| (proof.cluster_id, proof.run_id, proof.name_ids.0, proof.name_ids.1))
        .multiunzip();
    let query = sqlx::query!(
        "with added as (
             insert into aliases (cluster_id, run_id, name_id, other_id)
             select cluster_id, run_id, least(a, b), greatest(a, b)
             from unnest($1::int[], $2::bigint[], $3::int[], $4::int[]) as proof (cluster_id, run_id, a, b)
             order by 3, 4
             on conflict do nothing returning cluster_id)
         update clusters set directory_version = directory_version + 1 where id in (select cluster_id from added)",
        &clusters,
        &runs,
        &names,
        &others,
    );
    query.execute(tx).await?;
    Ok(())
}

/// Forgets those of the pairs that this run taught.
pub async fn unlearn(
    tx: &mut PgConnection,
    cluster_id: i32,
    run_id: i64,
    pairs: &[(NodeName, NodeName)],
) -> Result<()> {
    if pairs.is_empty() {
        return Ok(());
    }
    let (names, others): (Vec<_>, Vec<_>) = pairs.iter().map(|(a, b)| (a.as_str(), b.as_str())).unzip();
    let query = sqlx::query!(
        "with removed as (
             delete from aliases
             using unnest($3::text[], $4::text[]) as pair (a, b), names as a, names as b
             where (a.cluster_id, a.name, b.cluster_id, b.name) = ($1, pair.a, $1, pair.b)
               and (name_id, other_id, run_id) = (least(a.id, b.id), greatest(a.id, b.id), $2)
             returning aliases.id)
         update clusters set directory_version = directory_version + 1
         where id = $1 and exists (select from removed)",
        cluster_id,
        run_id,
        &names as &[&str],
        &others as &[&str],
    );
    query.execute(tx).await?;
    Ok(())
}

/// Records that each pair is one machine or, if `undone`, that it is not.
pub async fn decide(
    tx: &mut PgConnection,
    cluster: &Cluster,
    pairs: &[(i32, i32)],
    undone: bool,
    by: &str,
) -> Result<()> {
    let (names, others): (Vec<i32>, Vec<i32>) = pairs.iter().copied().unzip();
    let query = sqlx::query!(
        "with decided as (
             insert into aliases (cluster_id, name_id, other_id, undone, recorded_by)
             select distinct $1::int, least(a, b), greatest(a, b), $4::boolean, $5::text
             from unnest($2::int[], $3::int[]) as pair (a, b) where a <> b
             order by 2, 3
             on conflict (name_id, other_id) do update
             set undone = $4, run_id = null, recorded_by = $5, recorded_at = now()
             where aliases.undone <> $4 or aliases.run_id is not null
             returning id)
         update clusters set directory_version = directory_version + 1
         where id = $1 and exists (select from decided)",
        cluster.id,
        &names,
        &others,
        undone,
        by,
    );
    query.execute(tx).await?;
    Ok(())
}

/// Records where the site says that nodes stand. A part left out stays as it was. Call `raise_version` after it.
pub async fn locate(tx: &mut PgConnection, places: &[(i32, &Location)]) -> Result<()> {
    let (ids, cabinets, chassis, blades): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = places
        .iter()
        .map(|(id, place)| (*id, place.cabinet.as_deref(), place.chassis.as_deref(), place.blade.as_deref()))
        .multiunzip();
    let query = sqlx::query!(
        "update names
         set cabinet = coalesce(place.cabinet, names.cabinet),
             chassis = coalesce(place.chassis, names.chassis),
             blade = coalesce(place.blade, names.blade)
         from unnest($1::int[], $2::text[], $3::text[], $4::text[]) as place (id, cabinet, chassis, blade)
         where names.id = place.id",
        &ids,
        &cabinets as &[Option<&str>],
        &chassis as &[Option<&str>],
        &blades as &[Option<&str>],
    );
    query.execute(tx).await?;
    Ok(())
}

/// Makes every server read the directory again. An upload locks the cluster's row after names and aliases,
/// so this comes after those too.
pub async fn raise_version(tx: &mut PgConnection, cluster: &Cluster) -> Result<()> {
    let query = sqlx::query!(
        "update clusters set directory_version = directory_version + 1 where id = $1",
        cluster.id
    );
    query.execute(tx).await?;
    Ok(())
}

/// The names whose nodes differ since some aliases changed.
#[derive(Default)]
pub struct Regrouped {
    pub name_ids: Vec<i32>,
    pub names: Vec<String>,
    /// Those of `names` whose node has lost a name.
    pub parted: Vec<String>,
}

/// Compares the nodes as they are with what they would be if each changed pair were the other way. That
/// also finds what follows from a pair, such as the twin of every node of a Cray XC.
pub async fn regrouped(
    db: &mut PgConnection,
    cluster: &Cluster,
    changed: HashSet<(i32, i32)>,
) -> Result<Regrouped> {
    let (links, names) = (links(db, cluster).await?, name_rows(db, cluster).await?);
    let compare = move || {
        let (mut other_links, mut to_join) = (Vec::new(), changed.clone());
        for &link in &links {
            let pair = (link.name_id, link.other_id);
            if !changed.contains(&pair) {
                other_links.push(link);
            } else if !link.undone {
                to_join.remove(&pair);
            }
        }
        let join = |(name_id, other_id)| Link { name_id, other_id, stated: true, undone: false };
        other_links.extend(to_join.into_iter().sorted().map(join));
        let (before, after) = (Directory::new(&names, &other_links), Directory::new(&names, &links));

        let changed_ids: HashSet<_> = changed.into_iter().flat_map(<[i32; 2]>::from).collect();
        let mut regrouped = Regrouped::default();
        for node in after.nodes() {
            let earlier = node.name_ids.iter().filter_map(|&id| before.by_name_id(id));
            let earlier: HashSet<_> = earlier.flat_map(Node::names).collect();
            let now: HashSet<_> = node.names().collect();
            let has_grown =
                before.by_name_id(node.name_ids[0]).is_none_or(|old| old.names().count() < now.len());
            if has_grown || earlier != now || node.name_ids.iter().any(|id| changed_ids.contains(id)) {
                regrouped.name_ids.extend(&node.name_ids);
                regrouped.names.extend(now.union(&earlier).map(ToString::to_string));
            }
            if !earlier.is_subset(&now) {
                regrouped.parted.extend(earlier.iter().map(ToString::to_string));
            }
        }
        regrouped
    };
    Ok(tokio::task::spawn_blocking(compare).await?)
}
