//! Finds and packs the logs of the one job that `rapsheet upload` sends.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::{DateTime, SubsecRound, Utc};
use itertools::Itertools;
use nix::unistd::User;
use rapsheet_ingest::Catalogue;
use rapsheet_ingest::job::{ClusterName, JobId, JobRecord};
use rapsheet_ingest::unpack::Refusal;

use super::log_file::{LogFile, LogNames};
use super::parcel::{Parcel, ParcelLog};
use super::reader::{Request, Taken};
use super::slurm::Symbols;
use super::variables::Variables;
use super::{reader, slurm};

/// Short, since a scheduler's hook has little time.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The job that this process runs in and the paths of its logs, unless another job is `wanted`.
pub fn own_job(
    variables: &Variables,
    cluster: &ClusterName,
    wanted: Option<&JobId>,
) -> Option<(JobRecord, Vec<PathBuf>)> {
    let mut record = variables.record(cluster)?;
    if wanted.is_some_and(|wanted| *wanted != record.job_id && Some(wanted) != record.job_alias.as_ref()) {
        return None;
    }
    if variables.raw("SLURM_JOB_ID").is_none() {
        return Some((record, variables.lsf_logs()));
    }
    // No variable names the logs, nor before Slurm 23.02 the start, which makes this one run with
    // what the collector sends.
    let queued = slurm::queued_jobs(cluster, [&record.job_id].into_iter()).unwrap_or_default();
    let Some(job) = queued.iter().find(|job| job.record.job_id == record.job_id) else {
        return Some((record, Vec::new()));
    };
    record.started_at = job.record.started_at.or(record.started_at);
    if job.launch.interactive {
        return Some((record, Vec::new()));
    }
    let host_names = Symbols::need_host_names(&job.launch, &[]).then(slurm::host_names);
    let host_names = host_names.and_then(Result::ok).unwrap_or_default();
    let streams = Symbols::new(&record, &job.launch, &host_names).streams();
    let likeliest = |paths: Vec<OsString>| paths.into_iter().find_or_first(|path| Path::new(path).exists());
    Some((record, streams.into_iter().filter_map(likeliest).map(PathBuf::from).collect()))
}

/// Logs compressed into unlinked files.
pub struct Packed {
    pub logs: Vec<(ParcelLog, File)>,
    pub no_log_reason: Option<String>,
    /// Why files that a person named are left out.
    pub refusals: Vec<String>,
}

pub struct Packer<'a> {
    pub catalogue: &'a Catalogue,
    pub cut_size: u64,
    /// Pack the logs only if a scan of them shows a failure.
    pub only_if_failed: bool,
}

struct Opened<'a> {
    path: &'a Path,
    log: LogFile<'a>,
    modified_at: Option<DateTime<Utc>>,
}

impl Packer<'_> {
    /// Files that a person named: one that cannot be opened is an error, and one in a format that is
    /// not read is left out.
    pub fn pack_named(&self, paths: &[PathBuf]) -> anyhow::Result<Packed> {
        let (mut opened, mut refusals) = (Vec::new(), Vec::new());
        for path in paths {
            match open(path) {
                Err(error) if error.downcast_ref().and_then(Refusal::within).is_some() => {
                    refusals.push(format!("{error:#}"));
                }
                file => opened.push(file?),
            }
        }
        let no_log_reason = opened.is_empty().then(|| refusals.join("; "));
        Ok(Packed { logs: self.pack(&opened)?, no_log_reason, refusals })
    }

    /// Files that a scheduler named: the facts go without those that cannot be read.
    pub fn pack_found(&self, paths: &[PathBuf]) -> anyhow::Result<Packed> {
        let (mut opened, mut problems) = (Vec::new(), Vec::new());
        for path in paths {
            match open_regular(path) {
                Ok(file) => opened.push(file),
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        let no_log_reason = (opened.is_empty() && !problems.is_empty()).then(|| problems.join("; "));
        Ok(Packed { logs: self.pack(&opened)?, no_log_reason, refusals: Vec::new() })
    }

    /// Files that the job's owner chose, read with no more than the owner's rights.
    pub fn pack_as_owner(
        &self,
        record: &JobRecord,
        paths: &[PathBuf],
        rules_dir: Option<&Path>,
    ) -> anyhow::Result<Packed> {
        let name = record.user.as_deref().unwrap_or_default();
        let folder = tempfile::tempdir()?;
        let taken = match User::from_name(name)? {
            Some(user) => {
                let streams = paths.iter().map(|path| Ok(vec![path::absolute(path)?.into()]));
                let request = Request {
                    uid: user.uid.as_raw(),
                    streams: streams.collect::<io::Result<_>>()?,
                    only_if_failed: self.only_if_failed,
                    cut_size: self.cut_size,
                    rules_dir: rules_dir.map(path::absolute).transpose()?,
                    ..Request::default()
                };
                reader::take(&request, folder.path(), READ_TIMEOUT)?
            }
            None => Taken::nothing(format!("the host knows no user {name}")),
        };
        let no_log_reason = taken.no_log_reason();
        let with_file = |(index, log)| Ok((log, File::open(Parcel::log_path(folder.path(), index))?));
        let logs = taken.logs.into_iter().enumerate().map(with_file).collect::<io::Result<_>>()?;
        Ok(Packed { logs, no_log_reason, refusals: Vec::new() })
    }

    fn pack(&self, opened: &[Opened<'_>]) -> anyhow::Result<Vec<(ParcelLog, File)>> {
        if self.only_if_failed && !opened.iter().any(|file| file.log.shows_failure(self.catalogue)) {
            return Ok(Vec::new());
        }
        let mut names = LogNames::default();
        let pack = |Opened { path, log, modified_at }: &Opened<'_>| {
            let packed = tempfile::tempfile().context("cannot create a temporary file")?;
            let cut = log.pack(self.catalogue, self.cut_size, &packed);
            let cut = cut.with_context(|| format!("cannot compress {}", path.display()))?;
            Ok((ParcelLog { name: names.of(path), modified_at: *modified_at, cut }, packed))
        };
        opened.iter().map(pack).collect()
    }
}

/// Nothing may be about to write to a FIFO, or a device may never end.
fn open_regular(path: &Path) -> anyhow::Result<Opened<'_>> {
    ensure!(path.is_file() || !path.exists(), "{} is not a regular file", path.display());
    open(path)
}

fn open(path: &Path) -> anyhow::Result<Opened<'_>> {
    let try_open = || -> io::Result<_> {
        if path == "-" {
            return Ok(Opened {
                path: Path::new("stdin"),
                log: LogFile::from_stream(io::stdin())?,
                modified_at: None,
            });
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Ok(Opened { path, log: LogFile::from_stream(file)?, modified_at: None });
        }
        let modified_at = DateTime::<Utc>::from(metadata.modified()?).trunc_subsecs(0);
        Ok(Opened { path, log: LogFile::new(file)?, modified_at: Some(modified_at) })
    };
    try_open().with_context(|| format!("cannot read {}", path.display()))
}
