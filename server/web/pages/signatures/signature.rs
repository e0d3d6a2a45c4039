use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum_extra::extract::Query;
use serde::de::IgnoredAny;
use url::form_urlencoded;

use crate::assessments::{Effect, Follows, Freshness};
use crate::base::error::{Error, Result};
use crate::dashboard::signature;
use crate::dashboard::signature::{SignatureDetail, Within};
use crate::dashboard::signatures::Status;
use crate::report::charts::{Series, StackedBars};
use crate::signatures;
use crate::signatures::edit::{NewFix, NewSignatureNote, SignatureChange, SignatureMerge};
use crate::signatures::fixes::{KnownFix, Traits};
use crate::signatures::history::SignatureAction;
use crate::signatures::{edit, fixes, merges};
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::forms::edit::{Control, Edit, Field, Subject, version};
use crate::web::pages::parts::action_url;
use crate::web::pages::{Frame, render};

const SHARES_SHOWN: usize = 6;
const CHANGES_SHOWN: usize = 8;
const HISTORY_SHOWN: usize = 30;

#[derive(Template)]
#[template(path = "signatures/signature.html")]
struct Page {
    frame: Frame,
    detail: SignatureDetail,
}

pub async fn show(
    frame: Frame,
    State(app): State<App>,
    Path(id): Path<String>,
    Query(within): Query<Within>,
) -> Result<Response> {
    render(&Page { frame, detail: signature::get(&app.sources, &id, &within, Freshness::Stored).await? })
}

pub async fn change(
    frame: Frame,
    State(app): State<App>,
    Path(id): Path<String>,
    sent: Edit<SignatureChange>,
) -> Result<Response> {
    let by = staff(&frame)?;
    let subject =
        Subject { id: format!("title {id}"), noun: "this title".into(), url: frame.signature_url(&id) };
    let typed = title_fields(sent.form.title.as_deref().unwrap_or_default());
    let stored = async { Ok(title_fields(&signatures::get(&app.db, &id).await?.signature.title)) };
    let save = async {
        let change = SignatureChange { title: sent.form.title.clone(), ..sent.form };
        edit::change(&app.db, &id, change, by).await?;
        back(&frame, &id, "")
    };
    sent.save(&app, &frame, subject, typed, stored, save).await
}

pub async fn merge(
    frame: Frame,
    State(app): State<App>,
    Path(id): Path<String>,
    Form(merge): Form<SignatureMerge>,
) -> Result<Response> {
    merges::merge(&app.db, &id, &merge.into, staff(&frame)?).await?;
    back(&frame, &merge.into, "")
}

pub async fn unmerge(frame: Frame, State(app): State<App>, Path(id): Path<String>) -> Result<Response> {
    merges::unmerge(&app.db, &id, staff(&frame)?).await?;
    back(&frame, &id, "")
}

pub async fn note(
    frame: Frame,
    State(app): State<App>,
    Path(id): Path<String>,
    Form(note): Form<NewSignatureNote>,
) -> Result<Response> {
    edit::note(&app.db, &id, &note, staff(&frame)?).await?;
    back(&frame, &id, "#history")
}

pub async fn add_fix(
    frame: Frame,
    State(app): State<App>,
    Path(id): Path<String>,
    Form(fix): Form<NewFix>,
) -> Result<Response> {
    edit::add_fix(&app.db, &id, &fix, staff(&frame)?).await?;
    back(&frame, &id, "#fixes")
}

pub async fn replace_fix(
    frame: Frame,
    State(app): State<App>,
    Path((id, fix_id)): Path<(String, i64)>,
    sent: Edit<NewFix>,
) -> Result<Response> {
    let (by, fix) = (staff(&frame)?, &sent.form);
    let limits = Traits { name: fix.name.clone(), user: fix.user.clone(), variant: fix.variant.clone() };
    let save = async {
        match edit::replace_fix(&app.db, &id, fix_id, fix, by).await {
            // Its author was told that it is gone, and wants it back.
            Err(Error::NotFound(_)) => edit::add_fix(&app.db, &id, fix, by).await?,
            replaced => replaced?,
        };
        back(&frame, &id, "#fixes")
    };
    let (subject, typed) = (fix_subject(&frame, &id, fix_id), fix_fields(&fix.text, &limits));
    sent.save(&app, &frame, subject, typed, stored_fix(&app, &id, fix_id), save).await
}

pub async fn remove_fix(
    frame: Frame,
    State(app): State<App>,
    Path((id, fix_id)): Path<(String, i64)>,
    sent: Edit<IgnoredAny>,
) -> Result<Response> {
    let by = staff(&frame)?;
    let remove = async {
        edit::remove_fix(&app.db, &id, fix_id, by).await?;
        back(&frame, &id, "#fixes")
    };
    let subject = fix_subject(&frame, &id, fix_id);
    sent.save(&app, &frame, subject, Vec::new(), stored_fix(&app, &id, fix_id), remove).await
}

