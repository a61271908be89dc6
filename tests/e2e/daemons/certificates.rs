//! Handshakes with OpenSSL's server and with howdah's, under certificates that Java accepts and the web does not.
//! The rules themselves are tested in the crate `monitor`.

use anyhow::Result;
use xtask::{Daemon, Howdah, Tools, free_port, run};

use crate::suite::machine;

fn make_certificates(howdah: &Howdah, tools: &Tools) -> Result<()> {
    let openssl = |words: &str| run(tools.conda("bin/openssl").args(words.split(' ')).current_dir(howdah.path("")));
    for (name, subject) in [("self-signed", "localhost"), ("stranger", "localhost"), ("authority", "Authority")] {
        openssl(&format!("req -x509 -newkey rsa:2048 -nodes -subj /CN={subject} -keyout {name}.key -out {name}.pem"))?;
    }
    openssl(
        "req -x509v1 -newkey rsa:2048 -nodes -subj /CN=localhost -CA authority.pem -CAkey authority.key -config /dev/null -keyout version-1.key -out version-1.pem",
    )?;
    assert!(openssl("x509 -in version-1.pem -text")?.contains("Version: 1 "));
    Ok(())
}

fn connect(howdah: &Howdah, address: &str, trusted: &str) -> Result<xtask::Outcome> {
    let mut import = howdah.command(&format!("import-ams https://{address} --dry-run"));
    Howdah::finish(import.env("SSL_CERT_FILE", howdah.path(format!("{trusted}.pem"))))
}

#[test]
fn a_trusted_certificate_with_only_a_common_name_serves_both_ends_and_no_other_does() -> Result<()> {
    let tools = Tools::install()?;
    let howdah = machine()?;
    make_certificates(&howdah, &tools)?;
    for file in ["metadata?query=all", "hosts"] {
        howdah.write(&format!("ws/v1/timeline/metrics/{file}"), "{}")?;
    }
    for (name, trusted) in [("self-signed", "self-signed"), ("version-1", "authority")] {
        let check = |port: u16| {
            let accepted = connect(&howdah, &format!("localhost:{port}"), trusted)?;
            assert_eq!(accepted.code, Some(0), "{name}: {accepted:?}");
            let untrusted = connect(&howdah, &format!("localhost:{port}"), "stranger")?;
            assert!(untrusted.stderr.contains("is not trusted; put it"), "{name}: {untrusted:?}");
            let misnamed = connect(&howdah, &format!("127.0.0.1:{port}"), trusted)?;
            assert!(misnamed.stderr.contains("is for another name"), "{name}: {misnamed:?}");
            anyhow::Ok(())
        };
        for version in ["-tls1_2", "-tls1_3"] {
            let port = free_port()?;
            let words = format!("s_server -WWW {version} -accept 127.0.0.1:{port} -cert {name}.pem -key {name}.key");
            let mut openssl = tools.conda("bin/openssl");
            openssl.args(words.split(' ')).current_dir(howdah.path(""));
            let mut server = Daemon::start(&mut openssl, &howdah.path("openssl.log"))?;
            server.wait_for_port(port)?;
            check(port)?;
        }
        let port = free_port()?;
        let mut server =
            howdah.start(&format!("serve --listen 127.0.0.1:{port} --tls-cert {name}.pem --tls-key {name}.key"))?;
        server.wait_for("HTTPS", |server| Ok(server.output().contains("Open https://")))?;
        check(port)?;
        server.stop()?;
    }
    howdah.refuses(
        "serve --tls-cert version-1.pem --tls-key stranger.key",
        &["stranger.key", "not that of the certificate"],
    )
}

#[test]
fn collectors_reach_each_other_under_a_self_signed_certificate() -> Result<()> {
    let mut howdah = machine()?;
    make_certificates(&howdah, &Tools::install()?)?;
    howdah.set("SSL_CERT_FILE", howdah.path("self-signed.pem"));
    howdah.set("HOWDAH_HOSTNAME", "localhost");
    let ports = [free_port()?, free_port()?];
    let mut collectors = Vec::new();
    for port in ports {
        let mut collector = howdah.start(&format!(
            "serve --data {port} --archive archive --cluster shared --listen 127.0.0.1:{port} \
             --tls-cert self-signed.pem --tls-key self-signed.key"
        ))?;
        collector.wait_for("HTTPS", |collector| Ok(collector.output().contains("Open https://")))?;
        collectors.push(collector);
    }
    // A collector lists only those that have answered it.
    let [named, other] = ports.map(|port| format!("https://localhost:{port}"));
    let mut agent =
        howdah.start(&format!("agent --collector {named} --sample-interval 200ms --send-interval 200ms"))?;
    agent.wait_for("the other", |agent| Ok(agent.output().contains(&format!("learned of the collector {other}"))))
}
