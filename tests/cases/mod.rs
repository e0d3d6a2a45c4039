//! Cases, the scorecard and credits.

mod credits;
