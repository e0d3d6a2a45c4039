//! Raw logs, kept as independently compressed chunks.

use anyhow::Context;
use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgExecutor, PgPool};

use super::runs::column;
use crate::base::error::{Error, Result};

/// How many bytes of a log each chunk but the last holds.
pub const CHUNK_SIZE: usize = 1 << 20;
/// How much of one line `lines` gives.
pub const MAX_LINE_SHOWN: usize = 4000;
/// How far `lines` reads for one call, so that a line of a gigabyte does not hold up a page.
const MAX_CHUNKS_SHOWN: i32 = 16;

/// A log of a run, without its bytes.
#[derive(Debug, Clone)]
pub struct Log {
    pub id: i64,
    pub run_id: i64,
    pub name: String,
    pub hash: Vec<u8>,
    pub size: i64,
    pub line_count: i64,
    pub cut: bool,
    pub expired: bool,
    pub evidence: Option<Vec<u8>>,
    pub received_at: DateTime<Utc>,
    /// Staff saved it from Diagnose.
    pub pasted: bool,
    /// The bits of `runs::Typed` that came with it.
    pub typed: i16,
}

/// A piece of a log, compressed.
#[derive(Debug, Clone)]
pub struct Chunk {
    pub position: i32,
    /// The line that holds its first byte. It may start within that line.
    pub first_line: i64,
    pub data: Vec<u8>,
}

/// One line, without its newline.
#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub number: i64,
    pub bytes: Vec<u8>,
    /// It is longer than `MAX_LINE_SHOWN`.
    pub shortened: bool,
}

impl Log {
    pub fn chunk_count(&self) -> i32 {
        self.size.cast_unsigned().div_ceil(CHUNK_SIZE as u64) as i32
    }

    /// An error if retention has removed its bytes.
    pub fn require_bytes(&self) -> Result<()> {
        if self.expired {
            return Err(Error::Gone(format!(
                "the log {:?} is past its retention; its diagnosis stays",
                self.name
            )));
        }
        Ok(())
    }
}

impl Chunk {
    /// The bytes of the log. It takes about a millisecond.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        Ok(zstd::bulk::decompress(&self.data, CHUNK_SIZE).context("a stored chunk is damaged")?)
    }
}

pub async fn of_runs(db: impl PgExecutor<'_>, run_ids: &[i64]) -> Result<Vec<Log>> {
    let query = sqlx::query_as!(
        Log,
        "select id, run_id, name, hash, size, line_count, cut, expired, evidence,
                received_at, pasted, typed
         from logs where run_id = any($1) order by run_id, name",
        run_ids,
    );
    Ok(query.fetch_all(db).await?)
}

/// The runs of those of the logs that were pasted.
pub async fn runs_of_pastes(db: &PgPool, log_ids: &[i64]) -> Result<Vec<i64>> {
    let query =
        sqlx::query_scalar!("select distinct run_id from logs where id = any($1) and pasted", log_ids);
    Ok(query.fetch_all(db).await?)
}

/// A cluster's newest pasted logs of up to `max_size` bytes, each as its run and its first chunk.
pub async fn newest_pastes(
    db: &PgPool,
    cluster_id: i32,
    max_size: i64,
    limit: i64,
) -> Result<Vec<(i64, Chunk)>> {
    let query = sqlx::query!(
        "select run_id, data from logs
         join runs on runs.id = run_id
         join log_chunks on log_id = logs.id and position = 0
         where pasted and cluster_id = $1 and size <= $2
         order by logs.id desc limit $3",
        cluster_id,
        max_size,
        limit,
    );
    Ok(query
        .map(|row| (row.run_id, Chunk { position: 0, first_line: 1, data: row.data }))
        .fetch_all(db)
        .await?)
}

/// The log of that name, or a 404.
pub async fn get(db: &PgPool, run_id: i64, name: &str) -> Result<Log> {
    let query = sqlx::query_as!(
        Log,
        "select id, run_id, name, hash, size, line_count, cut, expired, evidence,
                received_at, pasted, typed
         from logs where run_id = $1 and name = $2",
        run_id,
        name,
    );
    query
        .fetch_optional(db)
        .await?
        .ok_or_else(|| Error::NotFound(format!("this run has no log named {name:?}")))
}

/// The chunk at a position from 0 to below `Log::chunk_count`.
pub async fn chunk(db: impl PgExecutor<'_>, log_id: i64, position: i32) -> Result<Chunk> {
    let query = sqlx::query_as!(
        Chunk,
        "select position, first_line, data from log_chunks where log_id = $1 and position = $2",
        log_id,
        position,
    );
    let found = query.fetch_optional(db).await?;
    found.ok_or_else(|| Error::Gone("the log has just been replaced or removed".into()))
}

