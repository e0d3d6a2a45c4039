//! Asks whether the server is up.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ureq::http::header::DATE;

use super::{Client, ClientError};

const PATIENCE: Duration = Duration::from_secs(20);

impl Client {
    /// Succeeds if the server and its database answer, and gives the time by the server's clock.
    pub fn health(&self) -> Result<Option<DateTime<Utc>>, ClientError> {
        let request = self.agent.get(self.page(&["healthz"]).as_str());
        let mut response = self.successful(request.config().timeout_global(Some(PATIENCE)).build().call())?;
        if !response.body_mut().read_to_string().is_ok_and(|body| body.trim() == "ok") {
            return Err(ClientError::Setup(format!("{} does not answer as rapsheet does", self.server)));
        }
        let date = response.headers().get(DATE).and_then(|date| date.to_str().ok());
        Ok(date.and_then(|date| DateTime::parse_from_rfc2822(date).ok()).map(|date| date.to_utc()))
    }
}
