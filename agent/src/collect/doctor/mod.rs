//! Checks a site's set-up from the collector's host, and says how to mend what fails. It sends no job.

mod check;
mod collector;
mod epilog;
mod logs;
mod server;
mod time;
mod users;

pub use check::{Check, Grade};
use itertools::chain;

use super::settings::Settings;
use super::slurm::{self, Config, Listed};
use super::spool::Spool;
use crate::client::ClientArgs;

/// Each check is reported as soon as it is made, since one may wait long for an answer. A host with a PBS or
/// LSF hook has a spool, but no collector.
pub fn examine(client: &ClientArgs, settings: &Settings, has_collector: bool, mut report: impl FnMut(Check)) {
    let spool = Spool::at(&settings.spool);
    let slurm = (has_collector && !settings.only_node_logs).then(|| {
        let (check, answer) = ask_slurm();
        report(check);
        answer
    });
    let slurm = slurm.flatten();
    let cluster = settings.cluster.as_ref().or(slurm.as_ref().map(|(config, _)| &config.cluster));

    let reached = server::check(client, cluster, &mut report);
    let controller_time = slurm.as_ref().and_then(|_| time::controller_lead());
    report(time::clocks(reached.as_ref().and_then(|reached| reached.lead), controller_time));
    chain(
        reached.and_then(|reached| reached.zone).map(time::zone),
        has_collector.then(|| collector::service(&spool, settings)),
    )
    .for_each(&mut report);
    let jobs = slurm.as_ref().map_or(&[][..], |(_, jobs)| jobs);
    if let Some((config, _)) = slurm {
        report(epilog::check(config, jobs, &spool, settings));
        report(logs::check(jobs, settings));
    }
    report(collector::spool(&spool, settings));
    report(collector::last_upload(&spool, jobs, settings));
    report(users::check(&client.client_env));
}

/// Slurm's configuration, and the jobs that run or have lately ended.
fn ask_slurm() -> (Check, Option<(&'static Config, Vec<Listed>)>) {
    const NAME: &str = "Slurm";
    let answer = slurm::config().and_then(|config| Ok((config, slurm::started_jobs(&config.cluster)?)));
    let (config, jobs) = match answer {
        Ok(answer) => answer,
        Err(error) => {
            let mend = "Make `squeue` work on this host. If Slurm's commands or slurm.conf are in unusual places, \
                        set PATH and SLURM_CONF in the collector's settings. Under PBS or LSF, add --no-collector.";
            return (Check::failed(NAME, format!("{error:#}"), mend), None);
        }
    };
    let (cluster, now) = (&config.cluster, chrono::Utc::now());
    let check = match config.has_accounting.then(|| slurm::runs_ended_between(cluster, now, now)) {
        None => Check::passed(NAME, format!("The controller of {cluster} answers. It has no accounting.")),
        Some(Ok(_)) => Check::passed(NAME, format!("The controller and the accounting of {cluster} answer.")),
        Some(Err(error)) => Check::failed(
            NAME,
            format!("{error:#}"),
            "Start slurmdbd, and let this host reach its port. The collector then catches up by itself.",
        ),
    };
    (check, Some((config, jobs)))
}
