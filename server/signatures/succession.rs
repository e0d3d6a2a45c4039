//! How a signature's id keeps its meaning when rules change.

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Signature;
use sqlx::{PgConnection, PgPool};

use crate::base::error::Result;

/// The id and title that a stored id stands for today.
pub async fn current(db: &PgPool, stored_id: &str) -> Result<Option<(String, String)>> {
    let query = sqlx::query!(
        r#"select id as "id!", title as "title!" from current_signatures where stored_id = $1"#,
        stored_id,
    );
    Ok(query.fetch_optional(db).await?.map(|row| (row.id, row.title)))
}

/// Takes titles and advice from today's rules. An id that they produce is not superseded.
pub async fn refresh(db: &PgPool, signatures: &[Signature]) -> Result<()> {
    let (ids, titles, advice): (Vec<_>, Vec<_>, Vec<_>) = signatures
        .iter()
        .unique_by(|signature| &signature.id)
        .map(|signature| (&*signature.id, &*signature.title, signature.advice.as_deref()))
        .multiunzip();
    let query = sqlx::query!(
        "update signatures
         set title = fresh.title, advice = fresh.advice, superseded = false,
             merged_into = case when not superseded then merged_into end
         from unnest($1::text[], $2::text[], $3::text[]) as fresh (id, title, advice)
         where signatures.id = fresh.id
           and (superseded or (signatures.title, signatures.advice) is distinct from (fresh.title, fresh.advice))",
        &ids as &[&str],
        &titles as &[&str],
        &advice as &[Option<&str>],
    );
    query.execute(db).await?;
    Ok(())
}

/// Notes that a failure went from the first signature of each pair to the second.
pub async fn note_moves(tx: &mut PgConnection, moves: &[(&str, &str)]) -> Result<()> {
    let (from, to): (Vec<&str>, Vec<&str>) = moves.iter().copied().unzip();
    let query = sqlx::query!(
        "insert into signature_moves (from_id, to_id, failures)
         select from_id, to_id, count(*) from unnest($1::text[], $2::text[]) as moved (from_id, to_id)
         group by 1, 2 order by 1, 2
         on conflict (from_id, to_id) do update set failures = signature_moves.failures + excluded.failures",
        &from as &[&str],
        &to as &[&str],
    );
    query.execute(tx).await?;
    Ok(())
}

/// Points each signature that has lost all its failures at the one that took most of them, and says
/// how many there were.
pub async fn settle_moves(db: &PgPool) -> Result<usize> {
    let mut tx = db.begin().await?;
    super::merges::lock(&mut tx).await?;
    let successions = sqlx::query!(
        "with settled as (
             delete from signature_moves where not exists (select from failures where signature_id = from_id)
             returning from_id, to_id, failures)
         select distinct on (from_id) from_id, to_id from settled order by from_id, failures desc, to_id"
    );
    let successions = successions.fetch_all(&mut *tx).await?;
    for succession in &successions {
        supersede(&mut tx, &succession.from_id, &succession.to_id).await?;
    }
    tx.commit().await?;
    Ok(successions.len())
}

async fn supersede(tx: &mut PgConnection, old: &str, new: &str) -> Result<()> {
    let (old_root, new_root) = (lock_root(tx, old).await?, lock_root(tx, new).await?);
    // Where staff had merged the old one into another, its successor joins that one too.
    let (absorbed, root) = if old_root == old { (&old_root, &new_root) } else { (&new_root, &old_root) };
    if absorbed != root {
        sqlx::query_file!("server/signatures/absorb_signature.sql", absorbed, root).execute(&mut *tx).await?;
    }
    let query = sqlx::query!(
        "update signatures set superseded = true where id = $1 and merged_into is not null",
        old
    );
    query.execute(tx).await?;
    Ok(())
}

async fn lock_root(tx: &mut PgConnection, id: &str) -> Result<String> {
    let query = sqlx::query_scalar!(
        r#"select coalesce(merged_into, id) as "root!" from signatures where id = $1 for update"#,
        id,
    );
    Ok(query.fetch_one(tx).await?)
}
