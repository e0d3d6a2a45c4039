//! What a part may suffer from, and what is assumed of faults before any evidence.

use itertools::Itertools;
use smallvec::SmallVec;

use super::parts::{Level, PartKind};
use super::symptoms::{Age, Error, KINDS};
use super::timeline::{Exposure, LAUNCH_STRAIN};
use super::votes::Vote;
use super::{Kind, LAUNCH, Symptom};
use crate::history::hours;

/// How many symptoms it takes to outweigh what is assumed of a fault's kinds of error, and of its errors.
const ASSUMED_KINDS: f64 = 2.0;
const ASSUMED_ERRORS: f64 = 1.5;
/// Each error that is new to an episode makes the next new one likelier by this much, since a message may hold
/// the name of whatever its job missed.
const NOVELTY: f64 = 0.4;
/// A fault's favourite error weighs as much as this many symptoms. Faults also give errors that jobs seldom do,
/// so each error has at least this share of its kind in being one.
const FAVOURITE_WEIGHT: f64 = 3.0;
const RAREST_FAVOURITE: f64 = 0.1;
/// The usual errors that name no node weigh this much in a fault that gives them, and its favourite as much again.
const NAMELESS_WEIGHT: f64 = 25.0;
/// Added to the log odds of the commonest faults: black holes that kill all, and faults that kill less than
/// one job a day. The latter also fit many onsets and strengths, of which a scan counts only the best.
const KILLS_ALL: f64 = 3.5;
const KILLS_SELDOM: f64 = 3.0;
/// Some weak parts also kill this share of launches, when GPUs and links are set up.
const SHAKY_LAUNCHES: f64 = 0.04;
const NEARLY_ALL: f64 = 0.9;
/// The usual rate of an unusual death is the highest of several small counts, so up to this much too high. That
/// guards against a drift over many jobs, and is not needed when one user after another dies on one node.
const CAUTION: f64 = 1.6;
const UNUSUAL: f64 = 4.0;

/// How a fault kills.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    AtLaunch,
    WhileRunning,
    /// While running, and only jobs of several nodes.
    OnLinks,
}

pub const MODES: usize = 3;

impl Mode {
    pub const ALL: [Self; MODES] = [Self::AtLaunch, Self::WhileRunning, Self::OnLinks];

    /// The share of launches that it kills, or its kills in an hour of a job.
    pub fn strengths(self, part: &PartKind) -> &'static [f64] {
        const SHARES: [f64; 4] = [0.97, 0.6, 0.25, 0.08];
        const RATES: [f64; 7] = [6.0, 1.0, 1.0 / 4.0, 1.0 / 12.0, 1.0 / 36.0, 1.0 / 108.0, 1.0 / 324.0];
        match (self, part) {
            (Self::AtLaunch, PartKind::Node(_)) => &SHARES[..3],
            (Self::AtLaunch, _) => &SHARES,
            (_, PartKind::Cluster) => &RATES[..5],
            _ => &RATES,
        }
    }

    /// What its victims are assumed to show, in the order of `Kind`.
    fn kinds(self) -> [f64; KINDS] {
        match self {
            Self::AtLaunch => [0.15, 0.05, 0.1, 0.45, 0.1, 0.15],
            Self::WhileRunning => [0.4, 0.1, 0.05, 0.05, 0.25, 0.15],
            Self::OnLinks => [0.02, 0.85, 0.0, 0.0, 0.03, 0.1],
        }
    }

    pub fn could_kill(self, vote: &Vote) -> bool {
        match self {
            Self::AtLaunch => vote.symptom.age == Age::Launch,
            Self::WhileRunning => true,
            Self::OnLinks => vote.spans_nodes && self.kinds()[vote.symptom.kind as usize] > 0.0,
        }
    }

    /// The share of a part's faults that are of this mode.
    fn share(self, part: &PartKind) -> f64 {
        match (part, self) {
            (PartKind::Place(place), _) if place.level == Level::Switch => [0.05, 0.1, 0.85][self as usize],
            (PartKind::Place(_), _) => [0.1, 0.88, 0.02][self as usize],
            _ => [0.3, 0.55, 0.15][self as usize],
        }
    }

    /// The chance that a fault ends although nobody sees to it.
    pub fn ends_by_itself(self) -> f64 {
        if self == Self::AtLaunch { 0.3 } else { 0.005 }
    }
}

#[derive(Clone, Copy)]
pub struct Fault<'a> {
    pub mode: Mode,
    pub strength: f64,
    /// A vote whose error it tends to give. Without one, its errors are learned from its first victims.
    pub favourite: Option<&'a Vote<'a>>,
    /// It is one node's, and kills all jobs at launch.
    pub is_black_hole: bool,
    /// The share of launches that it kills besides.
    pub at_launch: f64,
}

impl<'a> Fault<'a> {
    pub fn new(part: &PartKind, mode: Mode, strength: f64, favourite: Option<&'a Vote<'a>>) -> Self {
        let is_black_hole =
            matches!(part, PartKind::Node(_)) && mode == Mode::AtLaunch && strength > NEARLY_ALL;
        Self { mode, strength, favourite, is_black_hole, at_launch: 0.0 }
    }

    fn kills_seldom(self) -> bool {
        self.mode != Mode::AtLaunch && self.strength < 1.0 / 24.0
    }

    /// The same fault, were it to strike launches as well. It is tried only on a node, with a favourite error.
    pub fn with_shaky_launches(self, part: &PartKind) -> Option<Self> {
        (matches!(part, PartKind::Node(_)) && self.kills_seldom() && self.favourite.is_some())
            .then_some(Self { at_launch: SHAKY_LAUNCHES, ..self })
    }

