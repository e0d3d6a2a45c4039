//! Fetches conda-forge's build of Postgres, which needs no root and only glibc 2.17.

use std::fs::{self, DirEntry, File, Permissions};
use std::io::{Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use backon::{BlockingRetryable, ExponentialBuilder};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

pub const CONDA_FORGE: &str = "https://conda.anaconda.org/conda-forge";
pub const HAS_BUILD: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// The version in `packages.txt`.
pub const MAJOR_VERSION: u32 = 18;
const PACKAGES: &str = include_str!("packages.txt");

const COMPLETE_PREFIX: &str = "postgres-";

struct Package<'a> {
    sha256: &'a str,
    size: u64,
    file: &'a str,
}

/// Installs Postgres in `cache` unless it is there, and gives the directory of its programs.
pub fn postgres(mirror: &str, cache: &Path) -> anyhow::Result<PathBuf> {
    fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("fetch.lock"))?;
    lock.lock()?;

    let edition = hex::encode(&Sha256::digest(PACKAGES)[..4]);
    let home = cache.join(format!("{COMPLETE_PREFIX}{MAJOR_VERSION}-{edition}"));
    if !home.exists() {
        let unfinished = cache.join("unfinished");
        fs::remove_dir_all(&unfinished).ok();
        install(mirror, &packages(PACKAGES)?, &unfinished)?;
        for program in ["bin/postgres", "bin/initdb"] {
            relocate_time_zones(&unfinished.join(program), &home)?;
        }
        open_to_all_and_sync(cache, &unfinished)?;
        fs::rename(&unfinished, &home)?;
    }
    Ok(home.join("bin"))
}

/// Whether this entry of the cache is a whole Postgres, perhaps fetched by an earlier release.
pub fn is_complete(entry: &DirEntry) -> bool {
    entry.file_name().as_bytes().starts_with(COMPLETE_PREFIX.as_bytes())
}

fn packages(list: &str) -> anyhow::Result<Vec<Package<'_>>> {
    let entries = list.lines().filter(|line| !line.starts_with('#')).map(|line| {
        let (sha256, size, file) = line.split(' ').collect_tuple()?;
        Some(Package { sha256, size: size.parse().ok()?, file })
    });
    entries.collect::<Option<_>>().context("the list of packages is malformed")
}

fn install(mirror: &str, packages: &[Package], into: &Path) -> anyhow::Result<()> {
    let total = packages.iter().map(|package| package.size).sum();
    tracing::info!("no Postgres is installed; fetching Postgres {MAJOR_VERSION} once ({})", ByteSize(total));
    let progress = ProgressBar::new(total)
        .with_style(ProgressStyle::with_template("Postgres {wide_bar} {bytes}/{total_bytes}, {eta} left")?);
    let agent = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_recv_response(Some(Duration::from_secs(60)))
        .timeout_recv_body(Some(Duration::from_secs(600)))
        .build()
        .new_agent();

    for (index, package) in packages.iter().enumerate() {
        if progress.is_hidden() {
            tracing::info!("fetching {} ({} of {})", package.file, index + 1, packages.len());
        }
        let done = progress.position();
        let attempt = || download(&agent, mirror, package, &progress.clone().with_position(done));
        let archive = attempt
            .retry(ExponentialBuilder::new().with_max_times(2))
            .when(|error| !matches!(error, ureq::Error::StatusCode(400..500)))
            .call()
            .with_context(|| format!("cannot download {}", package.file))?;
        ensure!(
            hex::encode(Sha256::digest(&archive)) == package.sha256,
            "{} does not have the expected checksum",
            package.file
        );
        unpack(archive, into).with_context(|| format!("cannot unpack {}", package.file))?;
    }
    progress.finish_and_clear();
    Ok(())
}

fn download(
    agent: &ureq::Agent,
    mirror: &str,
    package: &Package,
    progress: &ProgressBar,
) -> Result<Vec<u8>, ureq::Error> {
    let response = agent.get(format!("{}/{}", mirror.trim_end_matches('/'), package.file)).call()?;
    let mut archive = Vec::new();
    progress.wrap_read(response.into_body().into_reader().take(package.size)).read_to_end(&mut archive)?;
    Ok(archive)
}

