use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use clap::Subcommand;
use itertools::Itertools;
use rapsheet_agent::output::{note, stdout};
use rapsheet_ingest::job::ClusterName;
use rapsheet_postgres::Purpose;
use sqlx::PgPool;

use super::database::CommandArgs;
use crate::accounts::tokens::NewToken;
use crate::accounts::{Role, tokens};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    database: CommandArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Create a token and print it, this once, to standard output
    Create {
        /// What it is for [default: its role]
        name: Option<String>,
        /// What it may do
        #[arg(long, default_value = "upload")]
        role: Role,
        /// Tie an upload or owner token to this cluster
        #[arg(long, value_name = "NAME")]
        cluster: Option<ClusterName>,
        /// Tie an upload token to the runs of this user of the cluster; an owner token needs one
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// End it after this long, such as 90d [default: never]
        #[arg(long, value_name = "TIME", value_parser = end_after)]
        expires_in: Option<DateTime<Utc>>,
    },
    /// List the tokens, without their secrets
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a token at once, on every server
    Revoke {
        /// Its id, or its name if no other active token has that
        token: String,
    },
}

pub fn run(args: Args) -> Result<()> {
    args.database.run(Purpose::Command, async |db| match args.action {
        Action::Create { name, role, cluster, user, expires_in } => {
            let new = NewToken { name, role, cluster, user, expires_at: expires_in };
            let (token, secret) = tokens::create(db, &new, &CommandArgs::actor(), None).await?;
            note(format_args!(
                "Created the {role} token {} ({}). It cannot be shown again.",
                token.id, token.name
            ));
            // A secret that nobody received is a failure.
            Ok(writeln!(std::io::stdout(), "{}", secret.reveal())?)
        }
        Action::List { json } => list(db, json).await,
        Action::Revoke { token } => {
            let id = resolve(db, &token).await?;
            tokens::revoke(db, id, &CommandArgs::actor()).await?;
            note(format_args!("Revoked the token {id}."));
            Ok(())
        }
    })
}

fn end_after(text: &str) -> Result<DateTime<Utc>> {
    const CENTURY: Duration = Duration::from_secs(100 * 366 * 86_400);
    let lifetime = humantime::parse_duration(text)?;
    anyhow::ensure!(lifetime <= CENTURY, "at most 100 years");
    Ok((SystemTime::now() + lifetime).into())
}

async fn list(db: &PgPool, json: bool) -> Result<()> {
    let tokens = tokens::all(db).await?;
    if json {
        return Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(&tokens)?)?);
    }
    let day = |time: Option<DateTime<Utc>>| time.map_or("never".into(), |time| time.date_naive().to_string());
    let rows = tokens.iter().map(|token| {
        [
            token.id.to_string(),
            token.name.clone(),
            token.role.to_string(),
            token.cluster.clone().unwrap_or("any".into()),
            token.user.clone().unwrap_or("any".into()),
            token.status().into(),
            day(token.expires_at),
            day(token.last_used_at),
        ]
    });
    print_table(["ID", "NAME", "ROLE", "CLUSTER", "USER", "STATUS", "EXPIRES", "LAST USED"], rows)
}

async fn resolve(db: &PgPool, id_or_name: &str) -> Result<i64> {
    if let Ok(id) = id_or_name.parse() {
        return Ok(id);
    }
    let all = tokens::all(db).await?;
    let named = all.iter().filter(|token| token.is_active() && token.name == id_or_name);
    match named.map(|token| token.id).collect_vec()[..] {
        [id] => Ok(id),
        [] => bail!("no active token has that name; `rapsheet token list` shows them"),
        ref ids => bail!("the tokens {} all have that name; give one id", ids.iter().join(", ")),
    }
}

pub(super) fn print_table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let rows = std::iter::once(heading.map(String::from)).chain(rows).collect_vec();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for row in rows {
        let line = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).join("  ");
        writeln!(stdout(), "{}", line.trim_end())?;
    }
    Ok(())
}
