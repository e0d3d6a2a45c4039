//! Learns from a MUNGE credential which user of a cluster is asking.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use anyhow::Context;
use nix::unistd::{Uid, User};
use rapsheet_ingest::job::ClusterName;
use serde::Deserialize;
use sqlx::PgPool;
use tokio::sync::Semaphore;
use url::Url;

use crate::base::address::PublicAddress;
use crate::base::error::{Error, Result};

/// Ours are a tenth of this, and a pipe takes it without blocking.
const LONGEST_CREDENTIAL: usize = 4096;
/// Anyone can have a credential checked, and each check is a process.
const CHECKS_AT_ONCE: usize = 8;
const REPLAYED: &str = "the MUNGE credential has been used before";
const NOT_FOR_US: &str = "the MUNGE credential was made for another service";

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Owners of jobs")]
pub struct MungeArgs {
    /// Let the users of these clusters prove who they are with MUNGE; this host must have their key
    #[arg(long, env = "RAPSHEET_MUNGE_CLUSTERS", value_name = "NAME,...", value_delimiter = ',')]
    munge_clusters: Vec<ClusterName>,
    /// The socket of munged, if it is not the usual one
    #[arg(long, env = "RAPSHEET_MUNGE_SOCKET", value_name = "PATH")]
    munge_socket: Option<PathBuf>,
    /// The clusters' users, as `getent passwd` prints them [default: this host's own]
    #[arg(long, env = "RAPSHEET_MUNGE_USERS", value_name = "FILE", requires = "munge_clusters")]
    munge_users: Option<PathBuf>,
    /// Addresses besides --public-url by which the clusters reach this server
    #[arg(long, env = "RAPSHEET_MUNGE_URLS", value_name = "URL,...", value_delimiter = ',')]
    #[arg(requires = "munge_clusters")]
    munge_urls: Vec<Url>,
}

pub struct Munge {
    args: Arc<MungeArgs>,
    checks: Arc<Semaphore>,
}

/// What the client has had sealed.
#[derive(Deserialize)]
struct Payload {
    service: String,
    server: Url,
    cluster: ClusterName,
    /// The name that the client's host has for the uid. It proves nothing.
    user: Option<String>,
    nonce: String,
}

impl Munge {
    pub fn new(args: MungeArgs) -> Self {
        Self { args: Arc::new(args), checks: Arc::new(Semaphore::new(CHECKS_AT_ONCE)) }
    }

    /// The user whom a credential proves, and their cluster. It is spent by this.
    pub async fn check(
        &self,
        db: &PgPool,
        address: &PublicAddress,
        credential: &str,
    ) -> Result<(String, ClusterName)> {
        if self.args.munge_clusters.is_empty() {
            return Err(refusal("this server takes no MUNGE credentials: set RAPSHEET_TOKEN to a token"));
        }
        if credential.len() > LONGEST_CREDENTIAL {
            return Err(refusal("the MUNGE credential is too long"));
        }
        let permit = self.checks.clone().acquire_owned().await.map_err(anyhow::Error::from)?;
        let (args, credential, own_url) = (self.args.clone(), credential.to_owned(), address.0.clone());
        let checking = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let (uid, payload) = args.open(&credential)?;
            args.require_ours(&payload, &own_url)?;
            Ok::<_, Error>((uid, args.user_of(uid, &payload)?, payload))
        });
        let (uid, user, payload) = checking.await??;
        // munged only knows what its own host has seen. The credential's text has many spellings, its nonce one.
        if !spend(db, &format!("{uid} {}", payload.nonce)).await? {
            return Err(refusal(REPLAYED));
        }
        Ok((user, payload.cluster))
    }
}

/// Whether this is its first use. A credential is good from an hour before its time until an hour after at most.
async fn spend(db: &PgPool, id: &str) -> Result<bool> {
    let hash = blake3::hash(id.as_bytes());
    let insert = sqlx::query!(
        "with forgotten as (
             delete from spent_credentials where hash in (
                 select hash from spent_credentials where spent_at < now() - interval '3 hours'
                 limit 100 for update skip locked))
         insert into spent_credentials (hash) values ($1) on conflict do nothing",
        hash.as_bytes(),
    );
    Ok(insert.execute(db).await?.rows_affected() == 1)
}

fn refusal(cause: impl Into<String>) -> Error {
    Error::BadCredential(cause.into())
}

/// The cause is for staff, who alone can mend it.
fn broken(cause: impl std::fmt::Display) -> Error {
    tracing::warn!(cause = format!("{cause:#}"), "cannot check a MUNGE credential");
    refusal("this server cannot check MUNGE credentials now; its log has the cause")
}

