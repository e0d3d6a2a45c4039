//! "Has anyone seen this before?" Nothing here is stored.

use std::io::Read;
use std::sync::Arc;

use bstr::ByteSlice;
use chrono::NaiveDate;
use itertools::Itertools;
use rapsheet_ingest::diagnosis::OriginScope;
use rapsheet_ingest::job::Facts;
use rapsheet_ingest::nodes::NodeName;
use rapsheet_ingest::{Evidence, Scanner, ticket};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::draft::{Draft, MAX_JOBS, PASTED_LOG};
use super::near::NearMatch;
use super::{draft, near};
use crate::base::error::Result;
use crate::base::params::given;
use crate::base::text::decoded;
use crate::clusters::scope::Scope;
use crate::intake::Intake;
use crate::jobs::detail::DiagnosisView;
use crate::jobs::list;
use crate::jobs::list::JobSummary;
use crate::nodes::Directory;
use crate::signatures::fixes;
use crate::signatures::fixes::{KnownFix, Traits};
use crate::{clusters, signatures};

const SIMILAR_JOBS: usize = 20;
/// Text up to this size may be a bare message, even if nothing in it looks like a failure.
const MESSAGE_SIZE: usize = 1000;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Setting {
    /// The cluster whose names for nodes apply. Earlier jobs come from all clusters.
    pub cluster: Option<String>,
    /// The log's file name.
    pub file: Option<String>,
}

/// The diagnosis of the whole text and, if that is a ticket of several jobs, of each.
#[derive(Debug, Serialize, ToSchema)]
pub struct Diagnosed {
    #[serde(flatten)]
    pub answer: Answer,
    /// The first 100 jobs of a ticket. To save one, post it to `/jobs` with its `text` as `log`.
    pub jobs: Vec<TicketJob>,
    pub job_count: usize,
    pub repeats: Vec<Repeat>,
}

/// A diagnosis, and what is known of its kind.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = DiagnoseAnswer)]
pub struct Answer {
    pub diagnosis: DiagnosisView,
    /// The newest 20 jobs of its signature, those of its variant first.
    pub similar: Vec<JobSummary>,
    /// Its signature's fixes, but for those of another variant. One may be limited to a code or user.
    pub known_fixes: Vec<KnownFix>,
    /// If no job has its signature, the signatures whose errors read most like it.
    pub near_matches: Vec<NearMatch>,
    /// The nodes of its origin that the cluster knows, and so have a page.
    #[serde(skip)]
    pub known_nodes: Vec<NodeName>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TicketJob {
    /// From its heading, else a stand-in such as `pasted-3fa9c1`.
    pub job_id: String,
    /// From its log or heading; null if they do not give the whole date.
    pub date: Option<NaiveDate>,
    pub text: String,
    #[serde(flatten)]
    pub answer: Answer,
}

/// A node where the failures of several of a ticket's jobs arose.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = TicketRepeat)]
pub struct Repeat {
    pub node: NodeName,
    pub job_ids: Vec<String>,
}

/// A text of any size, read to its end.
pub struct Scanned {
    evidence: Evidence,
    hash: blake3::Hash,
    /// The text itself, if it is no larger than a record.
    pub text: Option<String>,
}

pub async fn scan(intake: &Intake, body: impl Read + Send + 'static) -> Result<Scanned> {
    let intake = intake.clone();
    let read = move || {
        let mut body = decoded(body);
        let (mut scanner, mut hasher, mut piece) =
            (Scanner::new(&intake.catalogue), blake3::Hasher::new(), Vec::new());
        let mut text = None;
        while body.by_ref().take(intake.limits.max_record_size.as_u64()).read_to_end(&mut piece)? > 0 {
            text = (hasher.count() == 0).then(|| piece.to_str_lossy().into_owned());
            scanner.feed(&piece);
            hasher.update(&piece);
            piece.clear();
        }
        Ok(Scanned { evidence: scanner.finish(), hash: hasher.finalize(), text })
    };
    tokio::task::spawn_blocking(read).await?
}

pub async fn diagnose(intake: &Intake, scanned: Scanned, setting: &Setting) -> Result<Diagnosed> {
    let examiner = Examiner::new(intake, given(&setting.cluster)).await?;
    let file = given(&setting.file).unwrap_or(PASTED_LOG);
    let text = scanned.text.as_deref().unwrap_or_default();
    let answer = examiner.answer(file, &scanned.evidence, text).await?;
    let parts = Some(ticket::split(text)).filter(|parts| parts.len() > 1).unwrap_or_default();
    let job_count = parts.len();
    let drafts = parts.into_iter().take(MAX_JOBS).map(|part| Draft::of_part(file, part)).collect();
    let mut reviews = examiner.review(drafts).await?;
    draft::propose(&mut reviews);
    let repeats = repeats(&reviews);
    let ticket_job = |(draft, answer): (Draft, Answer)| TicketJob {
        date: draft.date.parse().ok(),
        job_id: draft.job_id,
        text: draft.text.unwrap_or_default(),
        answer,
    };
    Ok(Diagnosed { answer, jobs: reviews.into_iter().map(ticket_job).collect(), job_count, repeats })
}

pub fn repeats(reviews: &[(Draft, Answer)]) -> Vec<Repeat> {
    let origins = reviews.iter().flat_map(|(draft, answer)| {
        let diagnosis = &answer.diagnosis.diagnosis;
        let origin = if diagnosis.origin_scope == OriginScope::Some { &*diagnosis.origin } else { &[] };
        origin.iter().map(|node| (node.name.clone(), draft.job_id.clone()))
    });
    let by_node = origins.unique().into_group_map().into_iter().filter(|(_, jobs)| jobs.len() > 1);
    by_node
        .map(|(node, job_ids)| Repeat { node, job_ids })
        .sorted_by(|a, b| b.job_ids.len().cmp(&a.job_ids.len()).then_with(|| a.node.natural_cmp(&b.node)))
        .take(MAX_JOBS)
        .collect()
}

/// Diagnoses texts under one cluster's names, and looks each up in every cluster's history.
pub struct Examiner<'a> {
    intake: &'a Intake,
    everywhere: Scope,
    directory: Arc<Directory>,
}

