//! What each account lost to the system, and approving it.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::Response;
use chrono::{DateTime, Days, NaiveDate, Utc};
use serde::Deserialize;

use crate::assessments::Freshness;
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::base::params;
use crate::base::text::format::segment;
use crate::base::time::TimeBound;
use crate::cases::credits;
use crate::cases::credits::batches::{Approval, Batch};
use crate::cases::credits::{AccountCredit, Hours, Policy, RunCredit, RunFilter, Span, batches};
use crate::clusters::Cluster;
use crate::dashboard::blame;
use crate::dashboard::blame::Recency;
use crate::jobs::runs;
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::pages::{Frame, render};
use crate::web::parameters;

const DAYS_SHOWN: u64 = 30;

#[derive(Template)]
#[template(path = "cases/credits.html")]
struct Page<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    from: String,
    /// The first day with runs that are due, if that lies before `from`.
    due_since: Option<NaiveDate>,
    accounts: Vec<AccountCredit>,
    /// Of the account that was asked for.
    runs: Option<List<RunCredit>>,
    policy: Policy,
    batches: Vec<Batch>,
}

pub async fn page(
    State(app): State<App>,
    frame: Frame,
    Query(mut span): Query<Span>,
    Query(filter): Query<RunFilter>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<Response> {
    parameters::check_page::<RunFilter>(&uri, &["from", "to", "approved"])?;
    let (db, cluster) = (&app.db, frame.cluster()?);
    blame::wait(&app.sources, std::slice::from_ref(cluster), Recency::PAGE).await?;
    credits::lines::catch_up(db, Freshness::Stored).await?;
    let mut from = frame.param("from").to_owned();
    let oldest = credits::oldest_due(db, cluster).await?;
    let day_of = |at: DateTime<Utc>| at.with_timezone(&cluster.time_zone).date_naive();
    if span.from.is_none() && span.to.is_none() {
        let usual = day_of(runs::newest(db, &[cluster.id]).await?.unwrap_or_else(Utc::now))
            - Days::new(DAYS_SHOWN - 1);
        // An approval that comes late must leave no gap.
        let day = oldest.since_approvals.map_or(usual, |at| usual.min(day_of(at)));
        (span.from, from) = (Some(TimeBound::Day(day)), day.to_string());
    }
    let is_left_out = |at: &DateTime<Utc>| span.from.is_some_and(|from| *at < from.start(cluster.time_zone));
    let due_since = oldest.of_all.filter(is_left_out).map(day_of);
    let runs = async {
        match filter.account {
            Some(_) => credits::runs(db, cluster, span, &filter, &paging).await.map(Some),
            None => Ok(None),
        }
    };
    let (accounts, runs, policy, batches) = tokio::try_join!(
        credits::accounts(db, cluster, span),
        runs,
        credits::policy(db, cluster),
        batches::all(db, cluster)
    )?;
    render(&Page { frame: &frame, cluster, from, due_since, accounts, runs, policy, batches })
}

pub async fn approve(
    State(app): State<App>,
    frame: Frame,
    Form(approval): Form<Approval>,
) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let batch = batches::approve(&app.db, cluster, &approval, &caller.name).await?;
    Ok(back(&frame, cluster, &format!("&approved={}", batch.id)))
}

#[derive(Deserialize)]
pub struct CapForm {
    cap_hours: Option<String>,
}

pub async fn set_cap(State(app): State<App>, frame: Frame, Form(form): Form<CapForm>) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let policy = Policy { cap_hours: params::parsed("cap_hours", &form.cap_hours)? };
    credits::set_policy(&app.db, cluster, &policy, &caller.name).await?;
    Ok(back(&frame, cluster, ""))
}

/// To the days that the form's page showed.
fn back(frame: &Frame, cluster: &Cluster, more: &str) -> Response {
    let [from, to] = ["from", "to"].map(|name| segment(frame.param(name)));
    frame.redirect(format_args!("/clusters/{}/credits?from={from}&to={to}{more}", cluster.name))
}

impl Page<'_> {
    fn lost(&self) -> Hours {
        self.accounts.iter().map(|credit| credit.lost).sum()
    }

    fn due(&self) -> Hours {
        self.accounts.iter().map(|credit| credit.due).sum()
    }

    fn due_count(&self) -> i64 {
        self.accounts.iter().map(|credit| credit.due_count).sum()
    }

    fn action_url(&self, rest: &str) -> String {
        let (from, to) = (segment(&self.from), segment(self.frame.param("to")));
        self.frame.cluster_url(format_args!("/credits{rest}?from={from}&to={to}"))
    }

    fn export_url(&self, batch: &Batch, format: &str) -> String {
        let (cluster, id) = (&self.cluster.name, batch.id);
        self.frame.url(format_args!("/api/v1/clusters/{cluster}/credits/batches/{id}?format={format}"))
    }
}
