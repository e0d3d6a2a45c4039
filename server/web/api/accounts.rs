//! Users, tokens, and the record of who did what.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::accounts::audit::StaffAction;
use crate::accounts::links::SignInLink;
use crate::accounts::sessions::Session;
use crate::accounts::tokens::{NewToken, Token};
use crate::accounts::users::{Account, AccountChange, ChangedAccount, UserName};
use crate::accounts::{Role, audit, links, password, sessions, tokens, users};
use crate::base::error::Result;
use crate::base::paging::{List, Paging};
use crate::web::app::App;
use crate::web::auth::Caller;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_users, create_user))
        .routes(routes!(get_user, update_user, delete_user))
        .routes(routes!(create_link))
        .routes(routes!(list_sessions, end_sessions))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(list_actions))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewAccount {
    name: UserName,
    role: Role,
    /// The name that the scheduler knows them by, if it is not `name`.
    cluster_user: Option<String>,
    /// Without one, its owner signs in with a link or through a proxy.
    password: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct IssuedToken {
    #[serde(flatten)]
    details: Token,
    /// The secret, which is never shown again.
    token: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ByActor {
    /// Only what this actor did.
    actor: Option<String>,
}

/// List the accounts
#[utoipa::path(get, path = "/users", tag = "admin", params(Paging), responses((status = OK, body = List<Account>)))]
async fn list_users(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Account>>> {
    caller.as_admin()?;
    Ok(Json(paging.slice(users::all(&app.db).await?)?))
}

/// Add an account
#[utoipa::path(post, path = "/users", tag = "admin", responses((status = CREATED, body = Account)))]
async fn create_user(
    State(app): State<App>,
    caller: Caller,
    Json(new): Json<NewAccount>,
) -> Result<(StatusCode, Json<Account>)> {
    let actor = caller.as_admin()?;
    let hashed = match new.password {
        Some(given) => Some(password::hash(given).await?),
        None => None,
    };
    let user =
        users::create(&app.db, &new.name, new.role, new.cluster_user.as_deref(), hashed, actor).await?;
    Ok((StatusCode::CREATED, Json(user)))
}

/// Read an account
#[utoipa::path(get, path = "/users/{name}", tag = "admin", responses((status = OK, body = Account)))]
async fn get_user(State(app): State<App>, caller: Caller, Path(name): Path<String>) -> Result<Json<Account>> {
    caller.as_admin()?;
    Ok(Json(users::get(&app.db, &name.parse()?).await?))
}

/// Change an account's role or cluster user, or disable it
///
/// Tokens that it made are revoked if they may do more than it then may. The role of an account from LDAP or
/// OIDC follows its groups, and cannot be changed here.
#[utoipa::path(patch, path = "/users/{name}", tag = "admin", responses((status = OK, body = ChangedAccount)))]
async fn update_user(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(change): Json<AccountChange>,
) -> Result<Json<ChangedAccount>> {
    let actor = caller.as_admin()?;
    Ok(Json(users::update(&app.db, &name.parse()?, &change, actor).await?))
}

/// Remove an account, and revoke the tokens that it made
#[utoipa::path(delete, path = "/users/{name}", tag = "admin", responses((status = NO_CONTENT)))]
async fn delete_user(State(app): State<App>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    let actor = caller.as_admin()?;
    users::delete(&app.db, &name.parse()?, actor).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a one-time sign-in link, with which a password can also be replaced
#[utoipa::path(post, path = "/users/{name}/links", tag = "admin", responses((status = CREATED, body = SignInLink)))]
async fn create_link(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<(StatusCode, Json<SignInLink>)> {
    let actor = caller.as_admin()?;
    let link =
        links::create(&app.db, &name.parse()?, app.address.url(), actor, caller.account.as_ref()).await?;
    Ok((StatusCode::CREATED, Json(link)))
}

/// List where an account is signed in
#[utoipa::path(get, path = "/users/{name}/sessions", tag = "admin", params(Paging),
    responses((status = OK, body = List<Session>)))]
async fn list_sessions(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Session>>> {
    caller.as_admin()?;
    let user = users::get(&app.db, &name.parse()?).await?;
    Ok(Json(paging.slice(sessions::of_user(&app.db, &user.name).await?)?))
}

/// End an account's sessions and void its links
#[utoipa::path(delete, path = "/users/{name}/sessions", tag = "admin", responses((status = NO_CONTENT)))]
async fn end_sessions(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    let actor = caller.as_admin()?;
    users::sign_out(&app.db, &name.parse()?, None, actor).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the tokens, without their secrets
#[utoipa::path(get, path = "/tokens", tag = "admin", params(Paging), responses((status = OK, body = List<Token>)))]
async fn list_tokens(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<List<Token>>> {
    caller.as_admin()?;
    Ok(Json(paging.slice(tokens::all(&app.db).await?)?))
}

/// Create a token
#[utoipa::path(post, path = "/tokens", tag = "admin", responses((status = CREATED, body = IssuedToken)))]
async fn create_token(
    State(app): State<App>,
    caller: Caller,
    Json(new): Json<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    let (details, secret) =
        tokens::create(&app.db, &new, caller.as_admin()?, caller.account.as_ref()).await?;
    Ok((StatusCode::CREATED, Json(IssuedToken { details, token: secret.reveal().to_owned() })))
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{id}", tag = "admin", responses((status = NO_CONTENT)))]
async fn revoke_token(State(app): State<App>, caller: Caller, Path(id): Path<i64>) -> Result<StatusCode> {
    tokens::revoke(&app.db, id, caller.as_admin()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List what staff and admins did, newest first
#[utoipa::path(get, path = "/actions", tag = "admin", params(ByActor, Paging),
    responses((status = OK, body = List<StaffAction>)))]
async fn list_actions(
    State(app): State<App>,
    caller: Caller,
    Query(filter): Query<ByActor>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<StaffAction>>> {
    caller.as_admin()?;
    Ok(Json(audit::list(&app.db, filter.actor.as_deref(), &paging).await?))
}
