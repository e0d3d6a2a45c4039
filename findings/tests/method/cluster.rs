//! A small cluster whose history a test dictates. Times are hours from 1 March 2025.

use std::ops::Range;

use itertools::Itertools;
use rapsheet_findings::history::{
    Change, Event, Failure, History, Node, Run, RunOutcome, Switch, Time, Times, Window, Work,
};
use rapsheet_findings::{Assessment, Finding, NodeSet, Standing, assess};
use rapsheet_ingest::blame::{Blame, CausedBy};
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;
use rapsheet_ingest::nodes::{Hostlist, Location, NodeName};

pub const DAY: f64 = 24.0;

fn time(hours: f64) -> Time {
    1_740_787_200 + (hours * 3600.0) as Time
}

/// A job's diagnosis.
#[derive(Clone)]
pub struct Error {
    pub title: String,
    pub domain: Domain,
    pub caused_by: CausedBy,
    pub origin: Vec<String>,
}

impl Error {
    pub fn new(title: &str, domain: Domain, origin: &[&str]) -> Self {
        Self {
            title: title.into(),
            domain,
            caused_by: CausedBy::usual(domain),
            origin: origin.iter().map(|&node| node.into()).collect(),
        }
    }
}

pub fn ecc(node: &str) -> Error {
    Error::new("ECC error", Domain::Node, &[node])
}

pub fn segfault(node: &str) -> Error {
    Error::new("Segmentation fault", Domain::Application, &[node])
}

pub fn missing(what: &str) -> Error {
    Error::new(&format!("No {what}"), Domain::Setup, &[])
}

pub fn silent() -> Error {
    Error::new("Failed without a message", Domain::Unknown, &[])
}

pub fn typo() -> Error {
    Error { caused_by: CausedBy::Job, ..Error::new("Syntax error", Domain::Setup, &[]) }
}

/// A crash that names no node.
pub fn illegal_access() -> Error {
    Error::new("Illegal memory access", Domain::Application, &[])
}

#[derive(Clone)]
pub struct Job {
    pub nodes: Vec<String>,
    pub user: Option<usize>,
    pub code: usize,
    pub partition: usize,
    pub start: f64,
    pub hours: f64,
    pub error: Option<Error>,
}

impl Job {
    /// It passes after two hours, and runs its user's own code.
    pub fn on(node: &str, user: usize, start: f64) -> Self {
        Self {
            nodes: vec![node.into()],
            user: Some(user),
            code: user,
            partition: 0,
            start,
            hours: 2.0,
            error: None,
        }
    }

    /// A log with no allocation and no start.
    pub fn pasted(error: Error, user: usize, at: f64) -> Self {
        Self::on("", user, at).across(&[""; 0]).failing(error)
    }

    pub fn across(self, nodes: &[impl AsRef<str>]) -> Self {
        Self { nodes: nodes.iter().map(|node| node.as_ref().into()).collect(), ..self }
    }

    pub fn failing(self, error: Error) -> Self {
        Self { error: Some(error), ..self }
    }

    pub fn lasting(self, hours: f64) -> Self {
        Self { hours, ..self }
    }

    /// It fails within seconds.
    pub fn dying(self, error: Error) -> Self {
        self.lasting(0.001).failing(error)
    }

    pub fn uses(&self, node: &str) -> bool {
        self.nodes.iter().any(|own| own == node)
    }
}

/// Fails every `nth` of the jobs that use `node`.
pub fn strike(mut jobs: Vec<Job>, node: &str, nth: usize, error: Error) -> Vec<Job> {
    jobs.iter_mut().filter(|job| job.uses(node)).step_by(nth).for_each(|job| job.error = Some(error.clone()));
    jobs
}

#[derive(Default)]
pub struct Cluster {
    /// Those that `routine` uses. Jobs and events may name others.
    pub nodes: Vec<String>,
    jobs: Vec<Job>,
    events: Vec<(String, EventKind, f64)>,
    pub switches: Vec<Vec<String>>,
    /// Each with its time and its nodes.
    pub changes: Vec<(f64, Vec<String>)>,
    pub configured_size: Option<u32>,
}

impl Cluster {
    /// Its nodes are n00, n01 and so on.
    pub fn of(size: usize) -> Self {
        Self::named((0..size).map(|node| format!("n{node:02}")).collect())
    }

    pub fn named(nodes: Vec<String>) -> Self {
        Self { nodes, ..Self::default() }
    }

    /// Twice a day, a dozen users share out the machine in passing jobs of `width` nodes.
    pub fn routine(&self, days: Range<u32>, width: usize) -> Vec<Job> {
        let mut random = fastrand::Rng::with_seed(days.start.into());
        let mut nodes = self.nodes.clone();
        let mut jobs = Vec::new();
        for shift in days.start * 2..days.end * 2 {
            random.shuffle(&mut nodes);
            jobs.extend(nodes.chunks(width).map(|nodes| {
                let job = Job::on("", random.usize(..12), f64::from(shift) * 12.0 + random.f64() * 4.0);
                job.across(nodes).lasting(6.0)
            }));
        }
        jobs
    }

    pub fn run(&mut self, jobs: impl IntoIterator<Item = Job>) {
        self.jobs.extend(jobs);
    }

    pub fn record(&mut self, node: &str, kind: EventKind, at: f64) {
        self.events.push((node.into(), kind, at));
    }

