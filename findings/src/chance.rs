//! How likely a count is by luck alone.

/// The chance of `count` or more events where `mean` are expected.
pub fn at_least(count: usize, mean: f64) -> f64 {
    if count as f64 <= mean {
        // One half or more, and no caller tells such chances apart.
        return 1.0;
    }
    let log_first = (1..=count).map(|k| (mean / k as f64).ln()).sum::<f64>() - mean;
    let later_terms = (count + 1..).scan(1.0, |term, k| {
        *term *= mean / k as f64;
        (*term > 1e-6).then_some(*term)
    });
    log_first.exp() * (1.0 + later_terms.sum::<f64>())
}

/// The chance that `hits` or more of `trials` succeed, each with the chance `each`.
pub fn hits_of(hits: usize, trials: usize, each: f64) -> f64 {
    if hits as f64 <= each * trials as f64 {
        return 1.0;
    }
    let step = |k: usize| (trials + 1 - k) as f64 / k as f64 * each;
    let log_ways = (1..=hits).map(|k| step(k).ln()).sum::<f64>();
    let first = (log_ways + (trials - hits) as f64 * (-each).ln_1p()).exp();
    let later_terms = (hits + 1..=trials).scan(1.0, |term, k| {
        *term *= step(k) / (1.0 - each);
        (*term > 1e-6).then_some(*term)
    });
    first * (1.0 + later_terms.sum::<f64>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tails_match_their_closed_forms() {
        assert!((at_least(2, 0.5) - (1.0 - 1.5 * (-0.5f64).exp())).abs() < 1e-6);
        assert!((hits_of(3, 4, 0.5) - 5.0 / 16.0).abs() < 1e-9);
        assert!((hits_of(4, 4, 0.1) - 1e-4).abs() < 1e-12);
        assert_eq!(at_least(3, 0.0), 0.0);
    }
}
