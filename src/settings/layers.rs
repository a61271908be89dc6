//! Reads the settings from the command line, the environment and the settings file.
//!
//! clap does all parsing. A variable becomes the `env` of its flag and a key of the file becomes the flag's default,
//! so the three sources share one parser and one order of precedence.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches};

use super::cli::Cli;

/// The variable that holds a server's token. It has no flag, because other users can read a command line.
pub const TOKEN_VARIABLE: &str = "HOWDAH_TOKEN";
const PREFIX: &str = "HOWDAH_";
/// A name within this many edits of a setting's name is taken for a misspelling of it.
const MAX_TYPOS: usize = 2;

/// The values in a settings file, by the name of their flag.
type FileValues = BTreeMap<String, Vec<String>>;

impl Cli {
    /// Reads all settings. For `--help`, `--version` and a misuse of flags, the error is a [`clap::Error`].
    pub fn load() -> anyhow::Result<Self> {
        let command = map_options(Self::command(), &with_variable);
        refuse_misspelt_variables(&command)?;
        let mut matches = command.clone().try_get_matches().map_err(hide_value)?;
        let mut origins = BTreeMap::new();
        if let Some(file) = matches.get_one::<PathBuf>("config") {
            let values = read_file(file, &command)?;
            origins.extend(values.keys().map(|flag| (flag.clone(), format!("{}: {flag}", file.display()))));
            let with_default = |arg: Arg| match values.get(arg.get_long().unwrap_or_default()) {
                Some(values) => arg.default_values(values),
                None => arg,
            };
            matches = map_options(command, &with_default).try_get_matches().map_err(hide_value)?;
        }
        override_origins(&mut origins, &matches);
        let mut cli = Self::from_arg_matches(&matches).map_err(hide_value)?;
        cli.origins = origins;
        Ok(cli)
    }

    /// Whether the command is `status`. This works even if the other arguments are wrong.
    pub fn is_status() -> bool {
        let matches = Self::command().ignore_errors(true).try_get_matches();
        matches.is_ok_and(|matches| matches.subcommand_name() == Some("status"))
    }
}

/// Corrects the origin of each setting for which a variable or a flag has taken precedence over the file.
fn override_origins(origins: &mut BTreeMap<String, String>, matches: &ArgMatches) {
    let given = matches.subcommand().map_or(matches, |(_, given)| given);
    for id in given.ids() {
        let flag = id.as_str().replace('_', "-");
        match given.value_source(id.as_str()) {
            Some(ValueSource::EnvVariable) => origins.insert(flag.clone(), variable_name(&flag)),
            Some(ValueSource::CommandLine) => origins.remove(&flag),
            _ => None,
        };
    }
}

/// Applies `change` to each option, of every command, that a variable or a file may set.
fn map_options(command: clap::Command, change: &dyn Fn(Arg) -> Arg) -> clap::Command {
    // The address in a variable or a file is that of the machine's server, which `open` must not take.
    let has_own_address = command.get_name() == "open";
    let is_flag_only = |arg: &Arg| is_consent(arg) || has_own_address && arg.get_long() == Some("listen");
    command
        .mut_args(|arg| if arg.is_positional() || is_flag_only(&arg) { arg } else { change(arg) })
        .mut_subcommands(|subcommand| map_options(subcommand, change))
}

/// Each option, of every command, that a variable or a file may set, with the name of its flag.
fn options(command: &clap::Command) -> impl Iterator<Item = (&str, &Arg)> {
    let all = command.get_subcommands().chain([command]).flat_map(clap::Command::get_arguments);
    all.filter(|arg| !is_consent(arg)).filter_map(|arg| Some((arg.get_long()?, arg)))
}

/// Whether the option consents to a loss of data, or grants a right. Such consent must be given on the command line each time.
fn is_consent(arg: &Arg) -> bool {
    matches!(arg.get_long(), Some("all" | "trust-clock" | "drop-app" | "drop-host" | "role" | "all-applications"))
}

/// Lets the option's variable set it. An empty variable counts as unset, because service files often leave them so.
fn with_variable(arg: Arg) -> Arg {
    let name = variable_name(arg.get_long().unwrap_or_default());
    if std::env::var_os(&name).is_some_and(|value| !value.is_empty()) { arg.env(name).hide_env(true) } else { arg }
}

fn variable_name(flag: &str) -> String {
    format!("{PREFIX}{}", flag.to_uppercase().replace('-', "_"))
}