fn title_fields(title: &str) -> Vec<Field> {
    vec![Field::new("title", "Title", Control::Line, title)]
}

fn fix_subject(frame: &Frame, id: &str, fix_id: i64) -> Subject {
    Subject { id: format!("fix {fix_id}"), noun: "this fix".into(), url: frame.signature_url(id) + "#fixes" }
}

fn fix_fields(text: &str, limits: &Traits) -> Vec<Field> {
    let limit = |name, label, value: &Option<String>| {
        Field::new(name, label, Control::Line, value.as_deref().unwrap_or_default())
    };
    vec![
        Field::new("text", "What fixes it", Control::Prose, text),
        limit("name", "Only for this code", &limits.name),
        limit("user", "Only for this user", &limits.user),
        limit("variant", "Only for this variant", &limits.variant),
    ]
}

async fn stored_fix(app: &App, id: &str, fix_id: i64) -> Result<Vec<Field>> {
    let fix = fixes::of(&app.db, id).await?.into_iter().find(|fix| fix.id == fix_id);
    Ok(fix.map(|fix| fix_fields(&fix.text, &fix.limits)).unwrap_or_default())
}

/// The name of the caller, who must be allowed to record.
fn staff(frame: &Frame) -> Result<&str> {
    Ok(&frame.require(Permission::Record)?.name)
}

fn back(frame: &Frame, id: &str, anchor: &str) -> Result<Response> {
    Ok(Redirect::to(&(frame.signature_url(id) + anchor)).into_response())
}

impl Page {
    fn title_version(&self) -> String {
        version(&title_fields(&self.detail.summary.title))
    }

    /// One that is back again can be resolved anew.
    fn is_resolved(&self) -> bool {
        self.detail.summary.resolved_at.is_some() && self.detail.summary.status != Status::BackAgain
    }

    fn is_sampled(&self) -> bool {
        (self.detail.breakdown.job_count as i64) < self.detail.summary.trend.job_count
    }

    fn trend(&self) -> StackedBars {
        let (trend, domain) = (&self.detail.summary.trend, self.detail.summary.domain);
        let days = trend.first_day.iter_days().take(trend.daily.len());
        let values = trend.daily.iter().copied().map(f64::from).collect();
        StackedBars {
            title: "Failures a day".into(),
            labels: days.map(|day| day.format("%-d %b").to_string()).collect(),
            series: vec![Series { name: "jobs".into(), domain, values }],
        }
    }

    fn merge_url(&self) -> String {
        self.list_url("/signatures", [("merge", &*self.detail.summary.id)])
    }

    /// Its jobs, with one more filter unless that is empty.
    fn jobs_url(&self, filter: &str, value: &str) -> String {
        self.list_url("/jobs", [("signature", &self.detail.summary.id), (filter, value)])
    }

    fn list_url<const N: usize>(&self, path: &str, filters: [(&str, &str); N]) -> String {
        let pairs = [("cluster", self.frame.param("cluster"))].into_iter().chain(filters);
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(pairs.filter(|(_, value)| !value.is_empty()));
        self.frame.url(format_args!("{path}?{}", query.finish()))
    }
}

fn fix_version(fix: &KnownFix) -> String {
    version(&fix_fields(&fix.text, &fix.limits))
}

fn action_label(action: &SignatureAction) -> &'static str {
    match action {
        SignatureAction::Noted => "noted",
        SignatureAction::Retitled => "retitled it",
        SignatureAction::Muted => "muted it",
        SignatureAction::Unmuted => "unmuted it",
        SignatureAction::Resolved => "resolved it",
        SignatureAction::Reopened => "reopened it",
        SignatureAction::Merged => "merged",
        SignatureAction::Unmerged => "unmerged",
        SignatureAction::FixWritten => "wrote a fix",
        SignatureAction::FixRemoved => "removed a fix",
    }
}

fn follows_label(follows: &Follows) -> &'static str {
    match follows {
        Follows::Node => "It follows a node",
        Follows::User => "It follows a user",
        Follows::Code => "It follows a code",
        Follows::Size => "It follows the size of the job",
        Follows::Moment => "It follows a moment",
        Follows::Nothing => "It follows nothing yet",
    }
}

fn tone(effect: &Effect) -> &'static str {
    match effect {
        Effect::Holding => "good",
        Effect::Untested => "info",
        Effect::DidNotStop | Effect::Relapsed => "bad",
    }
}
