//! The failures and faults that a broken part could have caused.

use rapsheet_ingest::blame::CausedBy;
use rapsheet_ingest::diagnosis::Domain;
use rapsheet_ingest::job::EventKind;
use rustc_hash::FxHashMap;

use super::PartKind;
use super::voices::{Bursts, Voices};
use crate::history::{DAY, HOUR, MINUTE, Run, Time};
use crate::observation::Observation;
use crate::scope::Scope;

/// A job that dies within this time died at launch.
pub const LAUNCH: Time = 5 * MINUTE;

/// Errors that one fault tends to give in place of each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Hardware,
    Network,
    Storage,
    /// Something is missing or full.
    Environment,
    Crash,
    /// Only an exit code or a kill is known.
    Unexplained,
}

pub const KINDS: usize = 6;

/// Jobs fail far more often when young, so each age has its own rates: by the launch, and then by the hour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Age {
    Launch,
    FirstHour,
    Later,
}

pub const AGES: usize = 3;

/// What makes two symptoms the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Error {
    pub signature: usize,
    /// Where that is all there is.
    pub exit_code: Option<i32>,
    pub has_origin: bool,
}

#[derive(Debug, Clone)]
pub struct Symptom {
    pub observation: usize,
    /// Later observations of the same event, such as the other jobs that one crash killed.
    pub echoes: Vec<usize>,
    pub kind: Kind,
    pub error: Error,
    /// Its place among the scope's runs, if the work of its nodes can be compared with that of others.
    pub run: Option<usize>,
    pub age: Age,
    /// The launch, for a death at launch, and else the death.
    pub at: Time,
    /// Its owner has just met the same on the same node.
    pub is_repeat: bool,
    /// The same, on any node.
    pub is_repeat_anywhere: bool,
}

impl Symptom {
    pub fn is_at_launch(&self) -> bool {
        self.age == Age::Launch
    }

    pub fn observations(&self) -> impl Iterator<Item = usize> {
        [self.observation].into_iter().chain(self.echoes.iter().copied())
    }
}

impl Kind {
    pub fn of(observation: &Observation) -> Option<Self> {
        Some(match (observation.domain, observation.caused_by) {
            _ if observation.may_be_hang() => Self::Network,
            (Domain::Cancelled, _) | (_, CausedBy::Job) => return None,
            (Domain::Node, _) => Self::Hardware,
            (Domain::Network, _) => Self::Network,
            (Domain::Storage, CausedBy::Machine) => Self::Storage,
            (Domain::Storage | Domain::Setup | Domain::Limit, _) => Self::Environment,
            (Domain::Application, _) => Self::Crash,
            (Domain::Unknown, _) => Self::Unexplained,
        })
    }
}

impl Age {
    pub fn at_end(run: &Run) -> Self {
        match run.times.duration() {
            seconds if seconds <= LAUNCH => Self::Launch,
            seconds if seconds <= HOUR => Self::FirstHour,
            _ => Self::Later,
        }
    }
}

pub fn all(scope: &Scope, voices: &Voices) -> Vec<Symptom> {
    let mut symptoms = Vec::<Symptom>::new();
    let mut echoes = Echoes::new(scope);
    for (index, observation) in scope.observations.iter().enumerate() {
        let Some(kind) = Kind::of(observation) else { continue };
        if let Some(first) = echoes.first_report(observation, symptoms.len()) {
            symptoms[first].echoes.push(index);
            continue;
        }
        let failed = observation.failed_run();
        let placed = failed.filter(|failed| scope.sees_fleet && !failed.run.nodes.is_empty());
        let age = placed.map_or(Age::Later, |failed| Age::at_end(failed.run));
        symptoms.push(Symptom {
            observation: index,
            echoes: Vec::new(),
            kind,
            error: Error {
                signature: observation.signature,
                exit_code: failed.and_then(|failed| failed.failure.exit_code),
                has_origin: !observation.origin.is_empty(),
            },
            run: placed.map(|failed| failed.index),
            age,
            at: if age == Age::Launch { observation.began() } else { observation.at },
            is_repeat: false,
            is_repeat_anywhere: false,
        });
    }
    symptoms.sort_by_key(|symptom| symptom.at);
    let (mut bursts, mut anywhere) = (Bursts::default(), Bursts::on(&PartKind::Cluster));
    for symptom in &mut symptoms {
        let observation = &scope.observations[symptom.observation];
        let node = observation.touches().iter().next();
        symptom.is_repeat = bursts.repeated(voices, observation, symptom.kind, node, 0).is_some();
        symptom.is_repeat_anywhere = anywhere.repeated(voices, observation, symptom.kind, None, 0).is_some();
    }
    symptoms
}

/// Recognises a hardware error that has been seen already.
struct Echoes<'a> {
    scope: &'a Scope<'a>,
    /// For each node, the symptom of its last error and when that was last seen.
    last: FxHashMap<usize, (usize, Time)>,
    /// For each node, when it went out of service or came back.
    moves: FxHashMap<usize, Vec<(Time, EventKind)>>,
}

impl<'a> Echoes<'a> {
    fn new(scope: &'a Scope<'a>) -> Self {
        let mut moves = FxHashMap::<_, Vec<_>>::default();
        for event in
            scope.events.iter().filter(|event| !matches!(event.kind, EventKind::Fault | EventKind::Note))
        {
            moves.entry(event.node).or_default().push((event.at, event.kind));
        }
        Self { scope, last: FxHashMap::default(), moves }
    }

    /// The symptom that this observation echoes. If there is none, it becomes the symptom `next`.
    fn first_report(&mut self, observation: &Observation, next: usize) -> Option<usize> {
        if !observation.is_hardware() || !observation.is_dated() {
            return None;
        }
        let mut firsts = observation.origin.iter().map(|node| self.echoed_on(node, observation));
        let first = firsts.next().flatten();
        let first = if firsts.all(|other| other.is_some()) { first } else { None };
        self.last
            .extend(observation.origin.iter().map(|node| (node, (first.unwrap_or(next), observation.at))));
        first
    }

    fn echoed_on(&self, node: usize, observation: &Observation) -> Option<usize> {
        let &(symptom, seen) = self.last.get(&node)?;
        let moves = self.moves.get(&node).map_or(&[][..], Vec::as_slice);
        let last_move = moves[..moves.partition_point(|&(at, _)| at < observation.at)].last();
        let is_echo = match (observation.failed_run(), last_move) {
            (Some(failed), _) => {
                let is_new_job = self.scope.sees_fleet || failed.run.times.seconds.is_some();
                observation.at <= seen + HOUR && !(is_new_job && observation.began() > seen)
            }
            // Health checks report a fault again and again, until the node is seen to.
            (None, Some(&(drained, EventKind::Drained))) if drained <= seen + DAY => true,
            (None, Some(&(back, _))) if back > seen => false,
            (None, _) => observation.at <= seen + DAY / 2,
        };
        is_echo.then_some(symptom)
    }
}
