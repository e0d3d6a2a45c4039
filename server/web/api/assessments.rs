//! What many runs say of nodes and signatures.

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::assessments::{
    Assessment, Conclusion, Finding, Incident, NodeToCheck, Outcome, Standing, Status, Verdict, Window,
};
use crate::base::error::{Error, Result};
use crate::base::paging::{MAX_INNER_LIST, Paging};
use crate::signatures::succession;
use crate::web::app::App;
use crate::web::auth::{Caller, Permission};
use crate::{assessments, clusters};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_offenders))
        .routes(routes!(get_exclude))
        .routes(routes!(list_checks))
        .routes(routes!(list_incidents))
        .routes(routes!(list_outcomes))
        .routes(routes!(list_conclusions))
        .routes(routes!(get_conclusion))
        .routes(routes!(get_standing))
}

/// A page of one of an assessment's lists.
#[derive(Serialize, ToSchema)]
struct Assessed<T> {
    items: Vec<T>,
    /// The `cursor` of the next page, if there is one.
    next: Option<String>,
    window: Window,
}

/// A node's standing, with what it rests on.
#[derive(Serialize, ToSchema)]
struct NodeStanding {
    #[serde(flatten)]
    standing: Standing,
    finding: Option<Finding>,
    /// What came of the actions on it, newest first.
    outcomes: Vec<Outcome>,
    window: Window,
}

/// What a signature follows, and whether acting on nodes helped.
#[derive(Serialize, ToSchema)]
struct SignatureConclusion {
    #[serde(flatten)]
    conclusion: Conclusion,
    outcomes: Vec<Outcome>,
    window: Window,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FindingFilter {
    #[param(inline)]
    verdict: Option<Verdict>,
    /// `gone` lists the findings of a week earlier that no longer stand.
    #[param(inline)]
    status: Option<Status>,
}

async fn assess(app: &App, caller: &Caller, cluster: &str, query: &assessments::Query) -> Result<Assessment> {
    caller.require_on(Permission::Read, cluster)?;
    app.assessments.get(&clusters::get(&app.db, cluster).await?, query, assessments::Freshness::Current).await
}

fn page<'a, T: Clone + 'a>(
    assessment: &Assessment,
    paging: &Paging,
    items: impl IntoIterator<Item = &'a T>,
) -> Result<Json<Assessed<T>>> {
    let page = paging.slice(items)?;
    let items = page.items.into_iter().cloned().collect();
    Ok(Json(Assessed { items, next: page.next, window: assessment.window.clone() }))
}

/// List offenders, suspects and regions
///
/// Strongest first.
#[utoipa::path(get, path = "/clusters/{cluster}/offenders", tag = "findings",
    params(assessments::Query, FindingFilter, Paging), responses((status = OK, body = Assessed<Finding>)))]
async fn list_offenders(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<assessments::Query>,
    Query(filter): Query<FindingFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Assessed<Finding>>> {
    let assessment = assess(&app, &caller, &cluster, &query).await?;
    let findings = if filter.status == Some(Status::Gone) { &assessment.gone } else { &assessment.findings };
    let wanted = findings.iter().filter(|finding| {
        filter.verdict.is_none_or(|verdict| verdict == finding.verdict)
            && filter.status.is_none_or(|status| status == finding.status)
    });
    page(&assessment, &paging, wanted)
}

/// Get the exclude list
///
/// The offenders as a hostlist for `sbatch --exclude`, under the scheduler's names. It is empty if
/// there are none.
#[utoipa::path(get, path = "/clusters/{cluster}/exclude", tag = "findings", params(assessments::Query),
    responses((status = OK, body = String, content_type = "text/plain")))]
async fn get_exclude(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<assessments::Query>,
) -> Result<String> {
    caller.require_on(Permission::ReadExclude, &cluster)?;
    // A token that any job may hold must not make the server weigh years of history.
    if query.to.is_some() || query.days.is_some() {
        caller.require(Permission::Read)?;
    }
    let cluster = clusters::get(&app.db, &cluster).await?;
    Ok(app.assessments.get(&cluster, &query, assessments::Freshness::Current).await?.exclude.to_string())
}

/// List the nodes to check
///
/// Those with a hardware error that are no offender or suspect, newest first.
#[utoipa::path(get, path = "/clusters/{cluster}/checks", tag = "findings", params(assessments::Query, Paging),
    responses((status = OK, body = Assessed<NodeToCheck>)))]
