//! Turns the options in a Saltfile into words of the command line.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

use crate::cli::output;
use crate::config::saltfile::Saltfile;
use crate::engine::data::value::Value;

/// Only Salt's options count. With ours, a Saltfile in the current folder could name another server.
#[rustfmt::skip]
const NAMED_AS_THEIR_FLAG: &[&str] = &[
    "args_separator", "async", "batch", "batch_safe_limit", "batch_safe_size", "batch_wait", "compound",
    "config_dir", "config_dump", "delimiter", "doc", "eauth", "executor_opts", "failhard", "force_color",
    "grain", "grain_pcre", "hard_crash", "ipcidr", "list", "log_file", "log_level", "metadata",
    "module_executors", "no_color", "no_parse", "nodegroup", "output", "output_file", "output_file_append",
    "output_indent", "password", "pcre", "pillar_pcre", "preview_target", "progress", "range", "return",
    "return_config", "return_kwargs", "show_jid", "start_event", "state_output", "state_verbose", "static",
    "subset", "timeout", "username", "verbose",
];
const WITH_ANOTHER_FLAG: [(&str, &str); 7] = [
    ("cli_summary", "summary"),
    ("list_hosts", "hosts"),
    ("log_level_logfile", "log-file-level"),
    ("mktoken", "make-token"),
    ("pillar_target", "pillar"),
    ("show_timeout", "hide-timeout"),
    ("state_output_diff", "output-diff"),
];

/// Leaves out the options that `matches`, the parsed command line, already has.
pub fn words(file: &Saltfile, command: &Command, matches: &ArgMatches) -> Vec<OsString> {
    let mut words = Vec::new();
    for (name, value) in &file.options {
        let Some((arg, long)) = argument(command, name) else {
            output::warn(format!(
                "{}: `{name}` is not an option of salt",
                file.path.display()
            ));
            continue;
        };
        let is_given =
            matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
        let is_set = match name.as_str() {
            "show_timeout" => !value.is_truthy(),
            "output_indent" | "state_verbose" => *value != Value::Nil,
            _ => value.is_truthy(),
        };
        if is_given || !is_set {
            continue;
        }
        words.push(if arg.get_action().takes_values() {
            format!("--{long}={}", value.python_str()).into()
        } else {
            format!("--{long}").into()
        });
    }
    words
}

/// The argument that a Saltfile calls `name`, and its flag.
fn argument<'a>(command: &'a Command, name: &str) -> Option<(&'a Arg, &'a str)> {
    let renamed = WITH_ANOTHER_FLAG.iter().find(|(own, _)| *own == name);
    let same = NAMED_AS_THEIR_FLAG.contains(&name).then_some(name);
    let wanted = renamed.map(|(_, flag)| *flag).or(same)?.replace('-', "_");
    command.get_arguments().find_map(|arg| {
        let aliases = arg.get_all_aliases().unwrap_or_default();
        let mut flags = arg.get_long().into_iter().chain(aliases);
        Some((arg, flags.find(|flag| flag.replace('-', "_") == wanted)?))
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_name_has_a_flag_and_ours_have_none() {
        let mut root = crate::cli::Cli::command();
        root.build();
        let salt = root.find_subcommand("salt").unwrap();
        for name in NAMED_AS_THEIR_FLAG
            .iter()
            .chain(&WITH_ANOTHER_FLAG.map(|it| it.0))
        {
            assert!(argument(salt, name).is_some(), "{name}");
        }
        for name in ["api", "demo", "profile", "broadcast"] {
            assert!(argument(salt, name).is_none(), "{name}");
        }
    }
}
