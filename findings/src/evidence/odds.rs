//! The Bayes factor of one node: "it has caused extra failures since some onset" against "its
//! workload explains everything".
//!
//! A hypothesis is a hazard, an onset and a favourite signature, which takes half of the hazard.
//! Going back in time, each onset adds only its own episodes to the products, so a node costs one pass.

use std::array;

use crate::workload::STAGES;

/// Extra failures per hour, each twice the one before.
const HAZARDS: [f64; 6] = [1.0 / 384.0, 1.0 / 192.0, 1.0 / 96.0, 1.0 / 48.0, 1.0 / 24.0, 1.0 / 12.0];
/// The prior chance that a bad node was bad from the start.
const BAD_FROM_THE_START: f64 = 0.25;
/// Some faults strike this many times as often while a job launches, and this share of them do.
const LAUNCH_STRAIN: f64 = 12.0;
const STRIKE_AT_LAUNCH: f64 = 0.3;
/// Far past any doubt, and two such factors still fit a float.
const CEILING: f64 = 1e140;

/// An episode, with the numbers needed to weigh it against one node.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    pub stage: usize,
    pub signature: usize,
    /// The signature's share of its channel.
    pub share: f64,
    /// The hourly rate at which it occurs without this node's help.
    pub rate: f64,
    pub at_launch: bool,
}

impl Sample {
    fn strain(&self, strikes_at_launch: bool) -> f64 {
        if strikes_at_launch && self.at_launch { LAUNCH_STRAIN } else { 1.0 }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Hypothesis {
    hazard: f64,
    onset: usize,
    favourite: Option<usize>,
    strikes_at_launch: bool,
}

impl Hypothesis {
    /// The hourly rate at which it brings the sample about.
    pub fn rate(&self, sample: &Sample) -> f64 {
        let favoured = if self.favourite == Some(sample.signature) { 1.0 } else { 0.0 };
        if sample.stage < self.onset {
            0.0
        } else {
            self.hazard * sample.strain(self.strikes_at_launch) * (favoured + sample.share) / 2.0
        }
    }
}

/// The Bayes factor of one channel and its likeliest hypothesis. `samples` are in time order.
/// `exposure` holds the hours at risk in each stage, and `launching` those spent in launches.
pub fn weigh(samples: &[Sample], exposure: &[f64; STAGES], launching: &[f64; STAGES]) -> (f64, Hypothesis) {
    let strained = array::from_fn(|stage| exposure[stage] + (LAUNCH_STRAIN - 1.0) * launching[stage]);
    let (steady, at_launch) = (sweep(samples, exposure, false), sweep(samples, &strained, true));
    let factors = ((1.0 - STRIKE_AT_LAUNCH) * steady.0, STRIKE_AT_LAUNCH * at_launch.0);
    (factors.0 + factors.1, if factors.0 >= factors.1 { steady.1 } else { at_launch.1 })
}

fn sweep(samples: &[Sample], exposure: &[f64; STAGES], strikes_at_launch: bool) -> (f64, Hypothesis) {
    const N: usize = HAZARDS.len();
    // For each hazard: the likelihood ratio with no favourite, and each favourite's gain on that.
    let mut plain = [1.0; N];
    let mut gains: Vec<(usize, [f64; N])> = Vec::new();
    let mut mean_gain = [1.0; N];
    let mut top_gain = [(0.0, None); N];
    let mut samples = samples.iter().rev().peekable();
    let (mut factor, mut hours, mut best) = (0.0, 0.0, (0.0, Hypothesis::default()));
    for onset in (0..STAGES).rev() {
        while let Some(sample) = samples.next_if(|sample| sample.stage >= onset) {
            let slot = gains.binary_search_by_key(&sample.signature, |gain| gain.0).unwrap_or_else(|slot| {
                gains.insert(slot, (sample.signature, [1.0; N]));
                slot
            });
            for (h, gain) in gains[slot].1.iter_mut().enumerate() {
                let half = HAZARDS[h] * sample.strain(strikes_at_launch) / 2.0 / sample.rate;
                let unfavoured = 1.0 + half * sample.share;
                let grown = (*gain * (1.0 + half / unfavoured)).min(CEILING);
                plain[h] = (plain[h] * unfavoured).min(CEILING);
                mean_gain[h] += sample.share * (grown - *gain);
                *gain = grown;
                if sample.share * grown > top_gain[h].0 {
                    top_gain[h] = (sample.share * grown, Some(sample.signature));
                }
            }
        }
        hours += exposure[onset];
        let later = (1.0 - BAD_FROM_THE_START) / (STAGES - 1) as f64;
        let prior = if onset == 0 { BAD_FROM_THE_START } else { later } / N as f64;
        let mut survival = (-HAZARDS[0] * hours).exp();
        let weights: [f64; N] = array::from_fn(|h| {
            let weight = prior * survival * plain[h];
            survival *= survival;
            weight
        });
        for (h, weight) in weights.into_iter().enumerate() {
            factor += weight * mean_gain[h];
            if weight * top_gain[h].0 > best.0 {
                best = (
                    weight * top_gain[h].0,
                    Hypothesis { hazard: HAZARDS[h], onset, favourite: top_gain[h].1, strikes_at_launch },
                );
            }
        }
    }
    (factor, best.1)
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    #[test]
    fn one_pass_gives_the_sum_over_all_hypotheses() {
        let shares = [0.5, 0.3, 0.2];
        let sample = |stage, signature: usize, rate| Sample {
            stage,
            signature,
            share: shares[signature],
            rate,
            at_launch: false,
        };
        let samples = [sample(2, 1, 1e-3), sample(7, 0, 1e-4), sample(7, 1, 2e-2), sample(11, 1, 1e-4)];
        let exposure = array::from_fn(|stage| 20.0 + stage as f64);
        let by_definition: f64 = iproduct!(HAZARDS, 0..STAGES, 0..shares.len())
            .map(|(hazard, onset, favourite)| {
                let hypothesis =
                    Hypothesis { hazard, onset, favourite: Some(favourite), strikes_at_launch: false };
                let prior =
                    if onset == 0 { 0.25 } else { 0.75 / 11.0 } * shares[favourite] / HAZARDS.len() as f64;
                let ratio: f64 =
                    samples.iter().map(|sample| 1.0 + hypothesis.rate(sample) / sample.rate).product();
                prior * ratio * (-hazard * exposure[onset..].iter().sum::<f64>()).exp()
            })
            .sum();
        let (factor, best) = weigh(&samples, &exposure, &[0.0; STAGES]);
        assert!((factor / by_definition - 1.0).abs() < 1e-9, "{factor} against {by_definition}");
        assert_eq!(best.favourite, Some(1));
    }
}
