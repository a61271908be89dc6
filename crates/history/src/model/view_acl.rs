//! Spark's view ACLs: who may see an application.

use serde::{Deserialize, Serialize};

use crate::events::Environment;

/// Only an environment that has one of these texts can restrict its application.
pub(crate) const ACL_MARKS: [&str; 4] =
    ["spark.acls.", "spark.ui.acls.", "spark.ui.view.acls", "spark.history.ui.acls."];

/// A person or a program that is held to the ACLs.
#[derive(Debug, Clone, Default)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
    /// Whether an application without ACLs is its owner's alone, as it is with `spark.history.ui.acls.enable`.
    pub is_strict: bool,
}

/// What an attempt's settings say about its viewers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ViewAcl {
    pub is_enabled: bool,
    users: Vec<String>,
    groups: Vec<String>,
}

impl ViewAcl {
    /// Stands for settings that could not be read, so that only the owner is admitted.
    pub fn unknown() -> Self {
        Self { is_enabled: true, ..Self::default() }
    }

    pub fn of(environment: &Environment) -> Self {
        let setting = |name: &str| environment.spark.0.get(name).map(|value| value.trim());
        let flag = |name| setting(name).map(|value| !value.eq_ignore_ascii_case("false"));
        let list = |names: &[&str]| -> Vec<String> {
            let entries = names.iter().filter_map(|name| setting(name)).flat_map(|list| list.split(','));
            entries.map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
        };
        // The History Server enforces a list of viewers whatever the application's switch says. So whoever has named
        // viewers, and has not switched the ACLs off, expects them to hold.
        let names_viewers = !list(&["spark.ui.view.acls", "spark.ui.view.acls.groups"]).is_empty();
        let is_on = flag("spark.acls.enable").or(flag("spark.ui.acls.enable")).unwrap_or(names_viewers);
        Self {
            is_enabled: is_on || flag("spark.history.ui.acls.enable") == Some(true),
            users: list(&["spark.ui.view.acls", "spark.admin.acls", "spark.history.ui.admin.acls"]),
            groups: list(&[
                "spark.ui.view.acls.groups",
                "spark.admin.acls.groups",
                "spark.history.ui.admin.acls.groups",
            ]),
        }
    }

    /// Names are compared letter for letter, as in Spark, and `*` stands for everybody.
    pub fn admits(&self, user: &User, owner: &str) -> bool {
        !self.is_enabled && !user.is_strict
            || user.name == owner
            || self.users.iter().any(|name| name == "*" || *name == user.name)
            || self.groups.iter().any(|group| group == "*" || user.groups.contains(group))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn viewers(settings: &Value, is_strict: bool) -> String {
        let environment = serde_json::from_value(json!({ "Spark Properties": settings })).unwrap();
        let user = |name: &str| User { name: name.into(), groups: vec![format!("{name}-team")], is_strict };
        let acl = ViewAcl::of(&environment);
        ["owner", "a", "b"].into_iter().filter(|name| acl.admits(&user(name), "owner")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_settings_admit_whom_spark_admits() {
        for (settings, usual, strict) in [
            (json!({}), "owner a b", "owner"),
            (json!({"spark.acls.enable": " TRUE"}), "owner", "owner"),
            (json!({"spark.ui.acls.enable": "true", "spark.admin.acls": "b"}), "owner b", "owner b"),
            (json!({"spark.ui.view.acls": "x, a,"}), "owner a", "owner a"),
            (json!({"spark.ui.view.acls": "A"}), "owner", "owner"),
            (json!({"spark.ui.view.acls": "a", "spark.acls.enable": "false"}), "owner a b", "owner a"),
            (json!({"spark.ui.view.acls.groups": "b-team"}), "owner b", "owner b"),
            (json!({"spark.acls.enable": "true", "spark.ui.view.acls": "*"}), "owner a b", "owner a b"),
            (json!({"spark.acls.enable": "true", "spark.admin.acls.groups": "*"}), "owner a b", "owner a b"),
            (json!({"spark.acls.enable": "true", "spark.modify.acls": "a"}), "owner", "owner"),
            (json!({"spark.acls.enable": "false", "spark.history.ui.acls.enable": "true"}), "owner", "owner"),
        ] {
            assert_eq!([viewers(&settings, false), viewers(&settings, true)], [usual, strict], "{settings}");
        }
    }
}
