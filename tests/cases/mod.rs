//! Cases, the scorecard and credits.

mod credits;
mod life;
mod reporting;
mod scorecard;