/// Up to `count` lines from the line `first`. It stops early after a line of many megabytes.
pub async fn lines(db: &PgPool, log: &Log, first: i64, count: usize) -> Result<Vec<Line>> {
    log.require_bytes()?;
    let query = sqlx::query_scalar!(
        "select max(position) from log_chunks where log_id = $1 and first_line < $2",
        log.id,
        first
    );
    let start = query.fetch_one(db).await?.unwrap_or(0);
    let wanted = first..first.saturating_add(count as i64);
    let mut lines: Vec<Line> = Vec::new();
    for position in start..log.chunk_count().min(start + MAX_CHUNKS_SHOWN) {
        let chunk = chunk(db, log.id, position).await?;
        let bytes = chunk.bytes()?;
        let pieces = (chunk.first_line..).zip(bstr::ByteSlice::lines_with_terminator(&*bytes));
        for (number, piece) in pieces.skip_while(|(number, _)| *number < first) {
            if !wanted.contains(&number) {
                return Ok(lines);
            }
            if lines.last().is_none_or(|line| line.number != number) {
                lines.push(Line { number, bytes: Vec::new(), shortened: false });
            }
            let (line, piece) =
                (lines.last_mut().expect("just pushed"), piece.strip_suffix(b"\n").unwrap_or(piece));
            let room = MAX_LINE_SHOWN - line.bytes.len();
            line.shortened |= piece.len() > room;
            line.bytes.extend(&piece[..piece.len().min(room)]);
        }
    }
    Ok(lines)
}

pub async fn insert(tx: &mut PgConnection, logs: &[Log]) -> Result<()> {
    if logs.is_empty() {
        return Ok(());
    }
    let query = sqlx::query!(
        "insert into logs (id, run_id, name, hash, size, line_count, cut, expired, evidence,
                           received_at, pasted, typed)
         select unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::text[]), unnest($4::bytea[]),
                unnest($5::bigint[]), unnest($6::bigint[]), unnest($7::boolean[]), unnest($8::boolean[]),
                unnest($9::bytea[]), unnest($10::timestamptz[]),
                unnest($11::boolean[]), unnest($12::smallint[])",
        column(logs, |log| log.id) as _,
        column(logs, |log| log.run_id) as _,
        column(logs, |log| &log.name) as _,
        column(logs, |log| &log.hash) as _,
        column(logs, |log| log.size) as _,
        column(logs, |log| log.line_count) as _,
        column(logs, |log| log.cut) as _,
        column(logs, |log| log.expired) as _,
        column(logs, |log| &log.evidence) as _,
        column(logs, |log| log.received_at) as _,
        column(logs, |log| log.pasted) as _,
        column(logs, |log| log.typed) as _,
    );
    query.execute(tx).await?;
    Ok(())
}

/// Inserts chunks, each with the id of its log.
pub async fn insert_chunks(tx: &mut PgConnection, chunks: &[(i64, Chunk)]) -> Result<()> {
    if chunks.is_empty() {
        return Ok(());
    }
    let query = sqlx::query!(
        "insert into log_chunks (log_id, position, first_line, data)
         select unnest($1::bigint[]), unnest($2::int[]), unnest($3::bigint[]), unnest($4::bytea[])",
        column(chunks, |(log_id, _)| *log_id) as _,
        column(chunks, |(_, chunk)| chunk.position) as _,
        column(chunks, |(_, chunk)| chunk.first_line) as _,
        column(chunks, |(_, chunk)| &chunk.data) as _,
    );
    query.execute(tx).await?;
    Ok(())
}

/// Stores a log's changed name or run.
pub async fn move_to(tx: &mut PgConnection, log: &Log) -> Result<()> {
    let query =
        sqlx::query!("update logs set run_id = $2, name = $3 where id = $1", log.id, log.run_id, log.name);
    query.execute(tx).await?;
    Ok(())
}

pub async fn set_evidence(tx: &mut PgConnection, log: &Log) -> Result<()> {
    let query = sqlx::query!("update logs set evidence = $2 where id = $1", log.id, log.evidence);
    query.execute(tx).await?;
    Ok(())
}

pub async fn delete(tx: &mut PgConnection, log_id: i64) -> Result<()> {
    sqlx::query!("delete from logs where id = $1", log_id).execute(tx).await?;
    Ok(())
}

/// Removes the bytes of some logs that arrived before `before`, and says of how many.
pub async fn expire_some(db: &PgPool, before: DateTime<Utc>) -> Result<i64> {
    let query = sqlx::query_scalar!(
        r#"with expired as (
               update logs set expired = true
               where id in (select id from logs where not expired and received_at < $1
                            limit 100 for no key update skip locked)
               returning id),
           removed as (delete from log_chunks where log_id = any(array(select id from expired)))
           select count(*) as "count!" from expired"#,
        before,
    );
    Ok(query.fetch_one(db).await?)
}