/// Fails on a variable whose name is close to that of a setting. Any other name passes, because scripts and
/// Kubernetes make their own variables with this prefix.
fn refuse_misspelt_variables(command: &clap::Command) -> anyhow::Result<()> {
    let mut known: Vec<String> = options(command).map(|(flag, _)| variable_name(flag)).collect();
    known.push(TOKEN_VARIABLE.to_owned());
    for (name, _) in std::env::vars_os().filter(|(_, value)| !value.is_empty()) {
        let name = name.to_string_lossy().into_owned();
        let Some(key) = name.strip_prefix(PREFIX) else { continue };
        if known.contains(&name) {
            continue;
        }
        // A short name such as HOME is within two edits of several settings, so it is allowed fewer.
        let max_typos = MAX_TYPOS.min(key.len() / 3);
        let distance = |known: &&String| strsim::osa_distance(known, &variable_name(key));
        if let Some(meant) = known.iter().min_by_key(distance).filter(|nearest| distance(nearest) <= max_typos) {
            bail!("{name}: there is no such setting; did you mean {meant}?");
        }
    }
    Ok(())
}

/// Reads and checks a settings file. One file serves all commands, so a key may belong to any of them.
fn read_file(file: &Path, command: &clap::Command) -> anyhow::Result<FileValues> {
    let text = std::fs::read_to_string(file)
        .map_err(|cause| archive::Error::io(format_args!("read {}", file.display()), &cause))?;
    let table: toml::Table = text.parse().map_err(|error| syntax_error(file, &text, &error))?;
    let mut values = FileValues::new();
    for (key, value) in table {
        add_entry(&mut values, command, &key, value).map_err(|cause| anyhow!("{}: {key}: {cause}", file.display()))?;
    }
    Ok(values)
}

fn syntax_error(file: &Path, text: &str, error: &toml::de::Error) -> anyhow::Error {
    let span = error.span().unwrap_or_default();
    let line = text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
    let cause = match error.message() {
        "duplicate key" => format!("{}: it is set twice; keep one", text.get(span).unwrap_or_default()),
        other => format!("{other}; write each setting like archive = \"s3://BUCKET/PREFIX\""),
    };
    anyhow!("{}, line {line}: {cause}", file.display())
}

fn add_entry(values: &mut FileValues, command: &clap::Command, key: &str, value: toml::Value) -> anyhow::Result<()> {
    if value.is_table() {
        bail!("the file has no sections; remove this heading");
    }
    let flag = key.to_lowercase().replace('_', "-");
    let known = options(command).filter(|(name, _)| *name != "config");
    let option = match known.min_by_key(|(name, _)| strsim::osa_distance(name, &flag)) {
        Some((name, option)) if name == flag => option,
        Some((name, _)) if strsim::osa_distance(name, &flag) <= MAX_TYPOS => {
            bail!("there is no such setting; did you mean {name}?")
        }
        _ => bail!("there is no such setting; the keys are the options of `howdah COMMAND --help`"),
    };
    if values.insert(flag, to_arguments(option, value)?).is_some() {
        bail!("it is set twice, in two spellings; keep one");
    }
    Ok(())
}

/// Converts a TOML value into the arguments that the flag would be given, and checks them with the flag's own parser.
fn to_arguments(option: &Arg, value: toml::Value) -> anyhow::Result<Vec<String>> {
    let is_comma_separated = option.get_value_delimiter().is_some();
    let items = match value {
        toml::Value::Array(items) if matches!(option.get_action(), ArgAction::Append) => items,
        single => vec![single],
    };
    let mut arguments = Vec::new();
    for item in items {
        match item {
            toml::Value::String(text) if is_comma_separated => arguments.extend(text.split(',').map(str::to_owned)),
            toml::Value::String(text) => arguments.push(text),
            toml::Value::Integer(number) => arguments.push(number.to_string()),
            toml::Value::Boolean(flag) => arguments.push(flag.to_string()),
            _ => bail!("it takes one value, in quotes"),
        }
    }
    // clap runs a value parser only as a part of a command, so this builds a command that has nothing else.
    let value = Arg::new("value").action(ArgAction::Set).value_parser(option.get_value_parser().clone());
    let probe = clap::Command::new("probe").arg(value);
    for argument in &arguments {
        probe.clone().try_get_matches_from(["probe", "--", argument]).map_err(|error| anyhow!(cause_of(&error)))?;
    }
    Ok(arguments)
}

/// Replaces clap's message about an invalid value with one line that leaves the value out, because a URL may hold a
/// secret. Other errors stay as they are.
fn hide_value(error: clap::Error) -> anyhow::Error {
    if error.kind() != ErrorKind::ValueValidation {
        return error.into();
    }
    // This is the option as `--help` shows it, such as "--archive <URL>" or "[SRC]".
    let usage = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let name = usage.split(' ').next().unwrap_or_default().trim_matches(['<', '>', '[', ']']);
    anyhow!("cannot use {name}: {}", cause_of(&error))
}

fn cause_of(error: &clap::Error) -> String {
    error.source().map_or_else(|| error.kind().to_string(), ToString::to_string)
}
