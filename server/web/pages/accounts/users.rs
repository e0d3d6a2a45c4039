use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::response::Response;
use itertools::Itertools;
use serde::Deserialize;

use super::{Admin, shown_once};
use crate::accounts::links::SignInLink;
use crate::accounts::tokens::Token;
use crate::accounts::users::{Account, AccountChange, UserName};
use crate::accounts::{Role, links, tokens, users};
use crate::base::error::Result;
use crate::web::app::App;
use crate::web::forms::edit::{Control, Edit, Field, Subject, version};
use crate::web::pages::{Frame, render};

#[derive(Template)]
#[template(path = "accounts/users.html")]
struct UsersPage {
    frame: Frame,
    own_name: String,
    users: Vec<Account>,
    tokens: Vec<Token>,
    invitation: Option<(UserName, SignInLink)>,
    notice: Option<String>,
}

impl UsersPage {
    /// The names of the active tokens that this account made, between commas.
    fn tokens_of(&self, user: &Account) -> String {
        let made = self.tokens.iter().filter(|token| token.maker.as_ref() == Some(&user.name));
        made.filter(|token| token.is_active())
            .map(|token| format!("{} ({})", token.name, token.role))
            .join(", ")
    }
}

#[derive(Deserialize)]
pub struct NewUser {
    name: String,
    role: Role,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    Role { role: Role },
    Link,
    SignOut,
    Disable,
    Enable,
    Remove,
}

pub async fn show(State(app): State<App>, admin: Admin) -> Result<Response> {
    render(&page(&app, admin).await?)
}

pub async fn add(State(app): State<App>, admin: Admin, Form(new): Form<NewUser>) -> Result<Response> {
    let user = users::create(&app.db, &new.name.parse()?, new.role, None, &admin.caller.name).await?;
    invite(&app, admin, user.name).await
}

pub async fn act(
    State(app): State<App>,
    admin: Admin,
    Path(name): Path<String>,
    sent: Edit<Action>,
) -> Result<Response> {
    let (name, frame): (UserName, _) = (name.parse()?, admin.frame.clone());
    let acting = apply(&app, admin, name.clone(), sent.form);
    let Action::Role { role } = sent.form else { return acting.await };
    let subject = Subject {
        id: format!("role {name}"),
        noun: format!("the role of {name}"),
        url: frame.url("/admin/users"),
    };
    let stored = async { Ok(role_fields(users::get(&app.db, &name).await?.role)) };
    sent.save(&app, &frame, subject, role_fields(role), stored, acting).await
}

fn role_fields(role: Role) -> Vec<Field> {
    vec![
        Field::new("action", "Action", Control::Choice, "role"),
        Field::new("role", "Role", Control::Choice, &role.to_string()),
    ]
}

fn role_version(user: &Account) -> String {
    version(&role_fields(user.role))
}

async fn apply(app: &App, admin: Admin, name: UserName, action: Action) -> Result<Response> {
    let (db, actor) = (&app.db, admin.caller.name.as_str());
    let update = async |role, disabled| {
        users::update(db, &name, &AccountChange { role, disabled }, actor)
            .await
            .map(|changed| changed.revoked_tokens)
    };
    let revoked = match action {
        Action::Link => return invite(app, admin, name).await,
        Action::SignOut => users::sign_out(db, &name, None, actor).await.map(|()| Vec::new())?,
        Action::Remove => users::delete(db, &name, actor).await?,
        Action::Role { role } => update(Some(role), None).await?,
        Action::Disable => update(None, Some(true)).await?,
        Action::Enable => update(None, Some(false)).await?,
    };
    match tokens::revocation_notice(&revoked) {
        None => Ok(admin.frame.redirect("/admin/users")),
        notice => render(&UsersPage { notice, ..page(app, admin).await? }),
    }
}

async fn invite(app: &App, admin: Admin, name: UserName) -> Result<Response> {
    let caller = &admin.caller;
    let link =
        links::create(&app.db, &name, app.address.url(), &caller.name, caller.account.as_ref()).await?;
    render(&UsersPage { invitation: Some((name, link)), ..page(app, admin).await? }).map(shown_once)
}

async fn page(app: &App, admin: Admin) -> Result<UsersPage> {
    let (users, tokens) = (users::all(&app.db).await?, tokens::all(&app.db).await?);
    Ok(UsersPage {
        frame: admin.frame,
        own_name: admin.caller.name,
        users,
        tokens,
        invitation: None,
        notice: None,
    })
}