    /// Assesses the 60 days up to the newest job or fault.
    pub fn assess(&self) -> Assessment {
        let history = self.history();
        let faults = history.events.iter().filter(|event| event.kind == EventKind::Fault);
        let to =
            history.runs.iter().map(|run| run.times.ended).chain(faults.map(|fault| fault.at)).max().unwrap();
        assess(&history, Window { to, days: 60, events_to: Time::MAX })
    }

    /// Checks the findings, each given as in "offender n03" and strongest first.
    #[track_caller]
    pub fn check(&self, verdicts: &[&str]) -> Assessment {
        let assessment = self.assess();
        assert_eq!(self.verdicts(&assessment.findings), verdicts);
        assessment
    }

    pub fn verdicts(&self, findings: &[Finding]) -> Vec<String> {
        let names = self.names();
        let hostlist = |finding: &Finding| Hostlist::fold(finding.nodes.iter().map(|&node| &names[node]));
        findings.iter().map(|finding| format!("{} {}", finding.verdict, hostlist(finding))).collect()
    }

    /// The blame of each failed job that `which` picks, in the order in which they were added.
    pub fn blames(&self, which: impl Fn(&Job) -> bool) -> Vec<Blame> {
        let revised = self.assess().blames;
        let blame = |(job, id): (&Job, i64)| {
            let of_log = job.error.as_ref().map(|error| Blame::of_log(error.domain, error.caused_by))?;
            Some(revised.iter().find(|revised| revised.run == id).map_or(of_log, |revised| revised.blame))
        };
        self.jobs.iter().zip(1..).filter(|(job, _)| which(job)).filter_map(blame).collect()
    }

    pub fn standing(&self, node: &str) -> Standing {
        self.assess().standings.swap_remove(self.names().iter().position(|it| it.as_str() == node).unwrap())
    }

    fn allocated(&self) -> impl Iterator<Item = &String> {
        self.jobs.iter().flat_map(|job| &job.nodes)
    }

    fn errors(&self) -> impl Iterator<Item = &Error> {
        self.jobs.iter().flat_map(|job| &job.error)
    }

    fn names(&self) -> Vec<NodeName> {
        let in_logs = self.errors().flat_map(|error| &error.origin);
        let names = self.allocated().chain(in_logs).chain(self.events.iter().map(|(node, ..)| node));
        names.unique().map(|name| name.parse().unwrap()).sorted_by(NodeName::natural_cmp).collect()
    }

    fn history(&self) -> History {
        let names = self.names();
        let index = |name: &String| names.iter().position(|it| it.as_str() == name).unwrap();
        let set = |nodes: &[String]| nodes.iter().map(index).collect::<NodeSet>();
        let titles = self.errors().map(|error| error.title.clone());
        let signatures = ["reported fault".to_owned()].into_iter().chain(titles).unique().collect_vec();
        let work = |job: &Job| Work {
            user: job.user,
            code: Some(job.code),
            partition: Some(job.partition),
            size: (!job.nodes.is_empty()).then_some(job.nodes.len()),
            ..Work::default()
        };
        let works = self.jobs.iter().map(work).unique().collect_vec();
        let runs = self.jobs.iter().zip(1..).map(|(job, run_id)| Run {
            work: works.iter().position(|it| *it == work(job)).unwrap(),
            nodes: set(&job.nodes),
            times: Times::of_one(
                (!job.nodes.is_empty()).then(|| time(job.start)),
                time(job.start + job.hours),
            ),
            outcome: if job.error.is_some() { RunOutcome::Failed } else { RunOutcome::Passed },
            failure: job.error.as_ref().map(|error| {
                Box::new(Failure {
                    run_id,
                    signature: signatures.iter().position(|title| *title == error.title).unwrap(),
                    domain: error.domain,
                    caused_by: error.caused_by,
                    origin: set(&error.origin),
                    head: job.nodes.first().map(index),
                    ..Failure::default()
                })
            }),
        });
        let switch = |(number, nodes): (usize, &Vec<String>)| Switch {
            name: format!("leaf{number}"),
            nodes: set(nodes),
        };
        let change = |(at, nodes): &(f64, Vec<String>)| Change {
            at: time(*at),
            note: "New image".into(),
            nodes: Some(set(nodes)),
        };
        let events = self.events.iter().zip(1..).map(|((node, kind, at), id)| Event {
            id,
            node: index(node),
            kind: *kind,
            at: time(*at),
            signature: (*kind == EventKind::Fault).then_some(0),
            component: None,
            unproven: false,
        });
        let schemes = names.iter().map(NodeName::scheme).unique().collect_vec();
        let nodes = names.iter().map(|name| Node {
            name: name.clone(),
            location: Location::of(name).unwrap_or_default(),
            family: schemes.iter().position(|scheme| *scheme == name.scheme()).unwrap(),
        });
        History {
            nodes: nodes.collect(),
            unconfirmed_nodes: names.len() - self.allocated().unique().count(),
            configured_size: self.configured_size,
            switches: self.switches.iter().enumerate().map(switch).collect(),
            changes: self.changes.iter().map(change).collect(),
            runs: runs.collect(),
            works,
            events: events.collect(),
            users: (0..200).map(|user| format!("u{user}")).collect(),
            codes: (0..200).map(|code| format!("code_{}", "x".repeat(code))).collect(),
            signatures,
            ..History::default()
        }
    }
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}
