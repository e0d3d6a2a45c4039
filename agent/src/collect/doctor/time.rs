//! Clocks and zones.

use chrono::{Offset, TimeDelta, Utc};
use chrono_tz::Tz;
use itertools::Itertools;

use super::Check;
use super::check::length;
use crate::collect::slurm;
use crate::import::{Zone, machine_zone};

/// Past this, two records of one moment are no longer matched.
const TOLERATED: TimeDelta = TimeDelta::seconds(10);
/// Past this, logs are taken to be another run's.
const HARMFUL: TimeDelta = TimeDelta::seconds(60);

pub fn controller_lead() -> Option<TimeDelta> {
    Some(slurm::controller_time().ok()? - Utc::now())
}

/// Each is how far that host's clock is ahead of this one's.
pub fn clocks(server: Option<TimeDelta>, controller: Option<TimeDelta>) -> Check {
    const NAME: &str = "clocks";
    let leads = [("the server", server), ("Slurm's controller", controller)];
    let known = leads.into_iter().filter_map(|(host, lead)| Some((host, lead?))).collect_vec();
    let Some(&(host, lead)) = known.iter().max_by_key(|(_, lead)| lead.abs()) else {
        return Check::skipped(NAME, "No other host told its time.");
    };
    if lead.abs() <= TOLERATED {
        let hosts = known.iter().map(|(host, _)| host).join(" and ");
        return Check::passed(NAME, format!("This host agrees with {hosts}."));
    }
    let side = if lead > TimeDelta::zero() { "ahead of" } else { "behind" };
    let grade = if lead.abs() > HARMFUL { Check::failed } else { Check::warning };
    grade(
        NAME,
        format!("The clock of {host} is {} {side} this host's.", length(lead)),
        "Keep both on NTP; `timedatectl` and `chronyc tracking` show which is not.",
    )
}

/// Logs give local times with no zone, and the server reads them in the cluster's.
pub fn zone(zone: Zone) -> Check {
    const NAME: &str = "time zone";
    let (assumed, found) = match zone {
        Zone::OfMachine(_) => (Tz::UTC, "The cluster has none set, so its times are read as UTC".to_owned()),
        zone => (zone.tz(), format!("The cluster's is {}", zone.tz())),
    };
    match machine_zone() {
        None => Check::skipped(NAME, format!("{found}. This host's has no name.")),
        Some(own) if keep_same_time(own, assumed) => {
            Check::passed(NAME, format!("{found}, as on this host."))
        }
        Some(own) => Check::warning(
            NAME,
            format!("{found}, but this host's is {own}."),
            "In the dashboard, under Admin > Clusters, set the zone that the compute nodes keep.",
        ),
    }
}

fn keep_same_time(a: Tz, b: Tz) -> bool {
    let weeks = (0..53).map(|week| Utc::now() - TimeDelta::weeks(week));
    weeks
        .into_iter()
        .all(|time| time.with_timezone(&a).offset().fix() == time.with_timezone(&b).offset().fix())
}

#[cfg(test)]
mod tests {
    use super::super::Grade;
    use super::*;

    #[test]
    fn the_clock_that_is_furthest_off_is_named() {
        for (server, controller, grade, words) in [
            (1, -2, Grade::Passed, "the server and Slurm's controller"),
            (30, 0, Grade::Warning, "the server is 30s ahead of"),
            (30, -3600, Grade::Failed, "controller is 1h behind"),
        ] {
            let check = clocks(Some(TimeDelta::seconds(server)), Some(TimeDelta::seconds(controller)));
            assert!(check.grade == grade && check.to_string().contains(words), "{check}");
        }
    }

    #[test]
    fn zones_agree_only_if_they_do_all_year() {
        assert!(keep_same_time(Tz::Europe__Zurich, Tz::Europe__Berlin));
        assert!(!keep_same_time(Tz::Europe__London, Tz::UTC));
    }
}
