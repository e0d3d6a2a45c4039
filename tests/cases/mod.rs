//! Cases, the scorecard and credits.

mod credits;
mod groups;
mod life;
mod reporting;
mod scorecard;
