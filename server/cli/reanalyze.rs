use std::io::Write;

use anyhow::Result;
use rapsheet_agent::output::stdout;
use rapsheet_ingest::diagnosis::{Diagnosis, OriginScope};
use rapsheet_ingest::nodes::Hostlist;
use rapsheet_postgres::DatabaseArgs;
use sqlx::PgPool;

use super::RuleArgs;
use super::database::Database;
use crate::base::limits::Limits;
use crate::clusters;
use crate::intake::reanalyze::ChangedDiagnosis;
use crate::intake::{Intake, reanalyze};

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
        let intake =
            Intake::new(database.pool().clone(), Default::default(), catalogue.into(), Limits::default());
        let outcome = rebuild(database.pool(), &intake, &args).await;
        database.close().await;
        outcome
    })
}

async fn rebuild(db: &PgPool, intake: &Intake, args: &Args) -> Result<()> {
    let cluster_id = match &args.cluster {
        Some(name) => Some(clusters::get(db, name).await?.id),
        None => None,
    };
    let print = |ChangedDiagnosis { cluster, job_id, run_id, before, after }: &ChangedDiagnosis| {
        let (was, now) = (describe(before), describe(after));
        // If this cannot be written, nor can the summary, which reports it.
        let _ = writeln!(stdout(), "{cluster} job {job_id} (run {run_id})\n  was: {was}\n  now: {now}");
    };
    let summary = reanalyze::run(intake, cluster_id, args.dry_run, print).await?;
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

fn describe(diagnosis: &Diagnosis) -> String {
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
