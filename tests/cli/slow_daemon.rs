//! A daemon with a bean that takes 30 s and is 50 MB long.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::suite::machine;

const SLOW_BEAN: &str = "Hadoop:service=*,name=FSNamesystem";

/// What the stand-ins saw, in order.
#[derive(Debug, PartialEq)]
enum Event {
    Asked { app: &'static str, pattern: String },
    SlowReplyBegan,
}

type Events = Arc<Mutex<Vec<Event>>>;

/// Takes any number of requests at once, so that it is the agent that must hold back.
fn stand_in(app: &'static str, events: &Events) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let events = events.clone();
    let flag = format!("--jmx {app}={}", listener.local_addr()?);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let events = events.clone();
            std::thread::spawn(move || answer(app, stream, &events));
        }
    });
    Ok(flag)
}

fn answer(app: &'static str, mut stream: TcpStream, events: &Events) -> Result<()> {
    let note = |event| events.lock().map(|mut events| events.push(event)).ok();
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).context("no request")?;
    let url = url::Url::parse(&format!("http://localhost{path}"))?;
    let pattern = url.query_pairs().next().unwrap_or_default().1.into_owned();
    let is_slow = pattern == SLOW_BEAN;
    note(Event::Asked { app, pattern });
    if is_slow {
        std::thread::sleep(Duration::from_secs(30));
        note(Event::SlowReplyBegan);
    }
    let padding = " ".repeat(if is_slow { 50_000_000 } else { 0 });
    let body = format!(r#"{{"beans":[{{"name":"Hadoop:name=Any","Figure":7}}{padding}]}}"#);
    Ok(write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}")?)
}

#[test]
fn a_slow_daemon_gets_one_request_at_a_time_and_delays_no_other() -> Result<()> {
    let howdah = machine()?;
    let events = Events::default();
    let daemons = [stand_in("namenode", &events)?, stand_in("datanode", &events)?].join(" ");
    let mut server = howdah.serve(&format!("up --sample-interval 1s --send-interval 1s {daemons}"))?;
    server.daemon.wait_for("the long reply", |up| Ok(up.output().contains("longer than 8 MiB")))?;

    // The beans on both sides of the long one are kept, and that one is a gap.
    for metric in ["jvm.JvmMetrics.Figure", "dfs.namenode.Figure"] {
        xtask::wait_for(metric, || Ok(!server.points("namenode", metric)?.is_empty()))?;
    }
    assert_eq!(server.points("namenode", "dfs.FSNamesystem.Figure")?, []);

    let events = events.lock().unwrap();
    let mut meanwhile = Vec::new();
    let slow_request = Event::Asked { app: "namenode", pattern: SLOW_BEAN.to_owned() };
    for event in events.iter().skip_while(|event| **event != slow_request).skip(1) {
        let Event::Asked { app, pattern } = event else { break };
        assert_eq!(*app, "datanode", "{pattern} was asked for while another request was open");
        meanwhile.push(pattern);
    }
    let rounds = meanwhile.iter().filter(|pattern| pattern.ends_with("JvmMetrics")).count();
    assert!(rounds > 2, "the other daemon had to wait: {meanwhile:?}");

    for event in &*events {
        if let Event::Asked { pattern, .. } = event {
            let name = pattern.split_once(",name=").unwrap_or_default().1;
            assert!(name.starts_with(char::is_alphabetic), "{pattern:?} names no bean");
        }
    }
    Ok(())
}
