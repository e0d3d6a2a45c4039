//! What Postgres's catalogue says of our schema. Names come quoted for use in SQL.

use std::fmt;

use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub columns: Vec<String>,
}

/// As `COPY` takes it.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.columns.join(", "))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Sequence {
    pub name: String,
    pub last_value: i64,
}

/// Statements that take something away for the time of a load, and put it back.
pub struct Suspension {
    pub before: String,
    pub after: String,
}

pub async fn tables(connection: &mut PgConnection) -> sqlx::Result<Vec<Table>> {
    let query = sqlx::query_as!(
        Table,
        r#"select quote_ident(relname) as "name!", array_agg(quote_ident(attname) order by attnum) as "columns!"
           from pg_class join pg_attribute on attrelid = pg_class.oid
           where relnamespace = to_regnamespace(quote_ident(current_schema())) and relkind = 'r'
             and relname <> '_sqlx_migrations' and attnum > 0 and not attisdropped and attgenerated = ''
           group by relname order by relname"#,
    );
    query.fetch_all(connection).await
}

pub async fn sequences(connection: &mut PgConnection) -> sqlx::Result<Vec<Sequence>> {
    let query = sqlx::query_as!(
        Sequence,
        r#"select quote_ident(sequencename) as "name!", last_value as "last_value!" from pg_sequences
           where schemaname = current_schema() and last_value is not null order by sequencename"#,
    );
    query.fetch_all(connection).await
}

/// Without foreign keys tables load in any order, without triggers rows arrive as they were saved,
/// and an index is built faster than it is grown.
pub async fn suspensions(connection: &mut PgConnection, tables: &[&str]) -> sqlx::Result<Vec<Suspension>> {
    sqlx::query_file_as!(Suspension, "server/base/backup/suspensions.sql", tables as _)
        .fetch_all(connection)
        .await
}
