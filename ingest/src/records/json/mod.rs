//! JSON: the API's own records, and what `sacct --json` prints.

mod objects;
mod sacct;

use std::borrow::Cow;
use std::io::BufRead;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use self::objects::Objects;
use super::fields::{Field, Fields};
use super::lines::{Line, Lines};
use super::{BadRow, Context, Parsed, Record, Rows, events, jobs, names};

/// How the records are laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// One to a line, so that a broken one spoils no other.
    Lines,
    /// In an array, or each over several lines.
    Loose,
    /// In the `jobs` array of a document.
    Sacct,
}

impl Shape {
    /// The shape of an input that starts with `head`, if its JSON starts on `line`.
    pub fn detect(line: &str, head: &str) -> Option<Self> {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [r"^\s*(?:\{|\[\s*(?:\{|$))", r#""jobs"\s*:\s*\["#, r#"(?i)"(?:job_?id|node)"\s*:"#]
                .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
        });
        let [opening, jobs, id] = &*PATTERNS;
        if !opening.is_match(line) {
            return None;
        }
        let (jobs, id) = (jobs.find(head), id.find(head));
        if jobs.is_some_and(|jobs| id.is_none_or(|id| jobs.start() < id.start())) {
            return Some(Self::Sacct);
        }
        let is_whole = line.trim_start().starts_with('{') && line.trim() != "{";
        id.map(|_| if is_whole { Self::Lines } else { Self::Loose })
    }
}

pub fn rows<'a>(input: impl BufRead + 'a, shape: Shape, context: Rc<Context>) -> Rows<'a> {
    let row = move |line: Result<Line, BadRow>| {
        let line = line?;
        parse(&line.text, &context).map(|parsed| parsed.at(line.number)).map_err(|reason| line.bad(reason))
    };
    match shape {
        Shape::Lines => Box::new(Lines::new(input).filled().map(row)),
        Shape::Loose | Shape::Sacct => Box::new(Objects::new(input, shape == Shape::Sacct).map(row)),
    }
}

fn parse(text: &str, context: &Context) -> Result<Parsed, String> {
    let text = text.trim_end().trim_end_matches(',');
    let object: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
        // Its place within the record would be taken for one in the file.
        let message = error.to_string();
        format!("this is no JSON object: {}", message.split(" at line ").next().unwrap_or_default())
    })?;
    if object.get("time").is_some_and(Value::is_object) {
        return sacct::parse(&Value::Object(object), context);
    }
    let fields = fields(&object)?;
    if fields.has(Field::JobId) || fields.has(Field::RawJobId) {
        let mut parsed = jobs::parse(&fields, context)?;
        if let Record::Job(job) = &mut parsed.record {
            for step in array(object.get("steps")) {
                let id = step.get("id").and_then(scalar).ok_or("steps: a step has no id")?;
                let fields = step.as_object().map(self::fields).transpose()?.unwrap_or_default();
                jobs::add_step(job, jobs::step(&id, &fields)?);
            }
        }
        Ok(parsed)
    } else if fields.has(Field::Kind) {
        events::parse(&fields, context)
    } else if object.contains_key("node") {
        names::parse(&fields, array(object.get("aliases")).filter_map(Value::as_str))
    } else {
        Err("the record has neither a job_id nor a node".to_owned())
    }
}

fn fields(object: &Map<String, Value>) -> Result<Fields<'_>, String> {
    let mut fields = Fields::default();
    for (name, value) in object {
        let Some((field, rank)) = Field::named(&super::fields::key(name)) else { continue };
        let text = match (scalar(value), value) {
            (Some(text), _) => text,
            (_, Value::Null) => continue,
            (_, Value::Array(names)) if field == Field::Nodes && names.iter().all(Value::is_string) => {
                names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",").into()
            }
            _ => return Err(format!("{name}: this must be text or a number")),
        };
        fields.offer((field, rank), text);
    }
    Ok(fields)
}

fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        // As an id, 7.0 would be a step.
        Value::Number(number) if number.is_f64() => Some(number.as_f64()?.to_string().into()),
        Value::Number(number) => Some(number.to_string().into()),
        Value::Bool(truth) => Some(truth.to_string().into()),
        _ => None,
    }
}

/// The items of an array, or a lone value as the only one.
fn array(value: Option<&Value>) -> impl Iterator<Item = &Value> {
    let items = match value {
        Some(Value::Array(items)) => items.as_slice(),
        None | Some(Value::Null) => &[],
        Some(value) => std::slice::from_ref(value),
    };
    items.iter()
}
