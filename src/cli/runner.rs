//! `saltscope runner`, and the waiting that `triage` shares with it.

use std::time::Duration;

use super::follow::{self, End, Notices};
use super::format::Format;
use super::interrupt::interruptible;
use super::print::{self, Layout, PrintArgs, Style};
use super::timeout::TimeoutArg;
use super::{Context, Exit, output};
use crate::engine::call::args;
use crate::engine::data::time::Moment;
use crate::engine::job::{Job, Status};
use crate::engine::protocol::event::EventKind;
use crate::engine::protocol::jid::Jid;
use crate::engine::state::MasterState;
use crate::session::runner::{ReadRunner, StartRunner};
use crate::session::stored::Flush;
use crate::session::{self, Session, now};
use crate::signals::Interrupts;

/// A proxy may hold the bus back, so the job cache is asked too.
const READ_EVERY: Duration = Duration::from_secs(15);
const PRINT_EVERY: Duration = Duration::from_millis(100);
/// A step that waits for minions asks after them more often than this.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// A runner function, such as state.orchestrate or manage.down
    function: String,

    /// Its arguments, as for salt-run; put -- before any that starts with a dash
    #[arg(value_name = "ARG")]
    arguments: Vec<String>,

    /// Print the jid and leave it running
    #[arg(long = "async")]
    detach: bool,

    /// Keywords whose values stay text
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    no_parse: Vec<String>,

    #[command(flatten)]
    timeout: TimeoutArg,

    #[command(flatten)]
    print: PrintArgs,
}

pub async fn run(cx: &mut Context, args: Args) -> anyhow::Result<Exit> {
    let parsed = args::parse(&args.function, &args.arguments, &args.no_parse)
        .map_err(|error| Exit::Usage.because(error))?;
    let mut session = cx.session(&args.timeout).await?;
    let style = Style::open(cx, &mut session, args.print).await?;
    if let Layout::Data(format) = style.layout {
        format.require(
            "runner",
            &[
                Format::Text,
                Format::Json,
                Format::Returns,
                Format::Nested,
                Format::Highstate,
                Format::Yaml,
            ],
        )?;
    }
    output::warn_all(
        parsed
            .argument_warnings(&session.state().secrets)
            .into_iter()
            .flatten(),
    );

    let mut interrupts = Interrupts::catch()?;
    let jid = tokio::select! {
        jid = session.run(StartRunner(parsed.call)) => jid?,
        () = interrupts.next() => {
            return Err(Exit::Interrupted.because("the runner may be running; look in `saltscope jobs` and the master's log before you start it again"));
        }
    };
    session.run(Flush).await;
    if args.detach {
        match style.layout {
            Layout::Data(Format::Json) => cx.out.json(&serde_json::json!({"jid": jid}))?,
            _ => cx.out.line(jid.as_str()),
        }
        return Ok(Exit::Ok);
    }
    if session.state().orchestrations.get(&jid).is_some() {
        output::say(format!("orchestration {jid}"));
    }
    let exit = match wait(cx, &mut session, &mut interrupts, &jid, true).await? {
        End::Done => {
            return print::runner(
                &cx.out,
                &style,
                follow::job(session.state(), &jid)?,
                session.state(),
            );
        }
        End::Interrupted => Exit::Interrupted,
        End::MasterGone => Exit::Unsettled,
    };
    output::say(format!(
        "runner {jid} was not stopped; do not start it again, but follow it with: saltscope triage --wait {jid}"
    ));
    Ok(exit)
}

/// Waits until its silent minions are explained and, with `to_its_end`, until the runner has ended.
/// Each step is reported on standard error meanwhile. A job that shows no sign of life is an error.
pub async fn wait(
    cx: &Context,
    session: &mut Session,
    interrupts: &mut Interrupts,
    jid: &Jid,
    to_its_end: bool,
) -> anyhow::Result<End> {
    let (mut notices, mut progress) = (Notices::default(), print::Progress::default());
    let (began, mut next_read, mut next_print) = (now(), now() + READ_EVERY, now());
    let mut said = None;
    let reports = to_its_end && !session.state().jobs.get(jid).is_some_and(Job::is_settled);
    loop {
        let state = session.state();
        let job = state.jobs.get(jid);
        if now() >= next_print {
            next_print = now() + PRINT_EVERY;
            let tree = state.tree(jid);
            if let (Some(tree), true) = (&tree, reports) {
                progress.report(tree);
            }
            let note = state.runner_row(jid).and_then(|it| it.note.clone());
            if reports && std::mem::replace(&mut said, note) != said {
                output::warn_all(&said);
            }
            let is_over = job.is_some_and(|it| {
                !to_its_end || it.count(Status::Running) + it.count(Status::Pending) == 0
            });
            if is_over
                && state.has_read_steps(jid)
                && !state.is_loading(jid)
                && tree.is_none_or(|it| it.is_explained())
            {
                return Ok(End::Done);
            }
            if job.is_none() && now().since(began.max(latest_wait(state, jid))) > PATIENCE {
                return follow::job(state, jid).map(|_| End::Done);
            }
        }
        if now() >= next_read {
            next_read = now() + READ_EVERY;
            let read = async {
                session.run(ReadRunner(jid.clone())).await;
                Ok(())
            };
            if interruptible(interrupts, read).await.is_err() {
                return Ok(End::Interrupted);
            }
        }
        tokio::select! {
            biased;
            () = session::until(Some(next_print)) => {}
            end = follow::next(cx, session, interrupts, None) => if let Some(end) = end {
                return Ok(end);
            },
        }
        for line in notices.take(session) {
            output::say(line);
        }
    }
}

/// When some client last asked after a job that is newer than this one, and so may be its step's.
fn latest_wait(state: &MasterState, jid: &Jid) -> Moment {
    let is_about_newer = |kind: &EventKind| match kind {
        EventKind::Published(load) => load
            .asks_about()
            .is_some_and(|it| it.looks_like_time() && it > *jid),
        _ => false,
    };
    let mut events = state.events.kept().iter().rev();
    events
        .find(|it| is_about_newer(&it.event.kind))
        .map_or(Moment::default(), |it| it.at)
}
