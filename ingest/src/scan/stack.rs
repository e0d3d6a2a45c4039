//! Finds where in the program an error arose: a stated source location, and the top stack frames.

use cpp_demangle::{DemangleOptions, Symbol};
use itertools::Itertools;

use super::line::Line;
use crate::catalogue::{Field, Fields, Kind, Role};

const MAX_FRAMES: usize = 5;
const MAX_NAME: usize = 160;
/// A backtrace starts within this many lines of its error, and pauses for no longer. One is sure to follow
/// a crash, so there the search goes further.
const MAX_GAP: usize = 24;
const MAX_LINES: usize = 160;
/// How many lines after an error may state its location.
const LOCATION_REACH: usize = 5;

#[derive(Default)]
pub(super) struct Stack {
    /// Innermost first.
    pub frames: Vec<String>,
    /// Of the innermost frame that has one.
    pub location: Option<String>,
    /// It is the traceback of an exception that did not end the job's program.
    pub contained: bool,
}

struct Frame<'t> {
    line: Line<'t>,
    fields: Fields<'t>,
    /// Other output stands between its label and it.
    spliced: bool,
}

/// The traceback that leads up to the line, or else the backtrace that follows it.
pub(super) fn around(line: &Line, kind: Kind) -> Stack {
    let said_before = line.preceding().take(MAX_LINES).filter(|before| line.may_share_speaker(before));
    let mut frames = gather(said_before, Role::Caller, 5);
    let contained = is_contained(&frames);
    if frames.is_empty() {
        let max_gap = if kind.is_death() { 3 * MAX_GAP } else { MAX_GAP };
        frames = gather(line.following().take(MAX_LINES), Role::Frame, max_gap);
        // Once processes write into each other's lines, labels mislead. They crashed alike, though, so
        // each function still first appears after the one that it called.
        if !frames.iter().any(|frame| frame.spliced) {
            let first =
                frames.iter().map(|frame| &frame.line).find(|first| line.may_share_speaker(first)).cloned();
            frames.retain(|frame| first.as_ref().is_some_and(|first| first.may_share_speaker(&frame.line)));
        }
    }
    let plumbing = line.catalogue.syntax(Role::Plumbing);
    frames.retain(|frame| {
        [Field::Function, Field::File]
            .iter()
            .filter_map(|&field| frame.fields[field])
            .all(|name| !plumbing.is_match(name))
    });
    let names = frames.iter().filter_map(|frame| frame.fields.text(Field::Function)).unique().map(demangle);
    Stack {
        frames: names.filter(|name| !plumbing.is_match(name.as_bytes())).unique().take(MAX_FRAMES).collect(),
        location: frames.iter().find_map(|frame| location(&frame.fields)),
        contained,
    }
}

/// An uncaught exception's traceback reaches the top of the program. A one-liner that the job script runs
/// has no file, and is not the job's program.
fn is_contained(callers: &[Frame]) -> bool {
    let Some(outermost) = callers.last() else { return false };
    let is_top = |frame: &Frame| matches!(frame.fields.text(Field::Function), Some("<module>" | "main"));
    let is_one_liner = |frame: &Frame| matches!(frame.fields.text(Field::File), Some("<string>" | "<stdin>"));
    let caught = outermost.fields[Field::Function].is_some() && !callers.iter().any(is_top);
    caught || callers.iter().all(is_one_liner)
}

/// The location that the message itself gives.
pub(super) fn stated_location(line: &Line) -> Option<String> {
    let next = line.said_next().filter(|next| !next.is_blank()).take(LOCATION_REACH);
    let next = next.take_while(|next| !next.is(Role::Frame) && !next.is(Role::Caller)).map(|next| next.body);
    let before =
        line.said_before().take(1).filter(|before| !before.is(Role::Caller)).map(|before| before.body);
    let passage = bstr::join("\n", [line.body].into_iter().chain(next).chain(before));
    location(&line.catalogue.syntax(Role::Location).find(&passage)?.fields)
}

fn gather<'t>(lines: impl Iterator<Item = Line<'t>>, role: Role, max_gap: usize) -> Vec<Frame<'t>> {
    let (mut frames, mut gap) = (Vec::new(), 0);
    for line in lines {
        let found = line.catalogue.syntax(role).find(line.body);
        gap = if found.is_some() { 0 } else { gap + 1 };
        if gap > max_gap {
            break;
        }
        frames.extend(found.map(|found| Frame { line, fields: found.fields, spliced: found.start > 0 }));
    }
    frames
}

fn location(fields: &Fields) -> Option<String> {
    let file = fields.text(Field::File)?.rsplit(['/', '\\']).next()?;
    Some(format!("{}:{}", &file[..file.floor_char_boundary(MAX_NAME)], fields.number(Field::Line)?))
}

fn demangle(name: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    let plain = symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok());
    let name = plain.or_else(|| fortran_procedure(name)).unwrap_or_else(|| name.trim().to_owned());
    name.chars().take(MAX_NAME).collect()
}

/// Compilers spell a module's procedure `__module_MOD_procedure` or `module_mp_procedure_`.
fn fortran_procedure(name: &str) -> Option<String> {
    let gnu = name.strip_prefix("__").and_then(|name| name.split_once("_MOD_"));
    let (module, procedure) = gnu.or_else(|| name.trim_end_matches('_').split_once("_mp_"))?;
    Some(format!("{module}::{procedure}"))
}