impl MungeArgs {
    fn open(&self, credential: &str) -> Result<(u32, Payload)> {
        let output = self.unmunge(credential).context("cannot run unmunge").map_err(broken)?;
        // The statuses are those of munge.h. With 15 to 17 it still prints the uid and the payload.
        match output.status.code() {
            Some(0) => {}
            Some(15) => {
                return Err(refusal("the MUNGE credential has expired, or its host's clock is behind"));
            }
            Some(16) => {
                return Err(refusal("the MUNGE credential is from the future: its host's clock is ahead"));
            }
            Some(17) => return Err(refusal(REPLAYED)),
            Some(18) => return Err(refusal(NOT_FOR_US)),
            Some(2 | 3 | 8..=14) => {
                return Err(refusal(
                    "the MUNGE credential is damaged, or was not made with this cluster's key",
                ));
            }
            _ => return Err(broken(String::from_utf8_lossy(&output.stderr).trim())),
        }
        // As in "UID:  alice (1000)", an empty line, and the payload.
        let printed = String::from_utf8_lossy(&output.stdout);
        let (line, payload) = printed.split_once('\n').unwrap_or_default();
        let uid = line.rsplit_once('(').and_then(|(_, uid)| uid.strip_suffix(')')?.parse().ok());
        let uid = uid.ok_or_else(|| broken(format!("unmunge printed {line:?} for the uid")))?;
        Ok((uid, serde_json::from_str(payload).map_err(|_| refusal(NOT_FOR_US))?))
    }

    fn unmunge(&self, credential: &str) -> std::io::Result<Output> {
        let mut command = Command::new("unmunge");
        command.arg("--keys=UID").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(socket) = &self.munge_socket {
            command.arg("--socket").arg(socket);
        }
        let mut child = command.spawn()?;
        // If it has ended without reading, its status says why.
        child.stdin.take().expect("it is piped").write_all(credential.as_bytes()).ok();
        child.wait_with_output()
    }

    /// Any service that a user has sent a credential to could send it on to us.
    fn require_ours(&self, payload: &Payload, own_url: &Url) -> Result<()> {
        let Payload { service, server, cluster, .. } = payload;
        let is_meant =
            |url: &Url| url.as_str().trim_end_matches('/') == server.as_str().trim_end_matches('/');
        if service != "rapsheet" {
            Err(refusal(NOT_FOR_US))
        } else if !is_meant(own_url) && !self.munge_urls.iter().any(is_meant) {
            Err(refusal(format!(
                "the MUNGE credential was made for {server}, and this server is {own_url}; if they are one, \
                 staff can say so with --munge-urls"
            )))
        } else if !self.munge_clusters.contains(cluster) {
            Err(refusal(format!("this server takes no MUNGE credentials for the cluster {cluster}")))
        } else {
            Ok(())
        }
    }

    fn user_of(&self, uid: u32, payload: &Payload) -> Result<String> {
        let name = match &self.munge_users {
            // Read each time, so that a new user needs no restart.
            Some(path) => fs::read(path)
                .map(|text| name_in(&String::from_utf8_lossy(&text), uid))
                .with_context(|| format!("cannot read {}", path.display())),
            None => User::from_uid(Uid::from_raw(uid))
                .map(|user| user.map(|user| user.name))
                .with_context(|| format!("cannot look up the uid {uid}")),
        };
        let remedy = "staff can give it the cluster's users with --munge-users";
        match name.map_err(broken)? {
            None => Err(refusal(format!("this server knows no user with the uid {uid}; {remedy}"))),
            Some(name) if payload.user.as_ref().is_some_and(|own| *own != name) => Err(refusal(format!(
                "this server has another name for the uid {uid} than your host; {remedy}"
            ))),
            Some(name) => Ok(name),
        }
    }
}

/// The first entry counts, as it does for the system.
fn name_in(passwd: &str, uid: u32) -> Option<String> {
    passwd.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let mut fields = line.trim().split(':');
        let name = fields.next().filter(|name| !name.is_empty())?;
        (fields.nth(1)?.parse() == Ok(uid)).then(|| name.to_owned())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_uid_is_the_third_field_of_its_first_entry() {
        let passwd =
            "\u{feff}u1:x:1000:7::/home/u1:/bin/sh\r\n#old:x:7:7\n\n+::::::\n:x:7:\nu2:*:7\r\nu3:x:7:1000\n";
        let names = [1000, 7, 0, 100].map(|uid| super::name_in(passwd, uid));
        assert_eq!(names, [Some("u1".into()), Some("u2".into()), None, None]);
    }
}
