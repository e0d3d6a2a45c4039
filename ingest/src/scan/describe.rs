//! Reads the lines around a clue: its whole text, and the last words of a process that gave up.

use bstr::ByteSlice;
use itertools::Itertools;

use super::claim::{is_log_line, kind_of};
use super::line::Line;
use super::{stack, time, work};
use crate::catalogue::{Kind, Role, Rule};
use crate::evidence::{Clue, LastWords};
use crate::mask::mask;

const MAX_TEXT: usize = 1_000;
const MAX_FALLOUT_TEXT: usize = 300;
/// How much of a long line is kept in front of the phrase that matched.
const LEAD: usize = 400;
/// How many lines follow a message that ends in a colon.
const AFTER_COLON: u8 = 3;
/// How many lines that say something may lie between last words and the death.
const LAST_WORDS_REACH: usize = 4;
/// How many lines an abort's banner may take before words that came late.
const LATE_WORDS_REACH: usize = 12;
/// How many lines a traceback may have.
const MAX_TRACEBACK: usize = 400;

pub(super) fn describe(clue: &mut Clue, rule: &Rule, line: &Line) {
    clue.rule.clone_from(&rule.id);
    clue.time = time::near(line);
    clue.softened = clue.kind == Kind::Warning && (clue.kind > rule.kind || line.is_softened());
    let own = around_phrase(line, rule);
    if clue.kind >= Kind::Fallout {
        clue.text = shorten(&own, MAX_FALLOUT_TEXT);
        return;
    }
    let room = MAX_TEXT.saturating_sub(own.len()) / 2;
    let (before, after) = (lead_in(line, rule.before, room), continuation(line, rule));
    let distance = |other: Option<&Line>| {
        other.and_then(|other| u16::try_from(other.number.abs_diff(line.number)).ok()).unwrap_or(0)
    };
    clue.reach = (distance(before.last()), distance(after.last()));
    let lines = before.iter().rev().map(Line::printed).chain([own]).chain(after.iter().map(Line::printed));
    clue.text = shorten(&lines.collect_vec().join("\n"), MAX_TEXT);
    clue.of_script = matches!(clue.kind, Kind::Error | Kind::Warning) && line.is(Role::Script);
    if clue.kind == Kind::Warning {
        match exception_after_callers(line) {
            // The exception has a clue of its own, and its heading adds nothing.
            Some(raised) if kind_of(&raised).is_some() => clue.softened = true,
            Some(raised) => {
                clue.reach.1 = distance(Some(&raised));
                clue.text = shorten(&format!("{}\n{}", line.printed(), raised.printed()), MAX_TEXT);
                clue.message = mask(&raised.body.to_str_lossy());
            }
            None => {}
        }
        clue.outlived = clue.outlived || rule.routine || work::follows_warning(line);
    }
    if matches!(clue.kind, Kind::Abort | Kind::Exit) {
        clue.last_words = last_words(line, clue).or_else(|| late_words(line, clue));
    }
    if clue.kind != Kind::Exit && clue.kind != Kind::Stop {
        let stack = stack::around(line, clue.kind);
        clue.location = stack::stated_location(line).or(stack.location);
        clue.frames = stack.frames;
        if matches!(clue.kind, Kind::Error | Kind::Symptom) && (stack.contained || is_log_line(line)) {
            (clue.logged, clue.outlived) = (true, work::follows_error(line));
        }
    }
}

fn shorten(text: &str, most: usize) -> String {
    text.chars().take(most).collect()
}

/// The line without the progress bars that it was written into, and without the start of a long one.
fn around_phrase(line: &Line, rule: &Rule) -> String {
    let text = line.printed();
    let lower = text.to_ascii_lowercase();
    let phrase = rule.phrases.iter().filter_map(|phrase| lower.find(&phrase.to_ascii_lowercase())).min();
    let (phrase, mut start, mut end) = (phrase.unwrap_or(0), 0, text.len());
    while let Some(bar) = line.catalogue.syntax(Role::Bar).find(&text.as_bytes()[start..]) {
        if start + bar.end > phrase || bar.end == 0 {
            end = if start + bar.start > phrase { start + bar.start } else { end };
            break;
        }
        start += bar.end;
    }
    if end - start > MAX_TEXT {
        start = start.max(phrase.saturating_sub(LEAD));
    }
    text[text.floor_char_boundary(start)..text.floor_char_boundary(end)].trim().to_owned()
}

/// The lines before, nearest first, as far as they fit in `room` bytes.
fn lead_in<'t>(line: &Line<'t>, most: u8, mut room: usize) -> Vec<Line<'t>> {
    // Mail and tickets wrap a long message, often after a colon.
    let is_start = |before: Line| {
        before.body.ends_with(b":")
            && before.is(Role::Trouble)
            && !before.is(Role::Filler)
            && kind_of(&before) != Some(Kind::Noise)
    };
    let most = most.max(line.preceding().next().is_some_and(is_start).into());
    let fits = |before: &Line| room.checked_sub(before.text.len()).map(|left| room = left).is_some();
    let before = line.said_before().filter(|before| !before.is_blank()).take(most.into());
    before.take_while(|before| !before.is(Role::Bar)).take_while(fits).collect()
}

