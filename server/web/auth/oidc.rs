//! Signing in at the centre's OIDC provider: the way there, and the way back.

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::cookie;
use super::proxy::ClientAddress;
use super::sign_in::{Credentials, enter, local, provider_failed, refuse};
use crate::accounts::outside::oidc::{Flow, Issuer};
use crate::accounts::outside::{Protocol, Provider};
use crate::accounts::sessions::Proof;
use crate::accounts::{Secret, outside};
use crate::base::error::{Error, Result};
use crate::web::app::App;

pub const RETURN_PATH: &str = "/sign-in/oidc/callback";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Return {
    state: String,
    code: String,
    error: Option<String>,
}

pub async fn leave(State(app): State<App>, Query(wanted): Query<Credentials>) -> Result<Response> {
    let (provider, issuer) = configured(&app)?;
    let secret = Secret::generate("")?;
    match issuer.begin(flow(&app, &secret)?).await {
        Ok(url) => {
            Ok((cookie::set_flow(&app, &secret, &wanted.next), Redirect::to(url.as_str())).into_response())
        }
        Err(cause) => {
            refuse(&app, &wanted, StatusCode::SERVICE_UNAVAILABLE, provider_failed(provider, &cause))
        }
    }
}

pub async fn come_back(
    State(app): State<App>,
    ClientAddress(address): ClientAddress,
    headers: HeaderMap,
    Query(answer): Query<Return>,
) -> Result<Response> {
    let (provider, issuer) = configured(&app)?;
    let begun =
        cookie::read_flow(&headers).map(|(secret, next)| flow(&app, &secret).map(|flow| (flow, next)));
    let Some((flow, next)) = begun.transpose()?.filter(|(flow, _)| flow.has_state(&answer.state)) else {
        let refusal = "This sign-in took too long, or began in another browser. Please try again.";
        return refuse(&app, &Credentials::default(), StatusCode::FORBIDDEN, refusal.into());
    };
    let wanted = Credentials::for_page(next);
    let response = if let Some(error) = answer.error {
        refuse(&app, &wanted, StatusCode::FORBIDDEN, format!("Your centre did not sign you in ({error})."))
    } else {
        match issuer.finish(flow, answer.code).await {
            Ok(identity) => match outside::admit(&app.db, provider, identity).await {
                Err(Error::Forbidden(why)) => refuse(&app, &wanted, StatusCode::FORBIDDEN, why),
                user_id => enter(&app, user_id?, Proof::Provider, address, local(&wanted.next)).await,
            },
            Err(cause) => {
                refuse(&app, &wanted, StatusCode::SERVICE_UNAVAILABLE, provider_failed(provider, &cause))
            }
        }
    };
    Ok((cookie::remove_flow(&app), response?).into_response())
}

fn flow(app: &App, secret: &Secret) -> Result<Flow> {
    Ok(Flow::new(secret, format!("{}{RETURN_PATH}", app.address.url()))?)
}

fn configured(app: &App) -> Result<(&Provider, &Issuer)> {
    match app.auth.provider.as_deref() {
        Some(provider @ Provider { protocol: Protocol::Oidc(issuer), .. }) => Ok((provider, issuer)),
        _ => Err(Error::NotFound("this server has no OIDC provider".into())),
    }
}
