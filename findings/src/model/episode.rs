use itertools::Itertools;
use rapsheet_ingest::blame::CausedBy;
use rustc_hash::FxHashSet;

use super::controls::Chance;
use super::fault::{Errors, Fault, Mode};
use super::parts::PartKind;
use super::scan::{Attempt, Scan};
use super::voices::Voice;
use super::votes::Vote;

/// A finding cites the failures that its fault is at least this likely to have caused.
const CITED: f64 = 0.5;
/// Too little to be cited, and too much to be blamed on its owner.
const DOUBTED: f64 = 0.4;

/// A stretch of time in which one part killed jobs.
#[derive(Debug, Clone)]
pub struct Episode {
    pub part: usize,
    pub mode: Mode,
    pub strength: f64,
    pub is_black_hole: bool,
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
    fn is_cited(&self) -> bool {
        self.share >= CITED
    }
}

impl Scan<'_> {
    /// Beginners fail in many ways at any time, so a fault of many nodes has killed their jobs only where it
    /// gave others the same error. Returns what the rest had added to the score.
    fn doubt_beginners(&self, victims: &mut [Victim]) -> f64 {
        let evidence = self.evidence;
        if matches!(self.part.kind, PartKind::Node(_)) {
            return 0.0;
        }
        let signature = |victim: &Victim| evidence.symptoms[victim.symptom].error.signature;
        let may_be_own = |victim: &Victim| {
            evidence.is_a_beginners(&evidence.symptoms[victim.symptom])
                && evidence.observation(victim).caused_by != CausedBy::Machine
        };
        let borne_out: FxHashSet<_> =
            victims.iter().filter(|it| it.is_cited() && !may_be_own(it)).map(signature).collect();
        let is_doubted =
            |it: &Victim| !borne_out.is_empty() && may_be_own(it) && !borne_out.contains(&signature(it));
        let doubt = |victim: &mut Victim| {
            victim.share = victim.share.min(DOUBTED);
            std::mem::take(&mut victim.gain).max(0.0)
        };
        victims.iter_mut().filter(|victim| is_doubted(victim)).map(doubt).sum()
    }

    /// Finds the victims, with the errors of the whole episode in hand.
    pub(super) fn episode(&self, fault: Fault, attempt: &Attempt) -> Episode {
        let votes = self.votes_for(fault.mode);
        let weigh = |errors: &Errors, vote: &Vote, own: f64| {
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
        let all = self.votes.iter().filter(|vote| fault.mode.could_kill(vote)).collect_vec();
        let in_core = |position: usize| core.binary_search_by_key(&position, |vote| vote.position).ok();
        // No failure is to be explained by its own error, or by that of the one which it repeats.
        let weigh_any = |vote: &Vote| {
            let first = in_core(vote.repeats.unwrap_or(vote.position));
            let first = first.filter(|&first| core[first].symptom.error == vote.symptom.error);
            weigh(&errors, vote, first.map_or(0.0, |first| shares[first]))
        };
        let reach = |from: usize, outwards: &mut dyn Iterator<Item = usize>| {
            let risk = |nth: usize| fault.risk(&self.timeline.before[all[nth].position]);
            let is_one_service = |&nth: &usize| {
                let (a, b) = (all[nth.min(from)].symptom.at, all[nth.max(from)].symptom.at);
                !self.repairs.iter().any(|repair| (a..b).contains(repair))
            };
            let scores = outwards.take_while(is_one_service).scan(0.0, |gain, nth| {
                // What had always happened here is no early sign of it.
                let Chance { elsewhere, so_far, .. } = all[nth].chance;
                let unusual = if nth < from { (elsewhere / so_far).min(1.0) } else { 1.0 };
                let weight = weigh_any(all[nth]);
                *gain += all[nth].own_weight * (weight.factor * (1.0 - weight.share * (1.0 - unusual))).ln();
                Some((nth, *gain - (risk(nth) - risk(from)).abs()))
            });
            let better = scores.take_while(|&(_, score)| score > -10.0).filter(|&(_, score)| score > 0.0);
            better.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(from, |(nth, _)| nth)
        };
        let [first, last] = [core[0], core[core.len() - 1]]
            .map(|end| all.partition_point(|vote| vote.position < end.position));
        let (first, last) = (reach(first, &mut (0..first).rev()), reach(last, &mut (last + 1..all.len())));

        // Whatever else killed it, a job was doomed on a black hole, and says nothing of its other nodes.
        let least_share = if fault.is_black_hole { CITED } else { 0.0 };
        let victims = all[first..=last].iter().map(|vote| Victim {
            symptom: self.part.symptoms[vote.position] as usize,
            share: weigh_any(vote).share.max(least_share),
            gain: in_core(vote.position).map_or(0.0, |nth| attempt.gains[nth]),
            voice: vote.repeats.is_none().then_some(vote.voice),
        });
        let mut victims = victims.collect_vec();
        let doubted = self.doubt_beginners(&mut victims);
        let strict = core.iter().zip(&shares).map(|(vote, &own)| {
            fault.weigh(vote, errors.chance(fault.mode, vote, own), vote.chance.so_far).share
        });
        let excess = strict.clone().map(|share| share * share).sum::<f64>() / strict.sum::<f64>();
        let Fault { mode, strength, is_black_hole, .. } = fault;
        Episode {
            part: self.index,
            mode,
            strength,
            is_black_hole,
            score: attempt.best - doubted,
            victims,
            excess,
            is_relapse: attempt.is_relapse,
        }
    }
}
