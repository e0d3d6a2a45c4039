//! What the pages about jobs and signatures share, beside `templates/jobs/parts.html`.

use std::fmt::Display;

use rapsheet_ingest::blame::Blame;
use rapsheet_ingest::diagnosis::Domain;
use strum::VariantArray;

use super::Frame;
use crate::base::text::format::segment;
use crate::dashboard::signatures::Status;
use crate::jobs::detail::JobView;

/// How many items of a list make a page, unless its URL says otherwise.
pub const PAGE_LENGTH: u32 = 50;
pub const DOMAINS: &[Domain] = Domain::VARIANTS;
pub const BLAMES: &[Blame] = Blame::VARIANTS;

pub fn blame_label(blame: &Blame) -> &'static str {
    match blame {
        Blame::System => "It was the machine",
        Blame::User => "It was the job",
        Blame::Nobody => "Nobody is to blame",
        Blame::Unknown => "The evidence does not say who is to blame",
    }
}

pub fn status_label(status: &Status) -> &'static str {
    match status {
        Status::BackAgain => "Back again",
        Status::New => "New",
        Status::Ongoing => "Ongoing",
        Status::Resolved => "Resolved",
        Status::Muted => "Muted",
    }
}

/// Whether a choice is the one that a form or a URL holds as text.
pub fn prints_as(value: impl Display, text: impl AsRef<str>) -> bool {
    value.to_string() == text.as_ref()
}

pub fn is_current(frame: &Frame, cluster: impl Display) -> bool {
    frame.cluster.as_ref().is_some_and(|current| prints_as(cluster, current.name.as_str()))
}

/// Where a form about a signature goes.
pub fn action_url(frame: &Frame, signature_id: &str, action: impl Display) -> String {
    frame.scoped_url(format_args!("/signatures/{}{action}", segment(signature_id)))
}

/// The path of a run's page, or of one below it, from the dashboard's root.
pub fn job_path(job: &JobView, below: impl Display) -> String {
    format!("/clusters/{}/jobs/{}{below}?run={}", job.cluster, segment(&job.job_id), job.run_id)
}

pub fn log_path(job: &JobView, log: &str) -> String {
    job_path(job, format_args!("/logs/{}", segment(log)))
}

pub fn download_url(frame: &Frame, job: &JobView, log: &str) -> String {
    frame.url(format_args!("/api/v1{}", log_path(job, log)))
}

/// A cell of a CSV file.
pub fn cell(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