fn continuation<'t>(line: &Line<'t>, rule: &Rule) -> Vec<Line<'t>> {
    let most = if line.body.ends_with(b":") { rule.after.max(AFTER_COLON) } else { rule.after };
    // A generic rule does not know how long its messages are.
    let has_message = !line.body.ends_with(b":") && (line.body.contains_str(": ") || is_prose(line.body));
    let is_whole = rule.generic && !rule.spans_lines() && has_message;
    let goes_on = |next: &Line| {
        next.body != line.body
            && (!is_whole || reads_on(line, next))
            && !next.is(Role::Frame)
            && !next.is(Role::Caller)
            && (!next.is(Role::Progress) || next.is(Role::Trouble) || line.body.ends_with(b":"))
            && (rule.spans_lines() || !next.is(Role::Filler))
            && kind_of(next).is_none_or(|kind| {
                !kind.is_death() && !matches!(kind, Kind::Stop | Kind::Fallout | Kind::Success)
            })
    };
    line.said_next().filter(|next| !next.is_blank()).take(most.into()).take_while(goes_on).collect()
}

/// Whether `next` can be more of a message that already makes sense: it is indented or tells of trouble, or
/// is prose that starts no record of a log.
fn reads_on(line: &Line, next: &Line) -> bool {
    let prefix = |line: &Line<'_>| line.text.len() - line.body.len();
    let is_labelled = |line: &Line| !line.text[..prefix(line)].trim_ascii().is_empty();
    let is_new_record = is_labelled(next) && !is_labelled(line);
    let adjoins = next.number <= line.number + 2;
    next.is(Role::Trouble)
        || kind_of(next).is_some_and(|kind| kind != Kind::Hint)
        || !is_new_record && (prefix(next) > prefix(line) || adjoins && is_prose(next.body))
}

/// The exception that ends the traceback under `heading`: the first line that is indented no further.
fn exception_after_callers<'t>(heading: &Line<'t>) -> Option<Line<'t>> {
    let indent = |line: &Line| line.text.len() - line.body.len();
    let said = heading.following().take(MAX_TRACEBACK).filter(|next| heading.may_share_speaker(next));
    let mut said = said.filter(|next| !next.is_blank());
    said.next().filter(|first| first.is(Role::Caller) && indent(first) > indent(heading))?;
    let raised = said.find(|next| indent(next) <= indent(heading) && next.body != heading.body)?;
    let class = raised.body.split_str(": ").next()?;
    let is_name = class.iter().all(|&byte| byte.is_ascii_alphanumeric() || b"._:".contains(&byte));
    is_name.then_some(raised)
}

/// A process that aborts has usually just said why. Before a launcher's report anything may stand, so
/// there the words must tell of trouble.
fn last_words(line: &Line, clue: &Clue) -> Option<LastWords> {
    let recent = line.said_before().filter(is_own_words).take(LAST_WORDS_REACH).collect_vec();
    let troubled = recent.iter().positions(|before| before.is(Role::Trouble) && !before.is_softened());
    // A message states its problem first, and its advice after.
    let troubled =
        troubled.reduce(
            |later, earlier| if recent[later].number - recent[earlier].number <= 2 { earlier } else { later },
        );
    let plain =
        recent.first().filter(|last| clue.kind == Kind::Abort && is_prose(last.body) && !last.is_softened());
    let chosen = troubled.or(plain.map(|_| 0))?;
    let said = recent[..=chosen].iter().rev().map(Line::printed).join("\n");
    Some(LastWords {
        line: recent[chosen].number,
        text: shorten(&format!("{}\n{}", shorten(&said, MAX_TEXT / 2), clue.text), MAX_TEXT),
        message: mask(&recent[chosen].body.to_str_lossy()),
    })
}

/// Standard output is buffered and an abort's banner is not, so the reason can come just after it. A longer
/// banner goes on with advice of its own.
fn late_words(line: &Line, clue: &Clue) -> Option<LastWords> {
    if clue.kind != Kind::Abort || clue.reach.1 > 1 {
        return None;
    }
    let next = line.said_next().take(LATE_WORDS_REACH).filter(is_own_words);
    let said = next.take(2).find(|next| next.is(Role::Trouble) && !next.is_softened() && is_prose(next.body));
    said.map(|said| LastWords {
        line: said.number,
        text: shorten(&said.printed(), MAX_TEXT),
        message: mask(&said.body.to_str_lossy()),
    })
}

/// Whether the program says something there that no rule knows.
fn is_own_words(line: &Line) -> bool {
    let roles = [Role::Filler, Role::Frame, Role::Caller, Role::Quote];
    !line.is_blank() && !roles.iter().any(|&role| line.is(role)) && kind_of(line).is_none()
}

/// Progress reports are mostly numbers.
fn is_prose(body: &[u8]) -> bool {
    let (numbers, words): (Vec<_>, Vec<_>) = body
        .fields()
        .filter(|word| word.iter().any(u8::is_ascii_alphanumeric))
        .partition(|word| word.iter().any(u8::is_ascii_digit));
    words.len() >= 3 && words.len() > 2 * numbers.len()
}