async fn list_checks(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<assessments::Query>,
    Query(paging): Query<Paging>,
) -> Result<Json<Assessed<NodeToCheck>>> {
    let assessment = assess(&app, &caller, &cluster, &query).await?;
    page(&assessment, &paging, &assessment.to_check)
}

/// List incidents
///
/// Moments at which unrelated jobs failed together, newest first.
#[utoipa::path(get, path = "/clusters/{cluster}/incidents", tag = "findings", params(assessments::Query, Paging),
    responses((status = OK, body = Assessed<Incident>)))]
async fn list_incidents(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<assessments::Query>,
    Query(paging): Query<Paging>,
) -> Result<Json<Assessed<Incident>>> {
    let assessment = assess(&app, &caller, &cluster, &query).await?;
    page(&assessment, &paging, &assessment.incidents)
}

/// List what came of actions on nodes
///
/// Whether each drain, repair, clearing or return helped, newest first.
#[utoipa::path(get, path = "/clusters/{cluster}/outcomes", tag = "findings", params(assessments::Query, Paging),
    responses((status = OK, body = Assessed<Outcome>)))]
async fn list_outcomes(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<assessments::Query>,
    Query(paging): Query<Paging>,
) -> Result<Json<Assessed<Outcome>>> {
    let assessment = assess(&app, &caller, &cluster, &query).await?;
    page(&assessment, &paging, &assessment.outcomes)
}

/// List what each signature follows
///
/// The most frequent first.
#[utoipa::path(get, path = "/clusters/{cluster}/conclusions", tag = "findings", params(assessments::Query, Paging),
    responses((status = OK, body = Assessed<Conclusion>)))]
async fn list_conclusions(
    State(app): State<App>,
    caller: Caller,
    Path(cluster): Path<String>,
    Query(query): Query<assessments::Query>,
    Query(paging): Query<Paging>,
) -> Result<Json<Assessed<Conclusion>>> {
    let assessment = assess(&app, &caller, &cluster, &query).await?;
    page(&assessment, &paging, &assessment.conclusions)
}

/// Get what one signature follows
#[utoipa::path(get, path = "/clusters/{cluster}/conclusions/{signature}", tag = "findings",
    params(assessments::Query), responses((status = OK, body = SignatureConclusion)))]
async fn get_conclusion(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, signature)): Path<(String, String)>,
    Query(query): Query<assessments::Query>,
) -> Result<Json<SignatureConclusion>> {
    let assessment = assess(&app, &caller, &cluster, &query).await?;
    let id = succession::current(&app.db, &signature).await?.map_or(signature, |(id, _)| id);
    let missing = || Error::NotFound(format!("no job in this window failed with the signature {id:?}"));
    Ok(Json(SignatureConclusion {
        conclusion: assessment.conclusion(&id).ok_or_else(missing)?.clone(),
        outcomes: assessment.outcomes_of_signature(&id).take(MAX_INNER_LIST).cloned().collect(),
        window: assessment.window.clone(),
    }))
}

/// Get a node's standing
///
/// Why it is accused or why not, its figures beside its peers', and whether acting on it helped.
#[utoipa::path(get, path = "/clusters/{cluster}/nodes/{node}/standing", tag = "findings",
    params(assessments::Query), responses((status = OK, body = NodeStanding)))]
async fn get_standing(
    State(app): State<App>,
    caller: Caller,
    Path((cluster, node)): Path<(String, String)>,
    Query(query): Query<assessments::Query>,
) -> Result<Json<NodeStanding>> {
    let assessment = assess(&app, &caller, &cluster, &query).await?;
    let cluster = clusters::get(&app.db, &cluster).await?;
    let directory = app.names.directory(&app.db, &cluster).await?;
    let node = directory.get(&cluster, &node)?;
    let missing = || Error::NotFound(format!("the node {} has no standing in this window", node.name));
    Ok(Json(NodeStanding {
        standing: assessment.standing(&node.name).ok_or_else(missing)?.clone(),
        finding: assessment.finding_of(&node.name).cloned(),
        outcomes: assessment.outcomes_of_node(&node.name).take(MAX_INNER_LIST).cloned().collect(),
        window: assessment.window.clone(),
    }))
}
