//! The collector, as its spool shows it.

use std::io::ErrorKind;

use bytesize::ByteSize;
use chrono::{TimeDelta, Utc};

use super::Check;
use super::check::ago;
use crate::collect::marks::{Mark, Marked};
use crate::collect::settings::Settings;
use crate::collect::slurm::Listed;
use crate::collect::spool::{Spool, Stage, time_of};

const JOURNAL: &str = "`journalctl -u rapsheet-collect` says more.";
/// Longer than any of Slurm's commands or a job's last processes may take.
const SLOW: TimeDelta = TimeDelta::minutes(2);

pub fn service(spool: &Spool, settings: &Settings) -> Check {
    const NAME: &str = "collector";
    let root = spool.root().display();
    // Taking the lock would create it.
    match spool.file("lock").exists().then(|| spool.try_lock()) {
        Some(Ok(None)) => {}
        Some(Err(error)) => {
            return Check::failed(NAME, format!("cannot look at {root}: {error}"), "Use sudo.");
        }
        _ => {
            let mend = format!("Run `sudo systemctl enable --now rapsheet-collect`. If it stops, {JOURNAL}");
            return Check::failed(NAME, format!("None runs on the spool {root}."), mend);
        }
    }
    let restart = format!("Mend the cause, and run `sudo systemctl restart rapsheet-collect`. {JOURNAL}");
    match spool.marked(Mark::Sweep).filter(|_| !settings.only_node_logs) {
        None => Check::passed(NAME, "It runs."),
        Some(Marked { error: Some(error), .. }) => {
            Check::failed(NAME, format!("It runs, but its last sweep failed: {error}"), restart)
        }
        Some(Marked { at, .. }) if at + settings.sweep_interval + SLOW < Utc::now() => {
            Check::failed(NAME, format!("It runs, but its last sweep was {}.", ago(at)), restart)
        }
        Some(Marked { at, .. }) => Check::passed(NAME, format!("It runs, and swept {}.", ago(at))),
    }
}

pub fn spool(spool: &Spool, settings: &Settings) -> Check {
    const NAME: &str = "spool";
    let root = spool.root().display();
    let (refused, free) = match spool.list(Stage::Refused).and_then(|it| Ok((it.len(), spool.free_bytes()?)))
    {
        Ok((refused, free)) => (refused, ByteSize(free)),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Check::skipped(NAME, format!("{root} has not been used yet."));
        }
        Err(error) => return Check::failed(NAME, format!("cannot read {root}: {error}"), "Use sudo."),
    };
    if free < settings.min_free {
        let mend = format!("Free {} on that disk, or set RAPSHEET_SPOOL to another.", settings.min_free);
        Check::failed(NAME, format!("{root} has only {free} free, so jobs go without their logs."), mend)
    } else if refused > 0 {
        let mend =
            format!("Read {root}/refused/*/reason.txt, mend that, and move the folders to {root}/outbox.");
        Check::warning(NAME, format!("{refused} of its entries were refused."), mend)
    } else {
        Check::passed(NAME, format!("{root} has {free} free."))
    }
}

pub fn last_upload(spool: &Spool, jobs: &[Listed], settings: &Settings) -> Check {
    const NAME: &str = "last upload";
    let waiting = spool.list(Stage::Outbox).unwrap_or_default();
    let oldest = waiting.first().and_then(|name| time_of(name));
    if let Some((oldest, error)) = oldest.zip(spool.marked(Mark::Attempt).and_then(|mark| mark.error)) {
        let found = format!("{} wait to be sent, the oldest from {}: {error}", waiting.len(), ago(oldest));
        return Check::failed(
            NAME,
            found,
            "Mend the cause; after a change of settings, restart the collector. Nothing is lost.",
        );
    }
    let uploaded_at = spool.marked(Mark::Upload).map(|mark| mark.at);
    let ended = jobs.iter().map(|job| &job.record).filter(|job| job.state.is_some_and(|it| it.has_ended()));
    let overdue = ended.filter_map(|job| Some((&job.job_id, job.ended_at?))).find(|&(_, end)| {
        Some(end) > uploaded_at && end + settings.settle + settings.poll_interval + SLOW < Utc::now()
    });
    match (overdue, uploaded_at) {
        (Some((job, end)), _) => Check::failed(
            NAME,
            format!("Job {job} ended {}, and nothing has been sent since.", ago(end)),
            format!("Mend what fails above. {JOURNAL}"),
        ),
        (None, Some(at)) => Check::passed(NAME, format!("The server stored a job {}.", ago(at))),
        (None, None) => Check::skipped(NAME, "No job has been sent yet. Run one, and check again."),
    }
}
