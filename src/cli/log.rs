//! `--log-file` and `-l`: a record of each probe and verdict, for a bug report.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{Exit, output};
use crate::config::Settings;

#[derive(clap::Args, Clone, Debug)]
pub struct LogArgs {
    /// Append a log to this file. It holds no arguments, returns or other secrets
    #[arg(long, value_name = "FILE", global = true)]
    log_file: Option<PathBuf>,
    /// How much to log [default: info]. Without --log-file, the log goes to the state folder
    #[arg(
        short = 'l',
        long,
        value_name = "LEVEL",
        global = true,
        alias = "log-file-level",
        ignore_case = true
    )]
    log_level: Option<Level>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Level {
    /// No log
    #[value(aliases = ["error", "critical"])]
    Quiet,
    /// Outages and lost events
    Warning,
    /// Also each call, probe, verdict and rollout step
    Info,
    /// Also each answer to a probe, and each change of a minion's status
    #[value(aliases = ["profile", "trace", "garbage", "all"])]
    Debug,
}

impl LogArgs {
    pub fn start(&self, settings: &Settings) -> anyhow::Result<()> {
        let mut options = File::options();
        options.create(true).append(true).mode(0o600);
        let (path, file) = match (&self.log_file, self.log_level) {
            (None, None) | (_, Some(Level::Quiet)) => return Ok(()),
            (Some(path), _) => (
                path.clone(),
                settings.rights.apply_to(|| options.open(path)).flatten(),
            ),
            (None, Some(_)) => {
                let path = settings.state_dir.join("saltscope.log");
                output::say(format!("logging to {}", path.display()));
                let folder = DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(&settings.state_dir);
                let file = folder.and_then(|()| options.open(&path));
                (path, file)
            }
        };
        let file = file.map_err(|error| {
            Exit::Broken.because(format!(
                "cannot write the log {}: {error}; name another file with --log-file",
                path.display()
            ))
        })?;

        let level = match self.log_level.unwrap_or(Level::Info) {
            Level::Quiet => LevelFilter::OFF,
            Level::Warning => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
        };
        // Our events only: those of an HTTP library could hold a token.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(file)
            .with_target(false);
        tracing_subscriber::registry()
            .with(lines.log_internal_errors(false))
            .with(ours)
            .init();
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "saltscope started");
        Ok(())
    }
}
