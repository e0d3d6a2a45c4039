//! How likely a count is by luck alone.

/// The chance that `hits` or more of `trials` succeed, each with the chance `each`.
pub fn hits_of(hits: usize, trials: usize, each: f64) -> f64 {
    if hits as f64 <= each * trials as f64 {
        // One half or more, and no caller tells such chances apart.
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
        assert!((hits_of(3, 4, 0.5) - 5.0 / 16.0).abs() < 1e-9);
        assert!((hits_of(4, 4, 0.1) - 1e-4).abs() < 1e-12);
    }
}
