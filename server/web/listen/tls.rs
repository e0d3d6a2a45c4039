//! TLS with a certificate that may be renewed while the server runs.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::base::certificates;

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);
/// The first byte that a TLS client sends.
const HANDSHAKE: u8 = 0x16;
const NOT_TLS: &str = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
                       This server speaks TLS. Use an address that starts with https://\n";

#[derive(clap::Args)]
pub struct TlsArgs {
    /// Speak TLS with the PEM certificate in this file, followed by its chain; a renewed one is picked up
    #[arg(long, env = "RAPSHEET_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The file with its private key [default: the certificate's]
    #[arg(long, env = "RAPSHEET_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Tls(watch::Receiver<Arc<ServerConfig>>);

type Chain = Vec<CertificateDer<'static>>;

impl TlsArgs {
    /// Loads the certificate, and from then on watches its files.
    pub fn start(self) -> Result<Option<Tls>> {
        let Some(certificate) = self.tls_cert else { return Ok(None) };
        let key = self.tls_key.unwrap_or_else(|| certificate.clone());
        let (chain, config) = load(&certificate, &key)?;
        let (sender, receiver) = watch::channel(config);
        // A thread, since reading a file can block.
        std::thread::spawn(move || follow_renewals(&certificate, &key, chain, &sender));
        Ok(Some(Tls(receiver)))
    }
}

/// Reads the files themselves, since tools renew by writing, by renaming and by changing links.
fn follow_renewals(
    certificate: &Path,
    key: &Path,
    mut served: Chain,
    config: &watch::Sender<Arc<ServerConfig>>,
) {
    let mut last_failure = None;
    while !config.is_closed() {
        std::thread::sleep(RELOAD_INTERVAL);
        let loaded = load(certificate, key).map_err(|error| format!("{error:#}"));
        match &loaded {
            Ok((chain, renewed)) if *chain != served => {
                config.send_replace(renewed.clone());
                served.clone_from(chain);
                tracing::info!("now serving the renewed certificate in {}", certificate.display());
            }
            Err(failure) if last_failure.as_ref() != Some(failure) => {
                tracing::warn!("keeping the old certificate: {failure}");
            }
            _ => {}
        }
        last_failure = loaded.err();
    }
}

fn load(certificate: &Path, key: &Path) -> Result<(Chain, Arc<ServerConfig>)> {
    let chain = certificates::read(certificate)?;
    // The parser's own error may quote a line of the key.
    let private = PrivateKeyDer::from_pem_slice(&certificates::read_pem(key)?).ok().with_context(|| {
        format!("{} holds no PEM private key without a passphrase; see --tls-key", key.display())
    })?;
    let config = ServerConfig::builder_with_provider(certificates::cryptography()?)
        .with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(chain.clone(), private);
    let mut config = config.with_context(|| {
        format!(
            "the key in {} does not fit the first certificate in {}",
            key.display(),
            certificate.display()
        )
    })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok((chain, Arc::new(config)))
}

impl Tls {
    pub(super) async fn accept(&self, mut stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let mut first = [0];
        if stream.peek(&mut first).await? == 1 && first != [HANDSHAKE] {
            stream.write_all(NOT_TLS.as_bytes()).await?;
            stream.shutdown().await?;
            super::linger(stream).await;
            return Err(io::Error::other("the client does not speak TLS"));
        }
        let config = self.0.borrow().clone();
        TlsAcceptor::from(config).accept(stream).await
    }
}
