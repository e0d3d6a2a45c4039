//! Stacked bars. Horizontal places are percentages, so the chart fills any width and its text keeps
//! its size.

use askama::Template;
use rapsheet_ingest::diagnosis::Domain;

use super::colour;
use crate::base::text::format::number;

const TOP: f64 = 18.0;
const BASELINE: f64 = 158.0;
/// The share of the width that is left to the labels of the scale.
const MARGIN: f64 = 7.0;
const MOST_LABELS: usize = 5;

/// One layer of the bars, with a value for each.
pub struct Series {
    pub name: String,
    /// Gives the layer its colour.
    pub domain: Domain,
    pub values: Vec<f64>,
}

impl Series {
    pub fn of_domain(domain: Domain, values: Vec<f64>) -> Self {
        Self { name: domain.to_string(), domain, values }
    }
}

/// Prints as an `<svg>` element. The first series lies at the bottom.
#[derive(Template)]
#[template(path = "charts/bars.html")]
pub struct StackedBars {
    /// What the chart shows, for those who cannot see it.
    pub title: String,
    /// One for each bar.
    pub labels: Vec<String>,
    pub series: Vec<Series>,
}

struct Bar<'a> {
    label: &'a str,
    shows_label: bool,
    left: f64,
    slot: f64,
    layers: Vec<Layer<'a>>,
}

struct Layer<'a> {
    series: &'a Series,
    value: f64,
    top: f64,
    height: f64,
}

impl StackedBars {
    fn values(&self, bar: usize) -> impl Iterator<Item = (&Series, f64)> {
        let values = self.series.iter().filter_map(move |series| Some((series, *series.values.get(bar)?)));
        values.filter(|&(_, value)| value > 0.0)
    }

    /// The top of the scale: a round number whose half is whole.
    fn ceiling(&self) -> f64 {
        let totals = (0..self.labels.len()).map(|bar| self.values(bar).map(|(_, value)| value).sum());
        let tallest = totals.fold(2.0, f64::max);
        let magnitude = 10_f64.powf(tallest.log10().floor());
        let candidates = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0].map(|factor| factor * magnitude);
        candidates.into_iter().find(|&top| top >= tallest && top % 2.0 == 0.0).unwrap_or(tallest)
    }

    fn grid(&self) -> [(f64, String); 3] {
        let ceiling = self.ceiling();
        [0.0, 0.5, 1.0].map(|share| (BASELINE - share * (BASELINE - TOP), number(share * ceiling)))
    }

    fn bars(&self) -> impl Iterator<Item = Bar<'_>> {
        let scale = (BASELINE - TOP) / self.ceiling();
        let slot = (100.0 - MARGIN) / self.labels.len() as f64;
        let stride = self.labels.len().div_ceil(MOST_LABELS);
        self.labels.iter().enumerate().map(move |(bar, label)| {
            let layers = self.values(bar).scan(BASELINE, |top, (series, value)| {
                *top -= value * scale;
                Some(Layer { series, value, top: *top, height: value * scale })
            });
            let middle = MARGIN + slot * (bar as f64 + 0.5);
            let shows_label = bar % stride == stride / 2 && middle < 96.0;
            Bar { label, shows_label, left: middle - slot / 2.0, slot, layers: layers.collect() }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(values: &[f64]) -> StackedBars {
        StackedBars {
            title: "<b>".into(),
            labels: values.iter().map(f64::to_string).collect(),
            series: [Domain::Node, Domain::Limit]
                .map(|domain| Series::of_domain(domain, values.into()))
                .into(),
        }
    }

    #[test]
    fn the_scale_is_round_and_holds_the_tallest_stack() {
        let ceilings = [0.0, 1.5, 5.5, 130.0].map(|value| chart(&[value]).ceiling());
        assert_eq!(ceilings, [2.0, 4.0, 12.0, 300.0]);
    }

    #[test]
    fn layers_stand_on_each_other() {
        let chart = chart(&[0.0, 5.0]);
        let tops = |bar: Bar<'_>| bar.layers.iter().map(|layer| layer.top).collect::<Vec<_>>();
        assert_eq!(chart.bars().map(tops).collect::<Vec<_>>(), [vec![], vec![88.0, TOP]]);
    }

    #[test]
    fn an_empty_chart_draws_and_its_title_stays_text() {
        assert!(chart(&[]).to_string().contains("aria-label=\"&#60;b&#62;\""));
    }
}
