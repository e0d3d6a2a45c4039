use std::path::PathBuf;
use std::time::Duration;

use lettre::message::Mailbox;

use super::owners::OwnerMailArgs;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Mail and alerts")]
pub struct DeliveryArgs {
    /// The mail server that takes reports and alerts
    #[arg(long, env = "RAPSHEET_SMTP_HOST", value_name = "HOST", requires = "mail_from")]
    pub(super) smtp_host: Option<String>,
    /// Its port [default: 587 for starttls, 465 for tls, 25 for none]
    #[arg(long, env = "RAPSHEET_SMTP_PORT", value_name = "PORT")]
    pub(super) smtp_port: Option<u16>,
    /// How the connection to it is encrypted
    #[arg(long, env = "RAPSHEET_SMTP_TLS", value_name = "MODE", default_value = "starttls")]
    pub(super) smtp_tls: Encryption,
    /// The name to log in with
    #[arg(long, env = "RAPSHEET_SMTP_USER", value_name = "NAME")]
    pub(super) smtp_user: Option<String>,
    /// A file that holds its password [default: the variable RAPSHEET_SMTP_PASSWORD holds it]
    #[arg(long, env = "RAPSHEET_SMTP_PASSWORD_FILE", value_name = "FILE", requires = "smtp_user")]
    pub(super) smtp_password_file: Option<PathBuf>,
    /// The sender of that mail
    #[arg(long, env = "RAPSHEET_MAIL_FROM", value_name = "ADDRESS")]
    pub(super) mail_from: Option<Mailbox>,
    /// How often to look for something to send; a first retry also waits this long
    #[arg(long, env = "RAPSHEET_DELIVERY_INTERVAL", value_name = "TIME", default_value = "1m")]
    #[arg(value_parser = interval)]
    pub delivery_interval: Duration,
    #[command(flatten)]
    pub(super) owners: OwnerMailArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Encryption {
    /// Starts plain, and must be upgraded before anything is sent
    Starttls,
    /// Encrypted from the start
    Tls,
    /// Not at all, and so with no login
    None,
}

fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
    let interval = humantime::parse_duration(text).ok().filter(|interval| allowed.contains(interval));
    interval.ok_or_else(|| "give a time from 100ms to 1h".into())
}
