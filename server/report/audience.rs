//! Who reads a report. All text that comes from a log, a job's record or staff enters it here.

use std::sync::Arc;

use super::Links;
use super::outside::Outside;
use crate::assessments::{Finding, Incident, Outcome, SignatureName};
use crate::base::text::scrubbed;

#[derive(Clone)]
pub enum Audience {
    /// Reads what users and staff wrote, but for secrets.
    Centre,
    Outside(Arc<Outside>),
}

impl Audience {
    /// A name or a note.
    pub fn private(&self, text: &str) -> Option<String> {
        matches!(self, Self::Centre).then(|| scrubbed(text))
    }

    /// A job's id, and where to read more of it.
    pub fn job(&self, links: &Links, id: &str, run_id: i64) -> (String, String) {
        let shown = match self {
            Self::Centre => id.into(),
            Self::Outside(_) => Outside::job_id(id, run_id),
        };
        let url = if shown == id { links.job(id, run_id) } else { links.overview() };
        (shown, url)
    }

    /// A signature's id, and where to read more of it.
    pub fn signature(&self, links: &Links, id: &str) -> (String, String) {
        match self {
            Self::Centre => (id.into(), links.signature(id)),
            Self::Outside(outside) => {
                (outside.glossary.id(id).to_string(), links.safe_signature(outside, id))
            }
        }
    }

    pub fn title(&self, signature: &SignatureName) -> String {
        self.tell(&signature.title, |outside| outside.title(signature))
    }

    pub fn cause(&self, signature_id: &str, text: &str) -> String {
        self.tell(text, |outside| outside.glossary.error(Some(signature_id), text))
    }

    pub fn finding(&self, finding: &Finding) -> String {
        self.tell(&finding.reason, |outside| outside.finding(finding))
    }

    pub fn incident(&self, incident: &Incident) -> String {
        self.tell(&incident.summary, |outside| outside.incident(incident))
    }

    pub fn outcome(&self, outcome: &Outcome) -> String {
        self.tell(&outcome.summary, |outside| outside.outcome(outcome))
    }

    fn tell<T: ToString>(&self, in_full: &str, safely: impl FnOnce(&Outside) -> T) -> String {
        match self {
            Self::Centre => scrubbed(in_full),
            Self::Outside(outside) => safely(outside).to_string(),
        }
    }
}
