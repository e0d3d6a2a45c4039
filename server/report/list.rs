use serde::Serialize;
use utoipa::ToSchema;

use crate::base::paging::MAX_INNER_LIST;

/// The first 1,000 entries of a list, and how many it has.
#[derive(Serialize, ToSchema)]
pub struct Capped<T> {
    pub count: usize,
    pub items: Vec<T>,
}

impl<T> FromIterator<T> for Capped<T> {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        let mut entries = entries.into_iter().fuse();
        let items: Vec<_> = entries.by_ref().take(MAX_INNER_LIST).collect();
        Self { count: items.len() + entries.count(), items }
    }
}
