//! Reads the command line, and explains one that cannot be read.

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, FromArgMatches, Parser};

use super::{Cli, Command, Exit, OnMaster, exit, output, salt};
use crate::config::{Settings, connection};
use crate::engine::call::args::{self, spell};
use crate::store::Store;

/// On an error, and for `--help`, it has printed the message and gives the exit code.
pub fn read() -> Result<Cli, Exit> {
    let mut words: Vec<_> = std::env::args_os().collect();
    // A script does not see the shell's aliases, but finds a link named `salt`.
    if words
        .first()
        .is_some_and(|program| Path::new(program).ends_with("salt"))
    {
        words.splice(..1, ["saltscope".into(), "salt".into()]);
    }
    parse(&words).map_err(|error| {
        let exit = match error.downcast::<clap::Error>() {
            Ok(error) => explain(&error, &words),
            Err(error) => exit::report(&error),
        };
        if exit != Exit::Ok {
            note_failed_run(&words);
        }
        exit
    })
}

fn parse(words: &[OsString]) -> anyhow::Result<Cli> {
    let cli = Cli::try_parse_from(words)?;
    let Some(Command::OnMaster(command)) = &cli.command else {
        return Ok(cli);
    };
    let OnMaster::Salt(salt) = &**command else {
        return Ok(cli);
    };
    // A word such as `salt` or `--` may be an option's value. Then the words before it do not parse.
    let position = |wanted: &str| {
        (1..words.len())
            .find(|at| words[*at] == wanted && Cli::try_parse_from(&words[..*at]).is_ok())
    };
    let from_stdin = salt.words_from_stdin()?;
    let is_option = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
    if position("--").is_some() && from_stdin.iter().any(is_option) {
        return Err(Exit::Usage.because(
            "after `--`, an option from --args-stdin would become an argument of the job; move the `--` to standard input too",
        ));
    }
    let after_command = position("salt").map_or(words.len(), |at| at + 1);
    let mut words = [words, &from_stdin].concat();
    let mut root = Cli::command();
    root.build();
    let matches = root.try_get_matches_from_mut(&words)?;
    let (Some(command), Some(matches)) = (
        root.find_subcommand("salt"),
        matches.subcommand_matches("salt"),
    ) else {
        return Ok(cli);
    };
    let Some(file) = salt::Args::from_arg_matches(matches)?.saltfile(cli.connection.rights()?)?
    else {
        return Ok(Cli::try_parse_from(words)?);
    };
    words.splice(
        after_command..after_command,
        salt::saltfile::words(&file, command, matches),
    );
    let name_the_file = |_: &_| {
        output::say(format!(
            "saltscope: with the options in {}:",
            file.path.display()
        ))
    };
    Ok(Cli::try_parse_from(words).inspect_err(name_the_file)?)
}

fn explain(error: &clap::Error, words: &[OsString]) -> Exit {
    if let Some(line) = error.use_stderr().then(|| with_run(words)).flatten() {
        output::say(format!("saltscope: to run a job, put `run` first: {line}"));
        return Exit::Usage;
    }
    // If the message cannot be printed, the exit code still reports the error.
    let _ = error.print();
    if error.use_stderr() {
        Exit::Usage
    } else {
        Exit::Ok
    }
}

/// The start of the `run` command that these words would make. Its arguments may be secrets.
fn with_run(words: &[OsString]) -> Option<String> {
    let (program, rest) = words.split_first()?;
    let run = [&[program.clone(), "run".into()], rest].concat();
    let matches = Cli::command().try_get_matches_from(run).ok()?;
    let matches = matches.subcommand_matches("run")?;
    let [target, function] = ["target", "function"].map(|name| matches.get_one::<String>(name));
    let (target, function) = (target?, function?);
    let is_command = Cli::command().find_subcommand(target).is_some();
    let is_function = function
        .split(',')
        .all(|name| args::parse(name, &[], &[]).is_ok());
    let more = if rest.len() > 2 { " ..." } else { "" };
    let target = spell::shell_word(&crate::engine::call::redact::target(target));
    (is_function && !is_command).then(|| format!("saltscope run {target} {function}{more}"))
}

/// After a job with a mistyped flag, a target such as `failed@last` must not use an older job.
fn note_failed_run(words: &[OsString]) {
    let matches = Cli::command()
        .ignore_errors(true)
        .try_get_matches_from(words);
    let is_job = matches.is_ok_and(|it| matches!(it.subcommand_name(), Some("run" | "salt")));
    if is_job
        && !words.iter().any(|word| word == "--demo")
        && let Ok(settings) = Settings::read(&connection::Flags::default())
    {
        let _ = Store::new(&settings.state_dir, "", &settings.person).note_failed_attempt();
    }
}
