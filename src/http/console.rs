//! The console's files, which are built from `clients/console`. They hold no data, so they need no token.

use std::io::Write;
use std::sync::OnceLock;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use sha2::{Digest, Sha256};

use super::response::{Response, empty, whole, wrong_method};
use crate::util::blocking;

/// The page runs only its own script, calls only this server, and shows only images that it has fetched by an RPC.
/// With no Trusted Types policy allowed, no string can become markup even by a mistake in that script.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(&str, &str); 5] = [
    // The names stay the same from release to release, so a browser must ask each time whether its copy still holds.
    ("cache-control", "no-cache"),
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("vary", "accept-encoding"),
];

macro_rules! built {
    ($name:literal) => {
        include_bytes!(concat!("../../clients/console/dist/", $name))
    };
}

static FILES: [File; 5] = [
    File::new("/", "text/html; charset=utf-8", built!("index.html")),
    File::new("/console.js", "text/javascript; charset=utf-8", built!("console.js")),
    File::new("/console.css", "text/css; charset=utf-8", built!("console.css")),
    File::new("/console.svg", "image/svg+xml", built!("console.svg")),
    File::new("/console-licenses.txt", "text/plain; charset=utf-8", built!("console-licenses.txt")),
];

pub struct File {
    path: &'static str,
    content_type: &'static str,
    bytes: &'static [u8],
    /// Made at the first request, so that a server whose console nobody opens pays nothing for it.
    prepared: OnceLock<Prepared>,
}

struct Prepared {
    gzipped: Bytes,
    etag: String,
}

impl File {
    const fn new(path: &'static str, content_type: &'static str, bytes: &'static [u8]) -> Self {
        Self { path, content_type, bytes, prepared: OnceLock::new() }
    }

    pub fn at(path: &str) -> Option<&'static Self> {
        FILES.iter().find(|file| file.path == path)
    }

    pub async fn answer(&'static self, head: &Parts) -> Response {
        if ![Method::GET, Method::HEAD].contains(&head.method) {
            return wrong_method("GET, HEAD");
        }
        let Prepared { gzipped, etag } = match self.prepared.get() {
            Some(prepared) => prepared,
            None => blocking::always(|| self.prepared.get_or_init(|| prepare(self.bytes))).await,
        };
        let listed = |name| {
            let lines = head.headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
            lines.flat_map(|line| line.split(',')).map(str::trim)
        };
        let is_current = |tag: &str| tag == "*" || tag.trim_start_matches("W/") == etag.trim_start_matches("W/");
        let mut response = if listed("if-none-match").any(is_current) {
            empty(StatusCode::NOT_MODIFIED)
        } else if listed("accept-encoding").any(takes_gzip) {
            let mut response = whole(self.content_type, gzipped.clone());
            response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            response
        } else {
            whole(self.content_type, self.bytes)
        };
        let headers = response.headers_mut();
        headers.extend(HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
        headers.extend(HeaderValue::from_str(etag).map(|etag| (header::ETAG, etag)));
        response
    }
}

/// Of one entry of `accept-encoding`, such as `gzip;q=0.8`.
fn takes_gzip(entry: &str) -> bool {
    let (coding, weight) = entry.split_once(';').unwrap_or((entry, ""));
    coding.trim().eq_ignore_ascii_case("gzip")
        && weight.trim().trim_start_matches(['q', 'Q', '=']).parse() != Ok(0.0_f32)
}

fn prepare(bytes: &[u8]) -> Prepared {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    let gzipped = encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory does not fail");
    // Weak, since it stands for both encodings.
    Prepared { gzipped: gzipped.into(), etag: format!("W/\"{}\"", hex::encode(&Sha256::digest(bytes)[..16])) }
}
