//! Refuses the query parameters that a route does not know.

use axum::extract::{MatchedPath, Request};
use axum::http::{Method, Uri};
use axum::middleware::Next;
use axum::response::Response;
use itertools::{Itertools, chain};
use utoipa::IntoParams;
use utoipa::openapi::RefOr;
use utoipa::openapi::path::{Parameter, ParameterIn};

use super::api;
use crate::base::error::Result;
use crate::base::params;

/// They narrow nothing, so a client may send them with every read.
const OF_ANY_READ: [&str; 3] = ["limit", "cursor", "max_age"];
const OF_ANY_PAGE: [&str; 3] = ["cluster", "format", "sort"];

/// Checks reads and deletions against the OpenAPI document. An upload is never refused for this.
pub async fn check_api_call(route: MatchedPath, request: Request, next: Next) -> Result<Response> {
    let path = route.as_str().rsplit_once("/api/v1").map_or("", |(_, path)| path);
    let operation = api::DOCUMENT.paths.paths.get(path).and_then(|item| match *request.method() {
        Method::GET => item.get.as_ref(),
        Method::DELETE => item.delete.as_ref(),
        _ => None,
    });
    if let Some(operation) = operation {
        let declared = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
            RefOr::T(parameter) => Some(parameter),
            RefOr::Ref(_) => None,
        });
        check(request.uri(), declared, &[])?;
    }
    Ok(next.run(request).await)
}

/// For a page that lists what `Filter` lets through, and reads `others` too.
pub fn check_page<Filter: IntoParams>(uri: &Uri, others: &[&str]) -> Result<()> {
    check(uri, Filter::into_params(|| Some(ParameterIn::Query)).iter(), &[others, &OF_ANY_PAGE].concat())
}

fn check<'a>(uri: &Uri, declared: impl Iterator<Item = &'a Parameter>, others: &[&'a str]) -> Result<()> {
    let declared = declared.filter(|parameter| parameter.parameter_in == ParameterIn::Query);
    let known = chain!(declared.map(|parameter| &*parameter.name), others.iter().copied(), OF_ANY_READ);
    params::refuse_unknown(uri.query().unwrap_or_default(), &known.collect_vec())
}
