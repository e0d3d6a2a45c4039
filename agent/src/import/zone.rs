use std::{env, fmt};

use anyhow::{Context, Result};
use chrono::{Local, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use rapsheet_ingest::job::ClusterName;
use serde::Deserialize;
use ureq::http::StatusCode;

use crate::client::{Client, ClientError};

/// The zone of times that carry none, by where it came from.
pub enum Zone {
    Given(Tz),
    OfCluster(Tz),
    /// The cluster has none set, so it is the zone in which `sacct` prints times here.
    OfMachine(Tz),
}

impl Zone {
    /// Asks the server in any case, so that a wrong address or token shows before a file is read.
    pub fn choose(given: Option<Tz>, client: &Client, cluster: &ClusterName) -> Result<Self> {
        #[derive(Deserialize)]
        struct Cluster {
            time_zone: Tz,
            #[serde(default)]
            time_zone_is_default: bool,
        }

        let own = match client.get(&["clusters", cluster.as_str()], &[]) {
            Ok(body) => {
                let cluster: Cluster = serde_json::from_reader(body)
                    .context("the server does not answer as rapsheet does: check --server")?;
                (!cluster.time_zone_is_default).then_some(cluster.time_zone)
            }
            Err(ClientError::Refused { status: StatusCode::NOT_FOUND, .. }) => None,
            Err(error) => return Err(error.into()),
        };
        Ok(match (given, own) {
            (Some(given), _) => Self::Given(given),
            (None, Some(own)) => Self::OfCluster(own),
            (None, None) => Self::OfMachine(machine_zone().context(
                "the cluster has no time zone, and this machine's has no name: give one with --time-zone",
            )?),
        })
    }

    pub fn tz(&self) -> Tz {
        match *self {
            Self::Given(tz) | Self::OfCluster(tz) | Self::OfMachine(tz) => tz,
        }
    }
}

/// As for the C library, `TZ` holds a name or a path, and goes before `/etc/localtime`.
pub fn machine_zone() -> Option<Tz> {
    let name = match env::var("TZ") {
        Ok(zone) if !zone.ends_with("/etc/localtime") => zone,
        _ => iana_time_zone::get_timezone().unwrap_or_default(),
    };
    let named = name.trim_start_matches(':').rsplit("zoneinfo/").next()?.parse().ok();
    named.or_else(|| is_utc_all_year().then_some(Tz::UTC))
}

fn is_utc_all_year() -> bool {
    let seasons = [0, 91, 182, 273].map(|days| Utc::now().naive_utc() - TimeDelta::days(days));
    seasons.iter().all(|time| Local.offset_from_utc_datetime(time).local_minus_utc() == 0)
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = match self {
            Self::Given(_) => "as --time-zone says",
            Self::OfCluster(_) => "the cluster's zone",
            Self::OfMachine(_) => "this machine's zone, since the cluster has none set",
        };
        write!(f, "Times without a zone were read as {}, {origin}.", self.tz())
    }
}
