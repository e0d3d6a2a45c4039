//! Slurm's filename patterns, as they expand for a batch script.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::LazyLock;

use bstr::ByteSlice;
use itertools::Itertools;
use rapsheet_ingest::job::JobRecord;
use regex::bytes::{Captures, Regex};

use super::HostNames;
use crate::collect::ending::Launch;

static SYMBOL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?-u)%(?:%|([0-9]*)([AabJjNnrSstux]))").expect("a valid regex"));
const WIDEST_PADDING: usize = 10;
/// What Slurm prints for `%a` outside an array.
const NO_TASK: u64 = 4_294_967_294;

/// The values of the replacement symbols for one run.
#[derive(Clone)]
pub struct Symbols<'a> {
    record: &'a JobRecord,
    launch: &'a Launch,
    restart_count: u32,
    /// What `%N` may stand for, likeliest first.
    hosts: Vec<String>,
}

impl<'a> Symbols<'a> {
    pub fn new(record: &'a JobRecord, launch: &'a Launch, host_names: &HostNames) -> Self {
        let node = batch_host(record, launch).unwrap_or_default();
        // Slurm takes the machine's own short name up to 25.05, and the node's name after that.
        let short = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
        let hosts = [short(host_names.get(&node).unwrap_or(&node)), short(&node), node];
        Self {
            record,
            launch,
            restart_count: launch.restart_count,
            hosts: hosts.into_iter().unique().collect(),
        }
    }

    /// Whether one of a run's patterns, or of these globs, holds `%N`.
    pub fn need_host_names(launch: &Launch, globs: &[String]) -> bool {
        let streams = [&launch.stdout, &launch.stderr].into_iter().flatten();
        let patterns = streams.map(|pattern| pattern.as_bytes()).chain(globs.iter().map(String::as_bytes));
        let mut symbols = patterns.flat_map(|pattern| SYMBOL.captures_iter(pattern));
        symbols.any(|found| found.get(2).is_some_and(|symbol| symbol.as_bytes() == b"N"))
    }

