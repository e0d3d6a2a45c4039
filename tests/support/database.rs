use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rapsheet_postgres::{PrivatePostgres, Purpose};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use url::Url;

use super::{parse_flags, rapsheet};

/// Waits until standard input closes, which it does however the tests end, and then for Postgres to stop.
const CLEAN_UP: &str = r#"
read -r _
while kill -0 "$(head -n 1 "$0/data/postgres/data/postmaster.pid")"; do sleep 0.1; done
rm -rf "$0"
"#;

/// The Postgres that the tests share.
struct Shared {
    url: Url,
    _postgres: PrivatePostgres,
    _cleaner: Child,
}

static POSTGRES: LazyLock<Shared> = LazyLock::new(|| {
    let dir = tempfile::tempdir().unwrap().keep().join("data");
    let mut cleaner = Command::new("sh");
    cleaner.args(["-c", CLEAN_UP]).arg(dir.parent().unwrap()).process_group(0);
    let cleaner = cleaner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let args = parse_flags(&["--data-dir", dir.to_str().unwrap()], |flag| flag.starts_with("postgres_"));
    let postgres = if crate::IS_BENCHMARK {
        PrivatePostgres::open(&args, Purpose::Server).unwrap()
    } else {
        PrivatePostgres::open_disposable(&args).unwrap()
    };
    Shared { url: postgres.url().parse().unwrap(), _postgres: postgres, _cleaner: cleaner }
});

/// Any command migrates the database that it opens.
static MIGRATED: LazyLock<Database> = LazyLock::new(|| {
    let database = Database::create();
    let output = rapsheet().args(["token", "list"]).env("DATABASE_URL", &database.url).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    database
});

/// A database in the Postgres that the tests share.
pub struct Database {
    pub url: String,
    name: String,
}

impl Database {
    /// With no tables.
    pub fn create() -> Self {
        Self::copy_of("template0")
    }

    /// With this build's tables, and no rows.
    pub fn migrated() -> Self {
        Self::copy_of(&MIGRATED.name)
    }

    fn copy_of(template: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", COUNT.fetch_add(1, Ordering::Relaxed));
        query(POSTGRES.url.as_str(), &format!("create database {name} template {template}"));
        let mut url = POSTGRES.url.clone();
        url.set_path(&name);
        Self { url: url.into(), name }
    }

    pub fn sql(&self, statements: &str) -> Vec<String> {
        query(&self.url, statements)
    }

    /// Runs statements in a transaction, which keeps its locks until it is dropped.
    pub fn begin(&self, statements: &str) -> impl Sized + use<> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let connection = runtime.block_on(async {
            let mut connection = PgConnection::connect(&self.url).await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(format!("begin; {statements}")))
                .execute(&mut connection)
                .await
                .unwrap();
            connection
        });
        (connection, runtime)
    }

    /// Cuts every connection and refuses new ones, or takes them again.
    pub fn set_reachable(&self, reachable: bool) {
        let (postgres, name) = (POSTGRES.url.as_str(), &self.name);
        query(postgres, &format!("alter database {name} allow_connections {reachable}"));
        if !reachable {
            query(
                postgres,
                &format!(
                    "select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = '{name}'"
                ),
            );
        }
    }
}

/// Runs statements on any database, and gives the first column of each row as text.
pub fn query(url: &str, statements: &str) -> Vec<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut connection = PgConnection::connect(url).await.unwrap();
        let rows =
            sqlx::raw_sql(AssertSqlSafe(statements.to_owned())).fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        let first = |row: &sqlx::postgres::PgRow| row.try_get_unchecked::<Option<String>, _>(0).unwrap();
        rows.iter().map(|row| first(row).unwrap_or_default()).collect()
    })
}
