//! An edit is saved only over the values that its author saw.
//!
//! The form holds their `version` in a hidden field named `seen`. If they have changed since, a page
//! shows both sides and sends the form again.

use askama::Template;
use axum::Form;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;

use super::{read_body, take_field};
use crate::accounts::submissions;
use crate::base::error::Result;
use crate::web::app::App;
use crate::web::pages::{Frame, render};

/// A form that edits something stored. Extract it in place of `Form`.
pub struct Edit<T> {
    pub form: T,
    /// None from a program, which saves over whatever is there.
    seen: Option<String>,
    /// The path and query that it was sent to.
    target: String,
}

/// What is being edited.
pub struct Subject {
    /// The same for all forms that edit it.
    pub id: String,
    /// As in "Someone changed this fix".
    pub noun: String,
    /// The link to the page that shows it.
    pub url: String,
}

/// One value of a form, by the field's name and label.
#[derive(PartialEq)]
pub struct Field {
    name: &'static str,
    label: &'static str,
    value: String,
    control: Control,
}

#[derive(PartialEq)]
pub enum Control {
    Prose,
    Line,
    Choice,
}

#[derive(Template)]
#[template(path = "edit_conflict.html")]
struct ConflictPage<'a> {
    frame: &'a Frame,
    subject: &'a Subject,
    target: &'a str,
    stored: &'a [Field],
    typed: &'a [Field],
}

impl Field {
    pub fn new(name: &'static str, label: &'static str, control: Control, value: &str) -> Self {
        Self { name, label, value: value.trim().replace("\r\n", "\n"), control }
    }
}

pub fn version(fields: &[Field]) -> String {
    let mut hasher = blake3::Hasher::new();
    for field in fields {
        hasher.update(field.value.as_bytes()).update(b"\0");
    }
    hasher.finalize().to_hex()[..16].to_owned()
}

impl<T: DeserializeOwned> FromRequest<App> for Edit<T> {
    type Rejection = Response;

    async fn from_request(request: Request, app: &App) -> Result<Self, Response> {
        let (head, body) = request.into_parts();
        let target = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        let body = read_body(&head, body).await.map_err(IntoResponse::into_response)?;
        let (seen, body) = take_field(&body, "seen");
        let form = Form::from_request(Request::from_parts(head, body.into()), app).await;
        Ok(Self { form: form.map_err(IntoResponse::into_response)?.0, seen, target })
    }
}

impl<T> Edit<T> {
    /// Awaits `save`, unless that would overwrite a change that the form's author has not seen. No
    /// fields stand for a subject that is not there, or is to be removed.
    pub async fn save(
        &self,
        app: &App,
        frame: &Frame,
        subject: Subject,
        typed: Vec<Field>,
        stored: impl Future<Output = Result<Vec<Field>>>,
        save: impl Future<Output = Result<Response>>,
    ) -> Result<Response> {
        let Some(seen) = &self.seen else { return save.await };
        // Edits of one subject take turns, so that none comes between the check and the save.
        let turn = blake3::derive_key("rapsheet edit", subject.id.as_bytes());
        submissions::take_turn(&app.db, &turn).await?;
        let check_and_save = async {
            let stored = stored.await?;
            if version(&stored) == *seen || stored == typed {
                return save.await;
            }
            let page = ConflictPage {
                frame,
                subject: &subject,
                target: &self.target,
                stored: &stored,
                typed: &typed,
            };
            Ok((StatusCode::CONFLICT, render(&page)?).into_response())
        };
        let response = check_and_save.await;
        submissions::release(&app.db, &turn).await;
        response
    }
}

impl ConflictPage<'_> {
    /// Whether the two sides differ in this field.
    fn differs(&self, field: &Field) -> bool {
        let value = |side: &[Field]| {
            side.iter()
                .find(|each| each.name == field.name)
                .map(|each| each.value.clone())
                .unwrap_or_default()
        };
        value(self.stored) != value(self.typed)
    }
}
