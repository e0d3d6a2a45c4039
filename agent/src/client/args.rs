use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use rapsheet_ingest::job::ClusterName;
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use url::Url;

use super::munge::Munge;
use super::{Client, Proof};

/// There is no flag for the token, since every user of a machine can read a command line.
const TOKEN_VARIABLE: &str = "RAPSHEET_TOKEN";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Bounds silence, not a whole request, so that a large log can cross a slow link.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);

/// How a client command reaches the server.
#[derive(Debug, Clone, clap::Args)]
pub struct ClientArgs {
    /// The server's address, such as https://example.org/rapsheet
    #[arg(long, env = "RAPSHEET_SERVER", value_name = "URL", value_parser = parse_server)]
    #[allow(rustdoc::bare_urls, reason = "this is help text")]
    pub server: Url,

    /// A file that holds the token [default: the variable RAPSHEET_TOKEN holds it]
    #[arg(long, env = "RAPSHEET_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,

    /// Trust the PEM certificates in this file instead of the system's
    #[arg(long, env = "RAPSHEET_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,

    /// The site's settings, which name the server and the cluster unless you do
    #[arg(
        long,
        env = "RAPSHEET_CLIENT_ENV",
        value_name = "FILE",
        default_value = "/etc/rapsheet/client.env"
    )]
    pub client_env: PathBuf,
}

/// How a command that any user of a cluster may run reaches the server.
#[derive(Debug, Clone, clap::Args)]
pub struct OwnerArgs {
    #[command(flatten)]
    client: ClientArgs,

    /// The cluster's name in rapsheet
    #[arg(long, env = "RAPSHEET_CLUSTER", value_name = "NAME")]
    pub cluster: ClusterName,

    /// The socket of munged, which says who you are if you have no token [default: the usual one]
    #[arg(long, env = "RAPSHEET_MUNGE_SOCKET", value_name = "PATH")]
    munge_socket: Option<PathBuf>,
}

impl OwnerArgs {
    pub fn client(&self) -> anyhow::Result<Client> {
        if self.client.token_file.is_some() || env::var_os(TOKEN_VARIABLE).is_some() {
            return self.client.client();
        }
        let munge = Munge { cluster: self.cluster.clone(), socket: self.munge_socket.clone() };
        self.client.client_with(Proof::Munge(munge))
    }
}

impl ClientArgs {
    /// Reads the token and the certificates. Nothing is sent yet.
    pub fn client(&self) -> anyhow::Result<Client> {
        self.client_with(Proof::Token(self.token()?))
    }

    fn client_with(&self, proof: Proof) -> anyhow::Result<Client> {
        let roots = self.ca_file.as_deref().map_or(Ok(RootCerts::PlatformVerifier), read_roots)?;
        let config = ureq::Agent::config_builder()
            .user_agent(concat!("rapsheet/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // A redirect turns an upload into a GET, whose success would be taken for the upload's.
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .timeout_per_write(Some(SILENCE_TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .build();
        Ok(Client::new(config.into(), self.server.clone(), proof))
    }

    fn token(&self) -> anyhow::Result<String> {
        let (text, source) = match &self.token_file {
            Some(path) => {
                let source = format!("the token file {}", path.display());
                (fs::read_to_string(path).with_context(|| format!("cannot read {source}"))?, source)
            }
            None => match env::var(TOKEN_VARIABLE) {
                Ok(text) => (text, TOKEN_VARIABLE.to_owned()),
                Err(_) => bail!("no token: set {TOKEN_VARIABLE}, or name a file with --token-file"),
            },
        };
        let token = text.trim_start_matches('\u{feff}').trim();
        ensure!(!token.is_empty(), "{source} is empty");
        ensure!(token.bytes().all(|b| b.is_ascii_graphic()), "{source} must hold a token and nothing else");
        Ok(token.to_owned())
    }
}

fn parse_server(text: &str) -> Result<Url, String> {
    match Url::parse(text.trim()) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(format!("leave credentials out of the address, and set {TOKEN_VARIABLE}"))
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("give an address that starts with https:// or http://".to_owned()),
    }
}

fn read_roots(path: &Path) -> anyhow::Result<RootCerts> {
    let pem = fs::read(path).with_context(|| format!("cannot read the CA file {}", path.display()))?;
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&pem) {
        if let PemItem::Certificate(certificate) =
            item.with_context(|| format!("the CA file {} is not valid PEM", path.display()))?
        {
            certificates.push(certificate);
        }
    }
    ensure!(!certificates.is_empty(), "the CA file {} holds no PEM certificate", path.display());
    Ok(RootCerts::new_with_certs(&certificates))
}
