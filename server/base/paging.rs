//! Lists that come a page at a time.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::error::{Error, Result};

/// The most entries of a list that lies inside an object.
pub const MAX_INNER_LIST: usize = 1000;
const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 10_000;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, if there is one.
    pub next: Option<String>,
}

impl<T> List<T> {
    /// `next` is the sort key after which the next page starts.
    pub fn new(items: Vec<T>, next: Option<impl Serialize>) -> Self {
        let cursor = |key| hex::encode(serde_json::to_vec(&key).expect("a sort key is plain data"));
        Self { items, next: next.map(cursor) }
    }
}

/// Which page of a list is wanted. Extract it as a `Query` of its own.
#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many items: 100 unless given, and at most 10,000.
    #[param(minimum = 1)]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    pub fn first(limit: u32) -> Self {
        Self { limit: Some(limit), cursor: None }
    }

    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT) as usize
    }

    /// The limit for a query: one more row tells whether a page follows.
    pub fn rows_to_fetch(&self) -> i64 {
        self.limit() as i64 + 1
    }

    /// The sort key of the last item of the page before.
    pub fn after<K: DeserializeOwned>(&self) -> Result<Option<K>> {
        let decode = |cursor: &str| {
            let key = hex::decode(cursor).ok().and_then(|json| serde_json::from_slice(&json).ok());
            key.ok_or_else(|| Error::BadInput("`cursor` is not the `next` of this list".into()))
        };
        self.cursor.as_deref().filter(|cursor| !cursor.is_empty()).map(decode).transpose()
    }

    /// A page of rows that were fetched with `after` and `rows_to_fetch`.
    pub fn page<T, K: Serialize>(&self, mut items: Vec<T>, key: impl Fn(&T) -> K) -> List<T> {
        let more = items.len() > self.limit();
        items.truncate(self.limit());
        let next = if more { items.last().map(key) } else { None };
        List::new(items, next)
    }

    /// A page of a list that is whole in memory.
    pub fn slice<T>(&self, all: impl IntoIterator<Item = T>) -> Result<List<T>> {
        let skipped = self.after::<u32>()?.unwrap_or(0) as usize;
        let items = all.into_iter().skip(skipped).take(self.limit() + 1).collect();
        Ok(self.page(items, |_| skipped + self.limit()))
    }
}
