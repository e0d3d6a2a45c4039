//! Signatures whose errors read much like a message that matches none.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;
use rapsheet_ingest::diagnosis::Domain;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::error::Result;
use crate::intake::Intake;
use crate::signatures;
use crate::signatures::fixes;
use crate::signatures::fixes::KnownFix;

const WORDS_LOOKED_UP: usize = 6;
const LEAST_SIMILARITY: f64 = 0.45;
const MOST_MATCHES: usize = 5;
/// Words that any error might hold.
const EMPTY_WORDS: [&str; 12] =
    ["and", "error", "failed", "fatal", "for", "from", "line", "not", "rank", "the", "was", "with"];

#[derive(Debug, Serialize, ToSchema)]
pub struct NearMatch {
    pub signature_id: String,
    pub title: String,
    pub domain: Domain,
    /// One of its errors.
    pub text: String,
    /// The share of the two texts' words that both hold, from 0 to 1.
    pub similarity: f64,
    pub known_fixes: Vec<KnownFix>,
}

pub async fn matches(intake: &Intake, message: &str) -> Result<Vec<NearMatch>> {
    let words = telling_words(message);
    // Long words are the rare ones.
    let longest =
        words.iter().map(String::as_str).k_smallest_by_key(WORDS_LOOKED_UP, |word| Reverse(word.len()));
    let examples = signatures::sharing_words(&intake.db, &longest.collect_vec()).await?;
    let nearest = examples
        .into_iter()
        .map(|example| (similarity(&words, &telling_words(&example.cause_text)), example))
        .filter(|(similarity, _)| *similarity >= LEAST_SIMILARITY)
        .k_largest_by(MOST_MATCHES, |a, b| a.0.total_cmp(&b.0));
    let mut matches = Vec::new();
    for (similarity, example) in nearest {
        matches.push(NearMatch {
            known_fixes: fixes::of(&intake.db, &example.signature.id).await?,
            signature_id: example.signature.id,
            title: example.signature.title,
            domain: example.signature.domain,
            text: example.cause_text,
            similarity,
        });
    }
    Ok(matches)
}

fn telling_words(message: &str) -> BTreeSet<String> {
    let masked = rapsheet_ingest::mask(message).to_lowercase();
    let words = masked.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| word.len() > 2 && !EMPTY_WORDS.contains(word)).map(String::from).collect()
}

/// The Dice coefficient.
fn similarity(a: &BTreeSet<String>, b: &BTreeSet<String>) -> f64 {
    2.0 * a.intersection(b).count() as f64 / (a.len() + b.len()).max(1) as f64
}
