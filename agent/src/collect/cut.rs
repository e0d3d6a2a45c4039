//! Cuts a long log down to its head, its tail and the lines that its diagnosis rests on.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};
use std::ops::Range;

use itertools::Itertools;

const LINES_AROUND_CAUSE: u64 = 200;
const LINES_AROUND_OTHERS: u64 = 20;
/// A longer line keeps this much of each end. An error often follows a progress bar on its line.
const LINE_END_BYTES: u64 = 2048;
/// Room for the note that stands for a part left out.
const NOTE_BYTES: u64 = 64;

/// The lines that a scan found to matter, counted from 1.
pub struct KeyLines {
    pub cause: Option<u64>,
    /// Rank maps, other candidate causes and the first of each kind of fallout.
    pub others: Vec<u64>,
}

impl KeyLines {
    /// Each wanted line with its rank: when not all fit, the lower ranks are kept.
    fn ranked(&self) -> BTreeMap<u64, (u8, u64)> {
        let mut ranks = BTreeMap::new();
        let mut want = |centre: u64, reach: u64, tier: u8| {
            for line in centre.saturating_sub(reach)..=centre + reach {
                let rank = (tier, line.abs_diff(centre));
                ranks.entry(line).and_modify(|best| *best = rank.min(*best)).or_insert(rank);
            }
        };
        if let Some(cause) = self.cause {
            want(cause, LINES_AROUND_OTHERS, 0);
            want(cause, LINES_AROUND_CAUSE, 2);
        }
        for &line in &self.others {
            want(line, 0, 1);
            want(line, LINES_AROUND_OTHERS, 2);
        }
        ranks
    }
}

/// The byte ranges to keep, in order and apart. `scanned` is the log without the range `unscanned`.
/// The head and the tail each get a quarter of `limit`, and the key lines the rest.
pub fn plan(
    mut scanned: impl BufRead,
    unscanned: Range<u64>,
    key_lines: &KeyLines,
    length: u64,
    limit: u64,
) -> io::Result<Vec<Range<u64>>> {
    let (ranks, quarter) = (key_lines.ranked(), limit / 4);
    let (mut head_end, mut tail_start) = (None, None);
    let mut wanted = Vec::new();
    let mut start = 0;
    for line in 1.. {
        let mut end = start + scanned.skip_until(b'\n')? as u64;
        if end == start {
            break;
        }
        if start <= unscanned.start && unscanned.start < end {
            end += unscanned.end - unscanned.start;
        }
        if end <= quarter {
            head_end = Some(end);
        }
        if start >= length - quarter {
            tail_start.get_or_insert(start);
        }
        if let Some(&rank) = ranks.get(&line) {
            wanted.extend(ends_of(start..end).map(|part| (rank, part)));
        }
        start = end;
    }

    wanted.sort_by_key(|&(rank, _)| rank);
    let mut room = (limit / 2).saturating_sub(NOTE_BYTES);
    let fitting = wanted.into_iter().map(|(_, part)| part).filter(|part| {
        room.checked_sub(part.end - part.start + NOTE_BYTES).map(|left| room = left).is_some()
    });
    let ends = [0..head_end.unwrap_or(quarter), tail_start.unwrap_or(length - quarter)..length];
    let parts = fitting.chain(ends).sorted_by_key(|part| part.start);
    Ok(parts
        .coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) })
        .collect())
}

fn ends_of(line: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let first_end = line.end.min(line.start + LINE_END_BYTES);
    let last_start = first_end.max(line.end.saturating_sub(LINE_END_BYTES));
    [line.start..first_end, last_start..line.end].into_iter().filter(|part| !part.is_empty())
}

/// Writes the parts, with a line in place of each stretch between them.
pub fn write<R: Read>(
    parts: &[Range<u64>],
    read: impl Fn(Range<u64>) -> R,
    out: &mut impl Write,
) -> io::Result<()> {
    for (index, part) in parts.iter().enumerate() {
        // Never reads backwards, which in a compressed log means starting again.
        let last_at = part.end.saturating_sub(1).max(part.start);
        io::copy(&mut read(part.start..last_at), out)?;
        let mut last = Vec::new();
        read(last_at..part.end).read_to_end(&mut last)?;
        out.write_all(&last)?;
        if let Some(next) = parts.get(index + 1) {
            let line_break = if last == b"\n" { "" } else { "\n" };
            writeln!(out, "{line_break}[rapsheet left out {} bytes here]", next.start - part.end)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(log: &str, unscanned: Range<u64>, key_lines: &KeyLines, limit: u64) -> String {
        let bytes = |range: Range<u64>| &log.as_bytes()[range.start as usize..range.end as usize];
        let length = log.len() as u64;
        let scanned = bytes(0..unscanned.start).chain(bytes(unscanned.end..length));
        let mut out = Vec::new();
        write(&plan(scanned, unscanned, key_lines, length, limit).unwrap(), bytes, &mut out).unwrap();
        assert!(out.len() as u64 <= limit, "{} bytes", out.len());
        String::from_utf8(out).unwrap()
    }

    /// Ten bytes to a line.
    fn numbered(count: u32) -> String {
        (1..=count).map(|line| format!("L{line:08}\n")).collect()
    }

    #[test]
    fn keeps_whole_lines_of_the_ends_and_around_key_lines() {
        let key_lines = KeyLines { cause: Some(50_000), others: vec![20_000] };
        let kept = cut(&numbered(100_000), 0..0, &key_lines, 100_003);
        let spans = [1..=2500, 19_980..=20_020, 49_800..=50_200, 97_501..=100_000];
        let (notes, lines): (Vec<_>, Vec<_>) = kept.lines().partition(|line| line.starts_with('['));
        assert_eq!(lines, spans.into_iter().flatten().map(|line| format!("L{line:08}")).collect_vec());
        assert_eq!(notes[0], "[rapsheet left out 174790 bytes here]");
    }

    #[test]
    fn the_cause_comes_first_when_not_all_fit() {
        let key_lines = KeyLines { cause: Some(70_001), others: (1..60_000).step_by(3).collect() };
        assert!(cut(&numbered(100_000), 0..0, &key_lines, 2000).contains("L00070001\n"));
    }

    #[test]
    fn an_error_at_the_end_of_a_huge_line_is_kept() {
        let filler = "#".repeat(200_000);
        let log = format!("{filler}\n{filler}Bus error\n{filler}");
        let kept = cut(&log, 0..0, &KeyLines { cause: Some(2), others: Vec::new() }, 40_000);
        assert!(kept.contains("#Bus error\n") && kept.contains("#\n[rapsheet left out"));
    }

    #[test]
    fn lines_past_an_unscanned_middle_are_found() {
        let key_lines = KeyLines { cause: None, others: vec![30_001] };
        let kept = cut(&numbered(100_000), 200_000..600_000, &key_lines, 4000);
        assert!(kept.contains("L00070001\n") && kept.ends_with("L00100000\n"), "{kept}");
    }
}
