//! Decides which rapsheet process runs the private Postgres, and keeps it running.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use crate::directory::{Directory, SOCKET};
use crate::postmaster::{DISPOSABLE, Lifeline, Postmaster, USER};
use crate::{DatabaseArgs, NAME_ANOTHER, binaries};

const DATABASE: &str = "postgres";
const SERVER_LOCK: &str = "server.lock";
const KEEPER_LOCK: &str = "keeper.lock";

const POLL: Duration = Duration::from_millis(25);
const RESTART_DELAY: Duration = Duration::from_secs(1);

/// A server that was killed a moment ago may hold its lock for this long.
const DYING_SERVER: Duration = Duration::from_secs(2);

const ESCAPED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Has the data directory to itself.
    Server,
    /// Works beside a server, or without one.
    Command,
    /// As a command, but neither creates nor migrates a database.
    Backup,
    /// As a server, but leaves the schema to the backup that it loads.
    Restore,
}

/// The private Postgres, run by this process or by a server beside it.
pub struct PrivatePostgres {
    // Fields drop in order: Postgres stops before the next server is let in.
    _keeper: Option<Keeper>,
    _server_lock: Option<File>,
    directory: Arc<Directory>,
}

impl PrivatePostgres {
    /// Blocks until Postgres accepts connections.
    pub fn open(args: &DatabaseArgs, purpose: Purpose) -> anyhow::Result<Self> {
        Self::open_with(args, purpose, &[])
    }

    /// For tests: it does not wait for the disk, so a crash of the machine ruins its data.
    pub fn open_disposable(args: &DatabaseArgs) -> anyhow::Result<Self> {
        Self::open_with(args, Purpose::Server, DISPOSABLE)
    }

    fn open_with(args: &DatabaseArgs, purpose: Purpose, overrides: &'static [&str]) -> anyhow::Result<Self> {
        let data_dir = args.data_dir()?;
        if Directory::is_absent(&data_dir) {
            let absent = format!("there is no database in {}", data_dir.display());
            match purpose {
                Purpose::Backup => bail!("{absent}; {NAME_ANOTHER}"),
                Purpose::Command => tracing::warn!("{absent} yet; {NAME_ANOTHER}"),
                Purpose::Server | Purpose::Restore => {}
            }
        }
        let directory = Arc::new(Directory::open(&data_dir)?);
        let is_alone = matches!(purpose, Purpose::Server | Purpose::Restore);
        let server_lock = is_alone.then(|| lock_out_servers(&directory)).transpose()?;
        let keeper = match wait_for_turn(&directory, is_alone)? {
            Some(lock) => {
                Some(Keeper::start(directory.clone(), binaries::find(args, &directory)?, overrides, lock)?)
            }
            None => None,
        };
        let postgres = Self { _keeper: keeper, _server_lock: server_lock, directory };
        if purpose == Purpose::Server {
            tracing::info!(database_url = %postgres.url(), "the private Postgres is up");
        }
        Ok(postgres)
    }

    pub fn url(&self) -> String {
        let host = self.directory.socket_dir();
        let host = percent_encode(host.as_os_str().as_bytes(), ESCAPED_IN_URL);
        format!("postgres://{USER}@localhost/{DATABASE}?host={host}")
    }

    pub fn connect_options(&self) -> PgConnectOptions {
        PgConnectOptions::new_without_pgpass()
            .socket(self.directory.socket_dir())
            .port(5432)
            .ssl_mode(PgSslMode::Disable)
            .username(USER)
            .database(DATABASE)
    }
}

fn lock_out_servers(directory: &Directory) -> anyhow::Result<File> {
    let began = Instant::now();
    loop {
        if let Some(lock) = directory.try_lock(SERVER_LOCK)? {
            return Ok(lock);
        }
        ensure!(
            began.elapsed() < DYING_SERVER,
            "another rapsheet server is already using {}; stop it, or choose another --data-dir",
            directory.path().display()
        );
        thread::sleep(POLL);
    }
}

/// Gives the lock that entitles this process to run Postgres, or `None` to use a server's. Commands
/// do not share a Postgres with each other, since the first to finish would stop it.
fn wait_for_turn(directory: &Directory, is_alone: bool) -> anyhow::Result<Option<File>> {
    let mut tell_at = Some(Instant::now() + Duration::from_secs(3));
    loop {
        if let Some(lock) = directory.try_lock(KEEPER_LOCK)? {
            return Ok(Some(lock));
        }
        if !is_alone && directory.try_lock(SERVER_LOCK)?.is_none() && is_ready(directory) {
            return Ok(None);
        }
        if tell_at.take_if(|at| *at < Instant::now()).is_some() {
            tracing::warn!("waiting for another rapsheet process that uses {}", directory.path().display());
        }
        thread::sleep(POLL);
    }
}

/// Postgres listens before it has recovered, and notes in its pid file when it has.
fn is_ready(directory: &Directory) -> bool {
    let status = std::fs::read_to_string(directory.path().join("data/postmaster.pid")).unwrap_or_default();
    status.lines().any(|line| line.trim() == "ready")
        && UnixStream::connect(directory.socket_dir().join(SOCKET)).is_ok()
}

/// Restarts Postgres whenever it dies, and stops it when dropped.
struct Keeper {
    lifeline: SharedLifeline,
    thread: Option<JoinHandle<()>>,
    _lock: File,
}

/// Empty once Postgres is to stay down.
#[derive(Clone)]
struct SharedLifeline(Arc<Mutex<Option<Lifeline>>>);

impl SharedLifeline {
    fn get(&self) -> MutexGuard<'_, Option<Lifeline>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Keeper {
    fn start(
        directory: Arc<Directory>,
        bin: PathBuf,
        overrides: &'static [&str],
        lock: File,
    ) -> anyhow::Result<Self> {
        let (postmaster, lifeline) = Postmaster::start(&directory, &bin, overrides)?;
        let lifeline = SharedLifeline(Arc::new(Mutex::new(Some(lifeline))));
        let shared = lifeline.clone();
        let thread = thread::Builder::new().name("postgres".into()).spawn(move || {
            postmaster.wait();
            restart_until_released(&directory, &bin, overrides, &shared);
        })?;
        Ok(Self { lifeline, thread: Some(thread), _lock: lock })
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.lifeline.get().take();
        self.thread.take().map(JoinHandle::join);
    }
}

fn restart_until_released(directory: &Directory, bin: &Path, overrides: &[&str], shared: &SharedLifeline) {
    while shared.get().is_some() {
        if !directory.path().join("data").exists() {
            return tracing::error!("the private Postgres stopped, and its data is gone");
        }
        tracing::error!("the private Postgres stopped; starting it again");
        match Postmaster::start(directory, bin, overrides) {
            Ok((postmaster, lifeline)) => {
                match shared.get().as_mut() {
                    Some(kept) => *kept = lifeline,
                    None => drop(lifeline),
                }
                postmaster.wait();
            }
            Err(error) => {
                tracing::error!("{error:#}");
                thread::sleep(RESTART_DELAY);
            }
        }
    }
}
