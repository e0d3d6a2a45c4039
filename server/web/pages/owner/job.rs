//! What `rapsheet why` says of a job, with its log.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::Response;
use axum_extra::extract::Query;
use rapsheet_ingest::blame::Blame;

use crate::base::error::Result;
use crate::dashboard::blame::Recency;
use crate::dashboard::owner::why;
use crate::dashboard::owner::why::JobAnswer;
use crate::jobs::detail::RunChoice;
use crate::jobs::excerpt::{LogLine, MarkedLog};
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::pages::frame::OpenToOwners;
use crate::web::pages::parts::log_path;
use crate::web::pages::{Frame, render};

const ITEMS_SHOWN: usize = 100;

#[derive(Template)]
#[template(path = "owner/job.html")]
struct Page {
    frame: Frame,
    answer: JobAnswer,
    /// The lines around the cause, if its log is there to be read.
    context: Vec<LogLine>,
}

pub async fn show(
    OpenToOwners(frame): OpenToOwners,
    State(app): State<App>,
    Path((_, job)): Path<(String, String)>,
    Query(choice): Query<RunChoice>,
) -> Result<Response> {
    let reach = frame.reach(Permission::Read)?;
    let answer = why::answer(&app.sources, &reach, frame.cluster()?, &job, choice, Recency::PAGE).await?;
    let job = &answer.job;
    let file = job.diagnosis.diagnosis.cause.as_ref().and_then(|cause| cause.file.as_ref());
    let context = match job.logs.iter().find(|log| Some(&log.name) == file && !log.expired) {
        Some(log) => MarkedLog::open(&app.db, job, &log.name).await?.context(&app.db).await?,
        None => Vec::new(),
    };
    render(&Page { frame, answer, context })
}

pub fn blame_label(blame: &Blame) -> &'static str {
    match blame {
        Blame::System => "The machine",
        Blame::User => "The job",
        Blame::Nobody => "Nobody",
        Blame::Unknown => "Not known",
    }
}