/// A conda package is a zip file whose member `pkg-*.tar.zst` holds the files.
fn unpack(archive: Vec<u8>, into: &Path) -> anyhow::Result<()> {
    let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
    for index in 0..zip.len() {
        let member = zip.by_index(index)?;
        if member.name_raw().starts_with(b"pkg-") {
            let mut files = tar::Archive::new(zstd::Decoder::new(member)?);
            files.set_mask(0o022);
            files.unpack(into)?;
        }
    }
    Ok(())
}

/// Postgres finds its files relative to itself, all but the time zones. For those, the build has
/// a long placeholder that an installer is meant to overwrite.
fn relocate_time_zones(program: &Path, home: &Path) -> anyhow::Result<()> {
    let placeholder = regex::bytes::Regex::new(r"(?-u)/home/conda/[^\x00 ]*/share/zoneinfo\x00")?;
    let mut bytes = fs::read(program)?;
    let room = placeholder.find(&bytes).context("Postgres names no directory of time zones")?.range();
    let mut path = home.join("share/zoneinfo").as_os_str().as_bytes().to_vec();
    ensure!(path.len() < room.len(), "the path {} is too long", home.display());
    path.resize(room.len(), 0);
    bytes[room].copy_from_slice(&path);
    Ok(fs::write(program, bytes)?)
}

/// Whatever the umask, the account that stands in for root must be able to run the programs.
fn open_to_all_and_sync(cache: &Path, tree: &Path) -> anyhow::Result<()> {
    fs::set_permissions(cache, Permissions::from_mode(0o755))?;
    for entry in walkdir::WalkDir::new(tree) {
        let entry = entry?;
        if entry.file_type().is_dir() {
            fs::set_permissions(entry.path(), Permissions::from_mode(0o755))?;
        }
        if !entry.path_is_symlink() {
            File::open(entry.path())?.sync_all()?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    fn conda_package(path: &str, content: &[u8]) -> Vec<u8> {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o775);
        let mut files = tar::Builder::new(Vec::new());
        files.append_data(&mut header, path, content).unwrap();
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file("pkg-example.tar.zst", zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&zstd::encode_all(&files.into_inner().unwrap()[..], 1).unwrap()).unwrap();
        zip.finish().unwrap().into_inner()
    }

    /// Installs the package `expected` from a mirror that answers with `served`.
    fn install_from_mirror(expected: &[u8], served: Vec<u8>, into: &Path) -> anyhow::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = format!("http://{}/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", served.len()).unwrap();
            stream.write_all(&served).unwrap();
        });
        let sha256 = hex::encode(Sha256::digest(expected));
        install(&mirror, &[Package { sha256: &sha256, size: expected.len() as u64, file: "a.conda" }], into)
    }

    #[test]
    fn a_package_with_the_pinned_checksum_is_unpacked() {
        let (dir, package) = (tempfile::tempdir().unwrap(), conda_package("bin/tool", b"genuine"));
        install_from_mirror(&package, package.clone(), dir.path()).unwrap();
        assert_eq!(fs::read(dir.path().join("bin/tool")).unwrap(), b"genuine");
    }

    #[test]
    fn an_altered_package_is_not_unpacked() {
        let (dir, package) = (tempfile::tempdir().unwrap(), conda_package("bin/tool", b"genuine"));
        let outcome = install_from_mirror(&package, conda_package("bin/tool", b"altered"), dir.path());
        assert_eq!(outcome.unwrap_err().to_string(), "a.conda does not have the expected checksum");
        assert!(!dir.path().join("bin").exists());
    }

    #[test]
    fn the_pinned_postgres_has_the_stated_version() {
        let wanted = format!("linux-64/postgresql-{MAJOR_VERSION}.");
        assert!(packages(PACKAGES).unwrap().iter().any(|package| package.file.starts_with(&wanted)));
    }
}
