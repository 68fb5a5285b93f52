//! Refuses the requests of other sites' pages (CSRF and DNS rebinding), and answers CORS. Any site that the user visits
//! can make their browser send requests to this port, and a server with no tokens can run commands.

use std::net::IpAddr;
use std::str::FromStr;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};
use reqwest::Url;

use super::request::{media_type, unsupported_media_type};
use super::response::{Response, empty};
use crate::api::{ApiError, Code, refused};
use crate::grpc::text_of;

/// A page may POST these, or a body with no type, without asking the server first.
const FORM_CONTENT_TYPES: [&str; 4] = ["application/x-www-form-urlencoded", "multipart/form-data", "text/plain", ""];
const EXPOSED_HEADERS: &str =
    "grpc-status, grpc-message, grpc-status-details-bin, mcp-session-id, retry-after, www-authenticate";
/// No response is for another page to frame or embed. Only the console is markup, and it sets the first two itself.
const ON_EVERY_RESPONSE: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

/// An origin as a browser writes it.
#[derive(Clone, Debug)]
pub struct AllowedOrigin(String);

/// A name, on any port unless it has one.
#[derive(Clone, Debug)]
pub struct AllowedHost(Authority);

impl FromStr for AllowedOrigin {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let is_origin = |url: &Url| {
            let has_more = !["", "/"].contains(&url.path()) || url.query().or(url.fragment()).is_some();
            url.has_host() && !has_more && !url.authority().contains(['@', '*'])
        };
        let url = Url::parse(given).ok().filter(is_origin);
        let url =
            url.ok_or("an origin is a scheme and a host, with no path or `*`, such as https://app.example.com")?;
        Ok(Self(format!("{}://{}", url.scheme(), url.authority())))
    }
}

impl FromStr for AllowedHost {
    type Err = String;

    fn from_str(given: &str) -> Result<Self, String> {
        let authority = authority(given.trim()).filter(|_| !given.contains('*'));
        Ok(Self(authority.ok_or("a host is a name or an address, with no scheme or `*`, such as tenter.example.com")?))
    }
}

pub fn authority(text: &str) -> Option<Authority> {
    let is_whole = |found: &Authority| found.as_str() == found.host() || found.port().is_some();
    text.parse().ok().filter(|found| !text.contains('@') && is_whole(found))
}

/// The name under which the caller has reached the server. HTTP/2 has it in the URI.
pub fn host_of(head: &Parts) -> Option<Authority> {
    authority(head.uri.authority().map(Authority::as_str).or_else(|| text_of(&head.headers, "host"))?)
}

fn is_loopback(host: &Authority) -> bool {
    let name = host.host().trim_matches(['[', ']']).to_ascii_lowercase();
    name.parse().map_or(name == "localhost" || name.ends_with(".localhost"), |ip: IpAddr| ip.is_loopback())
}

#[derive(Clone, Default)]
pub struct Guard {
    pub origins: Vec<AllowedOrigin>,
    pub hosts: Vec<AllowedHost>,
}

impl Guard {
    /// The request's `Origin`, if that is one of the allowed.
    pub fn allowed_origin(&self, head: &Parts) -> Option<HeaderValue> {
        let origin = head.headers.get(header::ORIGIN)?;
        self.origins.iter().any(|allowed| allowed.0 == *origin).then(|| origin.clone())
    }

    pub fn check(&self, head: &Parts, needs_token: bool) -> Result<(), ApiError> {
        let host = host_of(head).ok_or_else(|| crate::api::invalid("host", "the header is missing, or is no host"))?;
        // A site can point its own name at this machine, and its pages then count as the server's. They have no token.
        if !needs_token || !self.hosts.is_empty() {
            self.check_host(&host)?;
        }
        if self.allowed_origin(head).is_none() && is_from_another_origin(head, &host) {
            let page = text_of(&head.headers, "origin").unwrap_or("another origin");
            let message = format!("pages of {page} may not call this server, unless --allow-origin names it");
            return Err(refused(Code::PermissionDenied, "ORIGIN_NOT_ALLOWED", None, message));
        }
        if head.method == Method::POST && FORM_CONTENT_TYPES.contains(&&*media_type(&head.headers)) {
            return Err(unsupported_media_type(
                "a form could have sent this; add `content-type: application/json`, as `curl --json` does",
            ));
        }
        Ok(())
    }

    fn check_host(&self, host: &Authority) -> Result<(), ApiError> {
        let fits = |AllowedHost(allowed): &AllowedHost| {
            allowed.host().eq_ignore_ascii_case(host.host())
                && allowed.port_u16().is_none_or(|port| match host.port_u16() {
                    Some(named) => named == port,
                    None => [80, 443].contains(&port),
                })
        };
        if is_loopback(host) || self.hosts.iter().any(fits) {
            return Ok(());
        }
        let message = format!("this server does not answer as {}, unless --allow-host names it", host.host());
        Err(refused(Code::PermissionDenied, "HOST_NOT_ALLOWED", None, message))
    }
}

fn is_from_another_origin(head: &Parts, host: &Authority) -> bool {
    let header = |name| text_of(&head.headers, name);
    let browser_says_so = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
    if !head.headers.contains_key(header::ORIGIN) {
        // An image or a script is fetched with no `Origin`. A link that the user follows shows the other page nothing.
        return browser_says_so && header("sec-fetch-dest") != Some("document");
    }
    // Behind a proxy that ends TLS, the server cannot know its own scheme. So either will do.
    let is_own = |scheme: &str| {
        let own = Url::parse(&format!("{scheme}://{host}")).map(|url| url.origin().ascii_serialization());
        own.is_ok_and(|own| Some(&*own) == header("origin"))
    };
    browser_says_so || !(is_own("http") || is_own("https"))
}

/// The answer to a browser that asks whether a page may send a request. Call it only for an allowed origin.
pub fn preflight(asked: &HeaderMap) -> Response {
    let mut response = empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("7200"));
    headers.insert("access-control-allow-private-network", HeaderValue::from_static("true"));
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    response
}

/// Tells browsers who may read the response. It never allows cookies.
pub fn add_browser_headers(headers: &mut HeaderMap, allowed_origin: Option<HeaderValue>) {
    for (name, value) in ON_EVERY_RESPONSE {
        headers.entry(HeaderName::from_static(name)).or_insert(HeaderValue::from_static(value));
    }
    if let Some(origin) = allowed_origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED_HEADERS));
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
}
