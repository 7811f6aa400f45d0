//! `saltscope top`: what its commands share.

mod diff;
mod lint;
mod show;

use std::path::PathBuf;

use serde::Serialize;

use super::{Context, Exit, console, or_interrupted, output};
use crate::engine::data::text::{counted, some_of};
use crate::engine::fleet::{Fleet, MinionIdx};
use crate::engine::top::{Assignments, Code, Gap, Problem};
use crate::session::Session;
use crate::transport::roots::Checkout;

/// How many minions a line of text names.
const MAX_NAMED: usize = 6;

#[derive(clap::Args)]
#[group(id = "top")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// A folder of states in place of the master's base roots, or ENV=DIR for another environment; may repeat
    #[arg(long, value_name = "DIR", global = true, value_parser = root)]
    states: Vec<(String, PathBuf)>,

    /// The same for pillar
    #[arg(long = "pillar", value_name = "DIR", global = true, value_parser = root)]
    pillar_roots: Vec<(String, PathBuf)>,

    /// An SLS name, or a glob of names, that is kept outside these roots; may repeat
    #[arg(long, value_name = "NAME", global = true, value_delimiter = ',')]
    elsewhere: Vec<String>,

    /// A file that `fleet --export` wrote, in place of a master
    #[arg(long, value_name = "FILE", global = true)]
    fleet: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each minion's SLS files and why it gets them, or who gets one SLS
    Show(show::Args),
    /// Find mistakes in the top files; exits 1 on an error
    Lint(lint::Args),
    /// Show who gains or loses which SLS, and whom each edited file reaches
    Diff(diff::Args),
}

fn root(text: &str) -> Result<(String, PathBuf), &'static str> {
    let named = text
        .split_once('=')
        .filter(|(env, _)| !env.is_empty() && !env.contains('/'));
    let (env, path) = named.unwrap_or(("base", text));
    match PathBuf::from(path) {
        path if path.is_dir() => Ok((env.into(), path)),
        _ => Err("there is no such folder; give the one that holds the SLS files"),
    }
}

pub async fn run(cx: &mut Context, args: Args) -> anyhow::Result<Exit> {
    let mut folders = [args.states, args.pillar_roots];
    let has_checkout = folders.iter().any(|it| !it.is_empty());
    if has_checkout && cx.settings.rights.is_limited() {
        return Err(Exit::NotPermitted.because(
            "under sudo_acl a checkout is not read as root; run this without sudo, with --fleet",
        ));
    }
    if let (Some(Command::Diff(diff)), false) = (&args.command, has_checkout)
        && diff.against.is_none()
    {
        let nothing = || {
            Exit::Usage.because("there is nothing to compare; give a checkout with --states or --pillar, or a git revision with --against")
        };
        folders = cx
            .simulator()
            .ok_or_else(nothing)?
            .checkout()
            .map(|it| vec![("base".into(), it)]);
    }
    cx.checkout = Checkout {
        folders,
        elsewhere: args.elsewhere,
    };
    cx.use_export(args.fleet.as_deref())?;
    match args.command {
        None => console::run(cx, console::Args::default(), Some("top_files")).await,
        Some(Command::Show(args)) => or_interrupted(show::run(cx, args)).await,
        Some(Command::Lint(args)) => or_interrupted(lint::run(cx, args)).await,
        Some(Command::Diff(args)) => or_interrupted(diff::run(cx, args)).await,
    }
}

/// Prints what holds for every answer to standard error.
fn print_caveats(session: &mut Session, top: &Assignments) {
    output::warn_all(session.take_problems());
    for caveat in &top.tree.caveats {
        output::say(format!("note: {caveat}"));
    }
}

/// `web1`, or `12 minions: web1, web2 and 10 more`.
fn named(fleet: &Fleet, minions: &[MinionIdx]) -> String {
    let ids = some_of(minions.iter().map(|it| fleet.id(*it)), MAX_NAMED);
    if minions.len() == 1 {
        ids
    } else {
        format!("{}: {ids}", counted(minions.len(), "minion"))
    }
}

/// An error or an unknown, in JSON.
#[derive(Serialize)]
struct Remark<'a> {
    file: &'a str,
    line: usize,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<Code>,
    /// Whether the master's cached pillar stood in.
    #[serde(skip_serializing_if = "Option::is_none")]
    cached: Option<bool>,
}

impl<'a> From<&'a Problem> for Remark<'a> {
    fn from(problem: &'a Problem) -> Self {
        let (file, line) = (&problem.place.file, problem.place.line);
        Self {
            file,
            line,
            message: problem.message.clone(),
            code: Some(problem.code),
            cached: None,
        }
    }
}

impl<'a> From<&'a Gap> for Remark<'a> {
    fn from(gap: &'a Gap) -> Self {
        let (file, line) = (&gap.unknown.place.file, gap.unknown.place.line);
        Self {
            file,
            line,
            message: gap.message(),
            code: None,
            cached: Some(gap.is_from_cache),
        }
    }
}

fn remarks<'a, T>(all: &'a [T]) -> Vec<Remark<'a>>
where
    &'a T: Into<Remark<'a>>,
{
    all.iter().map(Into::into).collect()
}

impl std::fmt::Display for Remark<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}:{}: {}", self.file, self.line, self.message)
    }
}
