//! `saltscope salt`: `run`, with the command line, the defaults and the output of `salt`.

pub mod saltfile;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction};
use secrecy::SecretString;

use super::print::{SETTINGS, Style};
use super::run::{self, JobArgs, Typed};
use super::{Context, Exit};
use crate::config::Rights;
use crate::config::saltfile::Saltfile;
use crate::engine::protocol::master::Release;
use crate::engine::rollout::Amount;
use crate::session::printing::ReadOutputSettings;
use crate::session::{self, Session};

const DOC: &str = "sys.doc";
const FIRST_WITH_ASYNC_BATCHES: Release = Release::new(3008, 0);
const MAX_STDIN: u64 = 4 << 20;

#[derive(clap::Args)]
#[group(id = "salt")]
#[command(
    allow_negative_numbers = true,
    infer_long_args = true,
    args_override_self = true
)]
#[command(mut_args(read_as_salt_does))]
pub struct Args {
    /// Which minions; a glob on their ids unless a type is given
    target: Option<String>,

    /// An execution function, such as test.ping, or several joined by commas
    function: Option<String>,

    /// Its arguments
    #[arg(value_name = "ARG")]
    arguments: Vec<String>,

    /// Seconds before a silent minion is asked whether it runs the job [default: the master's]
    #[arg(short, long, value_name = "SECONDS", value_parser = clap::value_parser!(i64).range(..=86_400))]
    timeout: Option<i64>,

    /// Print the documentation of a module or a function
    #[arg(short, long, alias = "documentation")]
    doc: bool,

    /// Read more options and arguments from standard input, one on each line
    #[arg(long)]
    args_stdin: bool,

    /// Take defaults from this file [default: SALT_SALTFILE, ./Saltfile or ~/.salt/Saltfile]
    #[arg(long, value_name = "FILE")]
    saltfile: Option<PathBuf>,

    /// The password for --eauth. Other users can see it; prefer SALTSCOPE_PASSWORD
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub password: Option<SecretString>,

    /// Print the master's Salt release
    #[arg(long)]
    version: bool,

    /// It changes only how Python reports its own crashes.
    #[arg(long, hide = true)]
    hard_crash: bool,

    #[command(flatten)]
    refused: Refused,

    #[command(flatten)]
    job: JobArgs,
}

/// The options of `salt` that saltscope knows only in order to explain them.
#[derive(clap::Args)]
struct Refused {
    #[arg(short = 'V', long, hide = true)]
    versions_report: bool,
    #[arg(long, hide = true)]
    config_dump: bool,
    #[arg(short = 'H', long, hide = true)]
    hosts: bool,
    #[arg(short = 'R', long, hide = true)]
    range: bool,
    #[arg(short = 'T', long, hide = true)]
    make_token: bool,
}

/// `salt` has a value for "off" where `run` would refuse it. `BatchArgs::like_salt` removes the zeros.
fn read_as_salt_does(arg: Arg) -> Arg {
    match arg.get_id().as_str() {
        "batch" => arg.value_parser(|text: &str| match text {
            "" => Ok(Amount::Count(0)),
            _ => Amount::window(text),
        }),
        "subset" => arg.value_parser(clap::value_parser!(usize)),
        "batch_safe_limit" => arg.value_parser(|text: &str| {
            text.parse::<i64>()
                .map(|limit| usize::try_from(limit).unwrap_or(0))
        }),
        "out_file" => arg.value_parser(OsStringValueParser::new().map(PathBuf::from)),
        "no_parse" => arg.env("SALT_NO_PARSE").action(ArgAction::Set),
        _ => arg,
    }
}

pub async fn run(cx: &mut Context, args: Args) -> anyhow::Result<Exit> {
    if args.version {
        return print_version(cx).await;
    }
    let opened = open(cx, args).await;
    let (session, typed, style) = opened.inspect_err(|_| cx.note_failed_attempt())?;
    run::execute(cx, session, typed, style).await
}

