//! A server inside the test's own process, which spares the start of a program and its rules.

use std::sync::{Arc, LazyLock, Once};

use rapsheet::cli::embedded;
use rapsheet_ingest::Catalogue;
use tokio::runtime::{Builder, Runtime};

use super::{ADMIN_TOKEN, Database, parse_flags};

static CATALOGUE: LazyLock<Arc<Catalogue>> = LazyLock::new(|| Arc::new(Catalogue::builtin()));

/// The router and the worker, which stop when this is dropped.
pub struct InProcess {
    pub url: String,
    runtime: Option<Runtime>,
}

impl InProcess {
    pub fn start(database: &Database, flags: &[&str]) -> Self {
        static SET_UP: Once = Once::new();
        SET_UP.call_once(|| {
            // SAFETY: Rust's own readers of the environment take the same lock as this.
            unsafe { std::env::set_var("RAPSHEET_ADMIN_TOKEN", ADMIN_TOKEN) };
            rapsheet::install_cryptography();
            // A failed test shows what its server logged.
            tracing_subscriber::fmt().with_env_filter("rapsheet=warn").with_test_writer().init();
        });
        let flags = [&["--database-url", &database.url], flags].concat();
        let args = parse_flags(&flags, |_| false);
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let url = runtime.block_on(embedded::start(args, CATALOGUE.clone())).unwrap();
        Self { url, runtime: Some(runtime) }
    }
}

impl Drop for InProcess {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
