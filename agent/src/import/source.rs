//! The files that the command's paths stand for.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use itertools::Either;
use rapsheet_ingest::unpack::unpack;
use walkdir::{DirEntry, WalkDir};

const COMPRESSION_SUFFIXES: [&str; 7] = [".gz", ".zst", ".xz", ".bz2", ".lz4", ".Z", ".zip"];
const STANDARD_INPUT: &str = "-";

pub struct Source {
    pub path: PathBuf,
    /// `None` for a pipe, which can be read only once.
    pub size: Option<u64>,
    /// How many folders down from a given path it was found; 0 if it was given itself.
    pub depth: usize,
}

/// Fails on a mistyped path before anything is sent.
pub fn check(paths: &[PathBuf]) -> Result<()> {
    let (pipes, files): (Vec<_>, Vec<_>) = paths.iter().partition(|path| *path == Path::new(STANDARD_INPUT));
    ensure!(pipes.len() <= 1, "standard input can be read only once");
    for path in files {
        fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(())
}

/// Inside a folder only regular files count: a link could lead anywhere, and a FIFO would block.
pub fn walk(paths: &[PathBuf]) -> impl Iterator<Item = Result<Source, walkdir::Error>> {
    paths.iter().flat_map(|path| {
        if path == Path::new(STANDARD_INPUT) || !path.is_dir() {
            let is_file = |metadata: &fs::Metadata| metadata.is_file() && path != Path::new(STANDARD_INPUT);
            let size = fs::metadata(path).ok().filter(is_file).map(|metadata| metadata.len());
            return Either::Left(std::iter::once(Ok(Source { path: path.clone(), size, depth: 0 })));
        }
        let is_hidden =
            |entry: &DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        let entries =
            WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(move |entry| !is_hidden(entry));
        let files = entries.filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()));
        Either::Right(files.map(|entry| {
            let entry = entry?;
            Ok(Source { size: Some(entry.metadata()?.len()), depth: entry.depth(), path: entry.into_path() })
        }))
    })
}

impl Source {
    pub fn is_in_folder(&self) -> bool {
        self.depth > 0
    }

    /// Its own name without a suffix such as `.gz`, then its folders' names up to the one that was given.
    pub fn names(&self) -> Vec<String> {
        let names = self.path.iter().rev().take(self.depth.max(1) + 1);
        let mut names: Vec<_> = names.map(|name| name.to_string_lossy().into_owned()).collect();
        if let Some(own) = names.first_mut()
            && let Some(plain) = COMPRESSION_SUFFIXES.iter().find_map(|suffix| own.strip_suffix(suffix))
        {
            own.truncate(plain.len());
        }
        names
    }

    /// Its bytes, decompressed. `bar` advances by the bytes read from the file.
    pub fn open(&self, bar: &ProgressBar) -> io::Result<Box<dyn Read + Send>> {
        let file: Box<dyn Read + Send> = if self.path == Path::new(STANDARD_INPUT) {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        };
        unpack(bar.wrap_read(file))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path == Path::new(STANDARD_INPUT) {
            f.write_str("standard input")
        } else {
            self.path.display().fmt(f)
        }
    }
}
