//! Finds the job ids that a log's file and folder names may hold.

use std::cmp::Reverse;
use std::sync::LazyLock;

use itertools::Itertools;
use rapsheet_ingest::job::JobId;
use regex::Regex;

/// How surely a number in a name is a job's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// A scheduler's default name, such as `slurm-7.out`.
    Certain,
    /// After a word such as `job`.
    Marked,
    /// A long number, or one that is the whole name.
    Likely,
    /// Short, or like a date: it counts only if that job is known.
    Doubtful,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Candidate {
    pub id: JobId,
    pub trust: Trust,
    /// Which name holds it: 0 for the file's, 1 for its folder's, and so on.
    pub level: usize,
    /// The id without an array index.
    number: String,
}

impl Candidate {
    /// Ranks, epochs and seeds are mostly shorter than job ids.
    fn rank(&self) -> impl Ord + use<> {
        (self.trust, Reverse(self.number.len()), self.level)
    }

    /// Whether nothing speaks for one of two different numbers.
    pub fn ties_with(&self, other: &Self) -> bool {
        self.number != other.number && self.rank() == other.rank()
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// The likeliest first. `names` starts with the file's and goes up its folders.
pub fn candidates(names: &[String]) -> Vec<Candidate> {
    if let Some(id) = names.first().and_then(|name| default_name(name)) {
        return vec![Candidate { number: id.to_string(), id, trust: Trust::Certain, level: 0 }];
    }
    let found = names.iter().enumerate().flat_map(|(level, name)| numbers(name, level));
    let mut found = found.sorted_by_key(Candidate::rank).unique_by(|found| found.id.clone()).collect_vec();
    // In 2024/03/15/ the whole names are a date's parts.
    let is_dated = names.iter().skip(1).any(|name| is_date(name));
    for short in
        found.iter_mut().filter(|found| is_dated && found.trust == Trust::Likely && found.number.len() <= 2)
    {
        short.trust = Trust::Doubtful;
    }
    found.sort_by_key(Candidate::rank);
    found
}

/// The id in a name that Slurm, PBS, Torque, Grid Engine or Flux gives by default.
fn default_name(name: &str) -> Option<JobId> {
    static NAMES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"^slurm-([0-9]+)(?:_([0-9]+))?\.(?:out|err)$",
            r"\.p?[oe]([0-9]+)(?:[.-]([0-9]+))?$",
            r"^([0-9]+)(?:\[([0-9]+)\])?\..*\b(?:OU|ER)$",
            r"^flux-([ƒf][1-9A-Za-z]+)\.(?:out|err)$",
        ]
        .map(pattern)
    });
    let parts = NAMES.iter().find_map(|pattern| pattern.captures(name))?;
    parts.iter().skip(1).flatten().map(|part| part.as_str()).join("_").parse().ok()
}

fn numbers(name: &str, level: usize) -> Vec<Candidate> {
    /// Dates with their times, numbers that a word says are something else, and a rotation's suffix.
    static NO_IDS: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"20[0-9]{2}[-_.][01][0-9][-_.][0-3][0-9](?:[T_ -][0-2][0-9][-_:.][0-5][0-9](?:[-_:.][0-5][0-9])?)?";
        let words = "rank|task|step|epoch|iter|node|nid|gpu|worker|seed|attempt|pid|part|core";
        pattern(&format!(
            r"(?i){date}|(?:^|[^a-z])(?:{words})[-_.=]?[0-9]+|\.(?:log|out|err|txt)\.[0-9]{{1,2}}$"
        ))
    });
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)((?:job|jobid|slurm)[-_.=]?)?([a-z0-9]+)"));
    static INDEX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([_+][0-9]{1,7})(?:[^a-zA-Z0-9]|$)"));

    let stem = if level == 0 { name.split('.').next().unwrap_or(name) } else { name };
    let name = NO_IDS.replace_all(name, " ");
    let (mut found, mut index_end, mut date_end) = (Vec::new(), 0, None);
    for word in WORD.captures_iter(&name) {
        let Some(digits) = word.get(2).filter(|digits| digits.end() > index_end) else { continue };
        let number = digits.as_str();
        if number.starts_with('0') || !number.bytes().all(|b| b.is_ascii_digit()) {
            continue;
        }
        let index = INDEX.captures(&name[digits.end()..]).and_then(|index| index.get(1));
        let index = index
            .map(|index| index.as_str())
            .filter(|index| index.len() <= number.len() + 1 && !is_date(number));
        let whole = format!("{number}{}", index.unwrap_or_default());
        let is_time_of_day =
            number.len() == 6 && date_end == digits.start().checked_sub(1) && date_end.is_some();
        let trust = match number.len() {
            _ if word.get(1).is_some() => Trust::Marked,
            _ if is_date(number) || is_time_of_day => Trust::Doubtful,
            4..=9 => Trust::Likely,
            ..4 if stem == whole => Trust::Likely,
            _ => Trust::Doubtful,
        };
        index_end = digits.start() + whole.len();
        date_end = is_date(number).then_some(digits.end());
        let ids = [whole.as_str(), number].into_iter().dedup().filter_map(|id| id.parse().ok());
        found.extend(ids.map(|id| Candidate { id, trust, level, number: number.to_owned() }));
    }
    found
}

/// A year, or a year with its month and day.
fn is_date(number: &str) -> bool {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^20[0-3][0-9](?:(?:0[1-9]|1[0-2])(?:[0-2][0-9]|3[01])?)?$"));
    DATE.is_match(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Doubtful ids end in `?`.
    #[track_caller]
    fn check(path: &str, expected: &str) {
        let names = path.rsplit('/').map(str::to_owned).collect_vec();
        let spell = |found: &Candidate| {
            format!("{}{}", found.id, if found.trust == Trust::Doubtful { "?" } else { "" })
        };
        assert_eq!(candidates(&names).iter().map(spell).join(" "), expected, "{path}");
    }

    #[test]
    fn default_names_give_one_id() {
        check("2024/slurm-7.out", "7");
        check("88123/slurm-19_2.err", "19_2");
        check("relax_5000.o812", "812");
        check("relax.e812.3", "812_3");
        check("relax.o812-3", "812_3");
        check("812[3].pbs01.example.org.OU", "812_3");
        check("flux-ƒ2kQ9xT.out", "ƒ2kQ9xT");
    }

    #[test]
    fn other_names_give_their_numbers_likeliest_first() {
        check("train-llama70b-88123.out", "88123");
        check("train_88123_4.log", "88123_4 88123");
        check("run_2_88123.log", "88123 2?");
        check("mesh_1024/88123.err", "88123 1024");
        check("n_1000000/job41/out.log", "41 1000000");
        check("42/stdout", "42");
        check("slurm-88123-gpu07.out", "88123");
    }

    #[test]
    fn dates_ranks_and_rotations_are_no_ids() {
        check("88123/rank_100200.log", "88123");
        check("88123/train.log.1", "88123");
        check("2024-03-14_10-22-31/train.log", "");
        check("20240314_102231/train.log", "20240314? 102231?");
        check("2024/03/14/train.log", "2024? 14?");
        check("README", "");
    }
}
