//! Runs `initdb` and `postgres` under a watchdog, so that neither outlives this process.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ChildStdin, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::directory::{Directory, SOCKET};

/// The superuser. It needs no password, because only the directory's owner can reach the socket.
pub const USER: &str = "rapsheet";

/// How long an earlier Postgres may take over its last checkpoint.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(120);

/// Settings that rapsheet depends on, so that no configuration file overrides them.
const FIXED: [&str; 8] = [
    "listen_addresses=",
    "port=5432",
    "fsync=on",
    "synchronous_commit=on",
    "full_page_writes=on",
    "logging_collector=off",
    "lc_messages=C",
    "log_line_prefix=",
];

/// Overrides for data that need not outlast a crash.
pub const DISPOSABLE: &[&str] =
    &["fsync=off", "full_page_writes=off", "wal_level=minimal", "max_wal_senders=0", "autovacuum=off"];

/// Settings written once, which a site may change with `ALTER SYSTEM`.
const TUNING: &str = "
max_connections = 400
shared_buffers = 256MB
work_mem = 32MB
maintenance_work_mem = 256MB
# Parallel queries would otherwise need /dev/shm, which is tiny in a container.
min_dynamic_shared_memory = 256MB
max_wal_size = 2GB
random_page_cost = 1.1
log_checkpoints = off
log_min_error_statement = panic
";

/// A running Postgres.
pub struct Postmaster {
    watchdog: Child,
    log: BufReader<ChildStderr>,
}

/// Postgres runs for as long as this is kept.
pub type Lifeline = ChildStdin;

impl Postmaster {
    /// Starts Postgres, on new data if there is none, and returns once it accepts connections.
    pub fn start(directory: &Directory, bin: &Path, overrides: &[&str]) -> anyhow::Result<(Self, Lifeline)> {
        if directory.postgres_version()?.is_none() {
            initialize(directory, bin)?;
        }
        let mut command = watched(directory, &bin.join("postgres"))?;
        remove_stale_pid_files(directory);
        let inside = inherited_path(directory);
        command.arg("-D").arg(inside.join("data")).arg("-k").arg(inside);
        command.args(FIXED.iter().chain(overrides).flat_map(|setting| ["-c", setting]));
        let (mut postmaster, lifeline) = Self::spawn(command)?;

        let mut said = Vec::new();
        while let Some(line) = postmaster.next_line() {
            if line.contains("ready to accept connections") {
                return Ok((postmaster, lifeline));
            }
            said.push(line);
        }
        postmaster.watchdog.wait()?;
        bail!("Postgres did not start in {}:\n{}", directory.path().display(), said.join("\n"))
    }

    /// Passes on what Postgres logs, until its last process has ended.
    pub fn wait(mut self) {
        while let Some(line) = self.next_line() {
            if ["WARNING", "PANIC"].iter().any(|level| line.starts_with(level))
                || line.contains("was terminated")
            {
                tracing::warn!(target: "postgres", "{line}");
            } else {
                tracing::debug!(target: "postgres", "{line}");
            }
        }
        self.watchdog.wait().ok();
    }

    fn spawn(mut command: Command) -> anyhow::Result<(Self, Lifeline)> {
        let mut watchdog = command.spawn().context("cannot start Postgres")?;
        let lifeline = watchdog.stdin.take().context("Postgres has no standard input")?;
        let log = BufReader::new(watchdog.stderr.take().context("Postgres has no standard error")?);
        Ok((Self { watchdog, log }, lifeline))
    }

    fn next_line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        let length = self.log.read_until(b'\n', &mut line).ok()?;
        (length > 0).then(|| String::from_utf8_lossy(&line).trim_end().to_owned())
    }
}

/// Creates the data under another name first, so that an interrupted start leaves nothing half made.
fn initialize(directory: &Directory, bin: &Path) -> anyhow::Result<()> {
    tracing::info!(directory = %directory.path().display(), "creating a new database");
    let mut command = watched(directory, &bin.join("initdb"))?;
    let unfinished = directory.path().join("data.new");
    match fs::remove_dir_all(&unfinished) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        removed => removed.with_context(|| format!("cannot remove {}", unfinished.display()))?,
    }
    command.arg("--pgdata").arg(inherited_path(directory).join("data.new"));
    command.args(["--username", USER, "--auth=trust", "--encoding=UTF8", "--locale=C", "--data-checksums"]);
    let (mut initdb, _lifeline) = Postmaster::spawn(command)?;
    let said: Vec<_> = std::iter::from_fn(|| initdb.next_line()).collect();
    ensure!(initdb.watchdog.wait()?.success(), "initdb failed:\n{}", said.join("\n"));

    let settings = unfinished.join("postgresql.auto.conf");
    fs::write(&settings, TUNING)?;
    File::open(&settings)?.sync_all()?;
    let data = directory.path().join("data");
    fs::rename(&unfinished, &data).with_context(|| format!("cannot create {}", data.display()))?;
    Ok(File::open(directory.path())?.sync_all()?)
}

/// A command that runs `program` under the watchdog, once no earlier Postgres is left.
fn watched(directory: &Directory, program: &Path) -> anyhow::Result<Command> {
    let mut command = directory.command(Path::new("/bin/sh"));
    command.args(["-c", include_str!("watchdog.sh"), "rapsheet-watchdog"]).arg(program);
    command.stdin(Stdio::piped()).stdout(wait_until_unused(directory)?).stderr(Stdio::piped());
    // Ctrl-C must reach only the server, which stops Postgres after its last request.
    command.process_group(0);
    Ok(command)
}

/// The directory as Postgres sees it. Through the inherited descriptor, the path is short and
/// needs no right to the parents, which the account that stands in for root may lack.
fn inherited_path(directory: &Directory) -> PathBuf {
    if cfg!(target_os = "linux") { "/proc/self/fd/9".into() } else { directory.path().to_owned() }
}

/// Every process of Postgres inherits the directory's lock, so it is free only when all are gone.
fn wait_until_unused(directory: &Directory) -> anyhow::Result<File> {
    let began = Instant::now();
    let mut asked_to_stop = false;
    loop {
        if let Some(lock) = directory.try_lock_itself()? {
            return Ok(lock);
        }
        // One that has not stopped by now was killed together with its watchdog.
        if !asked_to_stop && began.elapsed() > Duration::from_secs(1) {
            asked_to_stop = own_postmaster(directory).is_some_and(|pid| kill(pid, Signal::SIGINT).is_ok());
        }
        let path = directory.path().display();
        ensure!(began.elapsed() < SHUTDOWN_PATIENCE, "an earlier Postgres in {path} does not stop");
        thread::sleep(Duration::from_millis(20));
    }
}

/// After a crash or a reboot, the process id in these files may be that of another program, which
/// Postgres would take for itself. The files of a Postgres that somebody started by hand are kept.
fn remove_stale_pid_files(directory: &Directory) {
    if own_postmaster(directory).is_some() {
        fs::remove_file(directory.path().join("data/postmaster.pid")).ok();
    }
    fs::remove_file(directory.path().join(format!("{SOCKET}.lock"))).ok();
}

/// The process that Postgres's pid file names, if rapsheet started it.
fn own_postmaster(directory: &Directory) -> Option<Pid> {
    let text = fs::read_to_string(directory.path().join("data/postmaster.pid")).ok()?;
    let mut lines = text.lines();
    let pid = lines.next()?.parse().ok().filter(|pid| *pid > 1)?;
    (Path::new(lines.next()?) == inherited_path(directory).join("data")).then(|| Pid::from_raw(pid))
}
