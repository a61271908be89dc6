//! Publishes the collector's metrics about itself in Prometheus's text format.

use std::fmt::Write;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use service::collector::MetricFamily;

use super::extract::OwnCollector;
use crate::state::Routes;

pub(crate) fn routes() -> Routes {
    vec![("/metrics".into(), get(scrape))]
}

async fn scrape(OwnCollector(collector): OwnCollector) -> Response {
    let text = exposition(&collector.self_metrics().await);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
}

fn exposition(families: &[MetricFamily]) -> String {
    let mut text = String::new();
    for MetricFamily { name, help, samples } in families {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(text, "# HELP howdah_{name} {help}\n# TYPE howdah_{name} {kind}").ok();
        for (host, value) in samples {
            let labels = host.as_ref().map(|host| format!(r#"{{host="{}"}}"#, escape_label(host))).unwrap_or_default();
            writeln!(text, "howdah_{name}{labels} {value}").ok();
        }
    }
    text
}

fn escape_label(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_name_cannot_break_out_of_its_label() {
        let family = MetricFamily { name: "lag", help: "Lag.", samples: vec![(Some("a\"\\\nb".into()), 1.5)] };
        let expected = "# HELP howdah_lag Lag.\n# TYPE howdah_lag gauge\nhowdah_lag{host=\"a\\\"\\\\\\nb\"} 1.5\n";
        assert_eq!(exposition(&[family]), expected);
    }
}
