//! A database's URL and the `PG*` variables mean what they do to psql, and never give less protection than they ask for.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    Encrypted,
    Plain,
    Refused,
}
use Link::*;

const IS_ENCRYPTED: &str =
    "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name";

/// How Tenter connects. Files and `HOME` are in the database's own folder.
async fn tenter(postgres: &Postgres, url: &str, variables: &[(&str, &str)]) -> Link {
    let name = uuid::Uuid::new_v4().to_string();
    let mut command = postgres.home.command(&["serve", "config", "--listen", "127.0.0.1:0", "--database", url]);
    command.env("HOME", postgres.home.path("")).env("PGAPPNAME", &name).envs(variables.iter().copied());
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(process.stdout.take().unwrap()));
    if soon("it starts or exits", lines.next_line()).await.unwrap().is_none() {
        let exited = process.wait_with_output().await.unwrap();
        assert!(
            exited.status.code() == Some(2) && !String::from_utf8_lossy(&exited.stderr).contains(DATABASE_PASSWORD)
        );
        return Refused;
    }
    match postgres.sql(&format!("{IS_ENCRYPTED} IN ('{name}', 'tenter')")).as_str() {
        "t" => Encrypted,
        "f" => Plain,
        other => panic!("{other:?}"),
    }
}

async fn libpq(postgres: &Postgres, url: &str, variables: &[(&str, &str)]) -> Link {
    let mut command = isolated("psql");
    command.current_dir(postgres.home.path("")).env("HOME", postgres.home.path("")).envs(variables.iter().copied());
    match output(command.args([url, "-XqAtw", "-c", &format!("{IS_ENCRYPTED} = 'psql'")])).await.out.trim() {
        "t" => Encrypted,
        "f" => Plain,
        _ => Refused,
    }
}

/// Each case is a query, and at most one variable, as `NAME=VALUE`.
async fn agree(postgres: &Postgres, url: &str, cases: &[(&str, &str, Link)]) {
    for (query, variable, expected) in cases {
        let url = format!("{url}?{query}");
        let variables = Vec::from_iter(variable.split_once('='));
        let links = [libpq(postgres, &url, &variables).await, tenter(postgres, &url, &variables).await];
        assert_eq!(links, [*expected; 2], "psql and Tenter, with {query} {variable}");
    }
}

fn database() -> Postgres {
    let postgres = Postgres::start();
    postgres.home.write("config/agents/solo/AGENT.md", "---\nkind: llm\n---\nHi");
    postgres
}

/// Adds settings, and puts rules before the usual ones of pg_hba.conf.
fn reconfigure(postgres: &Postgres, settings: &str, rules: &str) {
    let home = &postgres.home;
    home.write("data/postgresql.auto.conf", home.read("data/postgresql.auto.conf") + settings + "\n");
    home.write("data/pg_hba.conf", format!("{rules}\n{}", home.read("data/pg_hba.conf")));
    postgres.control("restart");
}

