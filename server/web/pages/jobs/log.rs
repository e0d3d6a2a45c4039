use std::fmt::Display;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::Response;
use axum_extra::extract::Query;
use regex::bytes::Regex;

use crate::base::error::Result;
use crate::base::text::format::segment;
use crate::jobs::detail::{JobView, RunChoice};
use crate::jobs::excerpt::{Excerpt, LineChoice, MarkedLog};
use crate::jobs::log_search;
use crate::jobs::log_search::{Matches, Search};
use crate::jobs::logs::Log;
use crate::web::app::App;
use crate::web::auth::Permission;
use crate::web::pages::frame::OpenToOwners;
use crate::web::pages::parts::{download_url, log_path};
use crate::web::pages::{Frame, render};

const HIGHLIGHTS_IN_A_LINE: usize = 8;

#[derive(Template)]
#[template(path = "jobs/log.html")]
struct Page<'a> {
    frame: Frame,
    job: &'a JobView,
    log: &'a Log,
    cause_line: Option<i64>,
    shown: Shown,
    sought: Option<Regex>,
}

enum Shown {
    Excerpt(Excerpt),
    Matches(Matches),
}

pub async fn show(
    OpenToOwners(frame): OpenToOwners,
    State(app): State<App>,
    Path((_, job, log)): Path<(String, String, String)>,
    Query(choice): Query<RunChoice>,
    Query(place): Query<LineChoice>,
) -> Result<Response> {
    let reach = frame.reach(Permission::ReadLogs)?;
    let job = reach.job_of_log(&app.sources, frame.cluster()?, &job, choice, &log).await?;
    let marked = MarkedLog::open(&app.db, &job, &log).await?;
    let text = Some(frame.param("q")).filter(|text| !text.is_empty());
    let shown = match (text, place.line.or(place.from).or(place.to)) {
        (Some(text), None) => {
            let search = Search { q: text.into(), cursor: Some(frame.param("cursor").into()) };
            Shown::Matches(
                log_search::search(&app.db, &marked, &search, log_search::CHUNKS_FOR_A_PAGE).await?,
            )
        }
        _ => Shown::Excerpt(marked.excerpt(&app.db, &place).await?),
    };
    let sought = text.map(log_search::pattern).transpose()?;
    render(&Page { frame, job: &job, log: &marked.log, cause_line: marked.cause_line(), shown, sought })
}

impl Page<'_> {
    /// A link to the matches of the search, if there is one, else to the log.
    fn home(&self) -> String {
        let log = self.frame.url(log_path(self.job, &self.log.name));
        match self.frame.param("q") {
            "" => log,
            text => format!("{log}&q={}", segment(text)),
        }
    }

    fn link(&self, parameter: &str, value: impl Display) -> String {
        format!("{}&{parameter}={value}", self.home())
    }

    fn line_link(&self, number: impl Display) -> String {
        format!("{}#L{number}", self.link("line", &number))
    }

    /// The address of a line, as short as can be: a page holds hundreds.
    fn anchor(&self, number: impl Display) -> String {
        let search =
            matches!(self.shown, Shown::Matches(_)).then(|| format!("&q={}", segment(self.frame.param("q"))));
        format!("?run={}{}&line={number}#L{number}", self.job.run_id, search.unwrap_or_default())
    }

    /// A line in pieces, each with whether it is the text that was searched for.
    fn pieces<'t>(&self, line: &'t str) -> Vec<(&'t str, bool)> {
        let hits = self.sought.iter().flat_map(|sought| sought.find_iter(line.as_bytes()));
        let (mut pieces, mut at) = (Vec::new(), 0);
        for hit in hits.take(HIGHLIGHTS_IN_A_LINE) {
            pieces.extend([(&line[at..hit.start()], false), (&line[hit.range()], true)]);
            at = hit.end();
        }
        pieces.push((&line[at..], false));
        pieces
    }
}
