//! Tells of an error in the rules' own words, for readers who may see nothing that a user wrote.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::catalogue::{Catalogue, Rule};
use crate::diagnose::HANG;
use crate::diagnosis::Domain;

const UNKNOWN_ID: &str = "error";
const UNKNOWN_TITLE: &str = "An error that no rule names";
/// An exit code or a signal has at most so many digits, and a code of the hardware so many.
const CODE_DIGITS: usize = 3;
const HARDWARE_CODE_DIGITS: usize = 5;
const MAX_CODES: usize = 10;

/// Each label, and how a message writes it before a number.
const LABELS: [(&str, &str); 17] = [
    ("SXid", r"sxid(?: \([^)]*\))?"),
    ("Xid", r"xid(?: \([^)]*\))?"),
    ("GPU", "gpu|cuda:"),
    ("device", "device"),
    ("link", "(?:nv)?link"),
    ("port", "port"),
    ("CPU", "cpu"),
    ("socket", "socket"),
    ("bank", "bank"),
    ("channel", "channel"),
    ("slot", "slot"),
    ("errno", "errno"),
    ("signal", "signal"),
    ("exit code", "exit ?code"),
    ("vendor error", "vendor[ _]err(?:or)?"),
    ("status", "status"),
    ("error", "error(?: code)?"),
];

/// What is its own label: a PCI address, a GPU's UUID, a memory module, an adapter, a disk, a machine
/// check's status.
const PARTS: &str = r"(?:[0-9a-fA-F]{4}){1,2}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?|GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?:CPU_SrcID#\d_(?:MC|Ha)#\d_Chan#\d_|P\d[_-])?DIMM[ _#]?[A-Z]?\d{1,2}|(?:mlx[45]|hfi1)_\d{1,2}|(?:cxi|hsn|nvidia)\d{1,2}|nvme\d{1,2}(?:n\d)?|dev sd[a-z]|[b-f][0-9a-f]{15}";

/// How the names of vendors' error codes start.
const FAMILIES: &str = "CUDA_ERROR|cudaError|CU(?:BLAS|DNN|SOLVER|SPARSE)_STATUS|NVML_ERROR|DCGM_FR|hipError|HSA_STATUS|(?:ZE|UR)_RESULT_ERROR|IBV_WC|MPI_ERR";

/// Text made only of rules' words, error codes and the addresses of parts. Only a [`Glossary`] makes one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SafeText(String);

impl fmt::Display for SafeText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What the rules say, which is all that may be said of an error outside the centre.
#[derive(Debug)]
pub struct Glossary {
    /// By what their signatures' ids start with.
    entries: HashMap<String, Entry>,
    /// Every word of the rules, in lower case.
    words: HashSet<String>,
}

#[derive(Debug)]
struct Entry {
    title: String,
    code_digits: usize,
    /// The words of its rules' patterns, each between hyphens as in an id.
    wording: String,
}

fn words_of(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_ascii_lowercase)
}

fn pattern_of(rule: &Rule) -> &str {
    rule.pattern.as_ref().map_or("", |pattern| pattern.source())
}

impl Glossary {
    /// Of these rules.
    pub fn new(catalogue: &Catalogue) -> Self {
        let troubles = catalogue.rules().iter().filter(|rule| rule.kind.is_trouble());
        let entry = |(key, rules): (&str, Vec<&Rule>)| {
            let namesake = rules.iter().find(|rule| rule.id == key).unwrap_or(&rules[0]);
            let is_hardware = matches!(namesake.domain, Some(Domain::Node | Domain::Network));
            let entry = Entry {
                title: namesake.title.clone(),
                code_digits: if is_hardware { HARDWARE_CODE_DIGITS } else { CODE_DIGITS },
                wording: format!("-{}-", rules.iter().flat_map(|rule| words_of(pattern_of(rule))).join("-")),
            };
            (key.to_owned(), entry)
        };
        let texts = catalogue.rules().iter().flat_map(|rule| {
            let prose = rule.phrases.iter().chain(&rule.advice).chain([&rule.title]);
            prose.map(String::as_str).chain([pattern_of(rule)])
        });
        let of_nodes = catalogue.node_rules().iter().map(|rule| {
            let wording = words_of(rule.pattern.as_ref().map_or("", |pattern| pattern.source())).join("-");
            let (title, wording) = (rule.title.clone(), format!("-{wording}-"));
            (rule.key().to_owned(), Entry { title, code_digits: HARDWARE_CODE_DIGITS, wording })
        });
        let hang = Entry { title: HANG.1.into(), code_digits: 0, wording: String::new() };
        let of_jobs = troubles.into_group_map_by(|rule| rule.key()).into_iter().map(entry);
        Self {
            entries: of_nodes.chain([(HANG.0.into(), hang)]).chain(of_jobs).collect(),
            words: texts.flat_map(words_of).collect(),
        }
    }

