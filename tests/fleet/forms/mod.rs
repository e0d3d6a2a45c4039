//! What holds for all forms: one sent twice takes effect once, no edit overwrites another unseen, and a
//! refused one comes back.

mod edits;
mod once;
mod refused;

use scraper::{ElementRef, Html, Selector};
use serde_json::{Value, json};

use crate::support::{Client, Reply, Server};
use crate::triage::html::{attributes, submit, text, texts};

/// A form of a page, filled in as a browser would.
#[derive(Clone)]
struct Form {
    action: String,
    fields: Vec<(String, String)>,
}

impl Form {
    #[track_caller]
    fn of(page: &Html, selector: &str) -> Self {
        let all = |selector: &str| Selector::parse(selector).unwrap();
        let form = page.select(&all(selector)).next().unwrap_or_else(|| panic!("no {selector}"));
        let value = |field: ElementRef| match field.value().name() {
            "input" => field.attr("value").unwrap_or_default().to_owned(),
            "select" => {
                let chosen = field.select(&all("[selected]")).next();
                let option = chosen.or(field.select(&all("option")).next()).unwrap();
                option.attr("value").map_or_else(|| option.text().collect(), String::from)
            }
            _ => field.text().collect(),
        };
        let sent = all("input[name]:not([type=checkbox]), input[checked], select, textarea");
        let fields = form.select(&sent).map(|field| (field.attr("name").unwrap().to_owned(), value(field)));
        Self { action: form.attr("action").unwrap().to_owned(), fields: fields.collect() }
    }

    fn with(&self, name: &str, value: &str) -> Self {
        let mut form = self.clone();
        form.fields.retain(|(key, _)| key != name);
        form.fields.push((name.into(), value.into()));
        form
    }

    /// As sent by a button with an address of its own, below the form's.
    fn to(&self, below: &str) -> Self {
        let end = self.action.find('?').unwrap_or(self.action.len());
        let mut form = self.clone();
        form.action.insert_str(end, below);
        form
    }

    fn send(&self, client: &Client) -> Reply {
        let fields: Vec<_> =
            self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        submit(client, &self.action, &fields)
    }
}

fn html(reply: &Reply) -> Html {
    Html::parse_document(&reply.text())
}

/// A server with the failed job 1 on the cluster `peak`, and the path of its signature.
fn site() -> (Server, String) {
    let server = Server::start();
    let log = "n1: CUDA error: uncorrectable ECC error encountered";
    server.post_jobs([
        json!({"cluster": "peak", "job_id": "1", "nodes": "n[1-4]", "state": "FAILED", "log": log}),
    ]);
    let id = server.get("/clusters/peak/jobs/1")["diagnosis"]["signature"]["id"].take();
    (server, format!("/signatures/{}", id.as_str().unwrap()))
}
