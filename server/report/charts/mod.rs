//! Charts as SVG. They carry their colours as attributes, so that they need no style sheet, and
//! classes by which the dashboard's can follow its theme.

mod bars;
mod sparkline;
pub mod timeline;

pub use bars::{Series, StackedBars};
use rapsheet_ingest::diagnosis::Domain;
pub use sparkline::Sparkline;

/// A domain's colour on a light ground.
pub fn colour(domain: Domain) -> &'static str {
    match domain {
        Domain::Node => "#cf3341",
        Domain::Network => "#e8862a",
        Domain::Storage => "#8a4fc7",
        Domain::Limit => "#d9b43a",
        Domain::Setup => "#2f9e94",
        Domain::Application => "#4677d0",
        Domain::Cancelled => "#bcc1cc",
        Domain::Unknown => "#737a8c",
    }
}
