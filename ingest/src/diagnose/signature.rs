//! Names a failure so that it is recognised in other jobs, on any platform and in any build.

use itertools::Itertools;

use super::cause::Choice;
use crate::catalogue::{Catalogue, NodeRule, Rule};
use crate::diagnosis::{Cause, Signature};
use crate::secrets::{hide_in_extract, hide_secrets};

/// The key of failures that only their message tells apart, whatever wrapped it.
const BY_MESSAGE: &str = "error";
const MAX_TITLE: usize = 100;
const MAX_SLUG: usize = 40;
const VARIANT_FRAMES: usize = 3;

pub(super) fn of_cause(catalogue: &Catalogue, choice: &Choice, cause: &Cause) -> Signature {
    let lead = choice.lead;
    let message = choice.last_words().map_or(&lead.message, |words| &words.message);
    let (detail, message) =
        (&hide_in_extract(&lead.detail, &cause.text), &hide_in_extract(message, &cause.text));
    let by_message = choice.last_words().is_some() || lead.is_generic() && !message.is_empty();
    let signature = match lead.rule {
        _ if by_message => Signature {
            id: id(BY_MESSAGE, "", message),
            title: shorten(message),
            advice: lead.rule.and_then(|rule| rule.advice.clone()),
            variant: None,
        },
        Some(rule) => of_rule(catalogue, rule, detail, message),
        None => Signature {
            id: id(&lead.clue.rule, detail, message),
            title: shorten(&hide_secrets(&lead.text)),
            ..Signature::default()
        },
    };
    let frames = (!cause.frames.is_empty()).then(|| cause.frames.iter().take(VARIANT_FRAMES).join(" < "));
    Signature { variant: cause.source_location.clone().or(frames), ..signature }
}

pub(super) fn of_rule(catalogue: &Catalogue, rule: &Rule, detail: &str, message: &str) -> Signature {
    let namesake = catalogue.rule(rule.key()).filter(|namesake| namesake.kind.is_trouble()).unwrap_or(rule);
    let title = namesake.title.replace("{detail}", detail);
    let title = title.trim_end_matches([' ', ':']);
    Signature {
        id: id(rule.key(), detail, message),
        title: shorten(&if message.is_empty() { title.to_owned() } else { format!("{title}: {message}") }),
        advice: rule.advice.clone(),
        variant: None,
    }
}

pub(crate) fn of_node_rule(rule: &NodeRule, detail: &str) -> Signature {
    Signature {
        id: id(rule.key(), detail, ""),
        title: shorten(&rule.title.replace("{detail}", detail)),
        advice: rule.advice.clone(),
        variant: None,
    }
}

fn id(key: &str, detail: &str, message: &str) -> String {
    let words = detail.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.map(str::to_ascii_lowercase).join("-");
    let detail = if slug.len() <= MAX_SLUG && detail.is_ascii() { slug } else { digest(detail) };
    let message = if message.is_empty() { String::new() } else { digest(message) };
    [key, &detail, &message].iter().filter(|part| !part.is_empty()).join("-")
}

fn digest(text: &str) -> String {
    blake3::hash(text.to_ascii_lowercase().as_bytes()).to_hex()[..12].to_owned()
}

fn shorten(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    match line.char_indices().nth(MAX_TITLE) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line.to_owned(),
    }
}
