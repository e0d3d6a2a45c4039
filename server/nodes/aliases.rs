//! What logs have proven, and the site has stated, about names.

use itertools::Itertools;
use rapsheet_ingest::nodes::{Location, NodeName};
use sqlx::{PgConnection, PgPool};

use crate::base::error::Result;
use crate::clusters::Cluster;
use crate::jobs::runs::Run;

/// Two names that are one machine or, if undone, are not.
#[derive(Debug, Clone, Copy, sqlx::FromRow)]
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
    let query = "select name_id, other_id, run_id is null as stated, undone
                 from aliases where cluster_id = $1 order by run_id is not null, id";
    Ok(sqlx::query_as(query).bind(cluster.id).fetch_all(db).await?)
}

/// Stores the proofs that are new, and gives their clusters. None overrides what staff decided.
pub async fn learn(tx: &mut PgConnection, proofs: &[Proof]) -> Result<Vec<i32>> {
    if proofs.is_empty() {
        return Ok(Vec::new());
    }
    let query = "with added as (
                     insert into aliases (cluster_id, run_id, name_id, other_id)
                     select cluster_id, run_id, least(a, b), greatest(a, b)
                     from unnest($1::int[], $2::bigint[], $3::int[], $4::int[]) as proof (cluster_id, run_id, a, b)
                     order by 3, 4
                     on conflict do nothing returning cluster_id)
                 update clusters set directory_version = directory_version + 1
                 where id in (select cluster_id from added) returning id";
    let (clusters, runs, names, others): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = proofs
        .iter()
        .map(|proof| (proof.cluster_id, proof.run_id, proof.name_ids.0, proof.name_ids.1))
        .multiunzip();
    Ok(sqlx::query_scalar(query).bind(clusters).bind(runs).bind(names).bind(others).fetch_all(tx).await?)
}

/// Forgets those of the pairs that this run taught, and gives its cluster if there were any.
pub async fn unlearn(
    tx: &mut PgConnection,
    run: &Run,
    pairs: &[(NodeName, NodeName)],
) -> Result<Option<i32>> {
    if pairs.is_empty() {
        return Ok(None);
    }
    let query = "with removed as (
                     delete from aliases
                     using unnest($3::text[], $4::text[]) as pair (a, b), names as a, names as b
                     where (a.cluster_id, a.name, b.cluster_id, b.name) = ($1, pair.a, $1, pair.b)
                       and (name_id, other_id, run_id) = (least(a.id, b.id), greatest(a.id, b.id), $2)
                     returning aliases.id)
                 update clusters set directory_version = directory_version + 1
                 where id = $1 and exists (select from removed) returning id";
    let (names, others): (Vec<_>, Vec<_>) = pairs.iter().map(|(a, b)| (a.as_str(), b.as_str())).unzip();
    let query = sqlx::query_scalar(query).bind(run.cluster_id).bind(run.id).bind(names).bind(others);
    Ok(query.fetch_optional(tx).await?)
}

/// Records that each pair is one machine or, if `undone`, that it is not.
pub async fn decide(
    db: &PgPool,
    cluster: &Cluster,
    pairs: &[(i32, i32)],
    undone: bool,
    by: &str,
) -> Result<()> {
    let query = "with decided as (
                     insert into aliases (cluster_id, name_id, other_id, undone, recorded_by)
                     select distinct $1, least(a, b), greatest(a, b), $4, $5
                     from unnest($2::int[], $3::int[]) as pair (a, b) where a <> b
                     order by 2, 3
                     on conflict (name_id, other_id) do update
                     set undone = $4, run_id = null, recorded_by = $5, recorded_at = now()
                     where aliases.undone <> $4 or aliases.run_id is not null
                     returning id)
                 update clusters set directory_version = directory_version + 1
                 where id = $1 and exists (select from decided)";
    let (names, others): (Vec<i32>, Vec<i32>) = pairs.iter().copied().unzip();
    sqlx::query(query).bind(cluster.id).bind(names).bind(others).bind(undone).bind(by).execute(db).await?;
    Ok(())
}

/// Records where the site says that nodes stand. A part left out stays as it was.
pub async fn locate(db: &PgPool, cluster: &Cluster, places: &[(i32, &Location)]) -> Result<()> {
    let query = "with placed as (
                     update names
                     set cabinet = coalesce(place.cabinet, names.cabinet),
                         chassis = coalesce(place.chassis, names.chassis),
                         blade = coalesce(place.blade, names.blade)
                     from unnest($2::int[], $3::text[], $4::text[], $5::text[]) as place (id, cabinet, chassis, blade)
                     where names.id = place.id returning names.id)
                 update clusters set directory_version = directory_version + 1
                 where id = $1 and exists (select from placed)";
    let (ids, cabinets, chassis, blades): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = places
        .iter()
        .map(|(id, place)| (*id, place.cabinet.as_deref(), place.chassis.as_deref(), place.blade.as_deref()))
        .multiunzip();
    sqlx::query(query)
        .bind(cluster.id)
        .bind(ids)
        .bind(cabinets)
        .bind(chassis)
        .bind(blades)
        .execute(db)
        .await?;
    Ok(())
}
