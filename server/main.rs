use std::process::ExitCode;

/// An upload's values are made on one thread and freed on another, which glibc's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // One cryptography library serves Postgres, HTTPS and mail.
    #[allow(deprecated, reason = "sqlx offers the system's certificates only with ring")]
    let provider = rustls::crypto::ring::default_provider();
    provider.install_default().expect("nothing has set one yet");
    match rapsheet::cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            rapsheet_agent::output::note(format_args!("rapsheet: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
