//! Decides which rules a line falls under.

use std::cell::OnceCell;

use super::line::Line;
use crate::catalogue::{Fields, Kind, Role, Rule};

/// A rule that matches a line.
#[derive(Clone, Copy)]
pub(super) struct Claim<'t> {
    /// In the catalogue.
    pub index: usize,
    pub rule: &'t Rule,
    /// The rule's own, unless the rest of the line says more.
    pub kind: Kind,
    pub fields: Fields<'t>,
}

/// The one rule that says what a line means, and every hint in it.
#[derive(Default)]
pub(super) struct Claims<'t> {
    pub winner: Option<Claim<'t>>,
    pub hints: Vec<Claim<'t>>,
}

/// Holds a line joined with those that follow, for patterns that span them.
#[derive(Default)]
pub(super) struct Passage(OnceCell<Vec<u8>>);

impl Passage {
    /// The bodies of `line` and of the next `after` lines that say something.
    fn of(&self, line: &Line, most: u8, after: u8) -> &[u8] {
        let all = self.0.get_or_init(|| {
            let next = line.said_next().filter(|next| !next.is_blank()).take(most.into());
            bstr::join("\n", [line.body].into_iter().chain(next.map(|next| next.body)))
        });
        &all[..memchr::memchr_iter(b'\n', all).nth(after.into()).unwrap_or(all.len())]
    }
}

impl<'t> Claims<'t> {
    /// `candidates` are the indexes of the rules with a phrase in the line.
    pub fn of(line: &Line<'t>, candidates: &[usize], passage: &'t Passage) -> Self {
        let rules = line.catalogue.rules();
        let most = candidates.iter().map(|&index| rules[index].after).max().unwrap_or(0);
        let claim = |&index: &usize| {
            let rule = &rules[index];
            let fields = match &rule.pattern {
                None => Fields::default(),
                Some(pattern) if pattern.spans_lines() => {
                    let passage = passage.of(line, most, rule.after);
                    pattern.find(passage).filter(|found| found.start <= line.body.len())?.fields
                }
                Some(pattern) => {
                    let labelled = line.body.len() < line.text.len();
                    pattern.fields(line.body).or_else(|| labelled.then(|| pattern.fields(line.text))?)?
                }
            };
            let excluded = rule
                .unless
                .as_ref()
                .is_some_and(|unless| unless.is_match(line.body) || unless.is_match(line.text));
            (!excluded).then_some(Claim { index, rule, kind: rule.kind, fields })
        };
        let hints = candidates.iter().filter(|&&index| rules[index].kind == Kind::Hint);
        let mut others = candidates.iter().filter(|&&index| rules[index].kind != Kind::Hint);
        let mut winner = others.by_ref().find_map(claim);
        if winner.is_some() && line.is(Role::Quote) {
            winner = None;
        }
        if let Some(winner) = &mut winner {
            // "Permission denied" may be survived, but not as the text of an uncaught exception.
            if winner.kind == Kind::Warning && !winner.rule.undermines {
                let mut wrappers =
                    others.filter(|&&index| rules[index].generic && rules[index].kind == Kind::Error);
                winner.kind = wrappers.find_map(claim).map_or(Kind::Warning, |wrapper| wrapper.kind);
            }
            if matches!(winner.kind, Kind::Error | Kind::Symptom) && line.is_softened() {
                winner.kind = Kind::Warning;
            }
        }
        Self { winner, hints: hints.filter_map(claim).collect() }
    }
}

/// What a neighbouring line is, if any rule knows it.
pub(super) fn kind_of(line: &Line) -> Option<Kind> {
    let passage = Passage::default();
    let claims = Claims::of(line, &line.catalogue.filter().rules_in(line.text), &passage);
    claims.winner.or(claims.hints.first().copied()).map(|claim| claim.kind)
}

/// Whether the line has the form of one that a program logs and then goes on, whatever it says.
pub(super) fn is_log_line(line: &Line) -> bool {
    let mut wrappers = line.catalogue.filter().rules_in(line.text);
    wrappers.retain(|&index| line.catalogue.rules()[index].generic);
    let passage = Passage::default();
    Claims::of(line, &wrappers, &passage).winner.is_some_and(|claim| claim.kind == Kind::Warning)
}
