use std::process::ExitCode;

/// An upload's values are made on one thread and freed on another, which glibc's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    rapsheet::install_cryptography();
    match rapsheet::cli::run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            rapsheet_agent::output::note(format_args!("rapsheet: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
