//! The ingest service: an upload becomes a log, a run and a diagnosis in one transaction.

pub mod aliases;
mod attach;
mod bulk;
mod commit;
mod correct;
mod delete;
pub mod events;
mod facts;
mod hosts;
mod matching;
mod node_faults;
mod node_logs;
mod open_run;
pub mod paste;
pub mod pasted;
mod queue;
mod quiet_jobs;
pub mod reanalyze;
pub mod regroup;
pub mod retention;
pub mod rule_changes;
mod run_set;
mod save;
mod scanned;
mod submission;
pub mod typed;

use std::io::Read;
use std::sync::Arc;

pub use bulk::store_ndjson;
pub use commit::Stored;
pub use correct::{CorrectionRequest, correct};
pub use delete::delete_job;
pub use node_logs::{NodeLogReceipt, store_node_log};
use queue::Queue;
pub use quiet_jobs::store_quiet_jobs;
use rapsheet_ingest::Catalogue;
use rapsheet_ingest::job::JobRecord;
use sqlx::PgPool;
use submission::Submission;
pub use submission::{LogName, Writer};

use crate::base::error::{Error, Result};
use crate::base::limits::Limits;
use crate::base::ndjson;
use crate::jobs::runs;
use crate::nodes::Names;

/// The only writer of runs. Cheap to clone.
#[derive(Clone)]
pub struct Intake {
    db: PgPool,
    names: Arc<Names>,
    catalogue: Arc<Catalogue>,
    limits: Limits,
    queue: Arc<Queue>,
    /// A request waits for the diagnoses that follow a change of aliases.
    regroup_wanted: Arc<tokio::sync::Notify>,
}

impl Intake {
    pub fn new(db: PgPool, names: Arc<Names>, catalogue: Arc<Catalogue>, limits: Limits) -> Self {
        Self { db, names, catalogue, limits, queue: Arc::default(), regroup_wanted: Arc::default() }
    }
}

/// Stores records, with their inline logs, in one transaction. If any is invalid, none is stored.
pub async fn store_records(intake: &Intake, records: Vec<JobRecord>) -> Result<Vec<Stored>> {
    let shared = intake.clone();
    let submissions = tokio::task::spawn_blocking(move || {
        let prepare = |record| Submission::new(&shared, record, &Writer::default()).map_err(Error::from);
        records.into_iter().map(prepare).collect::<Result<Vec<_>>>()
    });
    commit::commit(intake, submissions.await??).await?.into_iter().map(|outcome| Ok(outcome?)).collect()
}

/// Stores the one record that `body` holds as JSON.
pub async fn store_json(intake: &Intake, body: impl Read + Send + 'static, writer: Writer) -> Result<Stored> {
    let shared = intake.clone();
    let read = move || {
        let mut records = ndjson::Records::new(body, shared.limits.max_record_size);
        let (line, record) = records.whole()??;
        let submission =
            Submission::new(&shared, record, &writer).map_err(|refusal| refusal.of_only_line(line))?;
        Ok::<_, Error>((submission, records))
    };
    let (submission, _body) = tokio::task::spawn_blocking(read).await??;
    queue::submit(intake, submission).await
}

/// Stores `body` as a log of the run that `record` describes, or of the run with the id `run`.
pub async fn store_log(
    intake: &Intake,
    record: JobRecord,
    run: Option<i64>,
    name: LogName,
    mut body: impl Read + Send + 'static,
    writer: Writer,
) -> Result<Stored> {
    let run = match run {
        Some(id) => Some(runs::current_id(&intake.db, id).await?),
        None => None,
    };
    let shared = intake.clone();
    let read = move || {
        let mut submission = Submission::new(&shared, JobRecord { log: None, ..record }, &writer)?;
        submission.run = run;
        submission.log = Some((Some(name), scanned::ScannedLog::read(&shared.catalogue, &mut body)?));
        Ok::<_, Error>((submission, body))
    };
    // The body holds the upload's place among those in progress, so it lives until the commit.
    let (submission, _body) = tokio::task::spawn_blocking(read).await??;
    queue::submit(intake, submission).await
}
