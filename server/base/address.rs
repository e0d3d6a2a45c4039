//! Where people reach this server.

use url::Url;

#[derive(Clone)]
pub struct PublicAddress(pub Url);

impl PublicAddress {
    /// The start of links that leave the dashboard, with no slash at its end.
    pub fn url(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// The start of links within the dashboard: empty, or a sub-path such as `/rapsheet`.
    pub fn base_path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }
}
