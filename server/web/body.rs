//! Request bodies as blocking readers: decompressed, and held to the limits.

use std::io::{self, Read};
use std::mem;
use std::time::{Duration, Instant};

use axum::extract::{FromRequest, Request};
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use bytesize::ByteSize;
use flate2::read::MultiGzDecoder;
use futures_util::StreamExt;
use rapsheet_ingest::unpack::Refusal;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tower_http::timeout::TimeoutError;

use super::app::App;
use crate::base::error::{Error, Result};
use crate::base::limits::Limits;

/// What one zstd body may make the server hold in memory. Levels up to 20 stay within it.
const MAX_ZSTD_WINDOW: u32 = 32 << 20;

/// The body of an upload, to be read off the async threads. Its read errors convert to `Error`.
/// It holds one of the `--max-uploads` places until it is dropped.
pub struct Upload {
    /// The client says that it holds one record a line.
    pub is_ndjson: bool,
    decoded: Box<dyn Read + Send>,
    /// Whether its first bytes were looked at, which must not happen on an async thread.
    is_unpacked: bool,
    size: u64,
    max_size: ByteSize,
    _place: OwnedSemaphorePermit,
}

impl FromRequest<App> for Upload {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let header = |name| {
            parts.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase())
        };
        let limits = &app.limits;
        let length = header(CONTENT_LENGTH).and_then(|length| length.parse().ok());
        if length.is_some_and(|length| ByteSize(length) > limits.max_log_size) {
            return Err(too_large(limits.max_log_size));
        }
        let place = app.uploads.clone().try_acquire_owned().map_err(|_| {
            Error::Busy(format!(
                "the limit of {} uploads at once is reached (--max-uploads)",
                limits.max_uploads
            ))
        })?;
        let (started, Limits { max_stall, max_body_time, .. }) = (Instant::now(), limits.clone());
        let stream = body.into_data_stream().map(move |frame| match frame {
            Ok(bytes) if started.elapsed() <= max_body_time => Ok(bytes),
            Ok(_) => Err(io::Error::other(too_slow(max_body_time))),
            Err(error) => Err(io::Error::other(broken(&error, max_stall))),
        });
        let raw = SyncIoBridge::new(StreamReader::new(stream));
        let decoded: Box<dyn Read + Send> = match header(CONTENT_ENCODING).as_deref() {
            None | Some("" | "identity") => Box::new(raw),
            Some("gzip" | "x-gzip") => Box::new(LazyGzip::new(raw)),
            Some("zstd") => rapsheet_ingest::unpack::zstd_decoder(raw, MAX_ZSTD_WINDOW)?,
            Some(other) => {
                return Err(Error::UnsupportedEncoding(format!(
                    "Content-Encoding {other:?} is not supported: use gzip, zstd or none"
                )));
            }
        };
        let is_ndjson =
            header(CONTENT_TYPE).is_some_and(|kind| kind.contains("ndjson") || kind.contains("jsonl"));
        Ok(Self {
            is_ndjson,
            decoded,
            is_unpacked: false,
            size: 0,
            max_size: limits.max_log_size,
            _place: place,
        })
    }
}

impl Upload {
    fn read_unpacked(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !mem::replace(&mut self.is_unpacked, true) {
            let decoded = mem::replace(&mut self.decoded, Box::new(io::empty()));
            let past_limit = self.max_size.as_u64().saturating_add(1);
            self.decoded = rapsheet_ingest::unpack::unpack_within(decoded, MAX_ZSTD_WINDOW, past_limit)?;
        }
        self.decoded.read(buffer)
    }
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.read_unpacked(buffer).map_err(|error| {
            io::Error::other(error.downcast::<Error>().unwrap_or_else(|error| {
                match Refusal::within(&error) {
                    Some(refusal) => Error::UnsupportedEncoding(refusal.to_string()),
                    None => Error::BadInput(format!("the compressed body is damaged or cut short: {error}")),
                }
            }))
        })?;
        self.size += count as u64;
        if ByteSize(self.size) > self.max_size {
            return Err(io::Error::other(too_large(self.max_size)));
        }
        Ok(count)
    }
}

fn too_large(limit: ByteSize) -> Error {
    Error::TooLarge(format!("the body is over the limit of {limit} after decompression (--max-log-size)"))
}

fn too_slow(limit: Duration) -> Error {
    let limit = humantime::format_duration(limit);
    Error::TooSlow(format!("the body took longer than the limit of {limit} (--max-body-time)"))
}

fn broken(error: &axum::Error, max_stall: Duration) -> Error {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    if causes.any(|cause| cause.is::<TimeoutError>()) {
        let limit = humantime::format_duration(max_stall);
        Error::TooSlow(format!("nothing arrived for the limit of {limit} (--max-stall)"))
    } else {
        Error::BadInput("the connection broke before the end of the body".into())
    }
}

/// `MultiGzDecoder::new` reads the header, which must not happen on an async thread.
struct LazyGzip<R> {
    unread: Option<R>,
    decoder: Option<MultiGzDecoder<R>>,
}

impl<R> LazyGzip<R> {
    fn new(reader: R) -> Self {
        Self { unread: Some(reader), decoder: None }
    }
}

impl<R: Read> Read for LazyGzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(reader) = self.unread.take() {
            self.decoder = Some(MultiGzDecoder::new(reader));
        }
        self.decoder.as_mut().map_or(Ok(0), |decoder| decoder.read(buffer))
    }
}