    /// The log chance that a fault of this part is of this mode and strength.
    pub fn prior(self, part: &PartKind) -> f64 {
        let commonness = match self.mode {
            Mode::AtLaunch if self.strength > NEARLY_ALL => KILLS_ALL,
            _ if self.kills_seldom() => KILLS_SELDOM,
            _ => 0.0,
        };
        (self.mode.share(part) / self.mode.strengths(part).len() as f64).ln() + commonness
    }

    /// The errors that it is expected to give, and the log chance that a fault is of that sort.
    pub fn errors(self, nameless: &Errors) -> (Errors, f64) {
        let Some(vote) = self.favourite else { return (Errors::default(), 0.0) };
        let of_kind = self.mode.kinds()[vote.symptom.kind as usize];
        let chance = of_kind * vote.chance.error_share.max(RAREST_FAVOURITE);
        // A node that one error does not name gives the others that name none, too.
        let (mut errors, weight, chance) = if self.mode == Mode::WhileRunning && is_nameless(vote.symptom) {
            (nameless.clone(), NAMELESS_WEIGHT, chance.max(nameless.chance(self.mode, vote, 0.0)))
        } else {
            (Errors::default(), FAVOURITE_WEIGHT, chance)
        };
        errors.add(vote.symptom, weight);
        (errors, chance.ln())
    }

    /// `error_chance` is the chance that a victim shows the vote's error, and `chance` that of the vote without a fault.
    pub fn weigh(self, vote: &Vote, error_chance: f64, chance: f64) -> Weight {
        let (kills, spared) = match (self.mode, vote.symptom.age) {
            (Mode::AtLaunch, _) => (self.strength, 1.0 - self.strength),
            (_, Age::Launch) => {
                (1.0 - (-self.strength * hours(LAUNCH + LAUNCH_STRAIN) - self.at_launch).exp(), 1.0)
            }
            _ => (self.strength, 1.0),
        };
        let ratio = kills * error_chance * vote.pointing / chance;
        let (factor, share) = (spared + ratio, ratio / (spared + ratio));
        match self.is_black_hole {
            // A job's own mistake may well show first, so a death says little against it.
            true => {
                Weight { factor: factor.max(0.5), if_new_voice: (ratio / UNUSUAL).clamp(1.0, CAUTION), share }
            }
            false => Weight { factor, if_new_voice: 1.0, share },
        }
    }

    /// Minus the log chance that so much work survives it.
    pub fn risk(self, exposure: &Exposure) -> f64 {
        let hazard = if self.mode == Mode::AtLaunch { -(1.0 - self.strength).ln() } else { self.strength };
        hazard * exposure[self.mode as usize] + self.at_launch * exposure[Mode::AtLaunch as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Weight {
    /// How much likelier a failure is with the fault than without.
    pub factor: f64,
    /// A further factor for the first failure of each voice.
    pub if_new_voice: f64,
    /// The chance that the fault caused it.
    pub share: f64,
}

/// The errors that an episode has shown, from which it expects more of the same.
#[derive(Clone, Default)]
pub struct Errors {
    total: f64,
    kinds: [f64; KINDS],
    /// How many different errors each kind has had.
    variety: [f64; KINDS],
    errors: SmallVec<[(Error, f64); 4]>,
}

impl Errors {
    /// Those of the cluster's running jobs that name no node, in their usual shares.
    pub fn nameless(symptoms: &[Symptom]) -> Self {
        let nameless = symptoms.iter().filter(|it| is_nameless(it) && !it.is_repeat && it.age != Age::Launch);
        let nameless = nameless.sorted_by_key(|symptom| (symptom.kind, symptom.error)).collect_vec();
        let mut errors = Self::default();
        for alike in nameless.chunk_by(|a, b| (a.kind, a.error) == (b.kind, b.error)) {
            errors.add(alike[0], NAMELESS_WEIGHT * alike.len() as f64 / nameless.len() as f64);
        }
        Self { variety: [0.0; KINDS], ..errors }
    }

    /// The chance that a victim shows this vote's error. `own` is the vote's own part in the counts.
    pub fn chance(&self, mode: Mode, vote: &Vote, own: f64) -> f64 {
        let kind = vote.symptom.kind as usize;
        let seen = self.errors.iter().find(|seen| seen.0 == vote.symptom.error).map_or(0.0, |seen| seen.1);
        let [all, of_kind, of_error] =
            [self.total, self.kinds[kind], seen].map(|count| (count - own).max(0.0));
        let variety = (self.variety[kind] - seen.min(1.0) + of_error.min(1.0)).max(0.0);
        let (again, afresh) = (of_error - NOVELTY * of_error.min(1.0), ASSUMED_ERRORS + NOVELTY * variety);
        (of_kind + ASSUMED_KINDS * mode.kinds()[kind]) / (all + ASSUMED_KINDS)
            * (again + afresh * vote.chance.error_share)
            / (of_kind + ASSUMED_ERRORS)
    }

    pub fn add(&mut self, symptom: &Symptom, share: f64) {
        self.total += share;
        self.kinds[symptom.kind as usize] += share;
        self.variety[symptom.kind as usize] +=
            match self.errors.iter_mut().find(|seen| seen.0 == symptom.error) {
                Some((_, seen)) => {
                    *seen += share;
                    seen.min(1.0) - (*seen - share).min(1.0)
                }
                None if share > 0.05 => {
                    self.errors.push((symptom.error, share));
                    share.min(1.0)
                }
                None => 0.0,
            };
    }
}

fn is_nameless(symptom: &Symptom) -> bool {
    !symptom.error.has_origin && matches!(symptom.kind, Kind::Network | Kind::Crash | Kind::Unexplained)
}