fn show_certificate(postgres: &Postgres, name: &str, settings: &str) {
    for suffix in ["pem", "key"] {
        postgres.home.write(&format!("db.{suffix}"), postgres.home.read(&format!("{name}.{suffix}")));
    }
    reconfigure(postgres, settings, "");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_mode_and_option_connects_as_it_does_for_psql() {
    let postgres = database();
    postgres.home.certify("other");
    postgres.home.write("my ca.pem", postgres.home.read("db-ca.pem"));
    let cases = [
        ("", "", Encrypted),
        ("sslmode=allow", "", Plain),
        ("", "PGSSLMODE=disable", Plain),
        ("sslmode=require", "PGSSLMODE=disable", Encrypted),
        ("sslmode=verify-full&sslrootcert=my%20ca.pem", "", Encrypted),
        ("sslmode=verify-full", "PGSSLROOTCERT=other-ca.pem", Refused),
        ("sslmode=require&sslrootcert=other-ca.pem", "", Refused),
        ("", "PGSSLMODE=verify-full", Refused),
        ("target_session_attrs=primary&gssencmode=disable&channel_binding=require&keepalives_count=3", "", Encrypted),
        ("sslmode=disable", "PGCHANNELBINDING=require", Refused),
    ];
    agree(&postgres, &postgres.url, &cases).await;

    // psql lets `ssl=true` lower the mode.
    for (query, mode) in
        [("sslmode=verify-full&ssl=true", ""), ("ssl=true", "verify-full"), ("sslmode=", "verify-full")]
    {
        assert_eq!(
            tenter(&postgres, &format!("{}?{query}", postgres.url), &[("PGSSLMODE", mode)]).await,
            Refused,
            "{query}"
        );
    }

    // The certificate names the address alone.
    let by_name = postgres.url.replace("127.0.0.1", "localhost");
    let cases = [
        ("sslmode=verify-ca&sslrootcert=db-ca.pem", "", Encrypted),
        ("sslmode=verify-full&sslrootcert=db-ca.pem", "", Refused),
    ];
    agree(&postgres, &by_name, &cases).await;
    postgres.home.write(".postgresql/root.crt", postgres.home.read("other-ca.pem"));
    agree(&postgres, &postgres.url, &[("sslmode=require", "", Refused)]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_without_tls_is_refused_wherever_tls_is_asked_for() {
    let postgres = database();
    reconfigure(&postgres, "ssl = off", "");
    let cases = [
        ("", "", Plain),
        ("sslrootcert=db-ca.pem", "PGSSLMODE=verify-full", Refused),
        ("", "PGSSLMODE=require", Refused),
        ("", "PGREQUIRESSL=1", Refused),
        ("ssl=true", "", Refused),
        ("sslmode=prefer&sslrootcert=db-ca.pem", "", Plain),
    ];
    agree(&postgres, &postgres.url, &cases).await;
    // Here psql goes on in plain text.
    assert_eq!(tenter(&postgres, &format!("{}?sslrootcert=db-ca.pem", postgres.url), &[]).await, Refused);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn allow_and_prefer_try_the_other_way_when_the_first_is_rejected() {
    let postgres = database();
    postgres.sql(&format!("CREATE ROLE secure SUPERUSER LOGIN PASSWORD '{DATABASE_PASSWORD}'; CREATE ROLE plain SUPERUSER LOGIN PASSWORD '{DATABASE_PASSWORD}'"));
    reconfigure(&postgres, "", "hostnossl all secure all reject\nhostssl all plain all reject");
    agree(&postgres, &postgres.url, &[("user=secure&sslmode=allow", "", Encrypted), ("user=plain", "", Plain)]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn certificates_made_as_its_manual_says_are_taken() {
    let postgres = database();
    let home = &postgres.home;
    let by_name = postgres.url.replace("127.0.0.1", "localhost");
    home.self_sign("own", "localhost");
    home.self_sign("root", "root");
    home.sign_version_1("old", "localhost", "root");
    home.sign_version_1("client", "holder", "root");
    postgres.sql("CREATE ROLE holder SUPERUSER LOGIN");
    reconfigure(&postgres, "ssl_ca_file = '../root.pem'", "hostssl all holder all cert");

    show_certificate(&postgres, "own", "");
    agree(&postgres, &by_name, &[("sslmode=verify-full&sslrootcert=own.pem", "", Encrypted)]).await;
    for version in ["TLSv1.3", "TLSv1.2"] {
        show_certificate(&postgres, "old", &format!("ssl_max_protocol_version = '{version}'"));
        let cases = [
            ("sslmode=require", "", Encrypted),
            ("sslmode=verify-full&sslrootcert=root.pem", "", Encrypted),
            ("sslmode=verify-ca&sslrootcert=own.pem", "", Refused),
            ("user=holder&sslmode=require&sslcert=client.pem", "PGSSLKEY=client.key", Encrypted),
            ("user=holder&sslmode=require", "", Refused),
        ];
        agree(&postgres, &by_name, &cases).await;
    }
    agree(&postgres, &by_name, &[("sslmode=require&ssl_min_protocol_version=TLSv1.3", "", Refused)]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_revoked_certificate_is_refused() {
    use rcgen::*;
    let postgres = database();
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let mut own = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    own.serial_number = Some(7.into());
    postgres.home.write("root.pem", authority.pem());
    postgres.home.write("own.pem", own.signed_by(&key, &authority).unwrap().pem());
    postgres.home.write("own.key", key.serialize_pem());
    show_certificate(&postgres, "own", "");
    for (revoked, expected) in [(7, Refused), (8, Encrypted)] {
        let since = date_time_ymd(2020, 1, 1);
        let entry = RevokedCertParams {
            serial_number: revoked.into(),
            revocation_time: since,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: since,
            next_update: date_time_ymd(2200, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![entry],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        postgres.home.write("root.crl", list.signed_by(&authority).unwrap().pem().unwrap());
        agree(&postgres, &postgres.url, &[("sslmode=verify-ca&sslrootcert=root.pem&sslcrl=root.crl", "", expected)])
            .await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_password_file_a_socket_and_a_list_of_servers_work() {
    let postgres = database();
    let home = postgres.home.path("").display().to_string();
    reconfigure(&postgres, &format!("unix_socket_directories = '{home}'"), "");
    let port = postgres.sql("SHOW port");
    postgres.home.write(".pgpass", format!("# mine\nother:*:*:*:wrong\n*:{port}:*:tenter:{DATABASE_PASSWORD}\n"));
    std::fs::set_permissions(postgres.home.path(".pgpass"), PermissionsExt::from_mode(0o600)).unwrap();
    let socket = format!("postgres://tenter@{}:{port}/postgres", home.replace('/', "%2F"));
    agree(&postgres, &socket, &[("sslmode=require", "", Plain), ("passfile=/dev/null", "", Refused)]).await;
    let list = format!("postgres://tenter@127.0.0.1:{},127.0.0.1:{port}/postgres", free_port());
    agree(&postgres, &list, &[("target_session_attrs=read-write", "", Encrypted)]).await;
}
