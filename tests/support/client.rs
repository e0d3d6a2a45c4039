use std::borrow::Borrow;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

#[derive(Clone)]
pub struct Client {
    pub url: String,
    token: Option<String>,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub fn ndjson(records: impl IntoIterator<Item = impl Borrow<Value>>) -> Vec<u8> {
    records.into_iter().flat_map(|record| format!("{}\n", record.borrow()).into_bytes()).collect()
}

impl Client {
    pub fn new(url: &str, token: Option<&str>) -> Self {
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
        Self { url: url.into(), token: token.map(String::from), agent: config.build().into() }
    }

    /// Any request, to a path from the root. It fails only if the connection does.
    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl ureq::AsSendBody,
    ) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let (parts, body) = self.agent.run(request.body(body)?)?.into_parts();
        let body = body.into_with_config().limit(u64::MAX).read_to_vec()?;
        Ok(Reply { status: parts.status.as_u16(), headers: parts.headers, body })
    }

    /// Any request, to a path from the root.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let reply = match body {
            [] if matches!(method, "GET" | "HEAD" | "DELETE") => self.try_send(method, path, headers, ()),
            _ => self.try_send(method, path, headers, body),
        };
        reply.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    /// A call under `/api/v1`, with a JSON body unless that is null.
    pub fn api(&self, method: &str, path: &str, body: Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send(method, &format!("/api/v1{path}"), &[("Content-Type", "application/json")], body.as_bytes())
    }

    /// A read under `/api/v1` that must succeed.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.api("GET", path, Value::Null).ok().json()
    }

    /// A write under `/api/v1` that must succeed.
    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.api("POST", path, body).ok().json()
    }

    pub fn post_ndjson(&self, path: &str, body: &[u8]) -> Reply {
        self.send("POST", &format!("/api/v1{path}"), &[("Content-Type", "application/x-ndjson")], body)
    }

    /// Uploads job records, all of which must be stored.
    #[track_caller]
    pub fn post_jobs(&self, records: impl IntoIterator<Item = impl Borrow<Value>>) {
        self.post_ndjson("/jobs", &ndjson(records)).ok();
    }

    /// Puts a log at a path under `/api/v1`.
    pub fn put_log(&self, path: &str, log: impl AsRef<[u8]>) -> Reply {
        self.send("PUT", &format!("/api/v1{path}"), &[], log.as_ref())
    }

    /// Waits until the worker has assessed all that was written, which pages and metrics do not.
    pub fn let_worker_catch_up(&self) {
        self.api("GET", "/overview", Value::Null);
    }

    /// The value of a sample in `/metrics`, given its name with any labels.
    #[track_caller]
    pub fn metric(&self, sample: &str) -> f64 {
        self.let_worker_catch_up();
        let metrics = self.send("GET", "/metrics", &[], &[]).ok().text();
        let value = metrics.lines().find_map(|line| line.strip_prefix(sample)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {sample} in\n{metrics}")).parse().unwrap()
    }

    /// A page that must be there, parsed.
    #[track_caller]
    pub fn page(&self, path: &str) -> scraper::Html {
        self.let_worker_catch_up();
        scraper::Html::parse_document(&self.send("GET", path, &[], &[]).ok().text())
    }
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status / 100, 2, "{} {}", self.status, self.text());
        self
    }

    /// Checks that it is a problem with this status, and gives its detail.
    #[track_caller]
    pub fn problem(&self, status: u16) -> String {
        assert_eq!(
            (self.status, self.header("content-type")),
            (status, "application/problem+json"),
            "{}",
            self.text()
        );
        self.json()["detail"].as_str().unwrap().to_owned()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Null for an empty body.
    #[track_caller]
    pub fn json(&self) -> Value {
        if self.body.is_empty() { Value::Null } else { serde_json::from_slice(&self.body).expect("JSON") }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
