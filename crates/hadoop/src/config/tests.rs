//! Tests of the configuration, on site files in a temporary directory.

use super::{Config, ConfigError, Service};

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

/// Loads a configuration whose mount tables are in an included file, as Hadoop's guide advises.
fn with_mounts(default_fs: &str, mounts: &[(&str, &str)]) -> Config {
    let core = site(&(property("fs.defaultFS", default_fs) + r#"<xi:include href="mounts.xml"/>"#));
    let mounts: String =
        mounts.iter().map(|(key, url)| property(&format!("fs.viewfs.mounttable.{key}"), url)).collect();
    load(&[("core-site.xml", &core), ("mounts.xml", &site(&mounts))]).unwrap()
}

#[test]
fn a_viewfs_address_leads_to_its_target() {
    let config = with_mounts(
        "viewfs://prod/",
        &[
            ("prod.link./logs", "hdfs://one/var/logs"),
            ("prod.link./logs/spark.v3/", "hdfs://two:9000/"),
            ("prod.link./scratch", "file:///"),
            ("prod.link./other", "viewfs://slash/in"),
            ("prod.linkFallback", "hdfs://three/rest"),
            ("prod.linkRegex.^/user/(?&lt;name&gt;\\w+)", "hdfs://one/${name}"),
            ("prod.homedir", "/home"),
            ("slash.linkMergeSlash", "s3a://bucket/root"),
        ],
    );
    for (url, expected) in [
        ("viewfs://prod/logs/yarn/a", "hdfs://one/var/logs/yarn/a"),
        ("VIEWFS://prod//logs/./x/../yarn/", "hdfs://one/var/logs/yarn"),
        ("viewfs:///logs/spark.v3", "hdfs://two:9000/"),
        ("viewfs:/logs/spark.v3/a", "hdfs://two:9000/a"),
        ("viewfs://prod/scratch/a", "file:///a"),
        ("viewfs://prod/logs2", "hdfs://three/rest/logs2"),
        ("viewfs://prod/other/a", "s3a://bucket/root/in/a"),
        ("viewfs://slash", "s3a://bucket/root"),
        ("hdfs://prod/logs", "hdfs://prod/logs"),
        ("/logs", "/logs"),
    ] {
        assert_eq!(config.resolve_viewfs(url).unwrap(), expected, "{url}");
    }
}

#[test]
fn an_address_without_a_table_takes_the_default_one() {
    let mut mounts = vec![("default.link./a", "hdfs://one/a"), ("named.link./a", "hdfs://two/a")];
    for default_fs in ["hdfs://named", "viewfs:///"] {
        assert_eq!(with_mounts(default_fs, &mounts).resolve_viewfs("viewfs:///a").unwrap(), "hdfs://one/a");
    }
    mounts.push(("default.name.key", "named"));
    assert_eq!(with_mounts("file:///", &mounts).resolve_viewfs("viewfs:///a").unwrap(), "hdfs://two/a");
}

#[test]
fn what_a_mount_table_cannot_place_in_one_directory_is_an_error() {
    let config = with_mounts(
        "viewfs://t",
        &[
            ("t.link./data/a", "hdfs://one/a"),
            ("t.link./bare", "/a"),
            ("t.link./circle", "viewfs://t/circle"),
            ("t.linkMerge./merged", "hdfs://one/m,hdfs://two/m"),
            ("t.linkNfly.minReplication=2./copies", "hdfs://one/c,hdfs://two/c"),
            ("t.linkRegex.replaceresolveddstpath:_:-#.^/data/a/r", "hdfs://two/r"),
        ],
    );
    for (url, expected) in [
        ("viewfs://typo/data/a", "no setting begins with fs.viewfs.mounttable.typo"),
        ("viewfs://t/elsewhere", "no link of the mount table t covers it"),
        ("viewfs://t/data", "above the mount point /data/a"),
        ("viewfs://t/bare", "fs.viewfs.mounttable.t.link./bare is not a full URL"),
        ("viewfs://t/circle", "form a circle"),
        ("viewfs://t/merged/a", "links like fs.viewfs.mounttable.t.linkMerge./merged"),
        ("viewfs://t/copies", "links like fs.viewfs.mounttable.t.linkNfly."),
        ("viewfs://t/data/a/r1", "links like fs.viewfs.mounttable.t.linkRegex."),
    ] {
        let message = config.resolve_viewfs(url).unwrap_err().to_string();
        assert!(message.contains(url) && message.contains(expected), "{message}");
    }
}

#[test]
fn a_full_hdfs_address_needs_no_default_hdfs() {
    for default_fs in ["viewfs://prod", "file:///"] {
        let config = with_mounts(default_fs, &[]);
        assert_eq!(config.namenodes("host:9000").unwrap(), ["host:9000"]);
        assert_eq!(config.namenodes("").unwrap(), [""; 0]);
    }
}

proptest::proptest! {
    #[test]
    fn a_link_covers_whole_names_and_the_fallback_takes_the_rest(path in "(/[ab]{1,2}){1,4}", slashes in "/{0,2}") {
        let config = with_mounts("viewfs://t", &[("t.link./a", "hdfs://linked/x"), ("t.linkFallback", "hdfs://rest")]);
        let expected = match path.strip_prefix("/a").filter(|below| below.is_empty() || below.starts_with('/')) {
            Some(below) => format!("hdfs://linked/x{below}"),
            None => format!("hdfs://rest{path}"),
        };
        proptest::prop_assert_eq!(config.resolve_viewfs(&format!("viewfs://t{path}{slashes}"))?, expected);
    }
}
