//! Walks along one part's history with a running score, and cuts out the episodes that best explain it.

use std::ops::Range;

use itertools::{Itertools, chain, iproduct};

use super::fault::{Errors, Fault, Mode, Weight};
use super::parts::{Part, PartKind};
use super::timeline::Timeline;
use super::voices::Voice;
use super::votes::Vote;
use super::{Episode, Evidence};
use crate::Component;
use crate::history::{Time, hours};

/// What a voice has said counts less and less against its cap, over about this many hours.
const VOICE_MEMORY: f64 = 48.0;
/// The chance that a repair does not cure the fault that it was for.
const FAILED_REPAIRS: f64 = 0.2;
/// With these log odds before a repair, the fault was there.
const WAS_THERE: f64 = -3.0;
/// An error with this many votes, of more than one voice, may be a fault's favourite.
const FEWEST_FOR_FAVOURITE: usize = 3;

pub struct Scan<'a> {
    pub evidence: &'a Evidence<'a>,
    pub index: usize,
    pub part: &'a Part,
    pub timeline: &'a Timeline,
    pub votes: Vec<Vote<'a>>,
    pub repairs: &'a [Time],
    pub nameless: &'a Errors,
    /// The log chance that this part has a fault at some time in the window.
    pub prior: f64,
}

/// An episode in the making.
#[derive(Clone, Default)]
pub struct Attempt {
    /// The votes up to the best end so far, and the score if it ends there.
    pub votes: Range<usize>,
    pub best: f64,
    score: f64,
    /// What each vote has added.
    pub gains: Vec<f64>,
    pub errors: Errors,
    /// What each has added, and when it last did.
    voices: Vec<(Voice, f64, Time)>,
    pub is_relapse: bool,
}

/// An attempt that scored well enough, with the places of its first and last symptoms.
struct Found<'a> {
    first: usize,
    last: usize,
    fault: Fault<'a>,
    attempt: Attempt,
}

impl<'a> Scan<'a> {
    pub fn reaches(&self, least: f64) -> bool {
        !self.find(least).is_empty()
    }

    /// The episodes apart in time that together score best, of those with at least this score.
    pub fn episodes(&self, least: f64) -> Vec<Episode> {
        let found = self.find(least).into_iter().sorted_by_key(|found| found.last).collect_vec();
        // Weighted interval scheduling: `best[n]` is the best total of the first n, and its last episode.
        let before = |nth: usize| found.partition_point(|other| other.last < found[nth].first);
        let mut best = vec![(f64::MIN, None)];
        for nth in 0..found.len() {
            let with = best[before(nth)].0.max(0.0) + found[nth].attempt.best;
            best.push(if with > best[nth].0 { (with, Some(nth)) } else { best[nth] });
        }
        let chosen = std::iter::successors(best[found.len()].1, |&nth| best[before(nth)].1);
        chosen.map(|nth| self.episode(found[nth].fault, &found[nth].attempt)).collect()
    }

