//! The hosts that a command may reach: those that every layer's `hosts` lets in.

use core::net::IpAddr;

use super::patterns::{fits, lets_in_either};
use crate::proto::Names;

/// The list of each layer that has one, in lower case. With none, every host is allowed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts(Vec<Vec<String>>);

/// Why `pattern` can match no host, if it cannot.
pub fn flaw_in_host_pattern(pattern: &str) -> Option<String> {
    let host = pattern.strip_prefix('!').unwrap_or(pattern);
    let is_plain = host.chars().all(|letter| letter.is_ascii_alphanumeric() || "*.-_:[]".contains(letter));
    let is_bare_address = host.matches(':').count() > 1 && !host.starts_with('[');
    (host.is_empty() || !is_plain || is_bare_address).then(|| {
        format!(
            "`{pattern}` is not a host; write one like example.org, *.example.com, example.com:443, 10.0.0.5 or [fd00::1]"
        )
    })
}

impl Hosts {
    pub fn narrow(&mut self, layer: &Names) {
        let layer = layer.names.iter().map(|pattern| pattern.to_ascii_lowercase()).collect();
        if !self.0.contains(&layer) {
            self.0.push(layer);
        }
    }

    pub fn of_layers(layers: &[Names]) -> Self {
        let mut hosts = Self::default();
        layers.iter().for_each(|layer| hosts.narrow(layer));
        hosts
    }

    pub fn layers(&self) -> Vec<Names> {
        self.0.iter().map(|layer| Names { names: layer.clone() }).collect()
    }

    pub fn is_unlimited(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this surely allows all that `earlier` did. Patterns are compared as text, so it may say no too often.
    pub fn covers(&self, earlier: &Self) -> bool {
        let only_adds = |now: &Vec<String>, before: &Vec<String>| {
            !now.iter().chain(before).any(|pattern| pattern.starts_with('!'))
                && before.iter().all(|one| now.contains(one))
        };
        self.0.iter().all(|now| earlier.0.iter().any(|before| now == before || only_adds(now, before)))
    }

    /// `host` is in lower case, with brackets if it is an IPv6 address.
    pub fn allows_name(&self, host: &str, port: u16) -> bool {
        // Anyone can have a name that fits `10.1.*`, so a pattern for addresses fits only those.
        let is_name = !is_address(host);
        let for_it = |pattern: &String| if is_name && is_address(pattern) { String::new() } else { pattern.clone() };
        let lets_in = |layer: &Vec<String>| {
            lets_in_either(&Vec::from_iter(layer.iter().map(for_it)), host, &format!("{host}:{port}"))
        };
        self.0.iter().all(lets_in)
    }

    /// Whether a name that is allowed may lead to `address`. One that is not public must be listed as an address by every
    /// layer, since whoever owns a name can point it at the server's own network.
    pub fn allows_address(&self, address: IpAddr, port: u16) -> bool {
        let address = address.to_canonical();
        let host = if address.is_ipv4() { address.to_string() } else { format!("[{address}]") };
        let with_port = format!("{host}:{port}");
        let names_it = |pattern: &str| fits(pattern, &host) || fits(pattern, &with_port);
        let lists_it = |pattern: &String| match pattern.strip_prefix("localhost") {
            Some(rest) => address.is_loopback() && (rest.is_empty() || fits(rest, &format!(":{port}"))),
            None => is_address(pattern) && names_it(pattern),
        };
        self.0.iter().all(|layer| {
            let is_refused = layer.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(names_it);
            !is_refused && (is_public(address) || layer.iter().any(lists_it))
        })
    }
}

/// Whether a host or a pattern is written as an address, and not as a name.
fn is_address(text: &str) -> bool {
    let is_version_4 = text.chars().all(|letter| letter.is_ascii_digit() || ".*:".contains(letter));
    text.starts_with('[') || (is_version_4 && text.starts_with(|first: char| first.is_ascii_digit()))
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224..=255, ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18..=19, ..]
        ),
        // Teredo and 6to4 addresses wrap an IPv4 one, which may be private.
        IpAddr::V6(address) => match address.segments() {
            [0x2001, 0, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(layers: &[&str]) -> Hosts {
        let layer = |patterns: &&str| patterns.split_whitespace().map(str::to_owned).collect();
        Hosts::of_layers(&layers.iter().map(layer).collect::<Vec<Names>>())
    }

    #[test]
    fn a_name_must_fit_every_layer() {
        assert!(
            hosts(&["10.1.*"]).allows_name("10.1.2.3", 80) && !hosts(&["10.1.*"]).allows_name("10.1.example.org", 80)
        );
        let both = hosts(&["*.Example.com example.org:443", "* !bad.example.com"]);
        assert!(both.allows_name("a.example.com", 80) && both.allows_name("example.org", 443));
        for (host, port) in [("example.com", 80), ("bad.example.com", 80), ("example.org", 22), ("a.example.com.x", 80)]
        {
            assert!(!both.allows_name(host, port), "{host}:{port}");
        }
    }

    #[test]
    fn an_address_that_is_not_public_must_be_listed_as_one_by_every_layer() {
        let allows = |layers: &[&str], address: &str| hosts(layers).allows_address(address.parse().unwrap(), 80);
        let inner = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.0.1 :: ::1 ::ffff:10.0.0.1 \
            fd00::1 fe80::1 64:ff9b::a00:1 2002:a00:1::";
        for address in inner.split_whitespace() {
            assert!(
                !allows(&["*"], address) && !allows(&["*.* *:80"], address) && !allows(&["!x"], address),
                "{address}"
            );
        }
        assert!(
            allows(&["*"], "203.0.113.7") && allows(&["*"], "2001:db8::1") && !allows(&["* !203.*"], "203.0.113.7")
        );
        assert!(
            allows(&["10.1.*"], "10.1.2.3") && allows(&["[fd00::1]:80"], "fd00::1") && allows(&["localhost"], "::1")
        );
        assert!(!allows(&["*", "10.1.2.3"], "10.1.2.3") && !allows(&["localhost:81 localhost.test"], "127.0.0.1"));
    }

    #[test]
    fn a_longer_list_covers_a_shorter_one() {
        assert!(hosts(&["a b"]).covers(&hosts(&["a"])) && hosts(&[]).covers(&hosts(&["a"])));
        assert!(!hosts(&["a"]).covers(&hosts(&["a b"])) && !hosts(&["a"]).covers(&hosts(&[])));
        assert!(!hosts(&["* !a"]).covers(&hosts(&["*"])));
    }
}
