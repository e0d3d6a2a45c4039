//! Raw logs, kept as independently compressed chunks.

use anyhow::Context;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use sqlx::{PgConnection, PgExecutor, PgPool};

use crate::base::error::{Error, Result};

/// How many bytes of a log each chunk but the last holds.
pub const CHUNK_SIZE: usize = 1 << 20;
/// How much of one line `lines` gives.
pub const MAX_LINE_SHOWN: usize = 4000;
/// How far `lines` reads for one call, so that a line of a gigabyte does not hold up a page.
const MAX_CHUNKS_SHOWN: i32 = 16;

/// A row of `logs`. It is bound as the table's own row type, so its fields keep the columns' order.
#[derive(Debug, Clone, sqlx::FromRow, sqlx::Type)]
#[sqlx(type_name = "logs")]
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
#[derive(Debug, Clone, sqlx::FromRow)]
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
    let query = "select * from logs where run_id = any($1) order by run_id, name";
    Ok(sqlx::query_as(query).bind(run_ids).fetch_all(db).await?)
}

/// The runs of those of the logs that were pasted.
pub async fn runs_of_pastes(db: &PgPool, log_ids: &[i64]) -> Result<Vec<i64>> {
    let query = "select distinct run_id from logs where id = any($1) and pasted";
    Ok(sqlx::query_scalar(query).bind(log_ids).fetch_all(db).await?)
}

/// A cluster's newest pasted logs of up to `max_size` bytes, each as its run and its first chunk.
pub async fn newest_pastes(
    db: &PgPool,
    cluster_id: i32,
    max_size: i64,
    limit: i64,
) -> Result<Vec<(i64, Chunk)>> {
    let query = "select run_id, data from logs
                 join runs on runs.id = run_id
                 join log_chunks on log_id = logs.id and position = 0
                 where pasted and cluster_id = $1 and size <= $2
                 order by logs.id desc limit $3";
    let rows: Vec<(i64, Vec<u8>)> =
        sqlx::query_as(query).bind(cluster_id).bind(max_size).bind(limit).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(run_id, data)| (run_id, Chunk { position: 0, first_line: 1, data })).collect())
}

/// The log of that name, or a 404.
pub async fn get(db: &PgPool, run_id: i64, name: &str) -> Result<Log> {
    let query = sqlx::query_as("select * from logs where run_id = $1 and name = $2").bind(run_id).bind(name);
    query
        .fetch_optional(db)
        .await?
        .ok_or_else(|| Error::NotFound(format!("this run has no log named {name:?}")))
}

/// The chunk at a position from 0 to below `Log::chunk_count`.
pub async fn chunk(db: impl PgExecutor<'_>, log_id: i64, position: i32) -> Result<Chunk> {
    let query = "select position, first_line, data from log_chunks where log_id = $1 and position = $2";
    let found = sqlx::query_as(query).bind(log_id).bind(position).fetch_optional(db).await?;
    found.ok_or_else(|| Error::Gone("the log has just been replaced or removed".into()))
}

/// Up to `count` lines from the line `first`. It stops early after a line of many megabytes.
pub async fn lines(db: &PgPool, log: &Log, first: i64, count: usize) -> Result<Vec<Line>> {
    log.require_bytes()?;
    let query = "select coalesce(max(position), 0) from log_chunks where log_id = $1 and first_line < $2";
    let start: i32 = sqlx::query_scalar(query).bind(log.id).bind(first).fetch_one(db).await?;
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
    if !logs.is_empty() {
        sqlx::query("insert into logs select * from unnest($1::logs[])").bind(logs).execute(tx).await?;
    }
    Ok(())
}

/// Inserts chunks, each with the id of its log.
pub async fn insert_chunks(tx: &mut PgConnection, chunks: &[(i64, Chunk)]) -> Result<()> {
    if chunks.is_empty() {
        return Ok(());
    }
    let (logs, positions, lines, data): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        chunks.iter().map(|(log, chunk)| (*log, chunk.position, chunk.first_line, &*chunk.data)).multiunzip();
    let query = "insert into log_chunks (log_id, position, first_line, data)
                 select * from unnest($1::bigint[], $2::int[], $3::bigint[], $4::bytea[])";
    sqlx::query(query).bind(logs).bind(positions).bind(lines).bind(data).execute(tx).await?;
    Ok(())
}

/// Stores a log's changed name or run.
pub async fn move_to(tx: &mut PgConnection, log: &Log) -> Result<()> {
    let query = sqlx::query("update logs set run_id = $2, name = $3 where id = $1");
    query.bind(log.id).bind(log.run_id).bind(&log.name).execute(tx).await?;
    Ok(())
}

pub async fn set_evidence(tx: &mut PgConnection, log: &Log) -> Result<()> {
    let query = sqlx::query("update logs set evidence = $2 where id = $1");
    query.bind(log.id).bind(&log.evidence).execute(tx).await?;
    Ok(())
}

pub async fn delete(tx: &mut PgConnection, log_id: i64) -> Result<()> {
    sqlx::query("delete from logs where id = $1").bind(log_id).execute(tx).await?;
    Ok(())
}

/// Removes the bytes of some logs that arrived before `before`, and says of how many.
pub async fn expire_some(db: &PgPool, before: DateTime<Utc>) -> Result<i64> {
    let query = "with expired as (
                     update logs set expired = true
                     where id in (select id from logs where not expired and received_at < $1
                                  limit 100 for no key update skip locked)
                     returning id),
                 removed as (delete from log_chunks where log_id = any(array(select id from expired)))
                 select count(*) from expired";
    Ok(sqlx::query_scalar(query).bind(before).fetch_one(db).await?)
}
