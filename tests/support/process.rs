use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::in_process::InProcess;

/// The program under test. `RAPSHEET_BINARY` names another build of it.
pub fn binary() -> PathBuf {
    std::env::var_os("RAPSHEET_BINARY").map_or(env!("CARGO_BIN_EXE_rapsheet").into(), PathBuf::from)
}

/// A command that inherits none of the developer's own settings.
pub fn rapsheet() -> Command {
    let mut command = Command::new(binary());
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("RAPSHEET_") || name == "DATABASE_URL" {
            command.env_remove(name);
        }
    }
    command
}

/// A running `rapsheet serve`, killed when dropped.
pub struct Serving {
    pub url: String,
    host: Host,
}

enum Host {
    Process { child: Child, log: Arc<Mutex<String>> },
    Test { _server: InProcess },
}

const NO_PROCESS: &str = "only a server from `Server::spawn` has a process and a log of its own";

impl Serving {
    /// Waits until it listens. Panics with its log if it ends first.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().expect("the program starts");
        let log = Arc::new(Mutex::new(String::new()));
        let (lines, kept) = (BufReader::new(child.stderr.take().unwrap()).lines(), log.clone());
        let reader = std::thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|line| kept.lock().unwrap().push_str(&(line + "\n")));
        });
        let mut serving = Self { url: String::new(), host: Host::Process { child, log } };
        // Long enough to fetch Postgres on a machine that has none.
        let deadline = Instant::now() + Duration::from_secs(600);
        serving.url = loop {
            if let Some(url) = serving.logged_after("listening on ") {
                break url;
            }
            assert!(!reader.is_finished() && Instant::now() < deadline, "no server:\n{}", serving.log());
            std::thread::sleep(Duration::from_millis(10));
        };
        serving
    }

    pub(super) fn in_process(server: InProcess) -> Self {
        Self { url: server.url.clone(), host: Host::Test { _server: server } }
    }

    fn child(&mut self) -> &mut Child {
        let Host::Process { child, .. } = &mut self.host else { panic!("{NO_PROCESS}") };
        child
    }

    /// What it has written to standard error.
    pub fn log(&self) -> String {
        let Host::Process { log, .. } = &self.host else { panic!("{NO_PROCESS}") };
        log.lock().unwrap().clone()
    }

    /// The word that follows `marker` in its log.
    pub fn logged_after(&self, marker: &str) -> Option<String> {
        let log = self.log();
        let rest = log.split_once(marker)?.1.trim_start_matches('"');
        rest.split(|c: char| c.is_whitespace() || c == '"').next().map(String::from)
    }

    pub fn pid(&self) -> u32 {
        let Host::Process { child, .. } = &self.host else { panic!("{NO_PROCESS}") };
        child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().cast_signed()), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child().wait().unwrap()
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        self.child().kill().unwrap();
        self.wait();
    }

    /// The most memory that it has held, in megabytes.
    #[allow(dead_code, reason = "the benchmarks use it")]
    pub fn peak_megabytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kilobytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        kilobytes.parse::<u64>().unwrap() * 1024 / 1_000_000
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        if let Host::Test { .. } = self.host {
            return;
        }
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the server's log\n{}", self.log());
        }
    }
}
