//! The resource `environment`: an application's settings and its resource profiles.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::json::{Reply, reply_with, without_nulls};
use crate::events::ResourceProfile;
use crate::model::Application;
use crate::secrets::Redacted;

pub(super) fn answer(application: &Application) -> Reply<'_> {
    let environment = &application.environment;
    let runtime = json!({
        "javaVersion": environment.jvm.get("Java Version"),
        "javaHome": environment.jvm.get("Java Home"),
        "scalaVersion": environment.jvm.get("Scala Version"),
    });
    reply_with(json!({
        "runtime": without_nulls(runtime),
        "sparkProperties": pairs(&environment.spark.0),
        "hadoopProperties": pairs(&environment.hadoop.0),
        "systemProperties": pairs(&environment.system.0),
        "metricsProperties": pairs(&environment.metrics.0),
        "classpathEntries": pairs(&environment.class_path),
        "resourceProfiles": application.resource_profiles.values().map(profile_json).collect::<Vec<_>>(),
    }))
}

/// Spark gives settings as an array of pairs, and not as an object.
fn pairs(settings: &BTreeMap<Redacted, Redacted>) -> Value {
    json!(settings.iter().collect::<Vec<_>>())
}

fn profile_json(profile: &ResourceProfile) -> Value {
    let mut executor_resources = Map::new();
    for (name, request) in &profile.executor_resources {
        let request = json!({
            "resourceName": name,
            "amount": request.amount as i64,
            "discoveryScript": request.discovery_script,
            "vendor": request.vendor,
        });
        executor_resources.insert(name.clone(), request);
    }
    let mut task_resources = Map::new();
    for (name, request) in &profile.task_resources {
        task_resources.insert(name.clone(), json!({ "resourceName": name, "amount": request.amount }));
    }
    json!({ "id": profile.id, "executorResources": executor_resources, "taskResources": task_resources })
}
