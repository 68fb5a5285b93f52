//! A database URL and the `PG*` variables, as libpq's parameters. No message quotes the URL, which may hold a password.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::util::text::suggest;

const EXPECTED: &str = "it must be a URL like postgres://user:password@host:5432/name";

/// Each parameter that is honoured, with the variable that stands in for it.
const SUPPORTED: [(&str, &str); 37] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("fallback_application_name", ""),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("sslmode", "PGSSLMODE"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("gssencmode", "PGGSSENCMODE"),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("max_protocol_version", "PGMAXPROTOCOLVERSION"),
    ("replication", ""),
    // The variables of these three are left to other programs, since they change nothing that protects a connection.
    ("client_encoding", ""),
    ("sslcompression", ""),
    ("gssdelegation", ""),
];

/// To pass over most of these would give less protection than they ask for.
const UNSUPPORTED: [(&str, &str); 14] = [
    ("service", "PGSERVICE"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslpassword", ""),
    ("sslkeylogfile", ""),
    ("krbsrvname", ""),
    ("gsslib", ""),
    ("scram_client_key", ""),
    ("scram_server_key", ""),
    ("oauth_issuer", ""),
    ("oauth_client_id", ""),
    ("oauth_client_secret", ""),
    ("oauth_scope", ""),
];

pub struct Parameters {
    /// Each value with the name that it was given under: its own, or its variable's.
    values: BTreeMap<&'static str, (&'static str, String)>,
    pub home: PathBuf,
}

impl Parameters {
    /// The URL wins over a variable, unless its value is empty.
    pub fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let mut given = parse_url(url.trim())?;
        let mut values = BTreeMap::new();
        for (name, its_variable) in SUPPORTED.into_iter().chain(UNSUPPORTED) {
            let from_variable = || variable(its_variable).map(|value| (its_variable, value));
            let found =
                given.remove(name).filter(|value| !value.is_empty()).map(|value| (name, value)).or_else(from_variable);
            values.extend(found.filter(|(_, value)| !value.is_empty()).map(|found| (name, found)));
        }
        if let Some((source, _)) = UNSUPPORTED.iter().find_map(|(name, _)| values.get(name)) {
            return Err(format!("`{source}` is not supported"));
        }
        match given.keys().next() {
            // It may be a piece of a password that was not percent-encoded.
            Some(_) if url.split_once('?').is_some_and(|(_, query)| query.contains('@')) => Err(EXPECTED.to_owned()),
            Some(unknown) => Err(format!(
                "the URL has the unknown parameter {unknown:?}; {}",
                suggest(unknown, SUPPORTED.map(|(name, _)| name))
            )),
            None => Ok(Self { values, home: variable("HOME").unwrap_or_default().into() }),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|(_, value)| value.as_str())
    }

    /// The name under which the user set the parameter, for messages.
    pub fn source<'a>(&'a self, name: &'a str) -> &'a str {
        self.values.get(name).map_or(name, |(source, _)| source)
    }

    /// The value, which must be one of `supported`.
    pub fn one_of(&self, name: &str, supported: &[&'static str]) -> Result<Option<&'static str>, String> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let found = supported.iter().find(|choice| choice.eq_ignore_ascii_case(value));
        let refusal =
            || format!("this value of `{}` is not supported; use {}", self.source(name), supported.join(" or "));
        found.map(|choice| Some(*choice)).ok_or_else(refusal)
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, String> {
        let parse =
            |value: &str| value.trim().parse().map_err(|_| format!("`{}` must be a whole number", self.source(name)));
        self.get(name).map(parse).transpose()
    }

    /// The file that the parameter names, or else libpq's usual one in the home folder if that exists.
    pub fn file(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        let usual = || Some(self.home.join(in_home)).filter(|path| path.is_absolute() && path.exists());
        self.get(name).map(PathBuf::from).or_else(usual)
    }
}

fn parse_url(url: &str) -> Result<BTreeMap<String, String>, String> {
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://")).ok_or(EXPECTED)?;
    // A password may hold a `?`, and the query an `@`.
    let is_user = |before: &str| before.split_once('?').is_none_or(|(_, query)| !query.contains('='));
    let (user, rest) = rest.split_once('@').filter(|(before, _)| is_user(before)).unwrap_or(("", rest));
    let (user, password) = user.split_once(':').unwrap_or((user, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    if servers.contains('@') {
        return Err(format!("{EXPECTED}; write an `@` in a password as %40"));
    }
    let (hosts, ports): (Vec<&str>, Vec<&str>) = servers.split(',').map(host_and_port).unzip();
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", database),
    ];
    let mut given = BTreeMap::new();
    for (name, value) in parts.into_iter().filter(|(_, value)| !value.trim_matches(',').is_empty()) {
        given.insert(name.to_owned(), decoded(value)?);
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = match pair.split_once('=').ok_or(EXPECTED)? {
            // JDBC's spelling. It never lowers a mode that is set.
            ("ssl", "true") => ("requiressl", "1"),
            // Release 0.1.0 took this name.
            ("keepalives_retries", count) => ("keepalives_count", count),
            pair => pair,
        };
        given.insert(decoded(name)?, decoded(value)?);
    }
    Ok(given)
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn decoded(text: &str) -> Result<String, String> {
    percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| EXPECTED.to_owned())
}
