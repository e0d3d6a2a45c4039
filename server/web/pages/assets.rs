//! Style sheets, scripts and icons, compiled in.

use axum::Router;
use axum::extract::Path;
use axum::http::Uri;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use rust_embed::{Embed, EmbeddedFile};

use crate::base::error::{Error, Result};
use crate::web::app::App;

#[derive(Embed)]
#[folder = "static/"]
struct Assets;

pub fn routes() -> Router<App> {
    Router::new().route("/static/{name}", get(asset))
}

/// An asset's path. It changes with the content, so that a browser may keep it for ever.
pub fn path(name: &str) -> String {
    format!("/static/{name}?{}", Assets::get(name).as_ref().map(version).unwrap_or_default())
}

fn version(file: &EmbeddedFile) -> String {
    hex::encode(&file.metadata.sha256_hash()[..6])
}

async fn asset(Path(name): Path<String>, uri: Uri) -> Result<Response> {
    let file = Assets::get(&name).ok_or_else(|| Error::NotFound(format!("there is no asset {name:?}")))?;
    let is_current = uri.query() == Some(&version(&file));
    let caching = if is_current { "public, max-age=31536000, immutable" } else { "no-cache" };
    Ok(([(CONTENT_TYPE, file.metadata.mimetype()), (CACHE_CONTROL, caching)], file.data).into_response())
}
