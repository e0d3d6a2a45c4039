//! One job of `sacct --json`. From Slurm 23.02 on, numbers are more and more often wrapped as
//! `{"set": true, "number": 1}`, states become lists, and a step's id becomes text.

use std::borrow::Cow;

use itertools::Itertools;
use serde_json::Value;

use super::{array, scalar};
use crate::job::JobState;
use crate::records::fields::{Field, Fields};
use crate::records::values::{self, SLURM_NO_VALUE};
use crate::records::{Context, Parsed, Record, jobs};

pub fn parse(job: &Value, context: &Context) -> Result<Parsed, String> {
    let mut fields = fields(
        job,
        &[
            (Field::Cluster, "/cluster"),
            (Field::JobId, "/job_id"),
            (Field::User, "/user"),
            (Field::User, "/association/user"),
            (Field::Name, "/name"),
            (Field::Partition, "/partition"),
            (Field::Account, "/account"),
            (Field::Account, "/association/account"),
            (Field::Nodes, "/nodes"),
            (Field::NodeCount, "/allocation_nodes"),
            (Field::StartedAt, "/time/start"),
            (Field::EndedAt, "/time/end"),
            (Field::FailedNode, "/failed_node"),
            (Field::CancelledBy, "/kill_request_user"),
        ],
        &job["state"]["current"],
    );
    fields.set(Field::Tres, array(job.pointer("/tres/allocated")).filter_map(resource).join(","));
    for (group, mark, index) in [("array", '_', "task_id"), ("het", '+', "job_offset")] {
        let parent = number(&job[group]["job_id"]).filter(|&parent| parent > 0);
        if let (Some(parent), Some(index)) = (parent, number(&job[group][index])) {
            fields.set(Field::JobAlias, format!("{parent}{mark}{index}"));
        }
    }
    let mut parsed = jobs::parse(&fields, context)?;
    if let Record::Job(record) = &mut parsed.record {
        for step in array(job.get("steps")) {
            let paths = [(Field::Nodes, "/nodes/range"), (Field::TaskCount, "/tasks/count")];
            let id = step_id(&step["step"]["id"]).ok_or("steps: a step has no id")?;
            jobs::add_step(record, jobs::step(&id, &self::fields(step, &paths, &step["state"]))?);
        }
    }
    Ok(parsed)
}

fn fields<'a>(object: &'a Value, paths: &[(Field, &str)], state: &'a Value) -> Fields<'a> {
    let mut fields = Fields::default();
    for &(field, path) in paths {
        if let Some(text) = object.pointer(path).and_then(text) {
            fields.offer((field, 0), text);
        }
    }
    // Flags follow the base state. Where that is PENDING or RUNNING, a flag may say how the run ended.
    let words = || array(Some(state)).filter_map(Value::as_str);
    let has_ended = |word: &&str| word.parse().is_ok_and(JobState::has_ended);
    fields.set(Field::State, words().find(has_ended).or(words().next()).unwrap_or_default());

    let exit = &object["exit_code"];
    let signal = number(&exit["signal"]["id"]).or(number(&exit["signal"]["signal_id"]));
    match (number(&exit["return_code"]), signal.filter(|signal| (1..128).contains(signal))) {
        (_, Some(signal)) => fields.set(Field::ExitCode, format!("0:{signal}")),
        (Some(code), None) if code >= 0 => fields.set(Field::ExitCode, code.to_string()),
        _ => {}
    }
    fields
}

/// As `sacct` prints it in a table: `cpu=8` or `gres/gpu=4`.
fn resource(tres: &Value) -> Option<String> {
    let (kind, count) = (tres["type"].as_str()?, number(&tres["count"])?);
    Some(match tres["name"].as_str().unwrap_or_default() {
        "" => format!("{kind}={count}"),
        name => format!("{kind}/{name}={count}"),
    })
}

fn number(value: &Value) -> Option<i64> {
    let number = match value.get("number") {
        Some(_) if value["set"] == false || value["infinite"] == true => None,
        Some(number) => scalar(number),
        None => scalar(value),
    };
    values::whole(&number?).ok().filter(|&number| number < SLURM_NO_VALUE)
}

fn text(value: &Value) -> Option<Cow<'_, str>> {
    if value.is_object() { number(value).map(|number| number.to_string().into()) } else { scalar(value) }
}

/// The part after the dot, from `0`, `"batch"`, `"38.batch"` or `{"step_id": "batch"}`.
fn step_id(id: &Value) -> Option<String> {
    let text = scalar(id.get("step_id").unwrap_or(id))?;
    Some(text.split_once('.').map_or(&*text, |(_, step)| step).to_owned())
}
