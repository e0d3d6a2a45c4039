//! What may be said outside the centre: rules' titles, error codes, node names, times and counts. No word
//! that a user or staff wrote is copied, so the assessment's own sentences, which quote them, are not used.

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use itertools::Itertools;
use rapsheet_ingest::job::Facts;
use rapsheet_ingest::nodes::Aliases;
use rapsheet_ingest::{Glossary, SafeText, diagnose, scan};

use crate::assessments::{Effect, Finding, Incident, Outcome, Pattern, Place, SignatureName};
use crate::base::text::format::{Time, count, list};
use crate::clusters::Cluster;
use crate::dashboard::Sources;

const TITLES_SHOWN: usize = 2;

pub struct Outside {
    pub glossary: Glossary,
    sources: Sources,
    zone: Tz,
}

impl Outside {
    pub fn new(sources: &Sources, cluster: &Cluster) -> Self {
        Self {
            glossary: Glossary::new(&sources.catalogue),
            sources: sources.clone(),
            zone: cluster.time_zone,
        }
    }

    /// A scheduler's number. Any other id may be a name that someone chose, so the run's number stands in.
    pub fn job_id(id: &str, run_id: i64) -> String {
        let is_number = id.bytes().all(|byte| byte.is_ascii_digit() || b"_+".contains(&byte));
        if is_number { id.into() } else { format!("run-{run_id}") }
    }

    pub fn title(&self, signature: &SignatureName) -> SafeText {
        match &signature.id {
            Some(id) => self.glossary.title(id),
            None => self.fault(None, &signature.title),
        }
    }

    /// A fault that names no signature has the title of the rule that knows its note.
    pub fn fault(&self, signature_id: Option<&str>, note: &str) -> SafeText {
        if signature_id.is_some() {
            return self.glossary.error(signature_id, note);
        }
        let catalogue = &self.sources.catalogue;
        let evidence = scan(catalogue, note.as_bytes());
        let diagnosis = diagnose(catalogue, &[("note", &evidence)], &Facts::default(), &Aliases::default());
        self.glossary.error(diagnosis.signature.as_ref().map(|signature| &*signature.id), note)
    }

    pub fn finding(&self, finding: &Finding) -> String {
        let (first, last) = (self.date(finding.first_seen), self.date(finding.last_seen));
        let when = if first == last { format!("on {first}") } else { format!("from {first} to {last}") };
        let users = match finding.runs.iter().filter_map(|run| run.user.as_ref()).unique().count() {
            0 => String::new(),
            users => format!(", striking {}", count(users, "user")),
        };
        let pattern = match (&finding.place, finding.pattern) {
            (Some(Place { level, label }), _) => {
                format!(" Too many of them are in {level} {label} for chance.")
            }
            (None, Pattern::Streak) => " They failed as they started.".into(),
            (None, Pattern::Rollout) => format!(" They began at one time on {}.", finding.hostlist),
            (None, Pattern::Silent) => {
                format!(" No log names a node, but the jobs have {} in common.", finding.hostlist)
            }
            (None, _) => String::new(),
        };
        let evidence = evidence(finding.job_count, finding.fault_count);
        format!("{evidence} ({}) {when}{users}.{pattern}", self.titles(&finding.signatures))
    }

    pub fn incident(&self, incident: &Incident) -> String {
        let what = match (incident.job_count, incident.user_count) {
            (0, _) => "Faults were reported".into(),
            (jobs, 0) => format!("{} failed", count(jobs, "job")),
            (jobs, users) => format!("{} of {} failed", count(jobs, "job"), count(users, "user")),
        };
        let minutes = count((incident.to - incident.from).num_minutes() + 1, "minute");
        format!(
            "{what} ({}) within {minutes} from {}.",
            self.titles(&incident.signatures),
            self.time(incident.from)
        )
    }

    pub fn outcome(&self, outcome: &Outcome) -> String {
        let event = &outcome.event;
        let action = format!("{} was {} on {}", event.node, event.kind, self.date(event.at));
        let clean = count(outcome.clean_jobs, "clean job");
        let titles = outcome.runs.iter().map(|run| self.glossary.title(&run.signature_id));
        let titles = if outcome.runs.is_empty() { String::new() } else { format!(" ({})", first_of(titles)) };
        let latest = outcome.last_failed.map(|at| format!(", most recently on {}", self.date(at)));
        let latest = latest.unwrap_or_default();
        match outcome.effect {
            Effect::Holding => format!("{action}; {clean} followed, and the failure has not come back."),
            Effect::Untested => format!("{action}; nothing since tells whether that helped."),
            Effect::DidNotStop => format!("{action}, which did not stop the failures{titles}{latest}."),
            Effect::Relapsed => {
                format!("{action} and relapsed after {clean}: it failed again{titles}{latest}.")
            }
        }
    }

    pub fn time(&self, at: DateTime<Utc>) -> String {
        Time::of(at, self.zone).map(|time| time.full()).unwrap_or_default()
    }

    fn date(&self, at: DateTime<Utc>) -> String {
        at.with_timezone(&self.zone).format("%-d %B %Y").to_string()
    }

    fn titles(&self, signatures: &[SignatureName]) -> String {
        first_of(signatures.iter().map(|signature| self.title(signature)))
    }
}

fn evidence(jobs: usize, faults: usize) -> String {
    let parts = [(jobs, "failed job"), (faults, "reported fault")].into_iter().filter(|part| part.0 > 0);
    list(&parts.map(|(amount, noun)| count(amount, noun)).collect_vec())
}

/// The first of these titles, and how many others there are.
fn first_of(titles: impl Iterator<Item = SafeText>) -> String {
    let mut titles = titles.unique();
    let shown = titles.by_ref().take(TITLES_SHOWN).join("; ");
    match titles.count() {
        0 => shown,
        others => format!("{shown}; {}", count(others, "other error")),
    }
}
