//! An agent whose surroundings change or fail.

use std::io::{Read, Write};

use anyhow::Result;
use xtask::{free_port, wait_for};

use crate::suite::machine;

/// A server with one reply for everything.
fn stand_in(body: &'static str) -> Result<String> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            stream.read_exact(&mut [0]).ok();
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok();
            std::io::copy(&mut stream, &mut std::io::sink()).ok();
        }
    });
    Ok(address)
}

#[test]
fn a_configuration_that_comes_after_the_start_is_taken_up() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("up --sample-interval 100ms --send-interval 100ms --interval 100ms")?;
    let resourcemanager = stand_in(
        r#"{"beans":[{"name":"Hadoop:name=JvmMetrics","GcCount":7}],"apps":{"app":[{"id":"application_1_0001"}]}}"#,
    )?;
    let property =
        |(key, value)| format!("<property><name>yarn.{key}.webapp.address</name><value>{value}</value></property>");
    let properties = [("resourcemanager", &*resourcemanager), ("nodemanager", "127.0.0.1:0")].map(property).concat();
    howdah.write("yarn-site.xml", format!("<configuration>{properties}</configuration>"))?;
    wait_for("a scrape", || Ok(!server.points("resourcemanager", "jvm.JvmMetrics.GcCount")?.is_empty()))?;
    wait_for("the application", || Ok(howdah.attempt("apps")?.stdout.contains("application_1_0001")))
}

#[test]
fn refused_samples_and_a_silent_resourcemanager_show_in_status_and_verify() -> Result<()> {
    let (howdah, collector) = (machine()?, stand_in(r#"{"errors":[{"message":"an hour ahead"}]}"#)?);
    let _agent =
        howdah.start(&format!("agent --collector {collector} --jmx resourcemanager=127.0.0.1:{}", free_port()?))?;
    let names_both =
        |output: String| output.contains("samples: an hour ahead") && output.contains("cannot list the applications");
    wait_for("both faults", || Ok(names_both(howdah.attempt("status")?.stdout)))?;
    assert!(names_both(howdah.attempt("verify")?.stdout));
    Ok(())
}

#[test]
fn samples_wait_on_disk_across_a_restart() -> Result<()> {
    let (howdah, address) = (machine()?, format!("127.0.0.1:{}", free_port()?));
    let mut agent = howdah.start(&format!("agent --collector {address}"))?;
    agent.wait_for("a failed send", |agent| Ok(agent.output().contains("samples wait")))?;
    assert_eq!(agent.stop()?.code(), Some(1));
    let stopped_ms = crate::now_ms();
    let server = howdah.serve(&format!("serve --data collector --listen {address}"))?;
    let _agent = howdah.start(&format!("agent --collector {address}"))?;
    wait_for("the old sample", || {
        Ok(server.points("HOST", "load_one")?.iter().any(|(time_ms, _)| *time_ms <= stopped_ms))
    })
}
