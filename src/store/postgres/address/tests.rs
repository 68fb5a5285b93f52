use tokio_postgres::config::Host;

use super::*;

fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Address, String> {
    Address::parse(url, |name| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned()))
}

fn first(url: &str, variables: &[(&str, &str)]) -> Config {
    parse(url, variables).unwrap().servers[0][0].clone()
}

#[test]
fn the_url_wins_over_variables_which_fill_its_gaps() {
    let variables = [("PGHOST", "other"), ("PGPORT", "6432"), ("PGUSER", "ann"), ("PGPASSWORD", "secret")];
    let config = first("postgresql://db/sales%20eu?application_name=a%26b", &variables);
    assert_eq!((config.get_hosts(), config.get_ports()), (&[Host::Tcp("db".into())][..], &[6432][..]));
    assert_eq!((config.get_user(), config.get_password()), (Some("ann"), Some(&b"secret"[..])));
    assert_eq!((config.get_dbname(), config.get_application_name()), (Some("sales eu"), Some("a&b")));
}

#[test]
fn each_server_of_a_list_has_its_port() {
    let address = parse("postgres://u@[::1]:1,b,%2Frun%2Fpg:3/d?sslmode=require", &[]).unwrap();
    let shown = |ways: &Vec<Config>| {
        format!("{:?} {} {:?}", ways[0].get_hosts()[0], ways[0].get_ports()[0], ways[0].get_ssl_mode())
    };
    let shown: Vec<String> = address.servers.iter().map(shown).collect();
    assert_eq!(shown, ["Tcp(\"::1\") 1 Require", "Tcp(\"b\") 5432 Require", "Unix(\"/run/pg\") 3 Disable"]);
}

#[test]
fn a_password_may_hold_the_marks_of_a_url() {
    for (written, meant) in [("a?b", "a?b"), ("a/b", "a/b"), ("a%40b", "a@b"), ("a:b", "a:b")] {
        assert_eq!(first(&format!("postgres://u:{written}@db/d"), &[]).get_password(), Some(meant.as_bytes()));
    }
    assert_eq!(first("postgres://db/d?user=ann@corp", &[]).get_user(), Some("ann@corp"));
}

#[test]
fn times_have_the_units_of_libpq() {
    let address = parse("postgres://u@a,b/d?tcp_user_timeout=1500&connect_timeout=7&keepalives_idle=9", &[]).unwrap();
    let config = &address.servers[0][0];
    assert_eq!(config.get_tcp_user_timeout(), Some(&Duration::from_millis(1500)));
    assert_eq!((config.get_keepalives_idle().as_secs(), address.connect_time()), (9, Some(Duration::from_secs(14))));
}

#[test]
fn what_is_not_supported_is_refused_by_name_and_never_quotes_the_password() {
    for (query, variable, named) in [
        ("gssencmode=require", ("", ""), "`gssencmode`"),
        ("", ("PGGSSENCMODE", "require"), "`PGGSSENCMODE`"),
        ("", ("PGSERVICE", "prod"), "`PGSERVICE` is not supported"),
        ("", ("PGSSLMODE", "verify_full"), "`PGSSLMODE`"),
        ("require_auth=scram-sha-256", ("", ""), "`require_auth` is not supported"),
        ("sslcertmode=require", ("", ""), "`sslcertmode`"),
        ("target_session_attrs=standby", ("", ""), "`target_session_attrs`"),
        ("sslnegotiation=direct", ("", ""), "`sslmode` must be require"),
        ("sslmod=require", ("", ""), "did you mean `sslmode`"),
        ("sslrootcert=/no/such%20file", ("", ""), "/no/such file"),
    ] {
        let refusal = parse(&format!("postgres://u:secret@db/d?{query}"), &[variable]).err().unwrap();
        assert!(refusal.contains(named) && !refusal.contains("secret"), "{refusal}");
    }
    for password in ["a@secret", "1?secret=x", "a?b=1&secret=2"] {
        let refusal = parse(&format!("postgres://u:{password}@db/d?sslmode=require"), &[]).err().unwrap();
        assert!(!refusal.contains("secret"), "{refusal}");
    }
}
