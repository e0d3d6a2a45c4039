//! `rapsheet doctor`: checks a site's set-up, with the settings that the collector's service has.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, FromArgMatches};
use itertools::Itertools;
use rapsheet_agent::collect::OWN_PROGRAM;
use rapsheet_agent::collect::doctor::{Check, Grade, examine};
use rapsheet_agent::output::stdout;

use super::server_env::assignments;
use super::{Cli, client_env, collect};

const COLLECT_ENV: &str = "/etc/rapsheet/collect.env";
/// What systemd gives a service.
const SERVICE_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(clap::Args)]
#[command(after_help = "Run it with sudo on the collector's host. It exits 1 if a check fails.")]
pub struct Args {
    /// The collector's settings
    #[arg(long, env = "RAPSHEET_COLLECT_ENV", value_name = "FILE", default_value = COLLECT_ENV)]
    collect_env: PathBuf,
    /// This host has a PBS or LSF hook: leave out the checks of Slurm and the collector
    #[arg(long)]
    no_collector: bool,
    /// This process has the service's environment.
    #[arg(long, hide = true)]
    as_service: bool,
    /// Flags of `rapsheet collect`, such as --server, which override its settings
    #[arg(value_name = "FLAG", trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let mut failures = 0;
    let mut report = |check: Check| {
        failures += usize::from(check.grade == Grade::Failed);
        writeln!(stdout(), "{check}").ok();
    };
    let path = args.collect_env.display();
    match collector_args(&args) {
        Ok(collector) => {
            report(check_privacy(&args));
            examine(&collector.client, &collector.settings, !args.no_collector, &mut report);
        }
        Err(error) => {
            let mend = format!(
                "With sudo, set RAPSHEET_SERVER and RAPSHEET_TOKEN in {path}, and check the rest of it."
            );
            report(Check::failed("settings", format!("{error:#}"), mend));
        }
    }
    ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}

fn collector_args(args: &Args) -> Result<collect::Args> {
    let unreadable = if args.as_service { None } else { start_over_as_service(&args.collect_env).err() };
    let words =
        ["rapsheet", "collect"].map(OsString::from).into_iter().chain(args.flags.clone()).collect_vec();
    let matches = client_env::with_defaults(Cli::command(), &words)?.try_get_matches_from(&words);
    let is_default = args.collect_env == Path::new(COLLECT_ENV);
    match (matches.and_then(|matches| Cli::from_arg_matches(&matches)), unreadable) {
        // A user who tries a collector of their own gives its settings themselves.
        (parsed, Some(error)) if parsed.is_err() || !is_default => Err(error),
        (Ok(Cli { command: super::Command::Collect(collector) }), _) => {
            collector.rules.catalogue()?;
            Ok(collector)
        }
        (Ok(_), _) => unreachable!("the command was named"),
        (Err(error), _) => {
            let said = error.to_string();
            let cause = said.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
            Err(anyhow::Error::msg(cause.map(str::trim).join(" ")))
        }
    }
}

/// The shell's PATH or SLURM_CONF could hide that the service lacks them. Returns if the file sets nothing.
fn start_over_as_service(path: &Path) -> Result<()> {
    let text = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && path == Path::new(COLLECT_ENV) => Vec::new(),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let text = String::from_utf8_lossy(&text);
    let settings = assignments(&text);
    if settings.is_empty() {
        return Ok(());
    }
    let own = env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"RAPSHEET_"));
    let mut command = Command::new(OWN_PROGRAM);
    command.arg0("rapsheet").args(["doctor", "--as-service"]).args(env::args_os().skip(2));
    let error = command.env_clear().env("PATH", SERVICE_PATH).envs(settings).envs(own).exec();
    Err(error).with_context(|| format!("cannot start over with the settings in {}", path.display()))
}

/// Whoever has the token can put any failure on any node.
fn check_privacy(args: &Args) -> Check {
    const NAME: &str = "settings";
    if !args.as_service {
        return Check::passed(NAME, "They are those of this command and its environment.");
    }
    let holder = env::var_os("RAPSHEET_TOKEN_FILE").map_or_else(|| args.collect_env.clone(), PathBuf::from);
    if fs::metadata(&holder).is_ok_and(|file| file.mode() & 0o004 != 0) {
        let holder = holder.display();
        let mend = format!("Run `sudo chmod 600 {holder}`. Then revoke the token, and make a new one.");
        return Check::failed(NAME, format!("Every user can read the token in {holder}."), mend);
    }
    Check::passed(NAME, format!("They are those of {}.", args.collect_env.display()))
}
