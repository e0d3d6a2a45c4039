//! `topology.conf` and `scontrol show topology`: a line of `Key=value` for each switch, block or ring.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{Links, is_filler, lines};

const NAME_KEYS: [&str; 3] = ["switchname", "blockname", "ringname"];
/// These lines say nothing of a node's own switch.
const IDLE_KEYS: [&str; 4] = ["blocksizes", "aggregatedblock", "topology", "topologyname"];
const OTHER_KEYS: [&str; 8] =
    ["nodes", "switches", "level", "linkspeed", "blockindex", "blocksize", "ringindex", "ringsize"];

static KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|\s)([A-Za-z]+)\s*=").expect("a valid pattern"));
static PROMPT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:\[[^\]]*@[^\]]*\]|\S+@\S+)?\s?[$#%](?:\s|$)").expect("a valid pattern")
});

pub fn matches(line: &str) -> bool {
    pairs(line).is_some_and(|pairs| NAME_KEYS.contains(&pairs[0].0.as_str()))
}

pub fn read(text: &str, links: &mut Links) -> Result<(), String> {
    let mut lines = lines(text).map(|(number, line)| (number, line.trim()));
    let mut has_begun = false;
    while let Some((number, line)) = lines.next() {
        if is_filler(line) || PROMPT.is_match(line) || !has_begun && pairs(line).is_none() {
            continue;
        }
        has_begun = true;
        let mut entry = without_comment(line).to_owned();
        while entry.ends_with('\\') {
            entry.pop();
            entry.extend(lines.next().map(|(_, line)| without_comment(line)));
        }
        read_entry(&entry, links).map_err(|why| format!("line {number}: {why}"))?;
    }
    Ok(())
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim_end()
}

fn read_entry(entry: &str, links: &mut Links) -> Result<(), String> {
    let Some(pairs) = pairs(entry) else {
        return Err(if entry.to_ascii_lowercase().starts_with("include ") {
            "it includes another file: import the output of scontrol show topology".into()
        } else {
            "it does not start with SwitchName=, BlockName= or RingName=".into()
        });
    };
    let value = |keys: &[&str]| pairs.iter().find(|(key, _)| keys.contains(&key.as_str())).map(|pair| pair.1);
    let name = match value(&NAME_KEYS) {
        Some(name) => name,
        None if value(&IDLE_KEYS).is_some() => return Ok(()),
        None => return Err("it has no SwitchName=, BlockName= or RingName=".into()),
    };
    if let Some(key) = pairs.iter().map(|(key, _)| key).duplicates().next() {
        return Err(format!("it gives {key}= twice"));
    }
    if name.is_empty() || name.contains(char::is_whitespace) {
        return Err("a name is one word: write SwitchName=NAME Nodes=HOSTLIST".into());
    }
    // A newer Slurm may print more keys, but one in place of the nodes is a slip.
    let is_known = |key: &str| NAME_KEYS.contains(&key) || OTHER_KEYS.contains(&key);
    if value(&["nodes", "switches"]).is_none()
        && let Some((key, _)) = pairs.iter().find(|(key, _)| !is_known(key))
    {
        return Err(format!("it has {key}= and neither Nodes= nor Switches="));
    }
    // scontrol repeats on each upper switch all the nodes below it.
    let is_upper = value(&["level"]).is_some_and(|level| level != "0");
    match value(&["nodes"]) {
        Some(nodes) if !is_upper && nodes != "(null)" => links.add(name, nodes),
        _ => Ok(()),
    }
}

/// The keys in lower case, each with all up to the next. None unless the line starts with one.
fn pairs(line: &str) -> Option<Vec<(String, &str)>> {
    let keys = KEY.captures_iter(line).map(|key| (key.get_match().range(), key[1].to_ascii_lowercase()));
    let keys = keys.collect_vec();
    if keys.first()?.0.start > 0 {
        return None;
    }
    let ends = keys.iter().skip(1).map(|(place, _)| place.start).chain([line.len()]);
    let pair = |((place, key), end): (&(std::ops::Range<usize>, String), usize)| {
        (key.clone(), line[place.end..end].trim().trim_matches('"'))
    };
    Some(keys.iter().zip(ends).map(pair).collect())
}
