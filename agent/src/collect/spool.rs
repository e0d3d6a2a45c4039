//! The collector's only state: a directory whose entries move from stage to stage by renaming, so
//! that a crash at any point loses nothing.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use strum::{IntoStaticStr, VariantArray};

use super::ending::Ending;

pub const DEFAULT_SPOOL: &str = "/var/spool/rapsheet";

/// A folder of the spool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// Endings whose logs are still to be taken.
    Incoming,
    /// Parcels being filled or thrown away. It is emptied at each start.
    Scratch,
    /// Parcels with their logs, which wait for the accounting database.
    Held,
    /// Parcels to send.
    Outbox,
    /// What will never go in as it is.
    Refused,
}

#[derive(Debug, Clone)]
pub struct Spool {
    root: PathBuf,
}

impl Spool {
    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o755).create(&self.root)?;
        let create = |&stage| DirBuilder::new().recursive(true).mode(0o700).create(self.folder(stage));
        Stage::VARIANTS.iter().try_for_each(create)
    }

    /// Creates the folders, and keeps other collectors out for as long as the returned file is open.
    pub fn claim(&self) -> anyhow::Result<File> {
        let context = || format!("cannot use {} as the spool", self.root.display());
        self.create().with_context(context)?;
        let lock = self.try_lock().with_context(context)?;
        let lock = lock.with_context(|| format!("another collector is using {}", self.root.display()))?;
        fs::remove_dir_all(self.folder(Stage::Scratch)).and_then(|()| self.create()).with_context(context)?;
        Ok(lock)
    }

    /// `None` while a collector runs, or a hook sends.
    pub fn try_lock(&self) -> io::Result<Option<File>> {
        // Private, since whoever can open it can lock it.
        let lock = File::options().create(true).append(true).mode(0o600).open(self.file("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            // A home on Lustre may have no locks. Two senders at once lose nothing.
            Err(TryLockError::Error(error)) if error.kind() != io::ErrorKind::Unsupported => Err(error),
            _ => Ok(Some(lock)),
        }
    }

    /// Lets the user that slurmctld runs as, and no other, add endings. Whoever can write an ending
    /// can have any user's file read.
    pub fn admit(&self, slurm_uid: u32) -> io::Result<()> {
        chown(self.folder(Stage::Incoming), Some(slurm_uid), None)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn folder(&self, stage: Stage) -> PathBuf {
        self.root.join(<&str>::from(stage))
    }

    pub fn entry(&self, stage: Stage, name: &str) -> PathBuf {
        self.folder(stage).join(name)
    }

    /// The names in a stage, oldest first.
    pub fn list(&self, stage: Stage) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.folder(stage))? {
            names.extend(entry?.file_name().into_string().ok().filter(|name| !name.starts_with('.')));
        }
        names.sort_unstable();
        Ok(names)
    }

    /// Adds an ending. It is not synced: a disk must not hold up the epilog, and a sweep finds what a
    /// power cut loses.
    pub fn add_ending(&self, ending: &Ending) -> io::Result<()> {
        let folder = self.folder(Stage::Incoming);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&serde_json::to_vec(ending)?)?;
        file.persist(self.entry_of(ending))?;
        Ok(())
    }

    /// For an ending that nothing will look for again.
    pub fn add_ending_durably(&self, ending: &Ending) -> io::Result<()> {
        write_json(&self.entry_of(ending), ending)
    }

    fn entry_of(&self, Ending { ended_at, record, .. }: &Ending) -> PathBuf {
        self.entry(Stage::Incoming, &format!("{}-{}", ended_at.timestamp_micros(), record.job_id))
    }

    /// An empty folder in which to fill the parcel `name`.
    pub fn new_parcel(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.entry(Stage::Scratch, name);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder).map(|()| folder)
    }

    pub fn advance(&self, name: &str, from: Stage, to: Stage) -> io::Result<()> {
        fs::rename(self.entry(from, name), self.entry(to, name))?;
        File::open(self.folder(to))?.sync_all()
    }

    /// Deletes a parcel in one step, so that a crash cannot leave half of it to be sent.
    pub fn discard(&self, stage: Stage, name: &str) -> io::Result<()> {
        let doomed = self.entry(Stage::Scratch, &format!("{name}.done"));
        fs::rename(self.entry(stage, name), &doomed)?;
        fs::remove_dir_all(doomed)
    }

    /// Keeps an entry for a person to look at, with the reason in `reason.txt` if it is a parcel.
    pub fn set_aside(&self, stage: Stage, name: &str, reason: &str) -> io::Result<()> {
        let (entry, target) = (self.entry(stage, name), self.entry(Stage::Refused, name));
        if entry.is_dir() {
            fs::write(entry.join("reason.txt"), format!("{reason}\n"))?;
        }
        if target.is_dir() {
            self.discard(Stage::Refused, name)?;
        }
        tracing::error!("set aside {}: {reason}", target.display());
        self.advance(name, stage, Stage::Refused)
    }

    /// `before` is how many entries had been set aside earlier.
    pub fn ensure_none_refused_since(&self, before: usize) -> anyhow::Result<()> {
        let refused = self.list(Stage::Refused)?.len().saturating_sub(before);
        ensure!(refused == 0, "{refused} set aside in {}", self.folder(Stage::Refused).display());
        Ok(())
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        let disk = nix::sys::statvfs::statvfs(&self.root)?;
        Ok(disk.blocks_available().saturating_mul(disk.fragment_size()))
    }

    /// Reads an entry's JSON file. One that cannot be read is set aside.
    pub fn load<T: DeserializeOwned>(&self, stage: Stage, name: &str, file: &Path) -> io::Result<Option<T>> {
        match read_json(file) {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.set_aside(stage, name, &format!("cannot read it: {error}")).map(|()| None),
        }
    }
}

/// The job id in an entry's name.
pub fn job_of(name: &str) -> &str {
    name.split_once('-').map_or(name, |(_time, job)| job)
}

/// The time in an entry's name.
pub fn time_of(name: &str) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_micros(name.split_once('-')?.0.parse().ok()?)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

/// Replaces a file in one step, and durably.
pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}
