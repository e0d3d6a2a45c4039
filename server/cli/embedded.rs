//! A server inside another program, which is how the tests run most of theirs.

use std::future::pending;
use std::sync::Arc;

use anyhow::Result;
use rapsheet_ingest::Catalogue;
use rapsheet_postgres::DatabaseArgs;
use tokio::net::TcpListener;

use super::database::Database;
use crate::accounts::links;
use crate::intake::{reanalyze, rule_changes};
use crate::web::app::{App, Settings};
use crate::web::{listen, routes};
use crate::worker;

#[derive(clap::Args)]
#[group(id = "embedded")]
pub struct Args {
    #[arg(long, value_parser = humantime::parse_duration)]
    keep_logs: Option<std::time::Duration>,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    settings: Settings,
}

/// Starts the router and the worker on the current runtime, and gives their URL.
pub async fn start(mut args: Args, catalogue: Arc<Catalogue>) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    args.settings.public_url.get_or_insert(url.parse()?);
    let database = Database::serve(&args.database, args.settings.limits.max_query_time).await?;
    let app = App::new(database.pool().clone(), catalogue, args.settings)?;
    reanalyze::hide_stored_secrets(&app.intake).await?;
    rule_changes::adopt(&app.intake).await?;
    links::remember_server(&app.db, app.address.url()).await?;
    tokio::spawn(worker::run(
        app.intake.clone(),
        app.deliverer.clone(),
        app.auth.provider.clone(),
        args.keep_logs,
    ));
    tokio::spawn(listen::serve(listener, None, routes::site(app.clone()), app.limits.max_stall, pending()));
    Ok(url)
}