    /// For standard output and, if it is apart, standard error: the paths to try, likeliest first.
    pub fn streams(&self) -> Vec<Vec<OsString>> {
        let default = OsStr::new(if self.array().is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" });
        let stdout = self.launch.stdout.as_deref().unwrap_or(default);
        let patterns = [Some(stdout), self.launch.stderr.as_deref()];
        patterns.into_iter().flatten().map(|pattern| self.candidates(pattern)).unique().collect()
    }

    /// A site's glob, with its symbols filled in as literal text.
    pub fn globs(&self, pattern: &str) -> Vec<String> {
        let escape = |value: Vec<u8>| glob::Pattern::escape(&String::from_utf8_lossy(&value)).into_bytes();
        let glob = |symbols: Self| symbols.replace(pattern.as_bytes(), escape).to_str_lossy().into_owned();
        self.for_each_host().map(glob).unique().collect()
    }

    fn candidates(&self, pattern: &OsStr) -> Vec<OsString> {
        // After `scontrol requeue`, the epilog already sees the next run's restart count.
        let earlier = Self { restart_count: self.restart_count.saturating_sub(1), ..self.clone() };
        let readings = self.for_each_host().chain(earlier.for_each_host());
        readings.map(|symbols| symbols.path(pattern)).unique().collect()
    }

    fn for_each_host(&self) -> impl Iterator<Item = Self> {
        self.hosts.iter().map(|host| Self { hosts: vec![host.clone()], ..self.clone() })
    }

    fn path(&self, pattern: &OsStr) -> OsString {
        let pattern = pattern.as_bytes();
        // One backslash anywhere turns all replacement off.
        let name = if pattern.contains(&b'\\') {
            pattern.iter().copied().filter(|&byte| byte != b'\\').collect()
        } else {
            self.replace(pattern, |value| value)
        };
        // Slurm decides by the pattern whether the path is relative, so a job's name cannot.
        let base = if pattern.starts_with(b"/") { &[] } else { self.launch.work_dir.as_bytes() };
        let path = PathBuf::from(OsString::from_vec([base, b"/", &name].concat()));
        path.components().collect::<PathBuf>().into()
    }

    fn replace(&self, pattern: &[u8], quote: impl Fn(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
        let replacement = |found: &Captures<'_>| match found.get(2) {
            Some(symbol) => {
                let digits = String::from_utf8_lossy(&found[1]);
                let width = if digits.is_empty() { 0 } else { digits.parse().unwrap_or(WIDEST_PADDING) };
                quote(self.value(symbol.as_bytes()[0], width.min(WIDEST_PADDING)))
            }
            None => b"%".to_vec(),
        };
        SYMBOL.replace_all(pattern, replacement).into_owned()
    }

    fn value(&self, symbol: u8, width: usize) -> Vec<u8> {
        let job = self.record.job_id.job();
        let (array, task) = self.array().unwrap_or((job, NO_TASK));
        let padded = |number: &dyn ToString| format!("{:0>width$}", number.to_string());
        let text = match symbol {
            b'A' => padded(&array),
            b'a' => padded(&task),
            b'b' => padded(&(task % 10)),
            b'J' | b'j' => padded(&job),
            b'n' | b't' => padded(&0),
            b'r' => padded(&self.restart_count),
            b'N' => self.hosts[0].clone(),
            b'S' => self.launch.sluid.clone().unwrap_or_default(),
            b's' => "batch".to_owned(),
            b'u' => self.record.user.clone().unwrap_or_default(),
            _ => return self.launch.name.as_bytes().to_vec(),
        };
        text.into_bytes()
    }

    /// The array's id and the task's index.
    fn array(&self) -> Option<(&str, u64)> {
        let (array, task) = self.record.job_alias.as_ref()?.job().split_once('_')?;
        Some((array, task.parse().ok()?))
    }
}

fn batch_host(record: &JobRecord, launch: &Launch) -> Option<String> {
    let batch_step = record.steps.iter().find(|step| step.id == "batch");
    let nodes = batch_step.and_then(|step| step.nodes.as_ref()).or(record.nodes.as_ref());
    launch.batch_host.clone().or_else(|| Some(nodes?.hosts().next()?.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(alias: Option<&str>) -> (JobRecord, Launch) {
        let record = JobRecord {
            job_alias: alias.map(|alias| alias.parse().unwrap()),
            user: Some("u1".to_owned()),
            nodes: Some("n[07-09]".parse().unwrap()),
            ..JobRecord::new("c1".parse().unwrap(), "128".parse().unwrap())
        };
        (record, Launch { name: "/a[1] %j".into(), work_dir: "/w/%j".into(), ..Launch::default() })
    }

    fn check(alias: Option<&str>, pattern: Option<&str>, expected: &str) {
        let (record, launch) = job(alias);
        let launch = Launch { stdout: pattern.map(Into::into), ..launch };
        assert_eq!(Symbols::new(&record, &launch, &HostNames::new()).streams(), [[expected]], "{pattern:?}");
    }

    #[test]
    fn every_symbol_expands_as_for_a_batch_script() {
        check(None, None, "/w/%j/slurm-128.out");
        check(Some("120_14"), None, "/w/%j/slurm-120_14.out");
        check(Some("128+0"), None, "/w/%j/slurm-128.out");
        check(Some("120_14"), Some("/o/%A.%3a.%b.%j"), "/o/120.014.4.128");
        check(None, Some("/o/%A_%a"), "/o/128_4294967294");
        check(None, Some("/o/%J.%s.%2t.%n.%r"), "/o/128.batch.00.0.0");
        check(None, Some("/o/%5u-%N-%8j-%99j"), "/o/u1-n07-00000128-0000000128");
        check(None, Some("/o/%%j-%q-%"), "/o/%j-%q-%");
        check(None, Some(r"/o/\%j-%u"), "/o/%j-%u");
        check(None, Some("%x.out"), "/w/%j/a[1] %j.out");
    }

    #[test]
    fn a_requeued_run_may_have_the_earlier_restart_count() {
        let (record, launch) = job(None);
        let launch = Launch { stdout: Some("/%r".into()), restart_count: 2, ..launch };
        assert_eq!(Symbols::new(&record, &launch, &HostNames::new()).streams(), [["/2", "/1"]]);
    }

    #[test]
    fn a_jobs_name_is_no_wildcard_in_a_glob() {
        let (record, launch) = job(None);
        assert_eq!(
            Symbols::new(&record, &launch, &HostNames::new()).globs("*%x-%j.err"),
            ["*/a[[]1[]] %j-128.err"]
        );
    }
}
