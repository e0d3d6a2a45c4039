//! Tells a spreadsheet's row of totals from a record.

use super::Header;
use crate::job::JobId;
use crate::records::fields::{Field, Fields, key};
use crate::records::{Record, Row, values};

const REFUSAL: &str = "the row seems to be one of totals: delete it";

fn is_label(text: &str) -> bool {
    ["total", "totals", "grandtotal", "subtotal", "sum", "average", "count"].contains(&key(text).as_str())
}

/// Refuses a row that has "Total" where its job or its node should be.
pub fn refuse_label(fields: &Fields, keys: &[Field]) -> Result<(), String> {
    if keys.iter().filter_map(|&key| fields.get(key)).any(is_label) {
        return Err(REFUSAL.to_owned());
    }
    Ok(())
}

/// Refuses a row whose id is a word, in any language, below numbered jobs. Refuses too one that holds
/// nothing but a label and numbers, since the sum of the ids would pass for an id.
pub fn refuse_sums(fields: &Fields, header: &Header, id: &JobId, above: Option<&Row>) -> Result<(), String> {
    use Field::{EndedAt, Name, Nodes, StartedAt, State, User};
    let is_word = id.job().chars().all(char::is_alphabetic);
    let is_numbered = |id: &JobId| id.job().starts_with(|c: char| c.is_ascii_digit());
    let is_below_numbers =
        above.is_some_and(|row| matches!(&row.record, Record::Job(job) if is_numbered(&job.job_id)));
    let is_sum = |text: &str| is_label(text) || values::whole::<i64>(text).is_ok();
    let facts = [State, StartedAt, EndedAt, Nodes, User, Name];
    let tells_of_job = facts.iter().any(|&fact| match fields.get(fact) {
        Some(text) if fact == Nodes => !is_sum(text),
        Some(text) => !is_label(text),
        None => false,
    });
    let could_tell = header.has_any(&[State, StartedAt, EndedAt, User, Name]);
    if is_word && is_below_numbers && !fields.has(State) || could_tell && !tells_of_job {
        return Err(REFUSAL.to_owned());
    }
    Ok(())
}
