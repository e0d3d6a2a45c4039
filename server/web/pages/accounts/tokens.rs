use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::response::Response;
use chrono::{Days, Utc};
use serde::Deserialize;

use super::{Admin, shown_once};
use crate::accounts::tokens::{NewToken, Token};
use crate::accounts::{Role, Secret, tokens};
use crate::base::error::Result;
use crate::base::params::{field, filled};
use crate::web::app::App;
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "accounts/tokens.html")]
struct TokensPage {
    frame: Frame,
    tokens: Vec<Token>,
    issued: Option<(Token, Secret)>,
}

#[derive(Deserialize)]
pub struct TokenForm {
    role: Role,
    #[serde(default)]
    name: String,
    #[serde(default)]
    cluster: String,
    #[serde(default)]
    user: String,
    /// Zero for a token that never expires.
    #[serde(default)]
    days: u16,
}

pub async fn show(State(app): State<App>, admin: Admin) -> Result<Response> {
    page(&app, admin, None).await
}

pub async fn create(State(app): State<App>, admin: Admin, Form(form): Form<TokenForm>) -> Result<Response> {
    let new = NewToken {
        name: filled(&form.name).map(String::from),
        role: form.role,
        cluster: filled(&form.cluster).map(|name| field("cluster", name)).transpose()?,
        user: filled(&form.user).map(String::from),
        expires_at: (form.days > 0).then(|| Utc::now() + Days::new(form.days.into())),
    };
    let issued = tokens::create(&app.db, &new, &admin.caller.name, admin.caller.account.as_ref()).await?;
    page(&app, admin, Some(issued)).await.map(shown_once)
}

pub async fn revoke(State(app): State<App>, admin: Admin, Path(id): Path<i64>) -> Result<Response> {
    tokens::revoke(&app.db, id, &admin.caller.name).await?;
    Ok(admin.frame.redirect("/admin/tokens"))
}

async fn page(app: &App, admin: Admin, issued: Option<(Token, Secret)>) -> Result<Response> {
    render(&TokensPage { frame: admin.frame, tokens: tokens::all(&app.db).await?, issued })
}
