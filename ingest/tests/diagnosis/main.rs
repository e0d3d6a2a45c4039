//! The engine as its callers see it: logs and facts in, a diagnosis out.

mod cause;
mod explain;
mod hostlists;
mod origin;
mod properties;
mod rules;
mod signature;
mod survival;

use std::sync::LazyLock;

use itertools::Itertools;
use rapsheet_ingest::diagnosis::{Diagnosis, Origin, OriginScope};
use rapsheet_ingest::job::{Facts, JobState};
use rapsheet_ingest::nodes::Aliases;
use rapsheet_ingest::{Catalogue, diagnose, scan};

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(Catalogue::builtin);

/// The logs of one run and what is known beside them.
#[derive(Default)]
struct Input {
    logs: Vec<String>,
    facts: Facts,
    aliases: Aliases,
}

impl<T: AsRef<str>> From<T> for Input {
    fn from(text: T) -> Self {
        Self::default().log(text.as_ref())
    }
}

fn log(text: &str) -> Input {
    text.into()
}

impl Input {
    /// Adds a log. Its first line may follow the opening quote, and indentation is dropped.
    fn log(mut self, text: &str) -> Self {
        self.logs.push(text.trim_start_matches('\n').lines().map(str::trim_start).join("\n"));
        self
    }

    fn state(mut self, state: JobState) -> Self {
        self.facts.state = Some(state);
        self
    }

    fn nodes(mut self, hostlist: &str) -> Self {
        self.facts.allocation = Some(hostlist.parse().unwrap());
        self
    }

    fn tasks(mut self, count: u32) -> Self {
        self.facts.task_count = Some(count);
        self
    }

    /// Diagnoses from evidence that has been stored and read back, as the server does.
    fn diagnose(&self) -> Diagnosis {
        let stored = |text: &String| serde_json::to_string(&scan(&CATALOGUE, text.as_bytes())).unwrap();
        let evidence =
            self.logs.iter().map(|text| serde_json::from_str(&stored(text)).unwrap()).collect_vec();
        let logs = ["a.log", "b.log"].into_iter().zip(&evidence).collect_vec();
        diagnose(&CATALOGUE, &logs, &self.facts, &self.aliases)
    }
}

/// Expects `healthy`, or `LINE DOMAIN SIGNATURE on ORIGIN`. A signature made from the message is `error`,
/// and an origin is `name=alias`, with `?` if it is inferred.
#[track_caller]
fn check(input: impl Into<Input>, expected: &str) {
    let diagnosis = input.into().diagnose();
    assert_eq!(summary(&diagnosis), expected, "{diagnosis:#?}");
}

fn summary(diagnosis: &Diagnosis) -> String {
    let (Some(cause), Some(signature)) = (&diagnosis.cause, &diagnosis.signature) else {
        assert_eq!(*diagnosis, Diagnosis::default());
        return "healthy".into();
    };
    let node = |node: &Origin| {
        format!(
            "{}{}",
            [&node.name].into_iter().chain(&node.aliases).join("="),
            if node.inferred { "?" } else { "" }
        )
    };
    let origin = match diagnosis.origin_scope {
        OriginScope::Unknown => String::new(),
        OriginScope::All => format!(" on all {}", diagnosis.origin.len()),
        OriginScope::Some => format!(" on {}", diagnosis.origin.iter().map(node).sorted().join(" ")),
    };
    let line = cause.line.map_or("state".into(), |line| line.to_string());
    let id = if signature.id.starts_with("error-") { "error" } else { &signature.id };
    format!("{line} {} {id}{origin}", cause.domain)
}

fn progress(lines: usize) -> String {
    (0..lines).map(|step| format!("step {step} residual 1.{step}e-3\n")).collect()
}
