//! How a signature's id keeps its meaning when rules change.

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Signature;
use sqlx::{PgConnection, PgPool};

use crate::base::error::Result;

/// The id and title that a stored id stands for today.
pub async fn current(db: &PgPool, stored_id: &str) -> Result<Option<(String, String)>> {
    let query = "select id, title from current_signatures where stored_id = $1";
    Ok(sqlx::query_as(query).bind(stored_id).fetch_optional(db).await?)
}

/// Takes titles and advice from today's rules. An id that they produce is not superseded.
pub async fn refresh(db: &PgPool, signatures: &[Signature]) -> Result<()> {
    let (ids, titles, advice): (Vec<_>, Vec<_>, Vec<_>) = signatures
        .iter()
        .unique_by(|signature| &signature.id)
        .map(|signature| (&*signature.id, &*signature.title, signature.advice.as_deref()))
        .multiunzip();
    let query = "update signatures
                 set title = fresh.title, advice = fresh.advice, superseded = false,
                     merged_into = case when not superseded then merged_into end
                 from unnest($1::text[], $2::text[], $3::text[]) as fresh (id, title, advice)
                 where signatures.id = fresh.id
                   and (superseded or (signatures.title, signatures.advice) is distinct from (fresh.title, fresh.advice))";
    sqlx::query(query).bind(ids).bind(titles).bind(advice).execute(db).await?;
    Ok(())
}

/// Notes that a failure went from the first signature of each pair to the second.
pub async fn note_moves(tx: &mut PgConnection, moves: &[(&str, &str)]) -> Result<()> {
    let (from, to): (Vec<&str>, Vec<&str>) = moves.iter().copied().unzip();
    let query = "insert into signature_moves
                 select from_id, to_id, count(*) from unnest($1::text[], $2::text[]) as moved (from_id, to_id)
                 group by 1, 2 order by 1, 2
                 on conflict (from_id, to_id) do update set failures = signature_moves.failures + excluded.failures";
    sqlx::query(query).bind(from).bind(to).execute(tx).await?;
    Ok(())
}

/// Points each signature that has lost all its failures at the one that took most of them, and says
/// how many there were.
pub async fn settle_moves(db: &PgPool) -> Result<usize> {
    let mut tx = db.begin().await?;
    super::merges::lock(&mut tx).await?;
    let query = "with settled as (
                     delete from signature_moves
                     where not exists (select from failures where signature_id = from_id) returning *)
                 select distinct on (from_id) from_id, to_id from settled order by from_id, failures desc, to_id";
    let successions: Vec<(String, String)> = sqlx::query_as(query).fetch_all(&mut *tx).await?;
    for (old, new) in &successions {
        supersede(&mut tx, old, new).await?;
    }
    tx.commit().await?;
    Ok(successions.len())
}

async fn supersede(tx: &mut PgConnection, old: &str, new: &str) -> Result<()> {
    let mut roots = Vec::new();
    for id in [old, new] {
        let query =
            sqlx::query_scalar("select coalesce(merged_into, id) from signatures where id = $1 for update");
        roots.push(query.bind(id).fetch_one(&mut *tx).await?);
    }
    let [old_root, new_root]: [String; 2] = roots.try_into().expect("two were fetched");
    // Where staff had merged the old one into another, its successor joins that one too.
    let (absorbed, root) = if old_root == old { (&old_root, &new_root) } else { (&new_root, &old_root) };
    if absorbed != root {
        sqlx::query(include_str!("absorb_signature.sql")).bind(absorbed).bind(root).execute(&mut *tx).await?;
    }
    let query = "update signatures set superseded = true where id = $1 and merged_into is not null";
    sqlx::query(query).bind(old).execute(tx).await?;
    Ok(())
}
