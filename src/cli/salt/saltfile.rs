//! Turns the options in a Saltfile into words of the command line.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

use crate::cli::output;
use crate::config::saltfile::Saltfile;
use crate::engine::data::value::Value;

/// A Saltfile uses Salt's internal names. These are not the name of the flag.
const FLAGS: [(&str, &str); 7] = [
    ("cli_summary", "summary"),
    ("list_hosts", "hosts"),
    ("log_level_logfile", "log-file-level"),
    ("mktoken", "make-token"),
    ("pillar_target", "pillar"),
    ("show_timeout", "hide-timeout"),
    ("state_output_diff", "output-diff"),
];

pub fn words(file: &Saltfile, command: &Command, matches: &ArgMatches) -> Vec<OsString> {
    let mut words = Vec::new();
    for (name, value) in &file.options {
        let flag = FLAGS.iter().find(|(own, _)| own == name);
        let flag = flag.map_or(name.as_str(), |(_, flag)| flag);
        let Some((arg, long)) = command
            .get_arguments()
            .find_map(|arg| Some((arg, long_name(arg, flag)?)))
        else {
            output::warn(format!(
                "{}: `{name}` is not an option of salt",
                file.path.display()
            ));
            continue;
        };
        let source = matches.value_source(arg.get_id().as_str());
        if source == Some(ValueSource::CommandLine) || *value == Value::Nil {
            continue;
        }
        if arg.get_action().takes_values() {
            words.push(format!("--{long}={}", value.python_str()).into());
        } else if value.is_truthy() != (name == "show_timeout") {
            words.push(format!("--{long}").into());
        }
    }
    words
}

fn long_name<'a>(arg: &'a Arg, wanted: &str) -> Option<&'a str> {
    let mut names = arg
        .get_long()
        .into_iter()
        .chain(arg.get_all_aliases().unwrap_or_default());
    names.find(|name| name.replace('-', "_") == wanted.replace('-', "_"))
}
