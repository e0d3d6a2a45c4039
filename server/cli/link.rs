use std::io::Write;

use anyhow::Result;
use rapsheet_agent::output::{note, stdout};
use rapsheet_postgres::Purpose;
use sqlx::PgPool;
use url::Url;

use super::database::CommandArgs;
use crate::accounts::links::FIRST_ADMIN;
use crate::accounts::users::UserName;
use crate::accounts::{links, users};

#[derive(clap::Args)]
pub struct Args {
    /// Whom it signs in; the account `admin` is created if there is none
    #[arg(default_value = FIRST_ADMIN)]
    user: UserName,
    #[command(flatten)]
    address: AddressArgs,
    #[command(flatten)]
    database: CommandArgs,
}

#[derive(clap::Args)]
pub(super) struct AddressArgs {
    /// The address at which people reach the server [default: that of its last start]
    #[arg(long, env = "RAPSHEET_PUBLIC_URL", value_name = "URL")]
    public_url: Option<Url>,
}

pub fn run(args: Args) -> Result<()> {
    args.database.run(Purpose::Command, async |db| print_link(db, &args.user, args.address).await)
}

pub(super) async fn print_link(db: &PgPool, user: &UserName, address: AddressArgs) -> Result<()> {
    let public_url = match address.public_url {
        Some(given) => given.into(),
        None => links::last_server(db).await?.unwrap_or("http://127.0.0.1:8080".into()),
    };
    let link = if user.as_str() == FIRST_ADMIN && users::find(db, user).await?.is_none() {
        links::create_for_first_admin(db, &public_url).await?
    } else {
        links::create(db, user, &public_url, &CommandArgs::actor(), None).await?
    };
    note(format_args!(
        "This link signs {user} in once, until {}:",
        link.expires_at.format("%Y-%m-%d %H:%M UTC")
    ));
    Ok(writeln!(stdout(), "{}", link.url)?)
}
