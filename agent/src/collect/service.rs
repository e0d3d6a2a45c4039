//! The collector's loops. Its state is always whole on disk, so any signal may end it at any time.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use backon::BackoffBuilder;
use rapsheet_ingest::Catalogue;

use super::follow::Follower;
use super::ledger::Ledger;
use super::paths::Paths;
use super::readers::Readers;
use super::send::{SendCursor, Sender};
use super::settings::Settings;
use super::spool::{Spool, Stage};
use crate::client;
use crate::client::{Client, ClientError};

/// How often an idle loop looks at the spool.
const IDLE: Duration = Duration::from_millis(250);

pub struct Collector {
    pub(super) settings: Settings,
    pub(super) rules_dir: Option<PathBuf>,
    pub(super) catalogue: Catalogue,
    pub(super) client: Client,
    pub(super) spool: Spool,
    pub(super) ledger: Ledger,
    pub(super) paths: Mutex<Paths>,
    pub(super) readers: Readers,
    _lock: File,
}

impl Collector {
    /// `rules_dir` is where the readers, which are other processes, find the site's part of `catalogue`.
    pub fn new(
        settings: Settings,
        catalogue: Catalogue,
        rules_dir: Option<PathBuf>,
        client: Client,
    ) -> anyhow::Result<Self> {
        let follows_some = !settings.syslog.is_empty() || settings.journal.is_some();
        ensure!(follows_some || !settings.only_node_logs, "--only-node-logs needs --syslog or --journal");
        let spool = Spool::at(&settings.spool);
        Ok(Self {
            _lock: spool.claim()?,
            ledger: Ledger::open(spool.file("ledger")),
            paths: Paths::open(spool.file("paths.json")).into(),
            readers: Readers::default(),
            rules_dir: rules_dir.map(std::path::absolute).transpose()?,
            catalogue,
            settings,
            client,
            spool,
        })
    }

    /// Runs until the process is ended.
    pub fn serve(mut self) -> ! {
        // The sender keeps its own pace across parcels.
        self.client = self.client.with_retries(0);
        tracing::info!("collecting from {}", self.settings.spool.display());
        let round = self.settings.settle.max(IDLE);
        thread::scope(|scope| {
            scope.spawn(|| self.keep_sending());
            scope.spawn(|| {
                repeat(self.settings.sweep_interval.max(IDLE), "list refusals", || self.recall_refused())
            });
            if self.settings.only_node_logs {
                self.keep_following(round);
            }
            scope.spawn(|| self.keep_following(round));
            if !self.settings.watch_interval.is_zero() {
                scope.spawn(|| {
                    repeat(self.settings.watch_interval.max(IDLE), "watch running jobs", || self.watch())
                });
            }
            scope.spawn(|| repeat(round, "ask the accounting database", || self.release_held()));
            scope.spawn(|| repeat(self.settings.sweep_interval.max(IDLE), "sweep", || self.sweep()));
            scope.spawn(|| self.keep_polling());
            repeat(round, "read the spool", || Ok(self.gather(scope)?))
        })
    }

    /// Sweeps, and sends all that has ended. Fails if anything could not be delivered.
    pub fn run_once(&self) -> anyhow::Result<()> {
        warn_if_failed("follow nodes' logs", self.follow(&mut Follower::default()));
        if !self.settings.only_node_logs {
            warn_if_failed("sweep", self.sweep());
        }
        let refused_before = self.spool.list(Stage::Refused)?.len();
        let noted = self.spool.list(Stage::Incoming)?;
        let waiting = || noted.iter().filter(|name| self.spool.entry(Stage::Incoming, name).exists()).count();
        // An ending that two rounds in a row leave behind is left for the next call.
        let (mut before, mut idle_rounds) = (waiting(), 0);
        while before > 0 && idle_rounds < 2 {
            thread::sleep(self.settings.settle);
            thread::scope(|scope| self.gather(scope))?;
            idle_rounds = if waiting() == before { idle_rounds + 1 } else { 0 };
            before = waiting();
        }
        warn_if_failed("ask the accounting database", self.release_held());
        let mut cursor = SendCursor::default();
        while self.sender().send(&mut cursor)? {}
        self.spool.ensure_none_refused_since(refused_before)
    }

    fn sender(&self) -> Sender<'_> {
        let Self { spool, client, catalogue, settings, .. } = self;
        Sender { spool, client, catalogue, cluster: settings.cluster.as_ref() }
    }

    fn keep_polling(&self) -> ! {
        loop {
            // A sweep meets the same errors, and warns of them less often.
            if let Err(error) = self.poll() {
                tracing::debug!("cannot ask for ended jobs: {error:#}");
            }
            thread::sleep(self.settings.poll_interval.max(IDLE));
        }
    }

    fn keep_following(&self, round: Duration) -> ! {
        let mut follower = Follower::default();
        repeat(round, "follow nodes' logs", || self.follow(&mut follower))
    }

    fn keep_sending(&self) -> ! {
        let mut cursor = SendCursor::default();
        let delays = || client::backoff().without_max_times().build();
        let mut backoff = delays();
        loop {
            match self.sender().send(&mut cursor) {
                Ok(true) => backoff = delays(),
                Ok(false) => thread::sleep(IDLE),
                Err(error) => {
                    let asked = error.downcast_ref().and_then(ClientError::retry_after);
                    let delay = asked.max(backoff.next()).unwrap_or(IDLE);
                    let waiting = self.spool.list(Stage::Outbox).map_or(0, |names| names.len());
                    tracing::warn!(waiting, "{error:#}; trying again in {:.1} s", delay.as_secs_f32());
                    thread::sleep(delay);
                }
            }
        }
    }

    fn recall_refused(&self) -> anyhow::Result<()> {
        let count = self.spool.list(Stage::Refused)?.len();
        if count > 0 {
            tracing::warn!("{count} set aside in {}", self.spool.folder(Stage::Refused).display());
        }
        Ok(())
    }
}

fn repeat(period: Duration, action: &str, mut work: impl FnMut() -> anyhow::Result<()>) -> ! {
    loop {
        let started = Instant::now();
        warn_if_failed(action, work());
        thread::sleep(period.saturating_sub(started.elapsed()));
    }
}

fn warn_if_failed(action: &str, result: anyhow::Result<()>) {
    if let Err(error) = result {
        tracing::warn!("cannot {action}: {error:#}");
    }
}