impl<'a> Examiner<'a> {
    /// A cluster that does not exist yet has no aliases.
    pub async fn new(intake: &'a Intake, cluster: Option<&str>) -> Result<Self> {
        let directory = match clusters::find(&intake.db, cluster.unwrap_or_default()).await? {
            Some(cluster) => intake.names.directory(&intake.db, &cluster).await?,
            None => Default::default(),
        };
        Ok(Self { intake, everywhere: Scope::of(&intake.db, None).await?, directory })
    }

    pub async fn review(&self, drafts: Vec<Draft>) -> Result<Vec<(Draft, Answer)>> {
        let mut reviews = Vec::new();
        for draft in drafts {
            let text = draft.text.clone().unwrap_or_default();
            let scanned = scan(self.intake, std::io::Cursor::new(text)).await?;
            let answer = self.answer_scanned(&draft.file, &scanned).await?;
            reviews.push((draft, answer));
        }
        Ok(reviews)
    }

    /// Reviews a file whose text does not go into the page.
    pub async fn review_file(&self, file: &str, scanned: &Scanned) -> Result<(Draft, Answer)> {
        Ok((Draft::of_file(file, scanned.hash), self.answer_scanned(file, scanned).await?))
    }

    async fn answer_scanned(&self, file: &str, scanned: &Scanned) -> Result<Answer> {
        self.answer(file, &scanned.evidence, scanned.text.as_deref().unwrap_or_default()).await
    }

    async fn answer(&self, file: &str, evidence: &Evidence, text: &str) -> Result<Answer> {
        let Self { intake, everywhere, directory } = self;
        let diagnosis = rapsheet_ingest::diagnose(
            &intake.catalogue,
            &[(file, evidence)],
            &Facts::default(),
            directory.aliases(),
        );
        let (mut similar, mut known_fixes) = (Vec::new(), Vec::new());
        if let Some(signature) = &diagnosis.signature
            && let Some(known) = signatures::find(&intake.db, &signature.id).await?
        {
            let variant = signature.variant.as_deref();
            similar =
                list::similar(&intake.db, &intake.names, everywhere, known.stored_ids, variant, SIMILAR_JOBS)
                    .await?;
            known_fixes = fixes::of(&intake.db, &signature.id).await?;
            known_fixes.retain(|fix| {
                fix.applies_to(&Traits { variant: signature.variant.clone(), ..fix.limits.clone() })
            });
        }
        let message = diagnosis
            .cause
            .as_ref()
            .map(|cause| &*cause.text)
            .or((text.len() <= MESSAGE_SIZE).then_some(text));
        let near_matches = match message {
            Some(message) if similar.is_empty() => near::matches(intake, message).await?,
            _ => Vec::new(),
        };
        let names = diagnosis.origin.iter().map(|origin| &origin.name);
        let known_nodes = names.filter(|name| directory.by_name(name).is_some()).cloned().collect();
        let diagnosis = DiagnosisView::with_current_signature(&intake.db, diagnosis).await?;
        Ok(Answer { diagnosis, similar, known_fixes, near_matches, known_nodes })
    }
}
