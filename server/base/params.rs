//! Query parameters, as forms send them and people type them.

use std::fmt::Display;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use strum::VariantNames;

use super::error::{Error, Result};
use super::text::format::shortened;

/// A form sends a blank for a field that was left alone, and so does a script's unset variable.
pub fn filled(value: &str) -> Option<&str> {
    Some(value.trim()).filter(|value| !value.is_empty())
}

pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().and_then(filled)
}

/// A query string without the parameters that have no value, as in `days=`.
pub fn without_blanks(query: &str) -> String {
    query.split('&').filter(|pair| pair.split_once('=').is_none_or(|(_, value)| !value.is_empty())).join("&")
}

/// A time with its zone. A query string turns the `+` of an offset into a space, unless it was escaped.
pub fn moment(text: &str) -> Option<DateTime<Utc>> {
    let with_plus =
        || text.rsplit_once(' ').and_then(|(time, offset)| format!("{time}+{offset}").parse().ok());
    text.parse().ok().or_else(with_plus)
}

pub fn parsed<T: FromStr<Err: Display>>(name: &str, value: &Option<String>) -> Result<Option<T>> {
    given(value).map(|text| field(name, text)).transpose()
}

pub fn field<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|error| Error::in_field(name, error))
}

/// A misspelt filter would otherwise let everything through.
pub fn refuse_unknown(query: &str, known: &[&str]) -> Result<()> {
    let mut names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    let Some(name) = names.find(|name| !known.contains(&&**name)) else { return Ok(()) };
    let (name, known) = (shortened(&name, 40), known.iter().unique().join(", "));
    Err(Error::BadInput(format!("there is no parameter {name:?} here; there are: {known}")))
}

/// The column that `sort` names, and whether a `-` asks for descending order.
pub fn sorting<T: FromStr + VariantNames>(sort: &str) -> Result<(T, bool)> {
    let column = sort.trim_start_matches('-').parse().map_err(|_| {
        let columns = T::VARIANTS.join(", ");
        Error::BadInput(format!("`sort` must be one of {columns}, with a `-` in front to descend"))
    })?;
    Ok((column, sort.starts_with('-')))
}
