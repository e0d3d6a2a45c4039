//! The link in a mail to a job's owner. It needs no sign-in, since most owners have no account.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;
use serde::Deserialize;

use crate::base::error::Result;
use crate::delivery::owners::mailboxes;
use crate::delivery::owners::mailboxes::Mailbox;
use crate::web::app::App;
use crate::web::pages::{Frame, render};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Link {
    code: String,
    resume: bool,
}

#[derive(Template)]
#[template(path = "owner/stop_mail.html")]
struct Page {
    frame: Frame,
    mailbox: Mailbox,
}

/// Mail programs open links to look at them, so only the button on this page changes anything.
pub async fn show(State(app): State<App>, Query(link): Query<Link>) -> Result<Response> {
    render(&Page { frame: Frame::signed_out(&app), mailbox: mailboxes::by_code(&app.db, &link.code).await? })
}

/// A mail program's own "Unsubscribe" also posts here, and follows no redirect (RFC 8058).
pub async fn change(State(app): State<App>, Query(link): Query<Link>) -> Result<Response> {
    let mailbox = mailboxes::by_code(&app.db, &link.code).await?;
    mailboxes::set_stopped(&app.db, &mailbox.user, !link.resume).await?;
    show(State(app), Query(link)).await
}
