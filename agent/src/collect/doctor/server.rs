//! The server and the token.

use chrono::{TimeDelta, Utc};
use rapsheet_ingest::job::ClusterName;

use super::Check;
use crate::client::{Client, ClientArgs, ClientError};
use crate::import::Zone;

pub struct Reached {
    /// How far its clock is ahead of this host's.
    pub lead: Option<TimeDelta>,
    /// `None` if the token did not let it be asked.
    pub zone: Option<Zone>,
}

pub fn check(
    args: &ClientArgs,
    cluster: Option<&ClusterName>,
    report: &mut impl FnMut(Check),
) -> Option<Reached> {
    let name = cluster.map_or("NAME", ClusterName::as_str);
    let new_token = format!(
        "On the server, run `sudo rapsheet token create {name}-collector --role upload --cluster {name}`. Set \
         RAPSHEET_TOKEN to what it prints, and restart the collector."
    );
    let client = match args.client() {
        Ok(client) => client.with_retries(0),
        Err(error) => {
            let mend = format!("Correct the setting. If you need a token: {new_token}");
            report(Check::failed("token", format!("{error:#}"), mend));
            return None;
        }
    };
    let lead = match client.health() {
        Ok(time) => time.map(|time| time - Utc::now()),
        Err(error) => {
            let mend = "Check RAPSHEET_SERVER. On the server, see `systemctl status rapsheet`; other hosts reach \
                        it only if its RAPSHEET_LISTEN and the firewall let them.";
            report(Check::failed("server", error.to_string(), mend));
            return None;
        }
    };
    report(Check::passed("server", format!("{} answers, and so does its database.", args.server)));

    let Some(cluster) = cluster else {
        report(Check::skipped("token", "The cluster's name is not known. Set RAPSHEET_CLUSTER."));
        return Some(Reached { lead, zone: None });
    };
    let allowed = may_upload(&client, cluster);
    report(match &allowed {
        Err(error) => Check::failed("token", error.to_string(), new_token),
        Ok(()) if client.get(&["clusters"], &[]).is_ok() => {
            Check::warning("token", "It may upload, but can also read every user's jobs.", new_token)
        }
        Ok(()) => Check::passed("token", format!("It may upload to {cluster}.")),
    });
    Some(Reached { lead, zone: allowed.ok().and_then(|()| Zone::choose(None, &client, cluster).ok()) })
}

fn may_upload(client: &Client, cluster: &ClusterName) -> Result<(), ClientError> {
    // A request is refused for what it holds, or for a cluster that is yet to be, only after its token has passed.
    let passed = |sent| match sent {
        Err(ClientError::Refused { .. }) => Ok(()),
        sent => sent,
    };
    passed(client.post_jobs([]).map(drop))?;
    passed(client.get(&["clusters", cluster.as_str()], &[]).map(drop))
}
