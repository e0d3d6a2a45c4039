//! Knows a text again after mail has quoted or rewrapped it, or its writer has added to it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// A text's words, in order.
#[derive(PartialEq)]
pub struct Wording(Vec<u64>);

/// Without the marks that quote them.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let unquoted = text.lines().map(|line| line.trim_start_matches(|c: char| c == '>' || c.is_whitespace()));
    unquoted.flat_map(str::split_whitespace)
}

impl Wording {
    pub fn of(text: &str) -> Self {
        Self::of_words(words(text))
    }

    pub fn quoted_in(text: &str) -> Self {
        Self::of_words(text.lines().filter(|line| line.trim_start().starts_with('>')).flat_map(words))
    }

    fn of_words<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        Self(words.map(|word| BuildHasherDefault::<DefaultHasher>::default().hash_one(word)).collect())
    }

    /// Whether it has all the other's words, in order, with any others between them.
    pub fn holds(&self, other: &Self) -> bool {
        let mut own = self.0.iter();
        !other.0.is_empty() && other.0.iter().all(|word| own.any(|own| own == word))
    }
}
