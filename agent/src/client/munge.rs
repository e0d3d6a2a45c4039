//! Proves to the server which user of the cluster is asking, as Slurm's own commands do.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User};
use rapsheet_ingest::job::ClusterName;
use url::Url;

#[derive(Clone)]
pub(super) struct Munge {
    pub cluster: ClusterName,
    pub socket: Option<PathBuf>,
}

impl Munge {
    /// A credential that is good for one request to this server.
    pub fn credential(&self, server: &Url) -> Result<String> {
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).context("the system gives no random numbers")?;
        let payload = serde_json::json!({
            "service": "rapsheet",
            "server": server,
            "cluster": self.cluster,
            "user": User::from_uid(Uid::effective()).ok().flatten().map(|user| user.name),
            "nonce": format!("{:032x}", u128::from_le_bytes(nonce)),
        });
        let mut command = Command::new("munge");
        command.arg("--string").arg(payload.to_string()).stdin(Stdio::null());
        if let Some(socket) = &self.socket {
            command.arg("--socket").arg(socket);
        }
        let output = command.output().context("cannot run munge")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
