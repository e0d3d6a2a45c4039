//! The ingest service: an upload becomes a log, a run and a diagnosis in one transaction.

pub mod aliases;
mod attach;
mod batch;
mod bulk;
mod commit;
mod correct;
mod facts;
mod hosts;
mod matching;
pub mod ndjson;
mod open_run;
pub mod paste;
mod queue;
pub mod reanalyze;
pub mod retention;
mod save;
mod scanned;
mod submission;
pub mod typed;

use std::io::Read;

use rapsheet_ingest::job::JobRecord;

use crate::app::App;
use crate::error::{Error, Result};
use crate::store::runs;
pub use bulk::store_ndjson;
pub use commit::Stored;
pub use correct::{CorrectionRequest, correct};
pub use queue::Queue;
use submission::Submission;
pub use submission::{LogName, Writer};

/// Stores records, with their inline logs, in one transaction. If any is invalid, none is stored.
pub async fn store_records(app: &App, records: Vec<JobRecord>) -> Result<Vec<Stored>> {
    let shared = app.clone();
    let submissions = tokio::task::spawn_blocking(move || {
        let prepare = |record| Submission::new(&shared, record, &Writer::default()).map_err(Error::from);
        records.into_iter().map(prepare).collect::<Result<Vec<_>>>()
    });
    commit::commit(app, submissions.await??).await?.into_iter().map(|outcome| Ok(outcome?)).collect()
}

/// Stores the one record that `body` holds as JSON.
pub async fn store_json(app: &App, body: impl Read + Send + 'static, writer: Writer) -> Result<Stored> {
    let shared = app.clone();
    let read = move || {
        let mut records = ndjson::Records::new(body, shared.limits.max_record_size);
        let (line, record) = records.whole()??;
        let submission =
            Submission::new(&shared, record, &writer).map_err(|refusal| refusal.of_only_line(line))?;
        Ok::<_, Error>((submission, records))
    };
    let (submission, _body) = tokio::task::spawn_blocking(read).await??;
    queue::submit(app, submission).await
}

/// Stores `body` as a log of the run that `record` describes, or of the run with the id `run`.
pub async fn store_log(
    app: &App,
    record: JobRecord,
    run: Option<i64>,
    name: LogName,
    mut body: impl Read + Send + 'static,
    writer: Writer,
) -> Result<Stored> {
    let run = match run {
        Some(id) => Some(runs::current_id(&app.db, id).await?),
        None => None,
    };
    let shared = app.clone();
    let read = move || {
        let mut submission = Submission::new(&shared, JobRecord { log: None, ..record }, &writer)?;
        submission.run = run;
        submission.log = Some((Some(name), scanned::ScannedLog::read(&shared.catalogue, &mut body)?));
        Ok::<_, Error>((submission, body))
    };
    // The body holds the upload's place among those in progress, so it lives until the commit.
    let (submission, _body) = tokio::task::spawn_blocking(read).await??;
    queue::submit(app, submission).await
}
