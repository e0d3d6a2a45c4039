//! Raw logs, in and out.

use std::io::Cursor;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, RawQuery, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::IntoResponse;
use chrono::{DateTime, Utc};
use futures_util::{StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rapsheet_ingest::job::{ClusterName, JobId, JobRecord, JobState};
use rapsheet_ingest::nodes::{Hostlist, NodeName};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::excerpts::job_of_log;
use crate::base::error::{Error, Result};
use crate::base::ndjson;
use crate::intake;
use crate::intake::{LogName, Writer};
use crate::jobs::detail::{DiagnosisView, RunChoice};
use crate::jobs::logs;
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::web::body::Upload;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(upload_log, download_log))
}

/// The fields of a job record that may come with a log.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogFacts {
    /// The `run_id` of the run that the log belongs to, if not the one that its times find.
    run: Option<i64>,
    /// The sender left parts of the log out.
    cut: Option<bool>,
    #[param(value_type = Option<String>)]
    job_alias: Option<JobId>,
    user: Option<String>,
    name: Option<String>,
    partition: Option<String>,
    #[param(value_type = Option<String>)]
    nodes: Option<Hostlist>,
    node_count: Option<u32>,
    task_count: Option<u32>,
    account: Option<String>,
    cpus: Option<u32>,
    gpus: Option<u32>,
    started_at: Option<DateTime<Utc>>,
    ended_at: Option<DateTime<Utc>>,
    state: Option<JobState>,
    exit_code: Option<i32>,
    #[param(value_type = Option<String>)]
    failed_node: Option<NodeName>,
    /// When the log was last written.
    log_modified_at: Option<DateTime<Utc>>,
}

impl LogFacts {
    fn parse(query: &str) -> Result<Self> {
        // In a time or an id, a `+` is an offset or a component that curl did not escape, not a space.
        let keep_plus = |pair: &str| match pair.split_once('=') {
            Some((key, _)) if key.ends_with("_at") || key == "job_alias" => pair.replace('+', "%2B"),
            _ => pair.to_owned(),
        };
        let query = query.split('&').map(keep_plus).collect::<Vec<_>>().join("&");
        serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(query.as_bytes())).map_err(
            |error| {
                let is_time = error.path().to_string().ends_with("_at");
                Error::BadInput(if is_time {
                    format!("{error}: {}", ndjson::TIME_HINT)
                } else {
                    error.to_string()
                })
            },
        )
    }

    fn into_record(self, cluster: ClusterName, job_id: JobId) -> JobRecord {
        JobRecord {
            job_alias: self.job_alias,
            user: self.user,
            name: self.name,
            partition: self.partition,
            nodes: self.nodes,
            node_count: self.node_count,
            task_count: self.task_count,
            account: self.account,
            cpus: self.cpus,
            gpus: self.gpus,
            started_at: self.started_at,
            ended_at: self.ended_at,
            state: self.state,
            exit_code: self.exit_code,
            failed_node: self.failed_node,
            log_modified_at: self.log_modified_at,
            ..JobRecord::new(cluster, job_id)
        }
    }
}

#[derive(Serialize, ToSchema)]
struct LogStored {
    cluster: ClusterName,
    job_id: String,
    run_id: i64,
    /// The log's name.
    log: String,
    /// Of the bytes sent, with the run's facts. The run's other logs play no part.
    diagnosis: DiagnosisView,
}

/// Upload a log
///
/// The body is the log, whatever its `Content-Type`; gzip and zstd are unpacked, with or without
/// `Content-Encoding`. Any other archive gets a 415 that names it, and the job is stored without the log.
/// Other bytes that were stored under the name move to `NAME.~1~`, unless the new ones extend them.
#[utoipa::path(put, path = "/clusters/{cluster}/jobs/{job}/logs/{log}", tag = "logs", params(LogFacts),
    request_body(content = String, content_type = "text/plain"), responses((status = OK, body = LogStored)))]
async fn upload_log(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job, log)): Path<(String, String, String)>,
    RawQuery(query): RawQuery,
    body: Upload,
) -> Result<Json<LogStored>> {
    caller.require_on(Permission::Upload, &cluster)?;
    let facts = LogFacts::parse(query.as_deref().unwrap_or_default())?;
    let (run, name) = (facts.run, LogName::new(log.clone(), facts.cut.unwrap_or(false))?);
    let record =
        facts.into_record(cluster.parse().map_err(Error::bad_input)?, job.parse().map_err(Error::bad_input)?);
    let writer = Writer::from(caller);
    let stored = match intake::store_log(&app.intake, record.clone(), run, name, body, writer.clone()).await {
        // A hook sends a job once, so its facts go in even if its log cannot.
        Err(Error::UnsupportedEncoding(refusal)) if run.is_none() => {
            let refusal = format!("{log}: {refusal}");
            let record = JobRecord { no_log_reason: Some(refusal.clone()), ..record };
            let json = serde_json::to_vec(&record).expect("a record is plain data");
            intake::store_json(&app.intake, Cursor::new(json), writer).await?;
            return Err(Error::UnsupportedEncoding(format!("{refusal}. The job is stored without it.")));
        }
        stored => stored?,
    };
    let diagnosis =
        DiagnosisView::with_current_signature(&app.db, stored.diagnosis.unwrap_or_default()).await?;
    Ok(Json(LogStored {
        cluster: stored.cluster,
        job_id: stored.job_id,
        run_id: stored.run_id,
        log,
        diagnosis,
    }))
}

/// Download a log, byte for byte
#[utoipa::path(get, path = "/clusters/{cluster}/jobs/{job}/logs/{log}", tag = "logs", params(RunChoice),
    responses((status = OK, body = String, content_type = "text/plain")))]
async fn download_log(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, job, log)): Path<(String, String, String)>,
    Query(choice): Query<RunChoice>,
) -> Result<impl IntoResponse> {
    let job = job_of_log(&app, &caller, &cluster, &job, choice, &log).await?;
    let log = logs::get(&app.db, job.run_id, &log).await?;
    log.require_bytes()?;
    let chunks = stream::iter(0..log.chunk_count()).then(move |position| {
        let db = app.db.clone();
        async move {
            let chunk = logs::chunk(&db, log.id, position).await?;
            tokio::task::spawn_blocking(move || chunk.bytes()).await?
        }
    });
    let file_name = utf8_percent_encode(&log.name, NON_ALPHANUMERIC);
    let headers = [
        (CONTENT_TYPE, "text/plain".into()),
        (CONTENT_LENGTH, log.size.to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{file_name}")),
    ];
    Ok((headers, Body::from_stream(chunks)))
}
