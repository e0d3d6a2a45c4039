//! Mail to the owners of jobs that the machine killed. It is written when it is sent, from the blame as it
//! is then, and holds no words of any log.

pub mod mailboxes;
mod notices;

use std::time::{Duration, Instant};

use askama::Template;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use lettre::Address;
use mailboxes::Mailbox;
use notices::Notice;

use super::Deliverer;
use super::failure::SendFailure;
use super::sender::delay;
use crate::base::error::Result;
use crate::base::text::defused;
use crate::base::text::format::{Time, number};
use crate::dashboard::reply::short_line;
use crate::jobs::failed_runs;
use crate::report::render::mail::Letter;

/// The page that a mail's link leads to.
pub const STOP_PATH: &str = "/stop-mail";
/// A burst that goes on is told after so many delays, and the next mail waits as long.
const DELAYS_IN_A_BURST: u32 = 6;
const NAMED_JOBS: usize = 20;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Owners of jobs")]
pub struct OwnerMailArgs {
    /// Mail USER@DOMAIN when the machine kills their jobs [default: send no such mail]
    #[arg(long, env = "RAPSHEET_OWNER_MAIL_DOMAIN", value_name = "DOMAIN", requires = "smtp_host")]
    #[arg(value_parser = domain)]
    owner_mail_domain: Option<String>,
    /// How long that mail waits for more of the same user's jobs
    #[arg(long, env = "RAPSHEET_OWNER_MAIL_DELAY", value_name = "TIME", default_value = "10m")]
    #[arg(value_parser = gathering_time)]
    owner_mail_delay: Duration,
    #[arg(skip = Utc::now())]
    started_at: DateTime<Utc>,
}

fn domain(text: &str) -> Result<String, &'static str> {
    let address = Address::new("user", text.trim().trim_start_matches('@'));
    address.map(|address| address.domain().to_owned()).map_err(|_| "give a domain such as example.org")
}

fn gathering_time(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok().filter(|&time| time <= Duration::from_secs(4 * 3600));
    time.ok_or("give a time of at most 4h")
}

/// Notes the runs that the machine has killed, and mails those who are due. A mailbox stays locked until
/// its mail is handed over, so only one server sends it.
pub async fn round(deliverer: Deliverer) -> Result<()> {
    let (db, args) = (&deliverer.sources.db, &deliverer.args.owners);
    let Some(domain) = &args.owner_mail_domain else { return Ok(()) };
    notices::take_note(db, args.started_at).await?;
    let (quiet, longest) = (args.owner_mail_delay, args.owner_mail_delay * DELAYS_IN_A_BURST);
    let started = Instant::now();
    // A mail server that takes long to fail must not hold up alerts.
    while started.elapsed().as_secs() < 60 {
        let mut tx = db.begin().await?;
        let Some(mailbox) = mailboxes::claim(&mut tx, quiet, longest).await? else { break };
        let notices = notices::waiting(&mut tx, &mailbox.user).await?;
        if !notices.is_empty() {
            match send(&deliverer, &mailbox, domain, &notices).await {
                Ok(()) => {
                    notices::settle(&mut tx, &notices).await?;
                    mailboxes::rest(&mut tx, &mailbox.user, longest, 0).await?;
                }
                Err(SendFailure { error, .. }) => {
                    tracing::warn!(user = mailbox.user, error, "a mail to a job's owner failed");
                    let pause = delay(deliverer.args.delivery_interval, mailbox.failed_attempts);
                    mailboxes::rest(&mut tx, &mailbox.user, pause, mailbox.failed_attempts + 1).await?;
                }
            }
        }
        tx.commit().await?;
    }
    Ok(())
}

#[derive(Template)]
#[template(path = "owner/mail.txt")]
struct Text<'a> {
    count: usize,
    /// Each reason, after the jobs that it is for.
    groups: Vec<(String, Vec<String>)>,
    unnamed: usize,
    first_id: &'a str,
    server: &'a str,
    stop_url: &'a str,
}

async fn send(
    deliverer: &Deliverer,
    mailbox: &Mailbox,
    domain: &str,
    notices: &[Notice],
) -> Result<(), SendFailure> {
    let (first, named) = (&notices[0], &notices[..notices.len().min(NAMED_JOBS)]);
    let run_ids = named.iter().map(|notice| notice.run_id).collect_vec();
    let runs = failed_runs::by_ids(&deliverer.sources.db, &run_ids).await?;
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for notice in named {
        let run = runs.iter().find(|run| run.run_id == notice.run_id);
        let reason = run.map(|run| run.blame_reason()).unwrap_or_default();
        match groups.iter_mut().find(|(known, _)| known == reason) {
            Some((_, jobs)) => jobs.push(line(notice)),
            None => groups.push((reason.into(), vec![line(notice)])),
        }
    }
    let server = deliverer.sources.address.url();
    let stop_url = format!("{server}{STOP_PATH}?code={}", mailbox.stop_code);
    let (count, unnamed) = (notices.len(), notices.len() - named.len());
    let text =
        Text { count, groups, unnamed, first_id: &first.job_id, server, stop_url: &stop_url }.render()?;
    let subject = match count {
        1 => format!("Your job {} on {} failed because of our machine", first.job_id, first.cluster),
        _ => format!("{} of your jobs failed because of our machine", number(count)),
    };
    let letter = Letter { subject, text: text + "\n", html: None, attachments: Vec::new() };
    let to = Address::new(&mailbox.user, domain)?.to_string();
    let id = format!("{}.{}.owner", first.noticed_at.timestamp_micros(), first.run_id);
    let args = deliverer.args.clone();
    tokio::task::spawn_blocking(move || args.mail(&to, None, letter, &id, Some(&stop_url))).await?
}

fn line(notice: &Notice) -> String {
    let name = notice.name.as_ref().map(|name| format!(" ({})", defused(&short_line(name))));
    let time = Time::of(notice.at, notice.time_zone.parse().unwrap_or_default()).map(|time| time.full());
    format!(
        "{}{} on {}, {}",
        notice.job_id,
        name.unwrap_or_default(),
        notice.cluster,
        time.unwrap_or_default()
    )
}
