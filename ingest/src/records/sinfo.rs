//! `sinfo -R`: the nodes that are out, since when and why.

use std::sync::LazyLock;

use regex::Regex;

use super::fields::{Field, Fields};
use super::{Context, Parsed, events};

const TIME: &str = r"(?<at>[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}|[0-9]{10}|Unknown)";

/// The default columns, those of `--long`, and `--noheader --format '%n|%T|%u|%H|%E'`.
static ROWS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        format!(r"^(?<nodes>[^|\s]+)\|(?<state>[a-z_+]+[^|\s]?)\|(?<user>[^|]*)\|{TIME}\|(?<reason>.*)$"),
        format!(r"^(?<reason>.*?)\s+(?<user>\S+)\s+{TIME}\s+(?:(?<state>\S+)\s+)?(?<nodes>\S+)\s*$"),
    ]
    .map(|pattern| Regex::new(&pattern).expect("a valid pattern"))
});

fn is_header(line: &str) -> bool {
    let headings = line.split_whitespace().filter(|&heading| heading != "STATE");
    headings.eq(["REASON", "USER", "TIMESTAMP", "NODELIST"])
}

/// The date that `--long` prints first.
fn is_date(line: &str) -> bool {
    chrono::NaiveDateTime::parse_from_str(line.trim(), "%c").is_ok()
}

pub fn matches(line: &str) -> bool {
    // Without its header, the default layout shows by where the time stands.
    let is_padded_row = |row: regex::Captures| row.name("at").is_some_and(|at| at.start() == 31);
    is_header(line) || ROWS[0].is_match(line) || ROWS[1].captures(line).is_some_and(is_padded_row)
}

pub fn parse(line: &str, context: &Context) -> Result<Parsed, String> {
    let Some(row) = ROWS.iter().find_map(|pattern| pattern.captures(line)) else {
        if is_header(line) || is_date(line) {
            return Ok(Parsed::NOTHING);
        }
        return Err("this is no row of sinfo -R: a reason, a user, a time and nodes".to_owned());
    };
    let mut fields = Fields::default();
    fields.set(Field::State, row.name("state").map_or("drained", |state| state.as_str()));
    fields.set(Field::Nodes, &row["nodes"]);
    fields.set(Field::User, &row["user"]);
    fields.set(Field::At, &row["at"]);
    fields.set(Field::Reason, &row["reason"]);
    events::parse(&fields, context)
}
