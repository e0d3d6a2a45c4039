//! Makes an account follow what its provider says.

use std::time::Duration;

use sqlx::{PgConnection, PgPool};

use super::{Identity, Provider, Source, Standing, pause};
use crate::accounts::links::FIRST_ADMIN;
use crate::accounts::users::{Account, UserName};
use crate::accounts::{Role, audit, users};
use crate::base::error::{Error, Result};

/// How long a role holds if the provider cannot be asked for it again.
const WITHOUT_RECHECK: Duration = Duration::from_secs(3600);

/// The id of the account that may now sign in. It is found by its subject, never by its name alone.
pub async fn admit(db: &PgPool, provider: &Provider, identity: Identity) -> Result<i64> {
    let (source, Identity { name, subject, standing, refresh_token }) = (provider.source(), identity);
    let mut tx = db.begin().await?;
    // That name is kept for the way in that needs no provider.
    if let Some(Standing { role, .. }) = &standing
        && name.as_str() != FIRST_ADMIN
    {
        let insert = sqlx::query!(
            "insert into users (name, role, source, subject, confirmed_until) values ($1, $2, $3, $4, now())
             on conflict do nothing",
            name.as_str(),
            *role as Role,
            source as Source,
            subject,
        );
        if insert.execute(&mut *tx).await?.rows_affected() == 1 {
            audit::record(&mut *tx, source.label(), &format!("added the user {name} as {role}")).await?;
        }
    }
    let known = sqlx::query_scalar!(
        r#"select name as "name: UserName" from users where source = $1 and subject = $2 for update"#,
        source as Source,
        subject,
    );
    let no_role = || {
        Error::Forbidden(format!(
            "You are {name}, but have no role here. You may lack a group, or an account on the cluster. \
             Ask your centre's staff."
        ))
    };
    let user = match known.fetch_optional(&mut *tx).await? {
        Some(known) => users::get(&mut *tx, &known).await?,
        None if standing.is_none() => return Err(no_role()),
        None => {
            return Err(Error::Forbidden(format!(
                "The name {name} belongs to another account here. Ask an admin."
            )));
        }
    };
    if user.disabled {
        return Err(Error::Forbidden(format!("The account {} is disabled.", user.name)));
    }
    follow(&mut tx, provider, &user, standing.as_ref(), refresh_token.as_deref()).await?;
    tx.commit().await?;
    standing.map(|_| user.id).ok_or_else(no_role)
}

/// The caller holds the account's row. Someone with no role is removed, and is added anew if they get one.
pub(super) async fn follow(
    tx: &mut PgConnection,
    provider: &Provider,
    user: &Account,
    standing: Option<&Standing>,
    refresh_token: Option<&str>,
) -> Result<()> {
    let (name, actor) = (&user.name, user.source.label());
    let Some(Standing { role, cluster_user }) = standing else {
        let summary = format!("removed the user {name}, to whom it no longer gives a role");
        return users::remove(tx, user, actor, &summary).await.map(drop);
    };
    let (recheck, grace) = if user.source == Source::Oidc && refresh_token.is_none() {
        (WITHOUT_RECHECK.min(provider.grace), WITHOUT_RECHECK.min(provider.grace))
    } else {
        (provider.recheck, provider.grace)
    };
    let update = sqlx::query_scalar!(
        "update users set role = $2, provided_cluster_user = $3, refresh_token = $4, confirmed_at = clock_timestamp(),
             cluster_user = case when cluster_user is distinct from provided_cluster_user then cluster_user else $3 end,
             recheck_at = now() + make_interval(secs => $5), confirmed_until = now() + make_interval(secs => $6)
         where id = $1 returning cluster_user",
        user.id,
        *role as Role,
        cluster_user.as_deref().filter(|cluster_user| *cluster_user != name.as_str()),
        refresh_token,
        recheck.as_secs_f64(),
        grace.as_secs_f64(),
    );
    let cluster_user = update.fetch_one(&mut *tx).await?;
    if *role != user.role {
        audit::record(&mut *tx, actor, &format!("changed {name} from {} to {role}", user.role)).await?;
    }
    if cluster_user != user.cluster_user {
        users::record_cluster_user(tx, name, cluster_user.as_deref(), actor).await?;
    }
    if pause::resume(tx, name).await? {
        audit::record(&mut *tx, actor, &format!("confirmed {name}, which ends the pause of their tokens"))
            .await?;
    }
    users::revoke_tokens_and_links(tx, name, Some(*role), actor).await.map(drop)
}
