//! `rapsheet epilog`: the hook that slurmctld runs when a job ends.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use anyhow::Context;
use chrono::Utc;
use nix::sys::signal::{SigSet, Signal};
use rapsheet_agent::collect::{DEFAULT_SPOOL, Ending, OWN_PROGRAM, Spool, Variables};

/// Keeps writers from piling up behind a dead mount. A sweep finds their jobs afterwards.
const WRITER_LIFETIME_SECONDS: u32 = 120;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The directory shared with the collector
    #[arg(long, env = "RAPSHEET_SPOOL", value_name = "DIR", default_value = DEFAULT_SPOOL)]
    spool: OsString,

    /// How long to wait for the spool's disk; after that the entry is written in the background
    #[arg(long, env = "RAPSHEET_SPOOL_WAIT", value_name = "TIME", default_value = "25ms",
          value_parser = humantime::parse_duration)]
    spool_wait: Duration,

    /// This process is the epilog's child, which touches the disk.
    #[arg(long, hide = true)]
    writer: bool,

    /// A mistake in a wrapper script must not fail the epilog.
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    ignored: Vec<OsString>,
}

/// The command line. `slurm.conf` cannot pass arguments, so slurmctld's bare call stands for `epilog`.
pub fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = env::args_os().collect();
    let from_slurmctld = env::var_os("SLURM_SCRIPT_CONTEXT").is_some_and(|value| value == "epilog_slurmctld");
    if from_slurmctld && arguments.len() == 1 {
        arguments.push("epilog".into());
    }
    arguments
}

/// Never fails: trouble is only printed.
pub fn run(args: Args) -> anyhow::Result<()> {
    let root = Path::new(if args.spool.is_empty() { DEFAULT_SPOOL.as_ref() } else { args.spool.as_os_str() });
    // Blocked, a limit on file size fails a write instead of ending the process.
    let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
    let outcome = if args.writer { note_ending(root) } else { run_writer(root, args.spool_wait) };
    if let Err(error) = outcome {
        // `eprintln!` would panic where standard error is on the same full disk.
        let _ = writeln!(io::stderr(), "rapsheet epilog: {error:#}");
    }
    Ok(())
}

/// Repeats what the writer printed, if it ends in time. It is a process, since a thread that waits for a disk
/// would keep this one from exiting, and has its own group, since slurmctld kills the epilog's.
fn run_writer(root: &Path, wait: Duration) -> anyhow::Result<()> {
    let mut command = Command::new(OWN_PROGRAM);
    command.arg0("rapsheet").args(["epilog", "--writer"]).env("RAPSHEET_SPOOL", root).process_group(0);
    let writer = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let (sender, ended) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(writer.wait_with_output()))?;
    if let Ok(output) = ended.recv_timeout(wait) {
        io::stderr().write_all(&output?.stderr)?;
    }
    Ok(())
}

fn note_ending(root: &Path) -> anyhow::Result<()> {
    nix::unistd::alarm::set(WRITER_LIFETIME_SECONDS);
    let ending = Ending::from_epilog(&Variables::of_process(), Utc::now())?;
    let written = Spool::at(root).add_ending(&ending);
    written.with_context(|| format!("cannot write to the spool {}", root.display()))
}
