//! An agent whose surroundings change or fail.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use rustix::process::Signal;
use xtask::{Howdah, Running, free_port, wait_for};

use crate::suite::machine;

/// Starts a server that gives one reply to every request, and returns its address.
fn stand_in(body: &'static str) -> Result<String> {
    Ok(counting_stand_in(body)?.0)
}

/// Starts such a server, and also returns a counter of its requests.
fn counting_stand_in(body: &'static str) -> Result<(String, Arc<AtomicUsize>)> {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            counter.fetch_add(1, Ordering::Relaxed);
            stream.read_exact(&mut [0]).ok();
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok();
            std::io::copy(&mut stream, &mut std::io::sink()).ok();
        }
    });
    Ok((address, requests))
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
    let howdah = machine()?;
    let collector = stand_in(r#"{"errors":[{"message":"an hour ahead"}]}"#)?;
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
    let howdah = machine()?;
    let address = format!("127.0.0.1:{}", free_port()?);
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

/// Writes a `mapred-site.xml` with the JobHistory server's address, or with no setting.
fn place_jobhistory_server(howdah: &Howdah, address: Option<&str>) -> Result<()> {
    let property = |address| {
        format!("<property><name>mapreduce.jobhistory.webapp.address</name><value>{address}</value></property>")
    };
    howdah.write(
        "mapred-site.xml",
        format!("<configuration>{}</configuration>", address.map(property).unwrap_or_default()),
    )
}

#[test]
fn scraping_follows_a_daemon_that_moves_outlasts_a_broken_file_and_ends_when_the_daemon_goes() -> Result<()> {
    let howdah = machine()?;
    let (old, old_requests) = counting_stand_in(r#"{"beans":[{"name":"Hadoop:name=JvmMetrics","GcCount":1}]}"#)?;
    let (new, new_requests) = counting_stand_in(r#"{"beans":[{"name":"Hadoop:name=JvmMetrics","GcCount":2}]}"#)?;
    place_jobhistory_server(&howdah, Some(&old))?;
    let mut server = howdah.serve("up --sample-interval 100ms --send-interval 100ms")?;
    let has_count = |server: &Running, count: f64| {
        Ok(server.points("jobhistoryserver", "jvm.JvmMetrics.GcCount")?.iter().any(|(_, value)| *value >= count))
    };
    let let_rounds_pass = |server: &Running| {
        let before = server.points("HOST", "load_one")?.len();
        wait_for("ten samples", || Ok(server.points("HOST", "load_one")?.len() >= before + 10))
    };
    let is_still_asked = |server: &Running, requests: &AtomicUsize| {
        let_rounds_pass(server)?;
        let before = requests.load(Ordering::Relaxed);
        let_rounds_pass(server)?;
        anyhow::Ok(requests.load(Ordering::Relaxed) > before)
    };
    wait_for("the old address", || has_count(&server, 1.0))?;

    place_jobhistory_server(&howdah, Some(&new))?;
    wait_for("the new address", || has_count(&server, 2.0))?;
    assert!(!is_still_asked(&server, &old_requests)?);

    howdah.write("mapred-site.xml", "<configuration><prop")?;
    server.daemon.wait_for("a warning", |up| Ok(up.output().contains("some daemons may not be found")))?;
    assert!(is_still_asked(&server, &new_requests)?);

    place_jobhistory_server(&howdah, None)?;
    server.daemon.wait_for("a notice", |up| {
        Ok(up.output().contains(&format!("no longer has jobhistoryserver at http://{new}")))
    })?;
    assert!(!is_still_asked(&server, &new_requests)?);
    Ok(())
}

#[test]
fn a_reload_moves_the_scraping_at_once() -> Result<()> {
    let howdah = machine()?;
    let beans = r#"{"beans":[{"name":"Hadoop:name=JvmMetrics","GcCount":1}]}"#;
    place_jobhistory_server(&howdah, Some(&stand_in(beans)?))?;
    // Without a reload, the configuration would be read again in three hours.
    let mut up = howdah.serve("up --sample-interval 1h")?.daemon;
    up.wait_for("the first scrape", |up| Ok(up.output().contains("scraping jobhistoryserver")))?;
    let new = stand_in(beans)?;
    place_jobhistory_server(&howdah, Some(&new))?;
    up.signal(Signal::HUP)?;
    up.wait_for("the new address", |up| Ok(up.output().contains(&format!("scraping jobhistoryserver at http://{new}"))))
}

#[test]
fn an_agent_that_knows_one_collector_follows_their_replacement_across_a_restart() -> Result<()> {
    let howdah = machine()?;
    let collector = |name: &str| howdah.serve(&format!("serve --data {name} --archive archive --cluster shared"));
    let mut first = collector("first")?;
    let mut second = collector("second")?;
    let command = format!("agent --collector {} --sample-interval 100ms --send-interval 100ms", first.url);
    let mut agent = howdah.start(&command)?;
    agent.wait_for("the second", |agent| {
        Ok(agent.output().contains(&format!("learned of the collector {}/", second.url)))
    })?;

    first.daemon.stop()?;
    let third = collector("third")?;
    agent.wait_for("the third", |agent| {
        Ok(agent.output().contains(&format!("learned of the collector {}/", third.url)))
    })?;
    assert!(agent.stop()?.success());

    second.daemon.stop()?;
    let restarted_ms = crate::now_ms();
    let _agent = howdah.start(&command)?;
    wait_for("a sample at the third", || {
        Ok(third.points("HOST", "load_one")?.iter().any(|(time_ms, _)| *time_ms > restarted_ms))
    })
}
