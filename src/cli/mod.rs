//! The command line: parse, resolve, run, exit code.

mod bar;
mod command_line;
mod confirm;
mod console;
mod context;
mod doctor;
mod exit;
mod fleet;
mod follow;
mod format;
mod generate;
mod grains;
mod interrupt;
mod jobs;
mod keys;
mod log;
mod matching;
mod output;
mod print;
mod rollout;
mod run;
mod runner;
mod salt;
mod target;
mod timeout;
mod top;
mod triage;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

pub use context::Context;
pub use exit::Exit;

use crate::config::connection;
use crate::signals;
use format::Format;
use interrupt::or_interrupted;

/// A terminal console for SaltStack. With no command, it opens the console.
#[derive(Parser)]
#[command(name = "saltscope", version, max_term_width = 100, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    console: console::Args,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    connection: connection::Flags,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    OnMaster(Box<OnMaster>),
    /// Write the man pages and shell completions into a folder
    Generate(generate::Args),
}

#[derive(Subcommand)]
enum OnMaster {
    /// Show which minions a target matches; publishes nothing unless asked
    Match(matching::Args),
    /// Run a function on the minions that a target matches
    Run(Box<run::Args>),
    /// Run a job with the options, the output and the exit status of `salt`
    Salt(Box<salt::Args>),
    /// Run a runner on the master, and follow an orchestration step by step
    Runner(Box<runner::Args>),
    /// Go on with a rollout that was interrupted or holds, or take over a colleague's
    Resume(rollout::ResumeArgs),
    /// List running and past jobs
    Jobs(Box<jobs::Args>),
    /// Show a job's returns, and why each silent minion did not return
    Triage(triage::Args),
    /// Show a minion's live and cached grains, and where each comes from
    Grains(grains::Args),
    /// Show, check and compare what the top files give each minion; alone, open the Top screen
    Top(Box<top::Args>),
    /// Show each minion's key, last contact and last highstate; publishes nothing unless asked
    Fleet(fleet::Args),
    /// List, accept, reject and delete the minions' keys
    Keys(keys::Args),
    /// Check what saltscope needs, then the fleet's health
    Doctor,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// Use a built-in simulated fleet; needs no Salt
    #[arg(long, global = true)]
    pub demo: bool,

    /// Do not ping the fleet unasked: when the console opens, or for is@
    #[arg(long, global = true)]
    pub no_ping: bool,

    /// The console's colours
    #[arg(long, value_name = "NAME", global = true)]
    pub theme: Option<String>,

    /// What to print [default: text]
    #[arg(
        long,
        visible_alias = "output",
        value_name = "FORMAT",
        global = true,
        ignore_case = true
    )]
    pub out: Option<Format>,
    #[command(flatten)]
    log: log::LogArgs,
}

/// Runs saltscope on this process's arguments.
pub fn main() -> ExitCode {
    let outcome =
        command_line::read().map(|cli| run(cli).unwrap_or_else(|error| exit::report(&error)));
    outcome.unwrap_or_else(|exit| exit).into()
}

fn run(cli: Cli) -> anyhow::Result<Exit> {
    signals::defer_suspensions()?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(dispatch(cli));
    // Do not wait for reads whose results are no longer needed.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(mut cli: Cli) -> anyhow::Result<Exit> {
    if let (Some(_), Some(target)) = (&cli.command, &cli.console.target) {
        return Err(Exit::Usage.because(format!(
            "`{target}` comes before the command; put the target after it"
        )));
    }
    if cli.command.is_some() && cli.console.timeout.timeout.is_some() {
        return Err(Exit::Usage.because("-t comes before the command; put it after it"));
    }
    let command = match cli.command {
        // A package's build must not depend on the builder's settings.
        Some(Command::Generate(args)) => return generate::run(&args, cli.connection.rights()?),
        Some(Command::OnMaster(command)) => Some(*command),
        None => None,
    };
    if let Some(OnMaster::Salt(args)) = &command {
        cli.connection.password = args.password.clone();
        cli.connection.prefers_local = true;
    }
    let mut cx = Context::new(cli.options, cli.connection)?;
    cx.options.log.start(&cx.settings)?;
    let outcome = match command {
        None => console::run(&cx, cli.console, None).await,
        Some(OnMaster::Run(args)) => run::run(&mut cx, *args).await,
        Some(OnMaster::Salt(args)) => salt::run(&mut cx, *args).await,
        Some(OnMaster::Runner(args)) => runner::run(&mut cx, *args).await,
        Some(OnMaster::Resume(args)) => rollout::resume(&mut cx, args).await,
        Some(OnMaster::Triage(args)) => triage::run(&mut cx, args).await,
        Some(OnMaster::Match(args)) => or_interrupted(matching::run(&mut cx, args)).await,
        Some(OnMaster::Top(args)) => top::run(&mut cx, *args).await,
        Some(OnMaster::Fleet(args)) => or_interrupted(fleet::run(&cx, args)).await,
        Some(OnMaster::Keys(args)) => or_interrupted(keys::run(&cx, args)).await,
        Some(OnMaster::Jobs(args)) => or_interrupted(jobs::run(&cx, *args)).await,
        Some(OnMaster::Grains(args)) => or_interrupted(grains::run(&cx, args)).await,
        Some(OnMaster::Doctor) => or_interrupted(doctor::run(&cx)).await,
    };
    if !cx.out.is_used() {
        return outcome;
    }
    match (or_interrupted(cx.out.finish()).await, outcome) {
        // That a job goes on running matters more to a script than the lost output.
        (Err(error), Ok(exit @ (Exit::Unsettled | Exit::Interrupted))) => {
            exit::report(&error);
            Ok(exit)
        }
        (written, outcome) => written.and(outcome),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_clash() {
        super::Cli::command().debug_assert();
    }
}
