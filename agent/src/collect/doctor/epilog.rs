//! How the collector learns that a job has ended.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use chrono::{TimeDelta, Utc};

use super::Check;
use super::check::ago;
use crate::collect::marks::Mark;
use crate::collect::settings::Settings;
use crate::collect::slurm::{Config, Listed};
use crate::collect::spool::{Spool, Stage};

const NAME: &str = "epilog";
/// How long after a job's end its epilog's entry may be yet to be read.
const DELAY: TimeDelta = TimeDelta::seconds(30);

pub fn check(config: &Config, jobs: &[Listed], spool: &Spool, settings: &Settings) -> Check {
    if let Some(program) = config.node_epilogs.iter().find(|program| calls_ours(program)) {
        return Check::failed(
            NAME,
            format!("The nodes' Epilog, {}, calls rapsheet. A dead node never runs it.", program.display()),
            "Take it out of Epilog in slurm.conf. It belongs in EpilogSlurmctld.",
        );
    }
    let Some(program) = config.controller_epilogs.iter().find(|program| calls_ours(program)) else {
        return without_epilog(config, settings);
    };
    let (shown, incoming) = (program.display(), spool.folder(Stage::Incoming));
    if !fs::metadata(program).is_ok_and(|file| file.mode() & 0o111 != 0) {
        let mend = "Correct its path in slurm.conf or its mode, and run `scontrol reconfigure`.";
        return Check::failed(
            NAME,
            format!("EpilogSlurmctld is {shown}, which is no program on this host."),
            mend,
        );
    }
    let is_open =
        |folder: fs::Metadata| Some(folder.uid()) == config.slurm_uid && folder.mode() & 0o300 == 0o300;
    if !fs::metadata(&incoming).is_ok_and(is_open) {
        let mend =
            "Start the collector, which makes that folder and gives it to SlurmUser. Its mode must be 700.";
        return Check::failed(NAME, format!("Slurm's user cannot write to {}.", incoming.display()), mend);
    }

    let heard_at = spool.marked(Mark::Epilog).map(|mark| mark.at);
    let ran = jobs.iter().map(|job| &job.record).filter(|job| job.nodes.is_some());
    let ended = ran.filter(|job| job.state.is_some_and(|state| state.has_ended()));
    let unheard = ended
        .filter_map(|job| Some((&job.job_id, job.ended_at?)))
        .find(|&(_, end)| Some(end - DELAY) > heard_at && end + settings.settle + DELAY < Utc::now());
    match (unheard, heard_at) {
        (Some((job, _)), _) => Check::warning(
            NAME,
            format!(
                "EpilogSlurmctld is {shown}, but the collector has not heard from it since job {job} ended."
            ),
            format!(
                "If the line is new, run a job and check again. Otherwise have it write to the spool {}; or, \
                 if this host is not the controller, take the line out.",
                spool.root().display()
            ),
        ),
        (None, Some(at)) => Check::passed(NAME, format!("{shown} told of a job {}.", ago(at))),
        (None, None) => Check::skipped(NAME, format!("It is {shown}. Run a job, and check again.")),
    }
}

fn without_epilog(config: &Config, settings: &Settings) -> Check {
    let every = humantime::format_duration(settings.poll_interval);
    if config.has_accounting {
        return Check::passed(
            NAME,
            format!("None is needed: the collector asks the accounting every {every}."),
        );
    }
    Check::warning(
        NAME,
        "There is neither an epilog nor accounting, so requeued runs are missed, and so are the jobs that end \
         while the collector is stopped.",
        "Run the collector on the controller, add EpilogSlurmctld=/usr/bin/rapsheet to slurm.conf, and run \
         `scontrol reconfigure`.",
    )
}

/// Whether it is this program, or a script that calls it.
fn calls_ours(program: &Path) -> bool {
    let is_call = |line: &str| {
        let mut words = line.split([' ', '\t', '"', '\'', ';']).take_while(|word| !word.starts_with('#'));
        words.any(|word| Path::new(word).ends_with("rapsheet"))
    };
    program.ends_with("rapsheet")
        || fs::read_to_string(program).is_ok_and(|script| script.lines().any(is_call))
}
