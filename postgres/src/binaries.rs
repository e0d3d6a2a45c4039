//! Finds the Postgres programs that suit a data directory.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::args::own_dir;
use crate::directory::Directory;
use crate::{DatabaseArgs, OLDEST_POSTGRES, fetch};

/// Where Debian, the Postgres project's RPMs, SUSE, source builds and Homebrew put them.
const USUAL_PLACES: [&str; 6] = [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/lib/postgresql[0-9]*/bin",
    "/usr/local/pgsql/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
];

/// The directory of `postgres` and `initdb`: of the data's version, or the newest for new data.
pub fn find(args: &DatabaseArgs, directory: &Directory) -> anyhow::Result<PathBuf> {
    let written_by = directory.postgres_version()?;
    let suits = |version: u32| written_by.map_or(version >= OLDEST_POSTGRES, |wanted| version == wanted);
    let needed = match written_by {
        Some(version) => format!("{} was written by Postgres {version}", directory.path().display()),
        None => format!("rapsheet needs Postgres {OLDEST_POSTGRES} or later"),
    };

    if let Some(given) = &args.postgres_bin {
        let given = std::path::absolute(given)?;
        let version = major_version(&given, directory)
            .with_context(|| format!("cannot run `postgres` and `initdb` in {}", given.display()))?;
        ensure!(suits(version), "{needed}, but {} holds Postgres {version}", given.display());
        return Ok(given);
    }

    let installed = candidates().filter_map(|bin| Some((major_version(&bin, directory)?, bin)));
    let newest = installed.filter(|(version, _)| suits(*version)).max_by_key(|(version, _)| *version);
    if let Some((_, bin)) = newest {
        return Ok(bin);
    }

    let advice = format!("{needed}, which is not installed. {}", how_to_install(written_by));
    ensure!(fetch::HAS_BUILD && suits(fetch::MAJOR_VERSION), advice);
    let fetched = fetch::postgres(&args.postgres_mirror, &cache_dir()?).and_then(|bin| {
        major_version(&bin, directory).with_context(|| format!("cannot run {}/postgres", bin.display()))?;
        Ok(bin)
    });
    fetched.with_context(|| format!("{advice}. Fetching it failed"))
}

fn how_to_install(version: Option<u32>) -> String {
    let (debian, rpm) =
        version.map_or_else(Default::default, |major| (format!("-{major}"), major.to_string()));
    // The default stream of RHEL 8 and 9 is too old, and both have this one.
    let stream = version.unwrap_or(16);
    format!(
        "Install the package postgresql{debian} (Debian, Ubuntu) or postgresql{rpm}-server (SUSE, RHEL 10), \
         run `dnf module install postgresql:{stream}` (RHEL 8 and 9), or set DATABASE_URL"
    )
}

fn cache_dir() -> anyhow::Result<PathBuf> {
    own_dir("/var/cache", "XDG_CACHE_HOME", ".cache")
}

fn candidates() -> impl Iterator<Item = PathBuf> {
    let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let cached = cache_dir().and_then(|cache| Ok(cache.read_dir()?)).into_iter().flatten().flatten();
    let fetched = cached.filter(fetch::is_complete).map(|entry| entry.path().join("bin"));
    // Of equal versions the last is taken, and the system's is the one that gets updates.
    fetched.chain(on_path).chain(USUAL_PLACES.into_iter().flat_map(glob::glob).flatten().flatten())
}

/// Asks the program itself, which also shows that the account that runs Postgres can run it.
fn major_version(bin: &Path, directory: &Directory) -> Option<u32> {
    if !bin.join("initdb").is_file() {
        return None;
    }
    let output = directory.command(&bin.join("postgres")).arg("--version").output().ok()?;
    let banner = String::from_utf8_lossy(&output.stdout);
    banner.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}
