//! `doctor`: tries each thing that an agent with the given settings needs, and gives a remedy for each failure.

mod archive;
mod collector;
mod daemons;
mod failure;
mod logs;

use clock::Clock;
use hadoop::{Config, ConfigError, Http, Service};
use monitor::Inspector;
use url::Url;

use self::failure::Failure;
use super::checklist::Checklist;
use crate::config::{AgentConfig, default_collector};
use crate::error::Error;

/// Runs all checks. `collectors` is `None` if the user has named none, and the default one is then tried.
pub async fn run(
    list: &mut Checklist,
    config: &AgentConfig,
    collectors: Option<Vec<Url>>,
    clock: &Clock,
) -> Result<(), Error> {
    let host = config.node.hostname();
    let configuration = check_configuration();
    // The checks of logs and YARN follow from Hadoop's configuration, and would only repeat a fault in it.
    let is_configuration_readable = configuration.is_ok();
    list.record("configuration", configuration);
    list.record("host name", check_host_name(&host));
    list.record("archive", archive::check(&config.node, clock).await);
    if is_configuration_readable {
        let checked = logs::check(list, config, clock).await;
        list.fail_on_error("logs", checked);
    } else {
        list.note("logs: not looked at, since the configuration cannot be read");
    }

    let access = config.node.access(clock)?;
    let http = Http::new(access.hadoop_identity.clone())?;
    let running = daemons::check_all(list, config, &http).await;
    if is_configuration_readable {
        let checked = daemons::check_yarn(list, config, &access, running.has_resourcemanager).await;
        list.fail_on_error("YARN", checked);
    }
    for url in collectors.unwrap_or_else(|| vec![default_collector()]) {
        collector::check(list, &Inspector::new(url, http.clone()), &host, &running.apps, clock).await;
    }
    Ok(())
}

fn check_configuration() -> Result<String, ConfigError> {
    for service in Service::ALL {
        service.config()?;
    }
    Ok(match &Config::with_yarn()?.namenodes("")?[..] {
        [] => "no HDFS is the default file system; on a node of a cluster, set HADOOP_CONF_DIR".to_owned(),
        namenodes => format!("HDFS is at {}", namenodes.join(", ")),
    })
}

fn check_host_name(host: &str) -> Result<String, Failure> {
    if host.split('.').next() == Some("localhost") {
        return Err(Failure::Localhost(host.to_owned()));
    }
    Ok(host.to_owned())
}
