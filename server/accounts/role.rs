use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a token or an account may do.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
    sqlx::Type,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Write jobs, logs and a scheduler's events, and read the exclude list; for tokens only
    Upload,
    /// Read one's own jobs and logs, and the exclude list
    Owner,
    /// Read everything but whole logs
    Viewer,
    /// Also read logs, and record events, notes and corrections
    Staff,
    /// Also manage users, tokens, clusters and deliveries
    Admin,
}

impl Role {
    pub const OF_ACCOUNTS: [Self; 4] = [Self::Owner, Self::Viewer, Self::Staff, Self::Admin];
    pub const OF_TOKENS: [Self; 5] = [Self::Upload, Self::Owner, Self::Viewer, Self::Staff, Self::Admin];

    /// Whether this role may do all that the other may.
    pub fn covers(self, other: Self) -> bool {
        match self {
            Self::Admin => true,
            Self::Staff => other != Self::Admin,
            Self::Upload | Self::Owner | Self::Viewer => other == self,
        }
    }
}