async fn open(cx: &mut Context, args: Args) -> anyhow::Result<(Session, Typed, Style)> {
    args.refused.check()?;
    let seconds = args.timeout.and_then(|it| u64::try_from(it).ok());
    let options = session::Options {
        salt_timeout: seconds.filter(|it| *it > 0).map(Duration::from_secs),
        ..Default::default()
    };
    let mut typed = args.typed()?;
    let mut session = cx.start_session(options).await?;
    let settings = session.run(ReadOutputSettings(SETTINGS)).await;
    let style = Style::open_like_salt(cx, &session, typed.job.print.clone(), &settings)?;

    let job = &mut typed.job;
    job.default_to(&settings)?;
    // In these cases `salt` ignores --async, and waits.
    let release = session.state().master.release;
    job.waits_for_batches = release.is_some_and(|it| it < FIRST_WITH_ASYNC_BATCHES);
    job.detach &= if job.batch.has_window() {
        !job.waits_for_batches
    } else {
        !style.flags.is_static
    };
    Ok((session, typed, style))
}

impl Args {
    fn typed(self) -> anyhow::Result<Typed> {
        let mut words = Vec::from_iter(self.function.into_iter().chain(self.arguments));
        if self.doc && words.first().is_none_or(|first| first != DOC) {
            words.insert(0, DOC.into());
        }
        let target = self.target.or(self.doc.then(|| "*".into()));
        let mut words = words.into_iter();
        let function = words.next().or(self.job.preview_target.then(String::new));
        let (Some(target), Some(function)) = (target, function) else {
            return Err(Exit::Usage
                .because("give a target and a function, as in: saltscope salt '*' test.ping"));
        };
        Ok(Typed {
            target,
            function,
            arguments: words.collect(),
            job: self.job,
        })
    }

    pub fn words_from_stdin(&self) -> anyhow::Result<Vec<OsString>> {
        if !self.args_stdin {
            return Ok(Vec::new());
        }
        let text = io::read_to_string(io::Read::take(io::stdin(), MAX_STDIN + 1));
        let text = text
            .map_err(|error| Exit::Usage.because(format!("cannot read --args-stdin: {error}")))?;
        if text.len() as u64 > MAX_STDIN {
            let limit = MAX_STDIN >> 20;
            return Err(Exit::Usage.because(format!(
                "--args-stdin takes at most {limit} MiB; put the data on the file server"
            )));
        }
        Ok(text.lines().map(Into::into).collect())
    }

    pub fn saltfile(&self, rights: Rights) -> anyhow::Result<Option<Saltfile>> {
        Saltfile::read(self.saltfile.as_deref(), rights).map_err(|error| Exit::Usage.because(error))
    }
}

impl Refused {
    fn check(&self) -> anyhow::Result<()> {
        let refusals = [
            (
                self.versions_report,
                "--versions-report lists Salt's Python packages, which saltscope cannot see; use `salt-master --versions-report`",
            ),
            (
                self.config_dump,
                "--config-dump would print the master's secrets and needs Salt's defaults; use `salt-run config.get NAME`",
            ),
            (
                self.hosts,
                "--hosts is for the rosters of salt-ssh; to list the minions, use `saltscope match '*' --out ids`",
            ),
            (
                self.range,
                "--range needs a range server, which saltscope cannot ask; give the ids with -L, or with -L @FILE",
            ),
            (
                self.make_token,
                "--make-token would save a token in a file, which saltscope never does; set SALTSCOPE_PASSWORD instead",
            ),
        ];
        match refusals.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, why)) => Err(Exit::Usage.because(why)),
            None => Ok(()),
        }
    }
}

async fn print_version(cx: &Context) -> anyhow::Result<Exit> {
    let session = cx.start_session(Default::default()).await?;
    let master = &session.state().master;
    let Some(release) = master.release else {
        let why = &master.release_source;
        return Err(Exit::Config.because(format!("the master's release is unknown: {why}")));
    };
    cx.out.line(match release.major {
        3006 => format!("salt {release} (Sulfur)"),
        3007 => format!("salt {release} (Chlorine)"),
        3008 => format!("salt {release} (Argon)"),
        _ => format!("salt {release}"),
    });
    Ok(Exit::Ok)
}
