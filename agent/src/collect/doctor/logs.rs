//! Opens recent jobs' logs as their owners, as the collector would.

use std::cmp::Reverse;
use std::path::Path;

use itertools::Itertools;
use nix::unistd::{Uid, User};

use super::Check;
use crate::collect::ending::is_later_component;
use crate::collect::reader::{self, Request};
use crate::collect::settings::Settings;
use crate::collect::slurm::{self, HostNames, Listed, Symbols};

const NAME: &str = "logs";
/// A user may have deleted a log, so a place fails only if several do.
const TRIES_PER_PLACE: usize = 3;
const MOST_PLACES: usize = 8;

pub fn check(jobs: &[Listed], settings: &Settings) -> Check {
    let has_log = |Listed { record, launch }: &&Listed| {
        let is_discarded = launch.stdout.as_ref().is_some_and(|path| path == "/dev/null");
        record.nodes.is_some() && !launch.interactive && !is_discarded && !is_later_component(record)
    };
    let newest_first = jobs.iter().filter(has_log).sorted_by_key(|job| Reverse(job.record.started_at));
    // The top directory stands for a file system.
    let places = newest_first.into_group_map_by(|job| Path::new(&job.launch.work_dir).iter().nth(1));
    let busiest = places.into_iter().sorted_by_key(|(place, jobs)| (Reverse(jobs.len()), *place));
    let hosts = slurm::host_names().unwrap_or_default();
    let tried = busiest.take(MOST_PLACES).filter_map(|(_, jobs)| open_one_of(&jobs, &hosts, settings));
    let (opened, problems): (Vec<_>, Vec<_>) = tried.partition_result();

    if !problems.is_empty() {
        let grade = if opened.is_empty() { Check::failed } else { Check::warning };
        let mend = "Run this with sudo, and the collector on a host that mounts users' file systems, such as a \
                    login node.";
        return grade(NAME, problems.join("; "), mend);
    }
    let is_unknown = |job: &&&Listed| {
        job.launch.uid.is_some_and(|uid| !matches!(User::from_uid(Uid::from_raw(uid)), Ok(Some(_))))
    };
    match (opened.first(), opened.iter().find(is_unknown)) {
        (None, _) => {
            Check::skipped(NAME, "No batch job runs or has just ended. Submit one, and check again.")
        }
        (_, Some(job)) => Check::warning(
            NAME,
            format!(
                "This host does not know the owner of job {}, so it reads logs without their groups.",
                job.record.job_id
            ),
            "Give it the cluster's users, as through SSSD.",
        ),
        (Some(Listed { record, .. }), None) => {
            let owner = record.user.as_deref().unwrap_or("its owner");
            Check::passed(NAME, format!("The log of job {} can be read as {owner}.", record.job_id))
        }
    }
}

/// The first job whose log opens, or else the first problem.
fn open_one_of<'a>(
    jobs: &[&'a Listed],
    hosts: &HostNames,
    settings: &Settings,
) -> Option<Result<&'a Listed, String>> {
    // One job of each owner comes before anyone's second.
    let firsts = jobs.iter().unique_by(|job| job.launch.uid);
    let sample = firsts.chain(jobs).unique_by(|job| &job.record.job_id).take(TRIES_PER_PLACE);
    sample.map(|job| open(job, hosts, settings)).find_or_first(Result::is_ok)
}

fn open<'a>(job: &'a Listed, hosts: &HostNames, settings: &Settings) -> Result<&'a Listed, String> {
    let Listed { record, launch } = job;
    let problem = |problem: String| format!("job {}: {problem}", record.job_id);
    let request = Request {
        uid: launch.uid.ok_or_else(|| problem("Slurm did not say who owns it".into()))?,
        gid: launch.gid,
        streams: Symbols::new(record, launch, hosts).streams(),
        only_open: true,
        ..Request::default()
    };
    // Nothing is taken, so no folder is needed.
    let taken = reader::take(&request, Path::new("/nonexistent"), settings.read_timeout);
    let reason = taken.map_or_else(|error| Some(error.to_string()), |taken| taken.no_log_reason());
    reason.map_or(Ok(job), |reason| Err(problem(reason)))
}
