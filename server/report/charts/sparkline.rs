//! A trend small enough for a table's cell.

use std::fmt::Write;

use askama::Template;

use crate::base::text::format::Quantity;

const WIDTH: f64 = 120.0;
const HEIGHT: f64 = 24.0;

/// Prints as an `<svg>` element of small bars, in the colour of the text around it.
#[derive(Template)]
#[template(path = "charts/sparkline.html")]
pub struct Sparkline {
    title: String,
    values: Vec<f64>,
}

impl Sparkline {
    /// The title says what it shows, for those who cannot see it.
    pub fn new(title: impl ToString, values: impl IntoIterator<Item = impl Quantity>) -> Self {
        Self { title: title.to_string(), values: values.into_iter().map(|value| value.value()).collect() }
    }

    fn outline(&self) -> String {
        let tallest = self.values.iter().copied().fold(0.0, f64::max);
        let slot = WIDTH / self.values.len() as f64;
        let mut outline = String::new();
        for (at, value) in self.values.iter().enumerate().filter(|(_, value)| **value > 0.0) {
            let (left, width) = (at as f64 * slot, slot * 0.75);
            let height = (value / tallest * (HEIGHT - 2.0)).max(2.0);
            let _ = write!(outline, "M{left:.1} {HEIGHT}v-{height:.0}h{width:.1}v{height:.0}z");
        }
        outline
    }
}
