use std::io::Write;

use anyhow::Result;
use rapsheet_ingest::diagnosis::{Diagnosis, OriginScope};
use rapsheet_ingest::nodes::Hostlist;

use super::RuleArgs;
use crate::app::{App, Settings};
use crate::intake::reanalyze::{self, Change};
use crate::output::stdout;
use crate::store::clusters;
use crate::store::database::{Database, DatabaseArgs};

#[derive(clap::Args)]
#[group(id = "reanalyze")]
pub struct Args {
    /// Only this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    database: DatabaseArgs,
}

pub fn run(args: Args) -> Result<()> {
    super::block_on(async {
        let catalogue = args.rules.catalogue()?;
        let database = Database::attach(&args.database).await?;
        let app = App::new(database.pool().clone(), catalogue, Settings::default())?;
        let outcome = rebuild(&app, &args).await;
        database.close().await;
        outcome
    })
}

async fn rebuild(app: &App, args: &Args) -> Result<()> {
    let clusters = match &args.cluster {
        Some(name) => vec![clusters::get(&app.db, name).await?],
        None => clusters::all(&app.db).await?,
    };
    let print = |Change { cluster, job_id, run_id, before, after }: Change| {
        let (was, now) = (gist(before), gist(after));
        // If this cannot be written, nor can the summary, which reports it.
        let _ = writeln!(stdout(), "{cluster} job {job_id} (run {run_id})\n  was: {was}\n  now: {now}");
    };
    let summary = reanalyze::run(app, clusters, args.dry_run, print).await?;
    let (runs, changed) = (summary.runs, summary.changed);
    if args.dry_run {
        writeln!(
            stdout(),
            "Runs read: {runs}. Diagnoses that would change: {changed}. Nothing was written."
        )?;
    } else {
        writeln!(
            stdout(),
            "Runs read: {runs}. Diagnoses changed: {changed}. Signatures superseded: {}.",
            summary.superseded
        )?;
    }
    Ok(())
}

fn gist(diagnosis: &Diagnosis) -> String {
    let (Some(cause), Some(signature)) = (&diagnosis.cause, &diagnosis.signature) else {
        return "no failure".into();
    };
    let origin = match diagnosis.origin_scope {
        OriginScope::Some => {
            Hostlist::fold_sorted(diagnosis.origin.iter().map(|origin| &origin.name)).to_string()
        }
        OriginScope::All => "every node".into(),
        OriginScope::Unknown => "unknown".into(),
    };
    format!("{} [{}], domain {}, origin {origin}", signature.title.escape_debug(), signature.id, cause.domain)
}
