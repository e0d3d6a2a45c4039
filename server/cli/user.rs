use std::io::{IsTerminal, Write, stdin};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use rapsheet_agent::output::{note, stdout};
use rapsheet_postgres::Purpose;
use sqlx::PgPool;

use super::database::CommandArgs;
use super::link::{AddressArgs, print_link};
use super::token::print_table;
use crate::accounts::tokens::Token;
use crate::accounts::users::{AccountChange, UserName};
use crate::accounts::{Role, password, tokens, users};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    database: CommandArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Add an account, and print a link with which its owner chooses a password
    Add {
        /// The name to sign in with
        name: UserName,
        /// What it may do
        #[arg(long, default_value = "staff")]
        role: Role,
        /// The name that the scheduler knows them by [default: the account's]
        #[arg(long, value_name = "NAME")]
        cluster_user: Option<String>,
        /// Read its password from standard input instead of printing a link
        #[arg(long)]
        password_stdin: bool,
        #[command(flatten)]
        address: AddressArgs,
    },
    /// List the accounts
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Change what an account may do, and revoke its tokens that may do more
    Role { name: UserName, role: Role },
    /// Say whose jobs are an account's own
    ClusterUser {
        name: UserName,
        /// The name that the scheduler knows them by [default: the account's]
        cluster_user: Option<String>,
    },
    /// Set an account's password from standard input, and end its sessions
    Password { name: UserName },
    /// End an account's sessions and void its links
    SignOut { name: UserName },
    /// Keep an account from signing in by any means, and revoke the tokens that it made
    Disable { name: UserName },
    /// Let a disabled account sign in again
    Enable { name: UserName },
    /// Remove an account and revoke the tokens that it made; the record of what it did stays
    Remove { name: UserName },
}

pub fn run(args: Args) -> Result<()> {
    args.database.run(Purpose::Command, async |db| act(db, args.action).await)
}

async fn act(db: &PgPool, action: Action) -> Result<()> {
    let actor = CommandArgs::actor();
    let update = async |name, change| {
        users::update(db, &name, &change, &actor).await.map(|changed| tell_of(&changed.revoked_tokens))
    };
    let same = AccountChange::default();
    match action {
        Action::Add { name, role, cluster_user, password_stdin: true, .. } => {
            users::create(db, &name, role, cluster_user.as_deref(), Some(read_password().await?), &actor)
                .await?;
        }
        Action::Add { name, role, cluster_user, address, .. } => {
            users::create(db, &name, role, cluster_user.as_deref(), None, &actor).await?;
            print_link(db, &name, address).await?;
        }
        Action::List { json } => list(db, json).await?,
        Action::Role { name, role } => update(name, AccountChange { role: Some(role), ..same }).await?,
        Action::ClusterUser { name, cluster_user } => {
            update(name, AccountChange { cluster_user: Some(cluster_user.unwrap_or_default()), ..same })
                .await?;
        }
        Action::Password { name } => {
            users::set_password(db, &name, read_password().await?, None, &actor).await?;
        }
        Action::SignOut { name } => users::sign_out(db, &name, None, &actor).await?,
        Action::Disable { name } => update(name, AccountChange { disabled: Some(true), ..same }).await?,
        Action::Enable { name } => update(name, AccountChange { disabled: Some(false), ..same }).await?,
        Action::Remove { name } => tell_of(&users::delete(db, &name, &actor).await?),
    }
    Ok(())
}

fn tell_of(revoked: &[Token]) {
    if let Some(notice) = tokens::revocation_notice(revoked) {
        note(notice);
    }
}

async fn read_password() -> Result<password::Hashed> {
    ensure!(
        !stdin().is_terminal(),
        "a typed password would show: pipe it in, or let its owner choose one through `rapsheet link NAME`"
    );
    let line = stdin().lines().next().context("standard input holds no password")??;
    Ok(password::hash(line.trim_start_matches('\u{feff}').to_owned()).await?)
}

async fn list(db: &PgPool, json: bool) -> Result<()> {
    let users = users::all(db).await?;
    if json {
        return Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(&users)?)?);
    }
    let rows = users.iter().map(|user| {
        [
            user.name.to_string(),
            user.role.to_string(),
            if user.disabled {
                "disabled"
            } else if user.is_unconfirmed() {
                "unconfirmed"
            } else {
                "active"
            }
            .into(),
            user.password_state().into(),
            user.session_count.to_string(),
            user.cluster_user.clone().unwrap_or_else(|| user.name.to_string()),
        ]
    });
    print_table(["NAME", "ROLE", "STATUS", "PASSWORD", "SESSIONS", "CLUSTER USER"], rows)
}
