use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use url::Url;

use super::{Serving, binary};

/// Runs a server for the sake of its private Postgres until standard input closes, which it does
/// however the tests end.
const HOST: &str = r#"
unset DATABASE_URL
dir=$(mktemp -d) && chmod 755 "$dir" || exit
exec 3<&0
"$0" serve --listen 127.0.0.1:0 --data-dir "$dir/data" & server=$!
exec 2>/dev/null
(read -r _ <&3; kill "$server") &
wait "$server"
rm -rf "$dir"
"#;

static POSTGRES: LazyLock<(Serving, Url)> = LazyLock::new(|| {
    let mut command = Command::new("sh");
    let host =
        Serving::start(command.args(["-c", HOST]).arg(binary()).stdin(Stdio::piped()).stdout(Stdio::null()));
    let url = host.logged_after("database_url=").expect("the server logs its database").parse().unwrap();
    (host, url)
});

/// An empty database in the Postgres that the tests share.
pub struct Database {
    pub url: String,
    name: String,
}

impl Database {
    pub fn create() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", COUNT.fetch_add(1, Ordering::Relaxed));
        query(POSTGRES.1.as_str(), &format!("create database {name} template template0"));
        let mut url = POSTGRES.1.clone();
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
        let (postgres, name) = (POSTGRES.1.as_str(), &self.name);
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
