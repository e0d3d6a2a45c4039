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
use crate::base::params;
use crate::web::app::App;
use crate::web::forms::edit::{Control, Edit, Field, Subject, version};
use crate::web::pages::{Frame, render};

/// A centre that lets everyone in has thousands.
const MOST_SHOWN: usize = 200;

#[derive(Template)]
#[template(path = "accounts/users.html")]
struct UsersPage {
    frame: Frame,
    own_name: String,
    users: Vec<Account>,
    /// Of those that match, shown or not.
    count: usize,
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
    cluster_user: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    Role { role: Role },
    ClusterUser { cluster_user: String },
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
    let (name, cluster_user) = (params::field("name", &new.name)?, new.cluster_user.as_deref());
    let user = users::create(&app.db, &name, new.role, cluster_user, None, &admin.caller.name).await?;
    invite(&app, admin, user.name).await
}

pub async fn act(
    State(app): State<App>,
    admin: Admin,
    Path(name): Path<String>,
    sent: Edit<Action>,
) -> Result<Response> {
    let (name, frame): (UserName, _) = (name.parse()?, admin.frame.clone());
    let acting = apply(&app, admin, name.clone(), sent.form.clone());
    let (noun, typed, fields_of): (_, _, fn(&Account) -> Vec<Field>) = match &sent.form {
        Action::Role { role } => ("role", role_fields(*role), |user| role_fields(user.role)),
        Action::ClusterUser { cluster_user } => {
            ("cluster user", cluster_user_fields(Some(cluster_user)), |user| {
                cluster_user_fields(user.cluster_user.as_deref())
            })
        }
        _ => return acting.await,
    };
    let subject = Subject {
        id: format!("{noun} {name}"),
        noun: format!("the {noun} of {name}"),
        url: frame.url("/admin/users"),
    };
    let stored = async { Ok(fields_of(&users::get(&app.db, &name).await?)) };
    sent.save(&app, &frame, subject, typed, stored, acting).await
}

fn cluster_user_fields(cluster_user: Option<&str>) -> Vec<Field> {
    vec![
        Field::new("action", "Action", Control::Choice, "cluster-user"),
        Field::new("cluster_user", "Cluster user", Control::Line, cluster_user.unwrap_or_default()),
    ]
}

fn cluster_user_version(user: &Account) -> String {
    version(&cluster_user_fields(user.cluster_user.as_deref()))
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
    let update =
        async |change| users::update(db, &name, &change, actor).await.map(|changed| changed.revoked_tokens);
    let same = AccountChange::default();
    let revoked = match action {
        Action::Link => return invite(app, admin, name).await,
        Action::SignOut => users::sign_out(db, &name, None, actor).await.map(|()| Vec::new())?,
        Action::Remove => users::delete(db, &name, actor).await?,
        Action::Role { role } => update(AccountChange { role: Some(role), ..same }).await?,
        Action::ClusterUser { cluster_user } => {
            update(AccountChange { cluster_user: Some(cluster_user), ..same }).await?
        }
        Action::Disable => update(AccountChange { disabled: Some(true), ..same }).await?,
        Action::Enable => update(AccountChange { disabled: Some(false), ..same }).await?,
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
    let (mut users, tokens) = (users::all(&app.db).await?, tokens::all(&app.db).await?);
    let wanted = admin.frame.param("find").trim().to_lowercase();
    users.retain(|user| {
        user.name.as_str().contains(&wanted)
            || user.cluster_user.as_ref().is_some_and(|name| name.to_lowercase().contains(&wanted))
    });
    users.sort_by_key(|user| user.role == Role::Owner);
    let count = users.len();
    users.truncate(MOST_SHOWN);
    Ok(UsersPage {
        frame: admin.frame,
        own_name: admin.caller.name,
        users,
        count,
        tokens,
        invitation: None,
        notice: None,
    })
}
