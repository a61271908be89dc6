//! Lays the command line over the environment over the settings file.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{anyhow, bail};
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

use super::Cli;
use crate::commands::server::TOKEN_VARIABLE;
use crate::exit;

const PREFIX: &str = "HOWDAH_";
/// The exit code for a misuse of flags.
const USAGE_ERROR: u8 = 2;

/// The values in a settings file, by flag name.
type FileValues = BTreeMap<String, Vec<String>>;

impl Cli {
    /// Reads the settings afresh. For `--help` or a misuse of flags it prints and exits.
    pub fn load() -> anyhow::Result<Self> {
        let command = with_each_option(Self::command(), &with_variable);
        refuse_misspelt_variables(&command)?;
        let mut matches = command.clone().try_get_matches().map_err(|error| one_line(&error))?;
        let mut origins = BTreeMap::new();
        if let Some(file) = matches.get_one::<PathBuf>("config") {
            let values = read(file, &command)?;
            origins.extend(values.keys().map(|flag| (flag.clone(), format!("{}: {flag}", file.display()))));
            let with_default = |arg: Arg| match values.get(arg.get_long().unwrap_or_default()) {
                Some(values) => arg.default_values(values),
                None => arg,
            };
            matches = with_each_option(command, &with_default).try_get_matches().map_err(|error| one_line(&error))?;
        }
        let given = matches.subcommand().map_or(&matches, |(_, given)| given);
        for id in given.ids() {
            let flag = id.as_str().replace('_', "-");
            match given.value_source(id.as_str()) {
                Some(ValueSource::EnvVariable) => origins.insert(flag.clone(), variable(&flag)),
                Some(ValueSource::CommandLine) => origins.remove(&flag),
                _ => None,
            };
        }
        Ok(Self { origins, ..Self::from_arg_matches(&matches).map_err(|error| one_line(&error))? })
    }

    /// Whether the command is `status`, even if the rest cannot be read.
    pub fn is_status() -> bool {
        Self::command()
            .ignore_errors(true)
            .try_get_matches()
            .is_ok_and(|found| found.subcommand_name() == Some("status"))
    }
}

fn with_each_option(command: clap::Command, change: &impl Fn(Arg) -> Arg) -> clap::Command {
    command
        .mut_args(|arg| if arg.is_positional() || is_consent(&arg) { arg } else { change(arg) })
        .mut_subcommands(|subcommand| with_each_option(subcommand, change))
}

/// Consent to a loss is given on the command line each time, and never by a file or a variable.
fn is_consent(arg: &Arg) -> bool {
    matches!(arg.get_long(), Some("all" | "trust-clock" | "drop-app" | "drop-host"))
}

/// A variable that is set but empty counts as unset, as service files often leave them.
fn with_variable(arg: Arg) -> Arg {
    let name = variable(arg.get_long().unwrap_or_default());
    if std::env::var_os(&name).is_some_and(|value| !value.is_empty()) { arg.env(name).hide_env(true) } else { arg }
}

fn variable(flag: &str) -> String {
    format!("{PREFIX}{}", flag.to_uppercase().replace('-', "_"))
}

/// A name that is far from every setting passes, since scripts and Kubernetes make their own with this prefix.
fn refuse_misspelt_variables(command: &clap::Command) -> anyhow::Result<()> {
    let known: Vec<String> =
        options(command).map(|(flag, _)| variable(flag)).chain([TOKEN_VARIABLE.to_owned()]).collect();
    for (name, _) in std::env::vars_os().filter(|(_, value)| !value.is_empty()) {
        let name = name.to_string_lossy().into_owned();
        let Some(key) = name.strip_prefix(PREFIX).filter(|_| !known.contains(&name)) else { continue };
        let distance = |known: &&String| strsim::osa_distance(known, &variable(key));
        if let Some(meant) = known.iter().min_by_key(distance).filter(|known| distance(known) <= 2.min(key.len() / 3)) {
            bail!("{name}: there is no such setting; did you mean {meant}?");
        }
    }
    Ok(())
}

