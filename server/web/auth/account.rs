//! One's own account: its password, and where it is signed in.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::proxy::ClientAddress;
use super::sign_in::{PasswordCheck, too_many_tries, try_password};
use crate::accounts::sessions::{Session, SignedIn};
use crate::accounts::{password, sessions, users};
use crate::base::error::{Error, Result};
use crate::web::app::App;
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "accounts/account.html")]
struct AccountPage {
    frame: Frame,
    signed_in: Option<SignedIn>,
    sessions: Vec<Session>,
    refusal: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NewPassword {
    current: String,
    password: String,
    again: String,
}

pub async fn show(State(app): State<App>, frame: Frame) -> Result<Response> {
    page(&app, frame, None).await
}

pub async fn change_password(
    State(app): State<App>,
    ClientAddress(address): ClientAddress,
    frame: Frame,
    Form(typed): Form<NewPassword>,
) -> Result<Response> {
    let SignedIn { session_id, name, may_reset, .. } = own_session(&frame)?;
    let refuse = async |status: StatusCode, refusal: String| {
        Ok((status, page(&app, frame.clone(), Some(refusal)).await?).into_response())
    };
    let invalid = StatusCode::UNPROCESSABLE_ENTITY;
    if typed.password != typed.again {
        return refuse(invalid, "The two new passwords differ.".into()).await;
    }
    if !may_reset {
        match try_password(&app, &name, typed.current, address).await? {
            PasswordCheck::Right { .. } => {}
            PasswordCheck::Wrong => return refuse(invalid, "The current password is wrong.".into()).await,
            PasswordCheck::Throttled(wait) => {
                return refuse(StatusCode::TOO_MANY_REQUESTS, too_many_tries(wait)).await;
            }
            PasswordCheck::Refused(status, why) => return refuse(status, why).await,
        }
    }
    let hashed = match password::hash(typed.password).await {
        Err(Error::BadInput(why)) => return refuse(invalid, why).await,
        hashed => hashed?,
    };
    users::set_password(&app.db, &name, hashed, Some(session_id), name.as_str()).await?;
    Ok(frame.redirect("/account?saved=password"))
}

pub async fn sign_out_elsewhere(State(app): State<App>, frame: Frame) -> Result<Response> {
    let SignedIn { session_id, name, .. } = own_session(&frame)?;
    users::sign_out(&app.db, &name, Some(session_id), name.as_str()).await?;
    Ok(frame.redirect("/account"))
}

async fn page(app: &App, frame: Frame, refusal: Option<String>) -> Result<Response> {
    let signed_in = own_session(&frame).ok();
    let sessions = match &signed_in {
        Some(own) => sessions::of_user(&app.db, &own.name).await?,
        None => Vec::new(),
    };
    render(&AccountPage { frame, signed_in, sessions, refusal })
}

fn own_session(frame: &Frame) -> Result<SignedIn> {
    let session = frame.caller.as_ref().and_then(|caller| caller.session.clone());
    session
        .ok_or_else(|| Error::Forbidden("this is only for someone who signed in to rapsheet itself".into()))
}
