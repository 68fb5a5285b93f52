//! Model servers with certificates as `openssl` makes them. What curl trusts is trusted, and nothing else.

use crate::support::*;

const NO_RETRIES: &str = "limits: {connect_retry_s: 0.01}";

/// Whether a run and curl reach a model that shows `<name>.pem`, when `SSL_CERT_FILE` is `<root>.pem`.
async fn reaches(project: &Project, name: &str, root: &str) -> [bool; 2] {
    let model = Model::start(|_| text("done")).await;
    let url = project.behind_tls(&model.url, name, None).await;
    let root = project.path(&format!("{root}.pem"));
    let run = output(project.command(&["run", ".", "go", "--llm-url", &url]).env("SSL_CERT_FILE", &root)).await;
    assert!(run.code == 0 || run.err.contains("certificate"), "{run}");
    let collector = Collector::start("http/protobuf").await;
    let url = project.behind_tls(&format!("{}/v1/traces", collector.url), name, None).await;
    let curl = output(isolated("curl").args(["-s", "-d", "", &url, "--cacert"]).arg(root)).await;
    [run.code == 0, curl.code == 0]
}

#[tokio::test]
async fn a_certificate_is_trusted_as_curl_trusts_it() {
    let project = Project::solo(NO_RETRIES);
    project.self_sign("own", "localhost");
    project.self_sign("twin", "localhost");
    project.self_sign("root", "root");
    project.self_sign("false_root", "root");
    project.sign_version_1("old", "localhost", "root");
    project.sign_version_1("elsewhere", "elsewhere", "root");
    // A server's certificate is no authority, so what it signs must not count.
    project.sign_version_1("forged", "localhost", "elsewhere");
    project.write("forged.pem", project.read("forged.pem") + &project.read("elsewhere.pem"));
    project.openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=middle -CA root.pem -CAkey root.key -keyout middle.key -out middle.pem");
    project.sign_version_1("deep", "localhost", "middle");
    project.write("deep.pem", project.read("deep.pem") + &project.read("middle.pem"));
    project.openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=bound -addext nameConstraints=permitted;DNS:example.com -keyout bound.key -out bound.pem");
    project.openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=x -addext subjectAltName=DNS:localhost -CA bound.pem -CAkey bound.key -keyout outside.key -out outside.pem");
    let new_key = "-newkey rsa:2048 -nodes -subj /CN=localhost";
    project.openssl(&format!("req {new_key} -keyout common.key -out common.csr"));
    project.write("leaf.cnf", "basicConstraints=CA:FALSE");
    project.openssl("x509 -req -in common.csr -CA bound.pem -CAkey bound.key -extfile leaf.cnf -out common.pem");
    for (name, extension) in [
        ("signer", "keyUsage=critical,cRLSign"),
        ("client", "nsCertType=client"),
        ("aliased", "subjectAltName=IP:10.0.0.1"),
    ] {
        project.openssl(&format!(
            "req -x509 {new_key} -addext {extension} -CA root.pem -CAkey root.key -keyout {name}.key -out {name}.pem"
        ));
    }
    for (name, root, is_trusted) in [
        ("signer", "root", false),
        ("client", "root", false),
        ("aliased", "root", false),
        ("forged", "elsewhere", false),
        ("own", "own", true),
        ("old", "root", true),
        ("deep", "root", true),
        ("own", "twin", false),
        ("root", "root", false),
        ("old", "false_root", false),
        ("elsewhere", "root", false),
        ("forged", "root", false),
        ("outside", "bound", false),
    ] {
        assert_eq!(reaches(&project, name, root).await, [is_trusted; 2], "{name} under {root}");
    }
    // OpenSSL holds a common name to the constraints only if it has a dot, so curl is no guide here.
    assert!(!reaches(&project, "common", "bound").await[0]);
}

#[tokio::test]
async fn one_that_has_expired_is_refused() {
    let project = Project::solo(NO_RETRIES);
    let mut params = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let key = rcgen::KeyPair::generate().unwrap();
    project.write("own.pem", params.self_signed(&key).unwrap().pem());
    project.write("own.key", key.serialize_pem());
    assert_eq!(reaches(&project, "own", "own").await, [false; 2]);
}

#[tokio::test]
async fn the_command_line_trusts_a_self_signed_server_that_it_is_given() {
    let project = Project::solo("");
    project.self_sign("own", "localhost");
    let server = project.serve_without_model().await;
    let url = project.behind_tls(&server.address, "own", None).await;
    assert_eq!(project.tenter(&["runs", "--server", &url, "--ca", "own.pem"]).await.code, 0);
    assert_ne!(project.tenter(&["runs", "--server", &url]).await.code, 0);
}