/// Those of all commands, with their flags.
fn options(command: &clap::Command) -> impl Iterator<Item = (&str, &Arg)> {
    let all = command.get_subcommands().chain([command]).flat_map(clap::Command::get_arguments);
    all.filter(|arg| !is_consent(arg)).filter_map(|arg| Some((arg.get_long()?, arg)))
}

/// One file serves all commands, so a key may belong to any of them.
fn read(file: &Path, command: &clap::Command) -> anyhow::Result<FileValues> {
    let text = std::fs::read_to_string(file)
        .map_err(|cause| archive::Error::io(format_args!("read {}", file.display()), &cause))?;
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let place = error.span().unwrap_or_default();
        let line = text.bytes().take(place.start).filter(|byte| *byte == b'\n').count() + 1;
        let cause = match error.message() {
            "duplicate key" => format!("{}: it is set twice; keep one", text.get(place).unwrap_or_default()),
            other => format!("{other}; write each setting like archive = \"s3://BUCKET/PREFIX\""),
        };
        anyhow!("{}, line {line}: {cause}", file.display())
    })?;
    let mut all = FileValues::new();
    for (key, value) in table {
        let flag = key.to_lowercase().replace('_', "-");
        let failed = |cause: &dyn std::fmt::Display| anyhow!("{}: {key}: {cause}", file.display());
        if value.is_table() {
            return Err(failed(&"the file has no sections; remove this heading"));
        }
        let known = options(command).filter(|(long, _)| *long != "config");
        let option = match known.min_by_key(|(long, _)| strsim::osa_distance(long, &flag)) {
            Some((long, option)) if long == flag => option,
            Some((long, _)) if strsim::osa_distance(long, &flag) <= 2 => {
                return Err(failed(&format_args!("there is no such setting; did you mean {long}?")));
            }
            _ => return Err(failed(&"there is no such setting; the keys are the options of `howdah COMMAND --help`")),
        };
        let values = texts(option, value).map_err(|cause| failed(&cause))?;
        if all.insert(flag, values).is_some() {
            return Err(failed(&"it is set twice, in two spellings; keep one"));
        }
    }
    Ok(all)
}

/// The value as the words that the flag would be given, checked by the flag's own parser.
fn texts(option: &Arg, value: toml::Value) -> anyhow::Result<Vec<String>> {
    let is_list = option.get_value_delimiter().is_some();
    let items = match value {
        toml::Value::Array(items) if matches!(option.get_action(), ArgAction::Append) => items,
        single => vec![single],
    };
    let mut texts = Vec::new();
    for item in items {
        match item {
            toml::Value::String(text) if is_list => texts.extend(text.split(',').map(str::to_owned)),
            toml::Value::String(text) => texts.push(text),
            toml::Value::Integer(number) => texts.push(number.to_string()),
            toml::Value::Boolean(flag) => texts.push(flag.to_string()),
            _ => bail!("it takes one value, in quotes"),
        }
    }
    let value = Arg::new("value").action(ArgAction::Set).value_parser(option.get_value_parser().clone());
    let probe = clap::Command::new("probe").arg(value);
    for text in &texts {
        probe.clone().try_get_matches_from(["probe", "--", text]).map_err(|error| anyhow!(cause_of(&error)))?;
    }
    Ok(texts)
}

/// A bad value gets one line that leaves the value out, since a URL may hold a secret.
fn one_line(error: &clap::Error) -> anyhow::Error {
    if error.kind() != ErrorKind::ValueValidation {
        // The message may repeat a stray argument, and that may hold a secret.
        if error.use_stderr() {
            history::mask(&error.render().to_string()).lines().for_each(crate::terminal::remark);
            exit::immediately(if Cli::is_status() { exit::NAGIOS_UNKNOWN } else { USAGE_ERROR }.into());
        }
        error.print().ok();
        exit::immediately(ExitCode::SUCCESS);
    }
    let option = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    anyhow!(
        "cannot use {}: {}",
        option.split(' ').next().unwrap_or_default().trim_matches(['<', '>', '[', ']']),
        cause_of(error)
    )
}

fn cause_of(error: &clap::Error) -> String {
    error.source().map_or_else(|| error.kind().to_string(), ToString::to_string)
}
