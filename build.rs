use std::hash::{DefaultHasher, Hasher};
use std::{env, fs};

fn main() {
    // The macros that compile these folders in do not notice a new file.
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=static");

    // Queries are checked against `.sqlx/`, whatever DATABASE_URL says. Only `.ci/sqlx` asks a database.
    println!("cargo::rerun-if-env-changed=SQLX_OFFLINE");
    if env::var_os("SQLX_OFFLINE").is_none() {
        println!("cargo::rustc-env=SQLX_OFFLINE=true");
    }

    // A stored assessment is read only by the code that made it.
    let mut hasher = DefaultHasher::new();
    for folder in ["findings/src", "server"] {
        println!("cargo::rerun-if-changed={folder}");
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten() {
            hasher.write(&fs::read(entry.path()).unwrap_or_default());
        }
    }
    println!("cargo::rustc-env=RAPSHEET_BUILD={:016x}", hasher.finish());
}
