//! An approved batch of credits as a file, for whoever changes allocations.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use sqlx::PgPool;

use super::table::{Cell, Table};
use super::{Format, xlsx};
use crate::base::error::{Error, Result};
use crate::base::text::cells;
use crate::base::text::format::segment;
use crate::cases::credits::batches;
use crate::cases::credits::batches::Entry;
use crate::clusters::Cluster;

/// Programs rely on these names.
const COLUMNS: [&str; 11] = [
    "account",
    "job_id",
    "run_id",
    "user",
    "at",
    "kind",
    "node_hours",
    "cpu_hours",
    "gpu_hours",
    "cap_hours",
    "self_reported",
];

pub async fn download(db: &PgPool, cluster: &Cluster, id: i64, format: Format) -> Result<Response> {
    let entries = batches::entries(db, &batches::get(db, cluster, id).await?).await?;
    let zone = cluster.time_zone;
    let file = tokio::task::spawn_blocking(move || match format {
        Format::Csv => {
            Ok(cells::csv(COLUMNS, entries.iter().map(|it| row(it).map(|cell| cell.exact(zone))))?)
        }
        Format::Xlsx => {
            let accounts = entries.chunk_by(|a, b| a.account == b.account).map(sums);
            Ok(xlsx::of_tables(&[
                ("Accounts", Table::new(zone, ["account", "node_hours", "cpu_hours", "gpu_hours"], accounts)),
                ("Runs", Table::new(zone, COLUMNS, entries.iter().map(row))),
            ])?)
        }
        _ => Err(Error::BadInput("a batch comes as csv or xlsx".into())),
    });
    let disposition = format!("attachment; filename=\"{}-credits-{id}.{format}\"", segment(&cluster.name));
    let file = file.await??;
    Ok(([(CONTENT_TYPE, format.media_type()), (CONTENT_DISPOSITION, &disposition)], file).into_response())
}

fn row(entry: &Entry) -> [Cell<'_>; COLUMNS.len()] {
    [
        Cell::maybe(entry.account.as_ref(), Cell::text),
        Cell::text(&entry.job_id),
        Cell::number(entry.run_id),
        Cell::maybe(entry.user.as_ref(), Cell::text),
        Cell::Time(entry.at),
        Cell::text(if entry.is_correction { "correction" } else { "credit" }),
        Cell::Number(entry.node_hours),
        Cell::Number(entry.cpu_hours),
        Cell::Number(entry.gpu_hours),
        Cell::maybe(entry.cap_hours, Cell::Number),
        Cell::text(entry.self_reported.to_string()),
    ]
}

fn sums(of_account: &[Entry]) -> [Cell<'_>; 4] {
    let sum = |hours: fn(&Entry) -> f64| Cell::Number(of_account.iter().map(hours).sum());
    [
        Cell::maybe(of_account[0].account.as_ref(), Cell::text),
        sum(|entry| entry.node_hours),
        sum(|entry| entry.cpu_hours),
        sum(|entry| entry.gpu_hours),
    ]
}
