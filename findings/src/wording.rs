//! Numbers, lists and dates as sentences give them.

use chrono::DateTime;
use itertools::Itertools;

use crate::history::{History, Time};

/// Any number, behind however many references a template puts before it.
pub trait Quantity {
    fn value(&self) -> f64;
}

macro_rules! quantities {
    ($($number:ty),*) => {$(
        impl Quantity for $number {
            fn value(&self) -> f64 {
                *self as f64
            }
        }
    )*};
}
quantities!(i32, i64, u16, u32, u64, usize, f32, f64);

impl<T: Quantity> Quantity for &T {
    fn value(&self) -> f64 {
        (*self).value()
    }
}

/// `12,345`, `4.2` or `0.04`: whole from ten up, with two significant digits at most below.
pub fn number(quantity: impl Quantity) -> String {
    let value = quantity.value();
    let rounded = |scale: f64| ((value * scale).round() / scale).to_string();
    match value.abs() {
        0.0 => "0".into(),
        ..0.005 if value > 0.0 => "<0.01".into(),
        ..1.0 => rounded(100.0),
        ..10.0 => rounded(10.0),
        _ => {
            let mut digits = rounded(1.0);
            let sign = usize::from(value < 0.0);
            for at in (sign + 1..=digits.len().saturating_sub(3)).rev().step_by(3) {
                digits.insert(at, ',');
            }
            digits
        }
    }
}

/// `1 job`, `1,200 jobs`.
pub fn count(amount: impl Quantity, noun: &str) -> String {
    format!("{} {noun}{}", number(&amount), if amount.value() == 1.0 { "" } else { "s" })
}

/// As in "a, b and c".
pub fn list(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

pub(super) fn average(value: f64) -> String {
    match value {
        ..0.005 => "under 0.01".into(),
        ..1.0 => format!("{value:.2}"),
        _ => format!("{value:.1}"),
    }
}

impl History {
    pub(super) fn date(&self, at: Time) -> String {
        self.format(at, "%-d %B %Y")
    }

    pub(super) fn moment(&self, at: Time) -> String {
        self.format(at, "%-d %B %Y %H:%M %Z")
    }

    pub(super) fn format(&self, at: Time, format: &str) -> String {
        DateTime::from_timestamp(at, 0)
            .unwrap_or_default()
            .with_timezone(&self.zone)
            .format(format)
            .to_string()
    }

    /// The first titles of these signatures, and how many more there are.
    pub(super) fn titles(&self, signatures: &[usize]) -> String {
        const SHOWN: usize = 2;
        let more = (signatures.len() > SHOWN).then(|| count(signatures.len() - SHOWN, "other error"));
        signatures
            .iter()
            .take(SHOWN)
            .map(|&signature| self.signatures[signature].clone())
            .chain(more)
            .join("; ")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_grouped_and_rounded() {
        let printed = [0.0, 0.001, 0.042, 4.25, 7.0, 999.6, -123_456.0, 1_234_567.0].map(super::number);
        assert_eq!(printed, ["0", "<0.01", "0.04", "4.3", "7", "1,000", "-123,456", "1,234,567"]);
    }
}
