use itertools::Itertools;

use super::fault::{Errors, Fault, Mode};
use super::scan::{Attempt, Scan};
use super::voices::Voice;
use super::votes::Vote;

/// A stretch of time in which one part killed jobs.
#[derive(Debug, Clone)]
pub struct Episode {
    pub part: usize,
    pub mode: Mode,
    pub strength: f64,
    /// Its log odds, were one fault expected among all parts of its kind.
    pub score: f64,
    /// In the order of their times.
    pub victims: Vec<Victim>,
    /// Its share in its typical victim. Where that is low, a small error in the usual rates would do as well.
    pub excess: f64,
    /// It carries on a fault from before a repair.
    pub is_relapse: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Victim {
    pub symptom: usize,
    /// The chance that the fault killed it, if the fault is real.
    pub share: f64,
    /// What it adds to the score.
    pub gain: f64,
    /// None for a repeat.
    pub voice: Option<Voice>,
}

impl Episode {
    pub fn cited(&self) -> impl DoubleEndedIterator<Item = &Victim> + Clone {
        self.victims.iter().filter(|victim| victim.is_cited())
    }
}

impl Victim {
    /// Whether the fault is likelier than not to have killed it.
    fn is_cited(&self) -> bool {
        self.share >= 0.5
    }
}

impl Scan<'_> {
    /// Finds the victims, with the errors of the whole episode in hand.
    pub(super) fn episode(&self, fault: Fault, attempt: &Attempt) -> Episode {
        let votes = self.votes_for(fault.mode);
        let weigh = |errors: &Errors, vote: &Vote, own| {
            fault.weigh(vote, errors.chance(fault.mode, vote, own), vote.chance.elsewhere)
        };
        let core = &votes[attempt.votes.clone()];
        let mut errors = attempt.errors.clone();
        let mut shares = vec![0.0; core.len()];
        for _ in 0..3 {
            shares = core.iter().zip(&shares).map(|(vote, &own)| weigh(&errors, vote, own).share).collect();
            errors = Errors::default();
            core.iter().zip(&shares).for_each(|(vote, &share)| errors.add(vote.symptom, share));
        }

        // The first victims said little until the later ones had shown the fault's errors.
        let reach = |from: usize, outwards: &mut dyn Iterator<Item = usize>| {
            let exposure = |nth: usize| self.timeline.before[votes[nth].position][fault.mode as usize];
            let is_one_service = |&nth: &usize| {
                let (a, b) = (votes[nth.min(from)].symptom.at, votes[nth.max(from)].symptom.at);
                !self.repairs.iter().any(|repair| (a..b).contains(repair))
            };
            let scores = outwards.take_while(is_one_service).scan(0.0, |gain, nth| {
                *gain += weigh(&errors, votes[nth], 0.0).factor.ln();
                Some((nth, *gain - fault.hazard() * (exposure(nth) - exposure(from)).abs()))
            });
            let better = scores.take_while(|&(_, score)| score > -10.0).filter(|&(_, score)| score > 0.0);
            better.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(from, |(nth, _)| nth)
        };
        let first = reach(attempt.votes.start, &mut (0..attempt.votes.start).rev());
        let last = reach(attempt.votes.end - 1, &mut (attempt.votes.end..votes.len()));

        let mut victims = Vec::new();
        for (nth, vote) in votes.iter().enumerate().take(last + 1).skip(first) {
            let (gain, own) = match nth.checked_sub(attempt.votes.start) {
                Some(nth) if nth < core.len() => (attempt.gains[nth], shares[nth]),
                _ => (0.0, 0.0),
            };
            let share = weigh(&errors, vote, own).share;
            let symptom = self.part.symptoms[vote.position] as usize;
            victims.push(Victim { symptom, share, gain, voice: Some(vote.voice) });
            victims.extend(vote.repeats.iter().map(|&symptom| Victim {
                symptom,
                share,
                gain: 0.0,
                voice: None,
            }));
        }
        let victims = victims.into_iter().sorted_by_key(|victim| victim.symptom).collect();
        let strict = core.iter().zip(&shares).map(|(vote, &own)| {
            fault.weigh(vote, errors.chance(fault.mode, vote, own), vote.chance.so_far).share
        });
        let excess = strict.clone().map(|share| share * share).sum::<f64>() / strict.sum::<f64>();
        let Fault { mode, strength, .. } = fault;
        Episode {
            part: self.index,
            mode,
            strength,
            score: attempt.best,
            victims,
            excess,
            is_relapse: attempt.is_relapse,
        }
    }
}
