//! Posts alerts as JSON.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::anyhow;
use chrono::{DateTime, Utc};
use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};
use ureq::http::StatusCode;
use ureq::http::header::RETRY_AFTER;
use ureq::tls::{RootCerts, TlsConfig};

use super::failure::{SendFailure, SendFailureKind};
use super::message::Alert;
use crate::base::text::defused;

const TIMEOUT: Duration = Duration::from_secs(20);

/// A receiver whose clock or arithmetic is wrong must not silence its alerts for good.
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);

/// Blocks. No error holds the URL, which is a secret.
pub fn post(url: &str, body: &impl Serialize) -> Result<(), SendFailure> {
    let agent = ureq::Agent::config_builder()
        .user_agent(concat!("rapsheet/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        // Only the address that an admin gave is ever called.
        .max_redirects(0)
        .timeout_global(Some(TIMEOUT))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .build()
        .new_agent();
    let answer = agent.post(url).send_json(body).map_err(|error| {
        anyhow!("the webhook could not be reached: {}", error.to_string().replace(url, "its address"))
    })?;
    let refusal = format!("the webhook answered {}", answer.status());
    match answer.status() {
        status if status.is_success() => Ok(()),
        StatusCode::GONE => Err(SendFailure::new(
            SendFailureKind::Gone,
            &format!("{refusal}, so it gets nothing until a test succeeds"),
        )),
        _ => {
            let pause = answer.headers().get(RETRY_AFTER).and_then(|value| pause(value.to_str().ok()?));
            Err(SendFailure::new(pause.map_or(SendFailureKind::Outage, SendFailureKind::Pause), &refusal))
        }
    }
}

/// `Retry-After` holds seconds or a date.
fn pause(retry_after: &str) -> Option<Duration> {
    let pause = match retry_after.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => (DateTime::parse_from_rfc2822(retry_after).ok()?.to_utc() - Utc::now()).to_std().ok()?,
    };
    Some(pause.min(LONGEST_PAUSE))
}

/// A card for a workflow of Teams, else the text that both Slack and Mattermost take.
pub fn for_chat(url: &str, alert: &Alert) -> Value {
    // Microsoft serves workflows from many hosts, all with this end of the path.
    static WORKFLOW: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"/triggers/[^/]+/paths/invoke\b").expect("a valid pattern"));
    if WORKFLOW.is_match(url) {
        return card(alert);
    }
    json!({"text": format!("<{}|{}>\n{}", alert.url, inert(&alert.title), inert(&alert.reason))})
}

/// An Adaptive Card. A `TextRun`, unlike a `TextBlock`, is not read as Markdown.
fn card(alert: &Alert) -> Value {
    let paragraph = |text: &str, weight: &str| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": defused(text), "weight": weight}]});
    let card = json!({
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [paragraph(&alert.title, "bolder"), paragraph(&alert.reason, "default")],
        "actions": [{"type": "Action.OpenUrl", "title": "Open in rapsheet", "url": alert.url}],
    });
    json!({
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    })
}

/// Slack has no way to escape its markup, so look-alikes stand in for it.
fn inert(text: &str) -> String {
    static EMPHASIS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b_+|_+\b").expect("a valid pattern"));
    let text = defused(text);
    let mut inert = String::new();
    for c in EMPHASIS.replace_all(&text, |found: &regex::Captures| "ˍ".repeat(found[0].len())).chars() {
        match c {
            '&' => inert.push_str("&amp;"),
            '<' => inert.push_str("&lt;"),
            '>' => inert.push_str("&gt;"),
            '*' => inert.push('∗'),
            '`' => inert.push('ˋ'),
            '~' => inert.push('∼'),
            '|' => inert.push('¦'),
            _ => inert.push(c),
        }
    }
    inert.replace("](", "]\u{200b}(")
}

#[cfg(test)]
mod tests {
    #[test]
    fn chat_text_has_no_markup_and_keeps_its_identifiers() {
        let text = super::inert("<!here> *a* _b_ `c`\n[d](e) | nid[1-2] MPI_Abort");
        assert_eq!(text, "&lt;!here&gt; ∗a∗ ˍbˍ ˋcˋ [d]\u{200b}(e) ¦ nid[1-2] MPI_Abort");
    }
}
