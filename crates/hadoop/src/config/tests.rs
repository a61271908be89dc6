use super::*;

fn property(name: &str, value: &str) -> String {
    format!("<property><name>{name}</name><value>{value}</value></property>")
}

fn site(body: &str) -> String {
    format!(r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{body}</configuration>"#)
}

fn load(files: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(dir.path().join(name), text).unwrap();
    }
    Config::load(dir.path(), &|name| match name {
        "SET" => Some("set".to_owned()),
        "EMPTY" => Some(String::new()),
        "USER" => Some("hdfs".to_owned()),
        _ => None,
    })
}

#[test]
fn variables_expand_as_in_hadoop() {
    for (written, expected) in [
        ("${a}/x", "1/x"),
        ("${key.${a}}", "nested"),
        ("${env.SET}", "set"),
        ("${env.EMPTY:-d}", "d"),
        ("x${env.EMPTY-d}", "x"),
        ("${env.UNSET-d-e}", "d-e"),
        ("/tmp/${user.name}", "/tmp/hdfs"),
        ("${unknown} ${a}", "${unknown} ${a}"),
        ("${tested}", "${tested}"),
        ("$a ${} ${ a}", "$a ${} ${ a}"),
        ("\r\n  padded\r\n", "padded"),
    ] {
        let body = property("a", "1") + &property("key.1", "nested") + &property("tested", written);
        let config = load(&[("core-site.xml", &site(&body))]).unwrap();
        assert_eq!(config.get("tested").unwrap(), Some(expected), "{written}");
    }
}

#[test]
fn a_name_service_may_come_from_an_include_and_an_entity() {
    let core = site(&(property("fs.defaultFS", "hdfs://${ns}/") + r#"<xi:include href="ns.xml"/>"#));
    let included = site(&(property("ns", "prod") + &property("dfs.ha.namenodes.prod", "a, b")));
    let hdfs = format!(
        "\u{feff}<!DOCTYPE configuration [<!ENTITY more SYSTEM \"more.xml\">]>{}",
        site(r#"&more;<property name="dfs.namenode.rpc-address.prod.b" value="two"/>"#)
    );
    let more = property("dfs.namenode.rpc-address.prod.a", "one:9000");
    let files = [("core-site.xml", &*core), ("ns.xml", &included), ("hdfs-site.xml", &hdfs), ("more.xml", &more)];
    let config = load(&files).unwrap();
    assert_eq!(config.namenodes("").unwrap(), ["one:9000", "two:8020"]);
    assert_eq!(config.namenodes("other").unwrap(), ["other:8020"]);
    assert_eq!(config.namenodes("[::1]").unwrap(), ["[::1]:8020"]);
}

#[test]
fn a_final_setting_is_not_overridden() {
    let fixed = "<property><name>a</name><value>1</value><final>true</final></property>";
    let core = site(&(fixed.to_owned() + &property("b", "1")));
    let hdfs = site(&(property("a", "2") + &property("b", "2")));
    let config = load(&[("core-site.xml", &core), ("hdfs-site.xml", &hdfs)]).unwrap();
    assert_eq!((config.get("a").unwrap(), config.get("b").unwrap()), (Some("1"), Some("2")));
}

#[test]
fn a_missing_include_needs_a_fallback() {
    let fallback =
        format!(r#"<xi:include href="no.xml"><xi:fallback>{}</xi:fallback></xi:include>"#, property("a", "1"));
    assert_eq!(load(&[("core-site.xml", &site(&fallback))]).unwrap().get("a").unwrap(), Some("1"));
    let error = load(&[("core-site.xml", &site(r#"<xi:include href="no.xml"/>"#))]).unwrap_err();
    assert!(error.to_string().contains("no.xml"), "{error}");
}

#[test]
fn errors_name_the_file_and_the_key() {
    let error = load(&[("hdfs-site.xml", "<configuration><property>")]).unwrap_err();
    assert!(error.to_string().contains("hdfs-site.xml"), "{error}");
    let error = load(&[("core-site.xml", &site(r#"<xi:include href="core-site.xml"/>"#))]).unwrap_err();
    assert!(error.to_string().contains("includes itself"), "{error}");

    let body = property("a", "${b}") + &property("b", "${a}") + &property("c", "fine");
    let config = load(&[("core-site.xml", &site(&body))]).unwrap();
    let error = config.get("a").unwrap_err().to_string();
    assert!(error.contains("core-site.xml") && error.contains("variables in a"), "{error}");
    assert_eq!(config.get("c").unwrap(), Some("fine"));
}

#[test]
fn a_service_is_read_from_its_own_directory_or_else_from_hadoops() {
    let root = tempfile::tempdir().unwrap();
    for (file, key, value) in [
        ("hadoop/core-site.xml", "common", "1"),
        ("hadoop/hive-site.xml", "port", "hadoop ${common}"),
        ("home/conf/hive-site.xml", "port", "home"),
        ("own/hive-site.xml", "port", "client"),
        ("own/hiveserver2-site.xml", "port", "server"),
    ] {
        let file = root.path().join(file);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, site(&property(key, value))).unwrap();
    }
    let port = |service: Service, variables: &[(&str, &str)]| {
        let environment = |name: &str| {
            variables.iter().find(|(own, _)| *own == name).map(|(_, dir)| root.path().join(dir).display().to_string())
        };
        let config = service.load(&root.path().join("hadoop"), &environment).unwrap()?;
        config.get("port").unwrap().map(str::to_owned)
    };
    assert_eq!(port(Service::Hive, &[("HIVE_CONF_DIR", "own"), ("HIVE_HOME", "home")]).unwrap(), "server");
    assert_eq!(port(Service::Hive, &[("HIVE_HOME", "home")]).unwrap(), "home");
    assert_eq!(port(Service::Hive, &[("HIVE_CONF_DIR", "empty")]).unwrap(), "hadoop 1");
    assert_eq!(port(Service::HBase, &[("HBASE_CONF_DIR", "own")]), None);
}
