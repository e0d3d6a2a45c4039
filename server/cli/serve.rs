use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rapsheet_postgres::DatabaseArgs;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::database::Database;
use super::{LogArgs, RuleArgs};
use crate::accounts::outside::is_loopback;
use crate::intake::{reanalyze, rule_changes};
use crate::web::app::{App, Settings};
use crate::web::{auth, listen, routes};
use crate::{demo, worker};

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Args {
    /// The address to listen on
    #[arg(long, env = "RAPSHEET_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDR")]
    listen: String,
    #[command(flatten)]
    tls: listen::TlsArgs,
    /// Remove the bytes of logs this long after they arrive, as in 90d; diagnoses and their excerpts stay
    #[arg(long, env = "RAPSHEET_KEEP_LOGS", value_name = "TIME", value_parser = humantime::parse_duration)]
    keep_logs: Option<Duration>,
    /// Show a made-up cluster, kept in a data directory of its own
    #[arg(long, env = "RAPSHEET_DEMO", value_parser = clap::builder::FalseyValueParser::new())]
    demo: bool,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    logging: LogArgs,
}

pub fn run(args: Args) -> Result<()> {
    args.logging.start()?;
    super::block_on(serve(args))
}

async fn serve(mut args: Args) -> Result<()> {
    let catalogue = args.rules.catalogue()?;
    let tls = args.tls.start()?;
    let listener =
        TcpListener::bind(&args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let address = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
    let public_url = args.settings.public_url.get_or_insert(address.parse()?);
    // It decides whether cookies are kept from plain HTTP.
    ensure!(
        tls.is_none() || public_url.scheme() == "https",
        "with --tls-cert, --public-url starts with https://"
    );
    let storage = if args.demo { args.database.for_demo() } else { args.database };
    args.settings.database_flags = shlex::try_join(storage.flags().iter().map(String::as_str))?;
    let database = Database::serve(&storage, args.settings.limits.max_query_time).await?;
    let app = App::new(database.pool().clone(), catalogue, args.settings)?;
    ensure!(
        app.auth.provider.is_none() || app.address.0.scheme() == "https" || is_loopback(&app.address.0),
        "people's sign-ins would cross the network unencrypted: give --tls-cert, or the https:// address \
         of a proxy as --public-url"
    );

    reanalyze::hide_stored_secrets(&app.intake).await?;
    rule_changes::adopt(&app.intake).await?;
    if args.demo {
        demo::fill(&app).await?;
    }
    auth::greet(&app).await?;
    app.deliverer.args.warn_if_mail_cannot_be_sent();
    let worker = tokio::spawn(worker::run(
        app.intake.clone(),
        app.deliverer.clone(),
        app.auth.provider.clone(),
        args.keep_logs,
    ));

    let stop = stop_signal()?;
    tracing::info!("listening on {address}");
    listen::serve(listener, tls, routes::site(app.clone()), app.limits.max_stall, stop).await;
    worker.abort();
    database.close().await;
    Ok(())
}

fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping once the requests in flight are done");
    })
}
