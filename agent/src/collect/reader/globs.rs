//! Expands a glob within bounds. It enters only the folders that the glob leads to, since any other
//! may be huge or a mount that hangs, and it follows no link out of the working directory.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use glob::Pattern;

const DEEPEST: usize = 8;
const MOST_VISITED: usize = 100_000;

/// The entries under `root` that match, other than folders. `on_progress` is called for each one seen.
pub fn expand(root: &Path, glob: &str, on_progress: &dyn Fn()) -> Vec<PathBuf> {
    let parts: Vec<Pattern> = glob.split('/').filter_map(|part| Pattern::new(part).ok()).collect();
    let mut folders = VecDeque::from([(root.to_owned(), &parts[..], 0)]);
    let (mut matches, mut visited) = (Vec::new(), 0);
    while let Some((folder, parts, depth)) = folders.pop_front() {
        let Some((part, rest)) = parts.split_first() else { continue };
        let is_recursive = part.as_str() == "**";
        if is_recursive {
            folders.push_front((folder.clone(), rest, depth));
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten().take(MOST_VISITED - visited) {
            visited += 1;
            on_progress();
            if !part.matches(&entry.file_name().to_string_lossy()) {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let below = (entry.path(), if is_recursive { parts } else { rest }, depth + 1);
                folders.extend((depth < DEEPEST).then_some(below));
            } else if rest.is_empty() {
                matches.push(entry.path());
            }
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use itertools::Itertools;

    use super::*;

    #[test]
    fn finds_files_and_looks_only_where_the_glob_leads() {
        let root = tempfile::tempdir().unwrap();
        for name in ["a.err", "run/b.err", "run/deep/c.err", "data/d.dat"] {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), "").unwrap();
        }
        for (glob, names, entries_seen) in [
            ("*.err", "a.err", 3),
            ("run/*", "b.err", 5),
            ("*/*.err", "b.err", 6),
            ("**/*.err", "a.err b.err c.err", 14),
            ("run/**", "b.err c.err", 6),
        ] {
            let seen = Cell::new(0);
            let found = expand(root.path(), glob, &|| seen.set(seen.get() + 1));
            let found =
                found.iter().map(|path| path.file_name().unwrap().to_str().unwrap()).sorted().join(" ");
            assert_eq!((found.as_str(), seen.get()), (names, entries_seen), "{glob}");
        }
    }
}