    /// As much of a signature's id as is its rule's, and not its message's.
    pub fn id(&self, signature_id: &str) -> SafeText {
        SafeText(match self.look_up(signature_id) {
            Some((_, _, Some(_))) => signature_id.into(),
            Some((key, _, None)) => key.into(),
            None => UNKNOWN_ID.into(),
        })
    }

    /// The title of a signature's rule.
    pub fn title(&self, signature_id: &str) -> SafeText {
        let Some((key, Entry { title, .. }, detail)) = self.look_up(signature_id) else {
            return SafeText(UNKNOWN_TITLE.into());
        };
        SafeText(match detail {
            Some(detail) => title.replace("{detail}", &detail.replace('-', " ")),
            None if title == "{detail}" => key.replace('-', " "),
            None => title.replace(": {detail}", "").replace(" ({detail})", "").replace("{detail}", "…"),
        })
    }

    /// The title of an error's rule, with the codes and parts that its text names.
    pub fn error(&self, signature_id: Option<&str>, text: &str) -> SafeText {
        let SafeText(title) = self.title(signature_id.unwrap_or_default());
        let said = format!("-{}-", words_of(&title).join("-"));
        let is_news = |code: &String| !said.contains(&format!("-{}-", words_of(code).join("-")));
        let codes = self.codes(text).into_iter().filter(is_news).unique().take(MAX_CODES).join(", ");
        SafeText(if codes.is_empty() { title } else { format!("{title}: {codes}") })
    }

    /// The longest key that starts the id, and the rest of the id if that is a code or the rule's own words.
    fn look_up<'a>(&self, id: &'a str) -> Option<(&str, &Entry, Option<&'a str>)> {
        let mut ends = [id.len()].into_iter().chain(id.rmatch_indices('-').map(|(at, _)| at));
        let (key, entry) = ends.find_map(|end| self.entries.get_key_value(&id[..end]))?;
        let is_safe = |detail: &&str| {
            let is_code =
                detail.len() <= entry.code_digits && detail.bytes().all(|byte| byte.is_ascii_digit());
            is_code || entry.wording.contains(&format!("-{detail}-"))
        };
        Some((key, entry, id[key.len()..].strip_prefix('-').filter(is_safe)))
    }

    /// In the order of the text.
    fn codes(&self, text: &str) -> Vec<String> {
        static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
            let labels = LABELS.iter().map(|(_, written)| format!("({written})")).join("|");
            compile(&format!(
                r"(?i)\b(?:{labels})[ :=#(]{{0,3}}(?<number>0x[0-9a-f]{{1,8}}|-?[0-9]{{1,5}})\b"
            ))
        });
        static PART: LazyLock<Regex> = LazyLock::new(|| compile(&format!(r"\b(?:{PARTS})\b")));
        static NAMED: LazyLock<Regex> =
            LazyLock::new(|| compile(&format!(r"\b(?:{FAMILIES})([A-Za-z_]+)\b")));
        static WORD: LazyLock<Regex> = LazyLock::new(|| compile("[A-Z]?[a-z]+|[A-Z]+"));

        let numbered = NUMBERED.captures_iter(text).filter_map(|found| {
            let (index, label) = (0..LABELS.len()).find_map(|index| Some((index, found.get(index + 1)?)))?;
            let number = found.name("number")?;
            // In `gpu07` and `gpu-07`, the number is part of a name.
            let is_name = label.end() == number.start() && !label.as_str().ends_with(':');
            (!is_name).then(|| (label.start(), format!("{} {}", LABELS[index].0, number.as_str())))
        });
        let named = NAMED.captures_iter(text).filter_map(|found| {
            let is_known = WORD
                .find_iter(&found[1])
                .all(|word| self.words.contains(&word.as_str().to_ascii_lowercase()));
            if is_known { found.get(0) } else { None }
        });
        let verbatim =
            PART.find_iter(text).chain(named).map(|found| (found.start(), found.as_str().to_owned()));
        numbered.chain(verbatim).sorted().map(|(_, code)| code).collect()
    }
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}
