//! Weighs the evidence of a run's logs and the scheduler's facts.

mod cause;
mod explain;
mod from_nodes;
mod layout;
mod machines;
mod origin;
mod proof;
pub(crate) mod signature;
mod state;
mod timeline;

use itertools::Itertools;

pub use self::explain::{Candidate, explain};
pub use self::from_nodes::HANG;
use self::machines::Machines;
use self::origin::Located;
pub use self::proof::proven_aliases;
use crate::catalogue::{Blames, Catalogue, Kind, Rule};
use crate::diagnosis::{Cause, Diagnosis, Domain, Fallout, Signature, Why};
use crate::evidence::{Clue, Evidence};
use crate::job::Facts;
use crate::nodes::Aliases;

/// A node stands alone with an error only if the log shows this many others that did not meet it.
const MIN_OTHER_NODES: usize = 2;
const MAX_FALLOUT: usize = 20;
const MAX_FALLOUT_TEXT: usize = 300;

/// Finds the cause, signature and origin of one run from its logs, each with its file name. With no logs
/// it goes by the scheduler's state.
pub fn diagnose(
    catalogue: &Catalogue,
    logs: &[(&str, &Evidence)],
    facts: &Facts,
    aliases: &Aliases,
) -> Diagnosis {
    let logs = logs.iter().copied().sorted_by_key(|&(file, _)| file).collect_vec();
    let run = Run { catalogue, logs: &logs, facts };
    let choice = cause::choose(&run);
    let machines = Machines::new(&run, aliases);
    let (mut account, Located { origin, scope, why }) = match (state::ruling(&run, choice.as_ref()), &choice)
    {
        (Some(ruling), _) => {
            (ruling.account(&run), origin::of_state(&run, &machines, ruling.rule, choice.as_ref()))
        }
        (None, Some(choice)) => (choice.account(&run), origin::of_cause(&run, &machines, choice)),
        (None, None) => return Diagnosis::default(),
    };
    if let Some(domain) = choice.and_then(|choice| choice.lead.rule?.domain_on_one_node)
        && account.cause.line.is_some()
        && origin.len() == 1
        && machines.named(false).count() > MIN_OTHER_NODES
    {
        account.cause.domain = domain;
    }
    let located = Located { origin, scope, why };
    let (account, Located { origin, scope, why }) =
        from_nodes::explain(&run, &machines, choice.as_ref(), &account, &located)
            .unwrap_or((account, located));
    Diagnosis {
        failed: true,
        bystanders: machines.bystanders(&origin),
        fallout: fallout(&run, &account.cause),
        cause: Some(account.cause),
        signature: Some(account.signature),
        origin,
        origin_scope: scope,
        why: Some(Why { cause: account.why.into(), origin: why }),
        logged_at: choice.and_then(|choice| choice.lead.time),
    }
    .without_secrets()
}

/// All that is known of a run.
struct Run<'a> {
    catalogue: &'a Catalogue,
    logs: &'a [(&'a str, &'a Evidence)],
    facts: &'a Facts,
}

/// A clue with its log and its rule.
#[derive(Clone, Copy)]
struct Lead<'a> {
    log: usize,
    clue: &'a Clue,
    /// None if the rule is gone since the scan.
    rule: Option<&'a Rule>,
}

/// What failed, and why that is thought so.
struct Account {
    cause: Cause,
    signature: Signature,
    why: &'static str,
}

impl<'a> Run<'a> {
    fn leads_of(&self, log: usize) -> impl Iterator<Item = Lead<'a>> + use<'a> {
        let catalogue = self.catalogue;
        self.logs[log].1.clues.iter().map(move |clue| Lead { log, clue, rule: catalogue.rule(&clue.rule) })
    }

    fn leads(&self) -> impl Iterator<Item = Lead<'a>> {
        (0..self.logs.len()).flat_map(|log| self.leads_of(log))
    }

    fn file_name(&self, log: usize) -> String {
        self.logs[log].0.replace('\0', "")
    }
}

impl std::ops::Deref for Lead<'_> {
    type Target = Clue;

    fn deref(&self) -> &Clue {
        self.clue
    }
}

impl Lead<'_> {
    fn is(&self, other: &Lead) -> bool {
        std::ptr::eq(self.clue, other.clue)
    }

    fn is_generic(&self) -> bool {
        self.rule.is_none_or(|rule| rule.generic)
    }

    /// Whether its reason may be another message.
    fn is_wrapper(&self) -> bool {
        self.rule.is_none_or(|rule| rule.generic || rule.wraps)
    }

    fn domain(&self) -> Domain {
        self.rule.and_then(|rule| rule.domain).unwrap_or_default()
    }

    fn may_be_teardown(&self) -> bool {
        self.rule.is_some_and(|rule| rule.teardown)
    }

    fn undermines(&self) -> bool {
        self.rule.is_some_and(|rule| rule.undermines)
    }

    fn is_kill(&self) -> bool {
        self.rule.is_some_and(Rule::is_kill)
    }

    /// Whether `inner` is a line of its text.
    fn encloses(&self, inner: &Lead) -> bool {
        inner.log == self.log
            && inner.line != self.line
            && (self.text_line()..=self.text_end()).contains(&inner.line)
    }

    fn blames(&self) -> Blames {
        let teardown = matches!(self.kind, Kind::Stop | Kind::Verdict | Kind::Fallout);
        if teardown { Blames::Nobody } else { self.rule.map_or(Blames::Reporter, |rule| rule.blames) }
    }

    /// Whether it is printed by a process that suffers from another's failure.
    fn is_from_victim(&self) -> bool {
        self.kind == Kind::Symptom || matches!(self.blames(), Blames::Peer | Blames::Silent)
    }

    /// Whether the two are one failure, perhaps in other words.
    fn is_like(&self, other: &Lead) -> bool {
        let same_rule = match (self.rule, other.rule) {
            (Some(a), Some(b)) => a.key() == b.key() || a.generic && b.generic,
            _ => self.clue.rule == other.clue.rule,
        };
        same_rule && self.detail == other.detail && self.message == other.message
    }
}

/// The errors beside the cause. Warnings from before it are not its doing.
fn fallout(run: &Run, cause: &Cause) -> Vec<Fallout> {
    let follows = |lead: &Lead| {
        let place = if cause.file.as_deref() == Some(run.logs[lead.log].0) { cause.line } else { None };
        let in_text = |line| (line..line + cause.text.lines().count() as u64).contains(&lead.line);
        match place {
            Some(line) if in_text(line) => false,
            Some(line) if lead.line > line => true,
            _ => lead.kind != Kind::Warning,
        }
    };
    let fold = |lead: Lead| Fallout {
        file: run.file_name(lead.log),
        line: lead.text_line(),
        text: lead.text.chars().take(MAX_FALLOUT_TEXT).collect(),
        count: lead.count,
        ranks: lead.ranks,
    };
    run.leads().filter(|lead| lead.kind.is_trouble()).filter(follows).take(MAX_FALLOUT).map(fold).collect()
}
