//! One case, the list of all, and the forms that change them.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query, RawForm, State};
use axum::http::Uri;
use axum::response::Response;
use serde::Deserialize;

use crate::assessments::{Finding, Freshness, Outcome};
use crate::base::error::{Error, Result};
use crate::base::paging::{List, Paging};
use crate::base::params;
use crate::cases::Stage;
use crate::cases::read::{Case, CaseFilter, Entry};
use crate::cases::steps::{Change, Move, Opening};
use crate::clusters::Cluster;
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::pages::{Frame, render};
use crate::web::parameters;

#[derive(Template)]
#[template(path = "cases/list.html")]
struct ListPage<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    list: List<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OpeningForm {
    nodes: String,
    reason: String,
}

pub async fn list(
    State(app): State<App>,
    frame: Frame,
    Query(filter): Query<CaseFilter>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<Response> {
    parameters::check_page::<CaseFilter>(&uri, &[])?;
    let (cases, cluster) = (&app.sources.cases, frame.cluster()?);
    cases.catch_up(cluster, Freshness::Stored).await?;
    let list = cases.list(cluster, &filter, &paging).await?;
    render(&ListPage { frame: &frame, cluster, list })
}

pub async fn open(State(app): State<App>, frame: Frame, Form(form): Form<OpeningForm>) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let opening = Opening { nodes: params::field("nodes", &form.nodes)?, reason: form.reason };
    let id = app.sources.cases.open(cluster, &app.limits, &opening, &caller.name).await?;
    Ok(frame.redirect(format_args!("/clusters/{}/cases/{id}", cluster.name)))
}

#[derive(Template)]
#[template(path = "cases/case.html")]
struct Page<'a> {
    frame: &'a Frame,
    cluster: &'a Cluster,
    case: &'a Case,
    finding: Option<&'a Finding>,
    /// Whether its last action helped.
    outcome: Option<&'a Outcome>,
    timeline: Vec<Entry>,
}

pub async fn page(
    State(app): State<App>,
    frame: Frame,
    Path((_, id)): Path<(String, i64)>,
) -> Result<Response> {
    let (cases, cluster) = (&app.sources.cases, frame.cluster()?);
    let assessment = cases.catch_up(cluster, Freshness::Stored).await?;
    let case = &cases.get(cluster, id).await?;
    let finding = assessment.findings.iter().find(|finding| case.is_of(finding));
    let outcome = assessment.outcomes.iter().find(|outcome| case.has_event(outcome.event.id));
    render(&Page {
        frame: &frame,
        cluster,
        case,
        finding,
        outcome,
        timeline: cases.timeline(cluster, case).await?,
    })
}

impl Page<'_> {
    fn moves(&self) -> &'static [Move] {
        use Move::*;
        match self.case.stage {
            Stage::Closed => &[Reopen],
            _ if self.case.node_count == 0 => &[Confirmed, Unfounded, Close],
            Stage::Open => &[Drained, Repaired, Confirmed, Unfounded, Close],
            Stage::Out => &[Repaired, Returned, Confirmed, Unfounded, Close],
            Stage::Probation if self.case.can_return => &[Returned, Drained, Confirmed, Unfounded, Close],
            Stage::Probation => &[Drained, Repaired, Confirmed, Unfounded, Close],
        }
    }
}

/// Each field comes with the text that the page showed, so that it overwrites nobody's later edit unasked.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ChangeForm {
    step: Option<Move>,
    note: Option<String>,
    owner: Option<String>,
    ticket: Option<String>,
    replaced: Option<String>,
    shown_owner: Option<String>,
    shown_ticket: Option<String>,
    shown_replaced: Option<String>,
}

pub async fn change(
    State(app): State<App>,
    frame: Frame,
    Path((_, id)): Path<(String, i64)>,
    Form(form): Form<ChangeForm>,
) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let edited = |typed: Option<String>, shown: Option<String>| if typed == shown { None } else { typed };
    let change = Change {
        step: form.step,
        note: form.note,
        owner: edited(form.owner, form.shown_owner),
        ticket: edited(form.ticket, form.shown_ticket),
        replaced: edited(form.replaced, form.shown_replaced),
    };
    app.sources.cases.change(cluster, &[(id, change)], &caller.name).await?;
    Ok(frame.redirect(format_args!("/clusters/{}/cases/{id}", cluster.name)))
}

/// A row is named as `12:drained`, with the next step that it showed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RowsForm {
    /// The row whose own button was pressed.
    only: Option<String>,
    /// The rows that are ticked.
    row: Vec<String>,
    /// For all of those, in place of their next steps.
    step: Option<Move>,
}

pub async fn change_rows(State(app): State<App>, frame: Frame, RawForm(form): RawForm) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    let form: RowsForm = serde_html_form::from_bytes(&form).map_err(Error::bad_input)?;
    let mut changes = Vec::new();
    for row in form.only.map_or(form.row, |row| vec![row]) {
        let (id, next) = row.split_once(':').unwrap_or((&row, ""));
        let id = id.parse().map_err(|_| Error::BadInput(format!("{id:?} is no case's number")))?;
        let step = form.step.or(next.parse().ok());
        changes.extend(step.map(|_| (id, Change { step, ..Change::default() })));
    }
    let taken = match changes.is_empty() {
        true => None,
        false => Some(app.sources.cases.change(cluster, &changes, &caller.name).await?),
    };
    let query = match taken {
        Some((batch, changed @ 1..)) => format!("changed={changed}&undo={batch}"),
        _ => "changed=0".into(),
    };
    Ok(frame.redirect(format_args!("/clusters/{}/offenders?{query}", cluster.name)))
}

pub async fn undo(
    State(app): State<App>,
    frame: Frame,
    Path((_, batch)): Path<(String, i64)>,
) -> Result<Response> {
    let (caller, cluster) = (frame.require(Permission::Record)?, frame.cluster()?);
    app.sources.cases.undo(cluster, batch, &caller.name).await?;
    Ok(match frame.param("case").parse::<u64>() {
        Ok(id) => frame.redirect(format_args!("/clusters/{}/cases/{id}", cluster.name)),
        Err(_) => frame.redirect(format_args!("/clusters/{}/offenders?undone=1", cluster.name)),
    })
}
