//! The blocking HTTP client that the client commands share. Every write that it makes is idempotent,
//! so any request may be repeated.

mod args;
mod batch;
mod error;
mod health;
mod log;
mod munge;
mod node_log;
mod node_sizes;

use std::io::Read;
use std::thread;
use std::time::Duration;

pub use args::{ClientArgs, OwnerArgs};
use backon::{BackoffBuilder, ExponentialBuilder};
pub use error::ClientError;
pub use log::CompressedLog;
use munge::Munge;
pub use node_log::Sieve;
use serde::de::DeserializeOwned;
use ureq::http::Response;
use ureq::typestate::WithBody;
use ureq::{Agent, Body, RequestBuilder};
use url::Url;

const DEFAULT_RETRIES: usize = 4;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(30);
/// A body past this size waits for the server's consent. Otherwise an early refusal closes the
/// connection under it, and looks like a network fault.
const LARGE_BODY: u64 = 64 * 1024;

type Sent = Result<Response<Body>, ureq::Error>;

/// How a client proves who it is.
#[derive(Clone)]
enum Proof {
    Token(String),
    Munge(Munge),
}

/// A connection to one server under one name.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    server: Url,
    proof: Proof,
    retries: usize,
}

impl Client {
    fn new(agent: Agent, server: Url, proof: Proof) -> Self {
        Self { agent, server, proof, retries: DEFAULT_RETRIES }
    }

    /// Sets how often a request is repeated after a transient error.
    pub fn with_retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    /// The body of `GET /api/v1/PATH`. Each item of `path` is one segment, and is escaped.
    pub fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<impl Read + use<>, ClientError> {
        let url = self.url(path);
        let response = self.retrying(|| {
            let request = self.agent.get(url.as_str()).header("authorization", self.authorization()?);
            self.successful(request.query_pairs(query.iter().copied()).call())
        })?;
        Ok(response.into_body().into_reader())
    }

    /// The address of one of the dashboard's pages.
    pub fn page(&self, path: &[&str]) -> Url {
        let mut url = self.server.clone();
        url.set_query(None);
        url.set_fragment(None);
        url.path_segments_mut().expect("HTTP has paths").pop_if_empty().extend(path);
        url
    }

    fn url(&self, path: &[&str]) -> Url {
        self.page(&[&["api", "v1"], path].concat())
    }

    /// For one attempt: a MUNGE credential works only once.
    fn authorization(&self) -> Result<String, ClientError> {
        match &self.proof {
            Proof::Token(token) => Ok(format!("Bearer {token}")),
            Proof::Munge(munge) => {
                munge.credential(&self.server).map(|it| format!("Munge {it}")).map_err(|error| {
                    ClientError::Setup(format!(
                        "RAPSHEET_TOKEN is not set, and MUNGE cannot say who you are: {error:#}"
                    ))
                })
            }
        }
    }

    fn with_body(
        &self,
        request: RequestBuilder<WithBody>,
        length: u64,
    ) -> Result<RequestBuilder<WithBody>, ClientError> {
        let request = request.header("authorization", self.authorization()?);
        Ok(if length > LARGE_BODY { request.header("expect", "100-continue") } else { request })
    }

    fn retrying<T>(&self, mut request: impl FnMut() -> Result<T, ClientError>) -> Result<T, ClientError> {
        let mut delays = backoff().with_max_times(self.retries).build();
        loop {
            match (request(), delays.next()) {
                (Err(error), Some(delay)) if error.is_transient() => {
                    thread::sleep(error.retry_after().unwrap_or_default().max(delay));
                }
                (result, _) => return result,
            }
        }
    }

    fn successful(&self, sent: Sent) -> Result<Response<Body>, ClientError> {
        let server = self.server.as_str();
        let response = sent.map_err(|error| ClientError::from_transport(server, &error))?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(ClientError::from_response(server, response))
        }
    }

    /// A write counts only with rapsheet's own reply: a proxy's sign-in page also comes with a 200.
    fn read_json<T: DeserializeOwned>(&self, sent: Sent) -> Result<T, ClientError> {
        let body = self.successful(sent).map_err(ClientError::of_write)?.body_mut().read_to_vec();
        let reply = body.and_then(|body| serde_json::from_slice(&body).map_err(ureq::Error::Json));
        reply.map_err(|error| ClientError::from_transport(self.server.as_str(), &error))
    }
}

/// The delays between attempts: doubling, with jitter so that many clients do not return at once.
pub fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY_DELAY)
        .with_max_delay(LONGEST_RETRY_DELAY)
        .with_jitter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_go_under_the_servers_own_and_are_escaped() {
        for server in ["https://example.org/hpc/rapsheet", "https://example.org/hpc/rapsheet/?tab=1"] {
            let client = Client::new(
                Agent::new_with_defaults(),
                server.parse().unwrap(),
                Proof::Token("token".into()),
            );
            assert_eq!(
                client.url(&["logs", "run/a b?%.out"]).as_str(),
                "https://example.org/hpc/rapsheet/api/v1/logs/run%2Fa%20b%3F%25.out"
            );
        }
    }
}
