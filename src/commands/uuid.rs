//! `uuid`: from an id of AMS to names, and back.

use std::process::ExitCode;

use anyhow::{bail, ensure};
use serde_json::Value;
use series::{HasUuid, Metric, Name};
use sql::Answer;

use super::sql::{Session, print};
use crate::settings::{Common, Uuid};
use control::ServerState;

const METRIC_COLUMNS: &str = "METRIC_NAME, APP_ID, INSTANCE_ID";

pub async fn run(common: &Common, settings: &Uuid) -> anyhow::Result<ExitCode> {
    let answer = match &settings.word {
        Some(word) => look_up(&Session::open(common, &settings.reading).await?, word).await?,
        None => make(common, settings).await?,
    };
    print(&answer, settings.reading.format)?;
    Ok(ExitCode::SUCCESS)
}

async fn look_up(session: &Session, word: &str) -> anyhow::Result<Answer> {
    let digits = word.trim().to_uppercase().replace('-', "");
    let id = digits.trim_start_matches("0X");
    let id_len = hex::decode(id).map_or(0, |bytes| bytes.len());
    let query = match id_len {
        4 => Some(format!("SELECT UUID, HOSTNAME FROM HOSTED_APPS_METADATA_UUID WHERE UUID = '{id}'")),
        16 => Some(format!("SELECT UUID, {METRIC_COLUMNS} FROM METRICS_METADATA_UUID WHERE UUID = '{id}'")),
        20 => Some(format!(
            "SELECT '{id}' AS UUID, {METRIC_COLUMNS}, HOSTNAME FROM METRICS_METADATA_UUID m, HOSTED_APPS_METADATA_UUID h \
             WHERE m.UUID = metric_uuid('{id}') AND h.UUID = host_uuid(unhex('{id}'))"
        )),
        _ => None,
    };
    let name = literal(word);
    let by_name = format!(
        "SELECT UUID, {METRIC_COLUMNS}, NULL AS HOSTNAME FROM METRICS_METADATA_UUID WHERE METRIC_NAME = {name} UNION ALL \
         SELECT UUID, NULL AS a, NULL AS b, NULL AS c, HOSTNAME FROM HOSTED_APPS_METADATA_UUID WHERE HOSTNAME = {name} ORDER BY 3, 4"
    );
    for query in query.iter().chain([&by_name]) {
        let answer = session.ask(query).await?;
        if !answer.rows.is_empty() {
            return Ok(answer);
        }
    }
    ensure!(query.is_none(), "this cluster has nothing with the id {id}");
    bail!(
        "{word} is no id of 4, 16 or 20 bytes in hex, and no metric or host of this cluster; for any name, use --metric and --app, or --host"
    )
}

/// A cluster knows better than the hash, since a name whose id was taken has another.
async fn make(common: &Common, Uuid { metric, app, instance, host, reading, .. }: &Uuid) -> anyhow::Result<Answer> {
    let metric = metric.as_ref().zip(app.as_ref());
    let metric = metric.map(|(name, app)| Metric {
        instance: instance.as_deref().unwrap_or_default().into(),
        ..Metric::new(app, name)
    });
    let has_state = common.data_dir().is_ok_and(|dir| ServerState::load(&dir).is_ok_and(|state| state.is_some()));
    let id = if reading.server.is_some() || common.archive.is_some() || has_state {
        let of_metric = metric.iter().map(|Metric { app, name, instance }| {
            format!("hex(metric_uuid({}))", [name, app, instance].map(|name| literal(name)).join(", "))
        });
        let parts: Vec<String> =
            of_metric.chain(host.iter().map(|host| format!("hex(host_uuid({}))", literal(host)))).collect();
        Session::open(common, reading).await?.ask(&format!("SELECT {}", parts.join(" || "))).await?.rows.concat().pop()
    } else {
        let of_metric = metric.iter().filter_map(|metric| metric.uuid_choices().next()).flat_map(|uuid| uuid.0);
        let of_host = host.as_deref().and_then(|host| Name::from(host).uuid_choices().next());
        Some(hex::encode_upper(of_metric.chain(of_host.into_iter().flat_map(|uuid| uuid.0)).collect::<Vec<_>>()).into())
    };
    let names = metric.iter().flat_map(|Metric { app, name, .. }| [("METRIC_NAME", &**name), ("APP_ID", &**app)]);
    let names = names
        .chain(instance.as_deref().map(|name| ("INSTANCE_ID", name)))
        .chain(host.as_deref().map(|name| ("HOSTNAME", name)));
    let fields = [("UUID", Value::from(id))].into_iter().chain(names.map(|(column, name)| (column, name.into())));
    let (columns, row) = fields.map(|(column, value)| (column.to_owned(), value)).unzip();
    Ok(Answer { columns, rows: vec![row], ..Answer::default() })
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
