//! Asks as a user would, with no token and none of the collector's settings.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::unistd::{Uid, User};

use super::Check;
use crate::collect::OWN_PROGRAM;

const NAME: &str = "users";
/// The status of a command that lacks an argument.
const MISUSED: i32 = 2;

pub fn check(client_env: &Path) -> Check {
    let mut why = Command::new(OWN_PROGRAM);
    why.arg0("rapsheet").arg("why").env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    if client_env.exists() {
        why.arg("--client-env").arg(client_env);
    }
    // Root would read files that users cannot.
    if let (true, Ok(Some(nobody))) = (Uid::effective().is_root(), User::from_name("nobody")) {
        why.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
    }
    let file = client_env.display();
    let problem = match why.output() {
        Ok(output) if matches!(output.status.code(), Some(0 | 10..=12)) => {
            return Check::passed(NAME, "`rapsheet why` gets an answer through MUNGE.");
        }
        Ok(output) if output.status.code() == Some(MISUSED) => {
            let why = format!(
                "On a login node, `rapsheet why` needs RAPSHEET_SERVER and RAPSHEET_CLUSTER in {file}."
            );
            return Check::skipped(NAME, why);
        }
        Ok(output) => {
            String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("rapsheet: ").to_owned()
        }
        Err(error) => error.to_string(),
    };
    let mend = format!(
        "Let all read {file}. On the server, run munged with the cluster's key, and set RAPSHEET_MUNGE_CLUSTERS. A \
         site that gives its users tokens needs neither."
    );
    Check::warning(NAME, format!("`rapsheet why` fails for a user with no token: {problem}"), mend)
}
