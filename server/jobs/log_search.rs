//! Finds text in a log of any size, a bounded stretch at a time.

use std::borrow::Cow;

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use utoipa::{IntoParams, ToSchema};

use super::excerpt::{LogLine, MarkedLog, without_colours};
use super::logs;
use super::logs::{Chunk, Line};
use crate::base::error::{Error, Result};

const MAX_QUERY: usize = 200;
const MAX_MATCHES: usize = 100;
/// How much of a long line is shown on either side of its match.
const MARGIN: usize = 200;
/// How much of a line that goes on in the next chunk is carried there. Any match is shorter.
const CARRIED: usize = 4096;
/// How far one search reads.
pub const CHUNKS_FOR_A_PAGE: i32 = 16;
pub const CHUNKS_FOR_A_PROGRAM: i32 = 1024;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// The text to find, in any letter case.
    pub q: String,
    /// The `next` of the answer before.
    pub cursor: Option<String>,
}

/// The matching lines of one stretch of a log.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = LogMatches)]
pub struct Matches {
    pub items: Vec<LogLine>,
    /// The `cursor` to search on with. There may be one even if `items` is empty.
    pub next: Option<String>,
    /// The line that the search has come to.
    pub searched_lines: i64,
}

pub fn pattern(text: &str) -> Result<Regex> {
    if text.is_empty() || text.chars().count() > MAX_QUERY || text.contains('\n') {
        return Err(Error::BadInput(format!("`q` must be from 1 to {MAX_QUERY} characters on one line")));
    }
    RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().map_err(Error::bad_input)
}

pub async fn search(db: &PgPool, log: &MarkedLog<'_>, search: &Search, reach: i32) -> Result<Matches> {
    let (start, first_line) = match search.cursor.as_deref().filter(|cursor| !cursor.is_empty()) {
        None => (0, 1),
        Some(cursor) => parse_cursor(cursor)
            .ok_or_else(|| Error::BadInput("`cursor` is not the `next` of this search".into()))?,
    };
    let mut finder =
        Finder { pattern: pattern(&search.q)?, first_line, carried: Vec::new(), found: Vec::new() };
    let (chunk_count, mut next, mut searched_lines) = (log.log.chunk_count(), None, log.log.line_count);
    for position in start..chunk_count {
        let chunk = logs::chunk(db, log.log.id, position).await?;
        let (is_last, chunk_line) = (position + 1 == chunk_count, chunk.first_line);
        finder = tokio::task::spawn_blocking(move || finder.read(&chunk, is_last)).await??;
        if finder.is_full() || (position - start >= reach && !is_last) {
            // The next search reads this chunk again, for the line that runs out of it.
            next = Some(format!("{position}-{}", finder.first_line));
            searched_lines = chunk_line.max(finder.first_line - 1);
            break;
        }
    }
    let items = finder.found.chunks(1).flat_map(|line| log.show(line)).collect();
    Ok(Matches { items, next, searched_lines })
}

fn parse_cursor(cursor: &str) -> Option<(i32, i64)> {
    let (position, line) = cursor.split_once('-')?;
    Some((position.parse().ok()?, line.parse().ok()?))
}

struct Finder {
    pattern: Regex,
    /// Matches above this line are reported already.
    first_line: i64,
    /// The end of the line that the last chunk left open.
    carried: Vec<u8>,
    found: Vec<Line>,
}

impl Finder {
    fn is_full(&self) -> bool {
        self.found.len() == MAX_MATCHES
    }

    fn read(mut self, chunk: &Chunk, is_last: bool) -> Result<Self> {
        let mut text = std::mem::take(&mut self.carried);
        text.extend(chunk.bytes()?);
        // It finds what the viewer shows.
        if let Cow::Owned(plain) = without_colours(&text) {
            text = plain;
        }
        let open = text.rfind_byte(b'\n').map_or(0, |end| end + 1);
        self.carried = text[open.max(text.len().saturating_sub(CARRIED))..].to_vec();
        if !is_last && open + self.carried.len() == text.len() {
            text.truncate(open);
        }
        let (mut at, mut number) = (0, chunk.first_line);
        while !self.is_full()
            && let Some(hit) = self.pattern.find_at(&text, at)
        {
            number += memchr::memchr_iter(b'\n', &text[at..hit.start()]).count() as i64;
            let start = text[..hit.start()].rfind_byte(b'\n').map_or(0, |end| end + 1);
            at = text[hit.end()..].find_byte(b'\n').map_or(text.len(), |end| hit.end() + end);
            if number >= self.first_line {
                let shown = start.max(hit.start().saturating_sub(MARGIN))..at.min(hit.end() + MARGIN);
                let shortened = shown != (start..at);
                self.found.push(Line { number, bytes: text[shown].to_vec(), shortened });
                self.first_line = number + 1;
            }
        }
        Ok(self)
    }
}
