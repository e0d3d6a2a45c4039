//! Follows the site's syslog and journal, and spools the lines that mean something.
//!
//! A position is saved only after its lines are in the outbox. A crash between the two sends them twice, and the
//! server takes a resend for what it is.

mod file;
mod journal;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use itertools::Itertools;
use rapsheet_ingest::job::ClusterName;
use rapsheet_ingest::node_log::Options;
use serde::{Deserialize, Serialize};

use super::parcel::Parcel;
use super::service::Collector;
use super::slurm;
use super::spool::{Stage, read_json, write_json};
use crate::client::Sieve;
use crate::import::machine_zone;

const POSITIONS_FILE: &str = "follow.json";
/// The lines of files that were written more lately than this share a parcel.
const RECENT: TimeDelta = TimeDelta::days(30);

/// How far each source has been read.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Positions {
    files: BTreeMap<String, file::Position>,
    journal: Option<String>,
}

/// What a running collector remembers between rounds.
#[derive(Default)]
pub(super) struct Follower {
    positions: Option<Positions>,
    /// What was last warned of, since a round comes every few seconds.
    warned: Vec<String>,
}

/// The lines of one round, on their way into the outbox.
struct Outgoing<'a> {
    collector: &'a Collector,
    cluster: ClusterName,
    options: Options,
    sieve: Sieve,
    /// The spool failed, so no position may be saved.
    has_failed: bool,
}

impl Outgoing<'_> {
    fn read(&mut self, input: impl Read, written_at: DateTime<Utc>) -> io::Result<()> {
        if (self.options.as_of - written_at).abs() > RECENT
            || written_at > self.options.as_of + TimeDelta::hours(1)
        {
            self.flush()?;
            self.options.as_of = written_at;
        }
        let Self { collector, cluster, options, sieve, has_failed } = self;
        sieve.read(&collector.catalogue, options, input, |text| {
            collector.spool_lines(cluster, options, text).inspect_err(|_| *has_failed = true)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        let Some(text) = self.sieve.rest() else { return Ok(()) };
        self.collector.spool_lines(&self.cluster, &self.options, text).inspect_err(|_| self.has_failed = true)
    }
}

impl Collector {
    /// Takes all that is new. A source that cannot be read holds up no other.
    pub(super) fn follow(&self, follower: &mut Follower) -> anyhow::Result<()> {
        let settings = &self.settings;
        if settings.syslog.is_empty() && settings.journal.is_none() {
            return Ok(());
        }
        ensure!(self.spool.free_bytes()? >= settings.min_free.as_u64(), "the spool's disk is nearly full");
        let cluster = match &settings.cluster {
            Some(cluster) => cluster.clone(),
            None => slurm::config().context("give --cluster")?.cluster.clone(),
        };
        let path = self.spool.file(POSITIONS_FILE);
        let saved = follower.positions.get_or_insert_with(|| read_json(&path).unwrap_or_default());
        let (zone, trust_kernel_tag) = (machine_zone().unwrap_or(Tz::UTC), settings.trust_kernel_tag);
        let options = Options { zone, trust_kernel_tag, ..Options::new(Utc::now()) };
        let mut outgoing =
            Outgoing { collector: self, cluster, options, sieve: Sieve::default(), has_failed: false };
        let (mut positions, mut problems) = (saved.clone(), Vec::new());

        for pattern in &settings.syslog {
            let matches: Vec<PathBuf> =
                glob::glob(pattern)?.flatten().filter(|path| path.is_file()).collect();
            problems.extend(matches.is_empty().then(|| format!("no file matches {pattern}")));
            let is_current = |path: &&PathBuf| !file::is_rotated(path, |name| saved.files.contains_key(name));
            for name in matches.iter().filter(is_current).filter_map(|path| path.to_str()) {
                positions.files.entry(name.to_owned()).or_default();
            }
        }
        positions.files.retain(|name, position| {
            file::follow(name.as_ref(), position, &mut outgoing).unwrap_or_else(|error| {
                problems.push(format!("cannot read {name}: {error}"));
                true
            })
        });
        if let Some(folder) = &settings.journal
            && let Err(error) = journal::follow(folder, &mut positions.journal, &mut outgoing)
        {
            problems.push(format!("cannot read the journal: {error:#}"));
        }
        outgoing.flush()?;
        ensure!(!outgoing.has_failed, "{}", problems.iter().join("; "));
        if positions != *saved {
            write_json(&path, &positions)?;
            *saved = positions;
        }

        let Sieve { nameless, unproven, .. } = outgoing.sieve;
        problems.extend((nameless > 0).then(|| "lines that name no node were left out".into()));
        problems.extend((unproven > 0).then(|| {
            "faults were logged that anybody could have written, so they exclude no node: have syslog write each \
             line's priority, or see --trust-kernel-tag".into()
        }));
        problems
            .iter()
            .filter(|problem| !follower.warned.contains(problem))
            .for_each(|problem| tracing::warn!("{problem}"));
        follower.warned = problems;
        Ok(())
    }

    fn spool_lines(&self, cluster: &ClusterName, options: &Options, text: String) -> io::Result<()> {
        let name = format!("{}-lines", Utc::now().timestamp_micros());
        self.spool.new_parcel(&name)?;
        let parcel = Parcel::NodeLog { cluster: cluster.clone(), options: options.clone(), text };
        parcel.file(&self.spool, &name, Stage::Scratch, Stage::Outbox)
    }
}
