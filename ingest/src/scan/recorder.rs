//! Files each claimed line under its clue, and what it says of hosts under the places.

use bstr::ByteSlice;
use itertools::Itertools;

use super::claim::{Claim, Claims};
use super::clues::{Clues, Likeness};
use super::describe::describe;
use super::line::Line;
use super::places::Places;
use crate::catalogue::{Blames, Catalogue, Field, Fields, Kind, Role};
use crate::evidence::{Evidence, Process, Site};
use crate::mask::mask;
use crate::ranks::parse_ranges;

/// A hint that repeats itself this often has given its map, and is not read until the next step.
const MAX_REPEATS: u16 = 4_096;
const MAX_JOBS: usize = 8;
const MAX_DETAIL: usize = 80;
const MAX_GPU: usize = 48;
/// How many lines on either side of a clue are searched for bystanders.
const SURROUNDINGS: usize = 12;

#[derive(Default)]
pub(super) struct Recorder {
    clues: Clues,
    places: Places,
    jobs: Vec<String>,
    /// The next error up to this line was announced as harmless.
    excused_until: u64,
    /// How many lines of each hint have said nothing new during this step, by the index of its rule.
    repeats: Vec<u16>,
}

impl Recorder {
    pub fn record(&mut self, line: &Line, Claims { winner, hints }: Claims) {
        let (mut speaker, steps) = (line.speaker, self.places.step_count());
        for hint in &hints {
            self.note_job(&hint.fields);
            let lines = (line.number, line.number + u64::from(hint.rule.after));
            let news = self.places.news;
            self.places.learn(line.catalogue, &subject_of_hint(&hint.fields, &line.speaker), lines);
            self.repeats.resize(self.repeats.len().max(hint.index + 1), 0);
            let repeats = &mut self.repeats[hint.index];
            *repeats = if self.places.news == news { *repeats + 1 } else { repeats.saturating_sub(1) };
            // A label that was spliced into the middle of a line is found as a hint.
            if hint.rule.after == 0 && speaker[Field::Host].is_none() {
                speaker = hint.fields.or(&speaker);
            }
        }
        match winner {
            Some(claim) if claim.kind != Kind::Noise && !self.is_excused(line, claim.kind) => {
                self.record_clue(line, claim, &speaker)
            }
            _ if hints.is_empty() => {
                drop(self.places.learn(line.catalogue, &speaker, (line.number, line.number)))
            }
            _ => {}
        }
        if self.places.step_count() > steps {
            self.repeats.clear();
        }
        if let Some(excuse) = winner.filter(|claim| claim.rule.excuses > 0) {
            self.excused_until = line.number + u64::from(excuse.rule.excuses);
        }
    }

    pub fn is_exhausted(&self, rule: usize) -> bool {
        self.repeats.get(rule).is_some_and(|&repeats| repeats >= MAX_REPEATS)
    }

    /// Reads around the clues that are new in this window. In a flood most were dropped by now, unread.
    pub fn describe_new_clues(&mut self, catalogue: &Catalogue, window: &[u8]) {
        for draft in self.clues.drafts() {
            let Some(span) = draft.undescribed.take() else { continue };
            let line = Line::new(catalogue, window, span, draft.clue.line);
            describe(&mut draft.clue, &catalogue.rules()[draft.likeness.rule], &line);
            if draft.clue.kind <= Kind::Exit {
                note_surroundings(&mut self.places, &line);
            }
        }
    }

    pub fn finish(self, lines: u64) -> Evidence {
        Evidence {
            lines,
            dropped: self.clues.dropped,
            clues: self.clues.finish(),
            map: self.places.finish(),
            jobs: self.jobs,
        }
    }

