//! Where the database is and how to connect to it, with libpq's meaning for each URL parameter and `PG*` variable. What
//! cannot be honoured is refused by name.

mod parameters;
mod passfile;
mod protection;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio_postgres::config::{ChannelBinding, SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::parameters::Parameters;
use self::protection::Protection;
use crate::failure::root_cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVES_IDLE: Duration = Duration::from_secs(30);
/// Where Debian, Red Hat and a build from source put the socket.
const SOCKET_FOLDERS: &str = "/var/run/postgresql,/tmp";

pub struct Address {
    /// For each server, the ways to connect to it, in the order in which they are tried.
    servers: Vec<Vec<Config>>,
    is_shuffled: bool,
    /// For one server. `None` is no limit.
    timeout: Option<Duration>,
    tls: MakeRustlsConnect,
}

impl Address {
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let given = Parameters::read(url, variable)?;
        let protection = Protection::of(&given)?;
        let mut common = session(&given)?;
        common.ssl_negotiation(protection.negotiation);
        let ways_to = |server: Server| {
            let mut config = common.clone();
            server.add_to(&mut config, &given)?;
            // A Unix socket never leaves the machine, and PostgreSQL speaks no TLS on one.
            let modes = if server.is_socket() { &[SslMode::Disable] } else { protection.attempts };
            Ok(modes.iter().map(|mode| config.clone().ssl_mode(*mode).clone()).collect())
        };
        Ok(Self {
            servers: servers(&given)?.into_iter().map(ways_to).collect::<Result<_, String>>()?,
            is_shuffled: given.one_of("load_balance_hosts", &["disable", "random"])? == Some("random"),
            timeout: match given.number::<i64>("connect_timeout")? {
                Some(seconds) => (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs().min(86_400))),
                None => Some(CONNECT_TIMEOUT),
            },
            tls: MakeRustlsConnect::new(protection.tls),
        })
    }

    /// The longest that `connect` takes, if there is a limit.
    pub fn connect_time(&self) -> Option<Duration> {
        self.timeout.map(|each| each * self.servers.len() as u32)
    }

    /// Connects to the first server that will do. The task carries the connection's traffic.
    pub async fn connect(&self) -> Result<(Client, tokio::task::JoinHandle<()>), String> {
        let mut servers: Vec<&Vec<Config>> = self.servers.iter().collect();
        if self.is_shuffled {
            fastrand::shuffle(&mut servers);
        }
        let mut failures = Vec::new();
        for ways in servers {
            let try_each = async {
                for way in ways {
                    match way.connect(self.tls.clone()).await {
                        Ok((client, traffic)) => return Some((client, tokio::spawn(async { drop(traffic.await) }))),
                        Err(error) => failures.push(explain(&error)),
                    }
                }
                None
            };
            match tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), try_each).await {
                Ok(Some(connected)) => return Ok(connected),
                Ok(None) => {}
                Err(_) => failures.push("the database did not answer".to_owned()),
            }
        }
        failures.dedup();
        Err(failures.join("; "))
    }
}

/// The innermost cause, without the detail in which a database quotes values.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    root_cause(error).lines().next().unwrap_or_default().to_owned()
}

/// The settings that are the same for every server.
fn session(given: &Parameters) -> Result<Config, String> {
    given.one_of("client_encoding", &["UTF8", "UTF-8", "auto"])?;
    given.one_of("replication", &["false", "off", "no", "0"])?;
    given.one_of("gssdelegation", &["0"])?;
    given.one_of("min_protocol_version", &["3.0"])?;
    given.one_of("max_protocol_version", &["3.0", "3.2", "latest"])?;
    let mut config = Config::new();
    let user = given.get("user").map_or_else(whoami::username, |user| Ok(user.to_owned()));
    let user = user.map_err(|_| "the URL names no user")?;
    config.dbname(given.get("dbname").unwrap_or(&user)).user(user);
    config
        .application_name(given.get("application_name").or(given.get("fallback_application_name")).unwrap_or("tenter"));
    if let Some(options) = given.get("options") {
        config.options(options);
    }
    config.channel_binding(match given.one_of("channel_binding", &["disable", "prefer", "require"])? {
        Some("disable") => ChannelBinding::Disable,
        Some("require") => ChannelBinding::Require,
        _ => ChannelBinding::Prefer,
    });
    // The store must write, so the values that look for a standby are refused.
    if given.one_of("target_session_attrs", &["any", "read-write", "primary"])?.is_some_and(|wanted| wanted != "any") {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    // For each of these, 0 leaves the default.
    let positive = |name: &str| given.number::<u32>(name).map(|number| number.filter(|number| *number > 0));
    config.keepalives(given.number::<u32>("keepalives")? != Some(0));
    config.keepalives_idle(
        positive("keepalives_idle")?.map_or(KEEPALIVES_IDLE, |seconds| Duration::from_secs(seconds.into())),
    );
    if let Some(seconds) = positive("keepalives_interval")? {
        config.keepalives_interval(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = positive("keepalives_count")? {
        config.keepalives_retries(count);
    }
    if let Some(milliseconds) = positive("tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
    }
    Ok(config)
}

struct Server<'a> {
    /// A name, an address, or a socket's folder.
    host: &'a str,
    /// If not empty, it is connected to, and `host` is only the name to verify.
    address: &'a str,
    port: &'a str,
}

fn servers(given: &Parameters) -> Result<Vec<Server<'_>>, String> {
    let list = |text: Option<&'static str>, name| {
        given.get(name).or(text).map_or(Vec::new(), |text| text.split(',').collect())
    };
    let addresses: Vec<&str> = list(None, "hostaddr");
    let hosts: Vec<&str> = list(addresses.is_empty().then_some(SOCKET_FOLDERS), "host");
    let ports: Vec<&str> = list(Some(""), "port");
    let count = hosts.len().max(addresses.len());
    if ![0, count].contains(&hosts.len())
        || ![0, count].contains(&addresses.len())
        || ![1, count].contains(&ports.len())
    {
        return Err("`host`, `hostaddr` and `port` must list the same number of servers".to_owned());
    }
    let server = |i: usize| {
        let address = addresses.get(i).copied().unwrap_or_default();
        let names = [hosts.get(i).copied().unwrap_or_default(), address];
        let host = names.into_iter().find(|name| !name.is_empty()).unwrap_or("/var/run/postgresql");
        Server {
            host,
            address,
            port: Some(ports[i % ports.len()].trim()).filter(|port| !port.is_empty()).unwrap_or("5432"),
        }
    };
    Ok((0..count).map(server).collect())
}

impl Server<'_> {
    fn is_socket(&self) -> bool {
        self.host.starts_with('/') && self.address.is_empty()
    }

    fn add_to(&self, config: &mut Config, given: &Parameters) -> Result<(), String> {
        config.host(self.host);
        config.port(self.port.parse().map_err(|_| format!("`{}` must be a number up to 65535", given.source("port")))?);
        if !self.address.is_empty() {
            config.hostaddr(
                self.address.parse().map_err(|_| format!("`{}` must be an IP address", given.source("hostaddr")))?,
            );
        }
        let is_usual_socket = SOCKET_FOLDERS.split(',').any(|folder| folder == self.host);
        let host = if is_usual_socket { "localhost" } else { self.host };
        let line = [host, self.port, config.get_dbname().unwrap_or_default(), config.get_user().unwrap_or_default()];
        let from_file = || passfile::password_in(&given.file("passfile", ".pgpass")?, line);
        if let Some(password) = given.get("password").map(str::to_owned).or_else(from_file) {
            config.password(password);
        }
        Ok(())
    }
}
