//! The AMS API under TLS and SPNEGO, with a real KDC, curl and howdah's own agent.

use anyhow::Result;
use xtask::{Howdah, Kdc, Tools, free_port, run, wait_for};

use crate::suite::machine;

#[test]
fn clients_need_a_ticket_once_and_discovery_needs_none() -> Result<()> {
    let tools = Tools::install()?;
    let kdc = Kdc::start(&tools)?;
    let mut howdah = machine()?;
    let port = free_port()?;
    let certificate = howdah.path("cert.pem");
    let cache = kdc.kinit("sink")?;
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    run(tools.conda("bin/openssl").args(request.split_whitespace()).current_dir(howdah.path("")))?;
    howdah.set_all([
        ("KRB5_CONFIG", kdc.config()),
        ("SSL_CERT_FILE", certificate.clone()),
        ("KRB5RCACHEDIR", howdah.path("")),
    ]);
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    let keytab = kdc.add("HTTP/localhost", "1h")?;
    let mut server = howdah.start(&format!(
        "serve --listen 127.0.0.1:{port} --tls-cert cert.pem --tls-key key.pem --spnego-keytab {}",
        keytab.display()
    ))?;
    server.wait_for("its address", |server| Ok(server.output().contains("Open https://")))?;
    let _silent = std::net::TcpStream::connect(("127.0.0.1", port))?;

    let curl = |path: &str, options: &[&str]| {
        let mut curl = tools.conda("bin/curl");
        curl.env_clear().env("KRB5_CONFIG", kdc.config()).env("KRB5CCNAME", &cache).args([
            "--silent",
            "--include",
            "--cacert",
        ]);
        run(curl.arg(&certificate).args(options).arg(format!("https://localhost:{port}/ws/v1/timeline/metrics{path}")))
    };
    assert!(curl("/livenodes", &[])?.ends_with(r#"["localhost"]"#));
    assert!(curl(&format!("/../../../../?token={}", Howdah::TOKEN), &[])?.contains("; Secure;"));
    for header in ["Accept: */*", "Authorization: Negotiate YWJj", "Cookie: hadoop.auth=\"9999999999.YWJj\""] {
        let reply = curl("/hosts", &["--header", header])?;
        assert!(reply.starts_with("HTTP/1.1 401") && reply.contains("www-authenticate: Negotiate\r\n"), "{reply}");
    }

    // This is how the Java sink's cookie manager and the Python monitor authenticate.
    let reply = curl("", &["--negotiate", "--user", ":", "--request", "OPTIONS"])?;
    assert!(reply.contains("HTTP/1.1 200") && reply.contains("www-authenticate: Negotiate o"), "{reply}");
    let cookie =
        reply.lines().find_map(|line| line.strip_prefix("set-cookie: ")?.split(';').next()).unwrap_or_default();
    assert!(cookie.starts_with("hadoop.auth=\""), "{reply}");
    assert!(curl("/", &["--cookie", cookie, "--json", r#"{"metrics":[]}"#])?.ends_with(r#"{"errors":[]}"#));

    let keytab = kdc.add("agent", "1h")?;
    let _agent = howdah.start(&format!(
        "agent --collector https://localhost:{port} --principal agent --keytab {}",
        keytab.display()
    ))?;
    wait_for("the agent's samples", || Ok(curl("/hosts", &["--cookie", cookie])?.contains(Howdah::HOST)))?;
    let import = format!("import-ams https://localhost:{port} --rate 1000 --archive copy --cluster c");
    howdah.refuses(&import, &["cannot read the AMS"])?;
    howdah.run(&format!("{import} --principal agent --keytab {}", keytab.display()))?;
    assert_eq!(howdah.rows("--archive copy", "SELECT DISTINCT host FROM points")?[0]["host"], Howdah::HOST);
    assert!(howdah.run("status")?.contains("clock skew") && howdah.run("compact")?.contains("merged"));
    Ok(())
}