    fn record_clue(&mut self, line: &Line, Claim { index, rule, kind, fields }: Claim, speaker: &Fields) {
        self.note_job(&fields);
        let subject = subject_of_clue(&fields, speaker);
        let by = Process {
            host: self.places.learn(
                line.catalogue,
                &subject,
                (line.number, line.number + u64::from(rule.after)),
            ),
            ranks: None,
            worker: subject.number(Field::Worker),
            gpu: subject.text(Field::Gpu).filter(|gpu| gpu.len() <= MAX_GPU).map(str::to_owned),
        };
        let unnamed = rule.blames == Blames::Peer && fields[Field::Peer].is_none();
        let other_end = unnamed.then(|| line.catalogue.syntax(Role::Peer).find(line.body)).flatten();
        let peer = Process {
            host: self.places.mention(
                line.catalogue,
                &other_end.map_or(fields, |found| found.fields),
                Field::Peer,
            ),
            ranks: fields.number(Field::PeerRank).map(|rank| (rank, rank)),
            worker: fields.number(Field::PeerWorker),
            gpu: None,
        };
        let reported = kind.is_death() && fields[Field::Rank].is_some() && fields[Field::Host].is_some();
        let ranges =
            subject.text(Field::Rank).into_iter().flat_map(parse_ranges).map(Some).pad_using(1, |_| None);
        let sites = ranges.map(|ranks| Site {
            line: 0,
            by: Process { ranks, ..by.clone() },
            peer: peer.clone(),
            reported,
        });
        let message = fields[Field::Message].or(rule.generic.then_some(line.body));
        let likeness = Likeness {
            rule: index,
            detail: fields[Field::Detail].map(detail).unwrap_or_default(),
            message: message.map(|message| masked_message(line, message)).unwrap_or_default(),
        };
        self.clues.add((kind, rule.generic), likeness, (line.number, line.span.clone()), sites);
    }

    fn is_excused(&mut self, line: &Line, kind: Kind) -> bool {
        match kind {
            Kind::Error | Kind::Symptom => line.number <= std::mem::take(&mut self.excused_until),
            kind => kind == Kind::Warning && line.number <= self.excused_until,
        }
    }

    fn note_job(&mut self, fields: &Fields) {
        let unseen = |id: &&str| self.jobs.len() < MAX_JOBS && self.jobs.iter().all(|seen| seen != id);
        self.jobs.extend(fields.text(Field::Job).filter(unseen).map(str::to_owned));
    }
}

/// A hint that gives both rank and host may be one rank's word about another.
fn subject_of_hint<'t>(fields: &Fields<'t>, speaker: &Fields<'t>) -> Fields<'t> {
    let is_complete = fields[Field::Host].is_some() && fields[Field::Rank].is_some();
    if is_complete { *fields } else { with_speaker(fields, speaker) }
}

/// A message that names a host is about that host, whoever printed it.
fn subject_of_clue<'t>(fields: &Fields<'t>, speaker: &Fields<'t>) -> Fields<'t> {
    let names_another = fields[Field::Host].is_some_and(|host| speaker[Field::Host] != Some(host));
    if names_another { *fields } else { with_speaker(fields, speaker) }
}

fn with_speaker<'t>(fields: &Fields<'t>, speaker: &Fields<'t>) -> Fields<'t> {
    let mut subject = fields.or(speaker);
    // The speaker's local index says nothing of a worker that the message numbers.
    if fields[Field::Worker].is_some() {
        subject[Field::Local] = fields[Field::Local];
    }
    subject
}

fn detail(text: &[u8]) -> String {
    text.to_str_lossy().split_whitespace().join(" ").chars().take(MAX_DETAIL).collect()
}

/// A message that is empty or ends in a colon goes on in the next line.
fn masked_message(line: &Line, message: &[u8]) -> String {
    let mut message = message.trim_ascii().to_str_lossy();
    if (message.ends_with(':') || !message.contains(char::is_alphanumeric))
        && let Some(next) = line.said_next().take(4).find(|next| !next.is_blank())
        && !next.is(Role::Filler)
    {
        message = format!("{message} {}", next.body.as_bstr()).into();
    }
    mask(message.trim_matches(|c: char| c.is_whitespace() || "*!#=|:.".contains(c)))
}

fn note_surroundings(places: &mut Places, line: &Line) {
    for near in line.preceding().take(SURROUNDINGS).chain(line.following().take(SURROUNDINGS)) {
        if near.speaker[Field::Host].is_some() {
            places.learn(line.catalogue, &near.speaker, (near.number, near.number));
        } else if let Some(found) = line.catalogue.syntax(Role::Host).find(near.body) {
            places.mention(line.catalogue, &found.fields, Field::Host);
        }
    }
}