    pub fn votes_for(&self, mode: Mode) -> Vec<&Vote<'a>> {
        self.votes.iter().filter(|vote| vote.repeats.is_none() && mode.could_kill(vote)).collect()
    }

    fn find(&self, least: f64) -> Vec<Found<'_>> {
        let mut found = Vec::new();
        for mode in Mode::ALL {
            let votes = self.votes_for(mode);
            if votes.len() < 2 {
                continue;
            }
            let favourites = [None].into_iter().chain(self.favourites(mode, &votes).map(Some));
            let faults = iproduct!(favourites, mode.strengths(&self.part.kind));
            let faults =
                faults.map(|(favourite, &strength)| Fault::new(&self.part.kind, mode, strength, favourite));
            for fault in faults.flat_map(|it| chain!([it], it.with_shaky_launches(&self.part.kind))) {
                found.extend(self.attempts(fault, &votes, least).into_iter().map(|attempt| {
                    let [first, last] =
                        [attempt.votes.start, attempt.votes.end - 1].map(|nth| votes[nth].position);
                    Found { first, last, fault, attempt }
                }));
            }
        }
        found
    }

    /// A vote for each of the errors that are most in excess here.
    fn favourites<'v>(
        &self,
        mode: Mode,
        votes: &[&'v Vote<'a>],
    ) -> impl Iterator<Item = &'v Vote<'a>> + use<'v, 'a> {
        let sorted = votes.iter().copied().sorted_by_key(|vote| vote.symptom.error).collect_vec();
        let alike = sorted.chunk_by(|a, b| a.symptom.error == b.symptom.error).filter(|alike| {
            alike.len() >= FEWEST_FOR_FAVOURITE && !alike.iter().map(|vote| vote.voice).all_equal()
        });
        let excesses = alike.map(|alike| {
            let strength = alike.len() as f64 / (self.timeline.total[mode as usize] + alike.len() as f64);
            let fault = Fault::new(&self.part.kind, mode, strength, None);
            let gains = alike.iter().map(|vote| fault.weigh(vote, 1.0, vote.chance.so_far).factor.ln() - 1.0);
            (gains.sum::<f64>(), alike[0])
        });
        let in_excess = excesses.filter(|excess| excess.0 > 0.0).sorted_by(|a, b| b.0.total_cmp(&a.0));
        in_excess.take(2).map(|(_, vote)| vote)
    }

    /// At each vote the episode goes on, or it has ended and a new one begins, whichever scores better.
    fn attempts(&self, fault: Fault, votes: &[&Vote], least: f64) -> Vec<Attempt> {
        let (mode, timeline) = (fault.mode as usize, self.timeline);
        let (this_fault, (first_errors, these_errors)) =
            (fault.prior(&self.part.kind), fault.errors(self.nameless));
        let anywhen = -(fault.strength * timeline.total[mode]).ln_1p();
        let ends = if self.part.kind == PartKind::Cluster { 1.0 } else { fault.mode.ends_by_itself() };
        let mut done = Vec::new();
        let mut close = |attempt: &Attempt| {
            if attempt.best >= least && attempt.votes.len() + usize::from(attempt.is_relapse) >= 2 {
                done.push(attempt.clone());
            }
        };
        let mut open = Attempt { best: f64::MIN, score: f64::MIN, ..Attempt::default() };
        let (mut last_time, mut last_risk) = (Time::MIN, 0.0);
        for (nth, vote) in votes.iter().enumerate() {
            let risk = fault.risk(&timeline.before[vote.position]);
            let score_before = open.score;
            open.score -= (risk - last_risk).max(0.0);
            if self.repairs.iter().any(|&repair| last_time <= repair && repair < vote.symptom.at) {
                close(&open);
                let survived = open.score - score_before;
                let score = score_before.min(this_fault.min(0.0)) + FAILED_REPAIRS.ln() + survived;
                let may_be_same = !self.names_other_component(vote, &votes[open.votes.start..nth]);
                open.restart(nth, if may_be_same { score } else { f64::MIN }, open.errors.clone());
                open.is_relapse = may_be_same && score_before > WAS_THERE;
            }
            (last_time, last_risk) = (vote.symptom.at, risk);

            let onset = self.prior + this_fault + these_errors + self.onset(fault, vote, anywhen);
            let weigh =
                |errors: &Errors| fault.weigh(vote, errors.chance(fault.mode, vote, 0.0), vote.chance.so_far);
            let (mut weight, afresh) = (weigh(&open.errors), weigh(&first_errors));
            if open.best.max(0.0) + onset + (afresh.factor / weight.factor).ln() > open.score {
                close(&open);
                open.restart(nth, onset, first_errors.clone());
                weight = afresh;
            }
            open.add(vote, weight);
            // Ending costs something, so only a score that beats the best need be looked at.
            if open.score > open.best {
                let survived = (risk - fault.risk(&timeline.total)).exp();
                let if_last = open.score + (ends + (1.0 - ends) * survived).ln();
                if if_last > open.best {
                    (open.best, open.votes.end) = (if_last, nth + 1);
                }
            }
        }
        close(&open);
        done
    }

    fn names_other_component(&self, vote: &Vote, earlier: &[&Vote]) -> bool {
        let titles = &self.evidence.scope.history.signatures;
        let earlier = earlier.iter().map(|vote| vote.symptom.error.signature).unique();
        let named = |signature: usize| Component::named_in(&titles[signature]);
        Component::differ(earlier.filter_map(named), named(vote.symptom.error.signature))
    }

    /// The log chance that a fault sets in just before this vote.
    fn onset(&self, fault: Fault, vote: &Vote, anywhen: f64) -> f64 {
        let anywhen = anywhen - fault.risk(&self.timeline.lead_in[vote.position]);
        let PartKind::Change(change) = self.part.kind else { return anywhen };
        let changed_at = self.evidence.scope.history.changes[change].at;
        if vote.symptom.at < changed_at {
            return f64::MIN / 2.0;
        }
        let first_after =
            self.part.symptoms.partition_point(|&s| self.evidence.symptoms[s as usize].at < changed_at);
        let [then, now] = [first_after, vote.position].map(|nth| fault.risk(&self.timeline.before[nth]));
        anywhen.max(then - now)
    }
}

impl Attempt {
    fn restart(&mut self, nth: usize, score: f64, errors: Errors) {
        (self.votes, self.best, self.score) = (nth..nth, f64::MIN, score);
        (self.errors, self.is_relapse) = (errors, false);
        self.gains.clear();
        self.voices.clear();
    }

    fn add(&mut self, vote: &Vote, weight: Weight) {
        let mut gain = vote.weight * weight.factor.ln();
        if let Some(cap) = vote.cap
            && gain > 0.05
        {
            let at = self.voices.iter().position(|said| said.0 == vote.voice).unwrap_or_else(|| {
                gain += weight.if_new_voice.ln();
                self.voices.push((vote.voice, 0.0, vote.symptom.at));
                self.voices.len() - 1
            });
            let (_, said, then) = self.voices[at];
            let said = said * (-hours(vote.symptom.at - then) / VOICE_MEMORY).exp();
            self.voices[at] = (vote.voice, said + gain, vote.symptom.at);
            gain = cap.of(said + gain) - cap.of(said);
        }
        self.score += gain;
        self.gains.push(gain);
        self.errors.add(vote.symptom, weight.share);
    }
}
