//! What many runs say of a cluster's nodes. The worker computes each assessment once and stores it, and
//! the API, the pages, the report and alerts read it.

mod assessment;
mod assessor;
mod blames;
mod compute;
pub mod history;
mod models;
mod naming;
mod query;
mod read;
mod service;
mod windows;

pub use assessment::Assessment;
pub use assessor::Assessor;
pub use history::CitedRun;
pub use models::*;
pub use query::{DEFAULT_DAYS, Query};
pub use rapsheet_findings::{Concern, Effect, Follows, Pattern, Place, Status, Verdict};
pub use read::{Assessments, Freshness};
