//! Hands mail to the site's mail server.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use lettre::Address;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailboxes, MultiPart, SinglePart};
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{SmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use lettre::transport::smtp::{Error as SmtpError, SMTP_PORT, SUBMISSION_PORT, SUBMISSIONS_PORT};

use super::args::{DeliveryArgs, Encryption};
use super::failure::{SendFailure, SendFailureKind};
use crate::accounts::Secret;
use crate::report::render::mail::Letter;

const PASSWORD_VARIABLE: &str = "RAPSHEET_SMTP_PASSWORD";
const NO_SERVER: &str = "no mail server is set: start rapsheet with --smtp-host and --mail-from";
const TIMEOUT: Duration = Duration::from_secs(60);

impl DeliveryArgs {
    pub fn can_mail(&self) -> bool {
        self.smtp_host.is_some()
    }

    pub fn warn_if_mail_cannot_be_sent(&self) {
        if self.can_mail()
            && let Err(error) = self.login()
        {
            tracing::warn!(error = format!("{error:#}"), "no mail can be sent");
        }
    }

    /// Blocks. A mail that is sent again with the same `id` can be told for a repeat. With `only`, the
    /// other recipients have it already. A POST to `stop_url` ends such mail.
    pub(super) fn mail(
        &self,
        to: &str,
        only: Option<&[String]>,
        letter: Letter,
        id: &str,
        stop_url: Option<&str>,
    ) -> Result<(), SendFailure> {
        let host = self.smtp_host.as_deref().context(NO_SERVER)?;
        let login = self.login()?;
        let from = self.mail_from.clone().context(NO_SERVER)?;
        let header = |name, value: &str| HeaderValue::new(HeaderName::new_from_ascii_str(name), value.into());
        let mut head = lettre::Message::builder()
            .message_id(Some(format!("<{id}@{}>", from.email.domain())))
            .from(from)
            .subject(itertools::join(letter.subject.split_whitespace(), " "))
            .raw_header(header("Auto-Submitted", "auto-generated"));
        if let Some(url) = stop_url {
            head = head
                .raw_header(header("List-Unsubscribe", &format!("<{url}>")))
                .raw_header(header("List-Unsubscribe-Post", "List-Unsubscribe=One-Click"));
        }
        let head = to.parse::<Mailboxes>()?.into_iter().fold(head, |head, mailbox| head.to(mailbox));
        let mail = match letter.html {
            None => head.singlepart(SinglePart::plain(letter.text))?,
            Some(html) => {
                let mut parts =
                    MultiPart::mixed().multipart(MultiPart::alternative_plain_html(letter.text, html));
                for file in letter.attachments {
                    let kind = ContentType::parse(file.format.media_type())?;
                    parts = parts.singlepart(Attachment::new(file.name).body(file.bytes, kind));
                }
                head.multipart(parts)?
            }
        };
        let mut recipients = mail.envelope().to().iter().unique().collect_vec();
        if let Some(only) = only {
            recipients.retain(|recipient| only.contains(&recipient.to_string()));
        }
        let refusals = self
            .connect(host, login)
            .and_then(|connection| hand_over(connection, &mail, &recipients))
            // Its message holds its causes already.
            .map_err(|error| anyhow!("the mail server did not take it: {error}"))?;
        if refusals.is_empty() {
            return Ok(());
        }

        let list = refusals.iter().map(|(recipient, error)| format!("{recipient}: {error}")).join("; ");
        // Where all are refused, the fault is likely the server's set-up, which someone will mend.
        if only.is_none() && refusals.len() == recipients.len() {
            return Err(SendFailure::new(
                SendFailureKind::Outage,
                &format!("the mail server refused {list}"),
            ));
        }
        let waiting = refusals.iter().filter(|(_, error)| error.is_transient());
        let waiting = waiting.map(|(recipient, _)| recipient.to_string()).collect();
        let error = format!("the others have the mail, but the mail server refused {list}");
        Err(SendFailure::new(SendFailureKind::Partial { waiting }, &error))
    }

    pub(super) fn login(&self) -> Result<Option<Credentials>> {
        let Some(user) = &self.smtp_user else { return Ok(None) };
        ensure!(
            self.smtp_tls != Encryption::None,
            "with --smtp-tls none, a login would give away its password"
        );
        // Read for each mail, so that a changed file needs no restart.
        let password = Secret::configured(self.smtp_password_file.as_deref(), PASSWORD_VARIABLE)?
            .with_context(|| format!("--smtp-user needs {PASSWORD_VARIABLE} or --smtp-password-file"))?;
        Ok(Some(Credentials::new(user.clone(), password.reveal().into())))
    }

    fn connect(&self, host: &str, login: Option<Credentials>) -> Result<SmtpConnection, SmtpError> {
        let own_name = ClientId::default();
        let open = |usual_port, tls: Option<&TlsParameters>| {
            let server = (host, self.smtp_port.unwrap_or(usual_port));
            SmtpConnection::connect(server, Some(TIMEOUT), &own_name, tls, None)
        };
        let mut connection = match self.smtp_tls {
            Encryption::None => open(SMTP_PORT, None)?,
            Encryption::Tls => open(SUBMISSIONS_PORT, Some(&TlsParameters::new(host.into())?))?,
            Encryption::Starttls => {
                let mut connection = open(SUBMISSION_PORT, None)?;
                connection.starttls(&TlsParameters::new(host.into())?, &own_name)?;
                connection
            }
        };
        if let Some(login) = login {
            connection.auth(DEFAULT_MECHANISMS, &login)?;
        }
        Ok(connection)
    }
}

/// Gives the recipients that the server refused; the others get the mail. lettre's own `send` would
/// give up at the first.
fn hand_over<'a>(
    mut connection: SmtpConnection,
    mail: &lettre::Message,
    recipients: &[&'a Address],
) -> Result<Vec<(&'a Address, SmtpError)>, SmtpError> {
    let bytes = mail.formatted();
    let mut parameters = Vec::new();
    // Only an address can be anything else: the rest is encoded.
    if !bytes.is_ascii() && connection.server_info().supports_feature(Extension::SmtpUtfEight) {
        parameters = vec![MailParameter::SmtpUtfEight, MailParameter::Body(MailBodyParameter::EightBitMime)];
    }
    connection.command(Mail::new(mail.envelope().from().cloned(), parameters))?;
    let mut refusals = Vec::new();
    for &recipient in recipients {
        match connection.command(Rcpt::new(recipient.clone(), Vec::new())) {
            Ok(_) => {}
            Err(error) if error.status().is_some() => refusals.push((recipient, error)),
            Err(error) => return Err(error),
        }
    }
    if refusals.len() < recipients.len() {
        connection.command(Data)?;
        connection.message(&bytes)?;
    }
    connection.abort();
    Ok(refusals)
}
