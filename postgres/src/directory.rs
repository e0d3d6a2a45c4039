//! The private Postgres's directory: its layout, its owner and its locks.
//!
//! ```text
//! DATA_DIR/postgres/   closed to other users; holds the socket; locked while Postgres has a process
//!     data/            Postgres's own files
//!     server.lock      held by the one `rapsheet serve`
//!     keeper.lock      held by whichever rapsheet process starts and stops Postgres
//! ```

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use nix::unistd::geteuid;

const NAME: &str = "postgres";

/// The socket's name, which Postgres derives from its default port.
pub const SOCKET: &str = ".s.PGSQL.5432";

/// The least room that any Unix has for the path of a socket.
const LONGEST_SOCKET_PATH: usize = 103;

const NOBODY: Account = Account { uid: 65534, gid: 65534 };

#[derive(Clone, Copy)]
struct Account {
    uid: u32,
    gid: u32,
}

pub struct Directory {
    path: PathBuf,
    handle: File,
    /// Who runs Postgres in the place of root, whom it refuses.
    stand_in: Option<Account>,
}

impl Directory {
    /// Opens the directory under `data_dir`, creating both if need be.
    pub fn open(data_dir: &Path) -> anyhow::Result<Self> {
        Self::create(data_dir)
            .with_context(|| format!("cannot use the data directory {}", data_dir.display()))
    }

    pub fn is_absent(data_dir: &Path) -> bool {
        matches!(data_dir.join(NAME).try_exists(), Ok(false))
    }

    fn create(data_dir: &Path) -> io::Result<Self> {
        let path = data_dir.join(NAME);
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let mut stand_in = None;
        if geteuid().is_root() {
            // So `sudo rapsheet token ...` leaves a service's directory in the service's hands.
            let owners = [fs::symlink_metadata(&path)?, fs::metadata(data_dir)?];
            let owner = owners.iter().find(|owner| owner.uid() != 0);
            let account = owner.map_or(NOBODY, |owner| Account { uid: owner.uid(), gid: owner.gid() });
            lchown(&path, Some(account.uid), Some(account.gid))?;
            stand_in = Some(account);
        }
        Ok(Self { handle: File::open(&path)?, path, stand_in })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path to this directory that is short enough to hold a socket.
    pub fn socket_dir(&self) -> PathBuf {
        if self.path.join(SOCKET).as_os_str().len() <= LONGEST_SOCKET_PATH {
            return self.path.clone();
        }
        format!("/proc/{}/fd/{}", std::process::id(), self.handle.as_raw_fd()).into()
    }

    /// The major version of Postgres that wrote the data, if there is any yet.
    pub fn postgres_version(&self) -> anyhow::Result<Option<u32>> {
        let file = self.path.join("data/PG_VERSION");
        let unreadable = || format!("cannot read {}", file.display());
        match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => Ok(Some(text.with_context(unreadable)?.trim().parse().with_context(unreadable)?)),
        }
    }

    /// A command that runs as the owner of the data, untouched by `PG*` and locale variables.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH");
        command.env_clear().envs(kept).current_dir("/");
        if let Some(account) = self.stand_in {
            command.uid(account.uid).gid(account.gid);
        }
        command
    }

    /// Takes the named lock, unless another process has it. It lasts as long as the file is open.
    pub fn try_lock(&self, name: &str) -> anyhow::Result<Option<File>> {
        let path = self.path.join(name);
        self.open_lock_file(&path)
            .and_then(try_lock)
            .with_context(|| format!("cannot lock {}", path.display()))
    }

    /// Opens and locks the directory itself, unless a process of an earlier Postgres still has it.
    pub fn try_lock_itself(&self) -> io::Result<Option<File>> {
        try_lock(File::open(&self.path)?)
    }

    fn open_lock_file(&self, path: &Path) -> io::Result<File> {
        match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => File::options().write(true).open(path),
            created => {
                let file = created?;
                if let Some(account) = self.stand_in {
                    fchown(&file, Some(account.uid), Some(account.gid))?;
                }
                Ok(file)
            }
        }
    }
}

fn try_lock(file: File) -> io::Result<Option<File>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
