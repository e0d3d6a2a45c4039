//! Tells whether the job went on working after a line.

use bstr::ByteSlice;
use itertools::Itertools;

use super::claim::kind_of;
use super::line::Line;
use crate::catalogue::{Field, Role};
use crate::mask::mask;

/// An error that is often fatal was survived if this many reports of progress follow it.
const MANY_REPORTS: usize = 5;
/// This many lines in a row that differ only in their numbers are progress, in any program's words.
const SERIES: usize = 8;

/// After a warning, any progress will do.
pub(super) fn follows_warning(line: &Line) -> bool {
    let next = line.said_next().collect_vec();
    next.iter().any(is_progress) || has_series(&next)
}

/// After an error, the progress must be sustained, and not that of other ranks.
pub(super) fn follows_error(line: &Line) -> bool {
    let is_own = |next: &Line| {
        [Field::Rank, Field::Worker].iter().all(|&field| next.speaker[field] == line.speaker[field])
    };
    let next = line.said_next().filter(is_own).collect_vec();
    next.iter().filter(|next| is_progress(next)).count() >= MANY_REPORTS || has_series(&next)
}

fn is_progress(line: &Line) -> bool {
    line.is(Role::Progress) && !line.is(Role::Trouble)
}

fn has_series(lines: &[Line]) -> bool {
    let said = lines.iter().filter(|line| !line.is_blank()).dedup_by(|a, b| a.body == b.body);
    let shapes =
        said.dedup_by_with_count(|a, b| mask(&a.body.to_str_lossy()) == mask(&b.body.to_str_lossy()));
    shapes.filter(|&(count, _)| count >= SERIES).any(|(_, line)| is_report(line))
}

/// A dump of bare numbers, a backtrace and each rank's last words repeat too.
fn is_report(line: &Line) -> bool {
    let has_word = line.body.fields().any(|word| word.len() > 2 && word.iter().all(u8::is_ascii_alphabetic));
    let roles = [Role::Trouble, Role::Frame, Role::Caller, Role::Filler];
    has_word && !roles.iter().any(|&role| line.is(role)) && kind_of(line).is_none()
}
