//! `saltscope triage`.

use super::follow::{self, End};
use super::interrupt::interruptible;
use super::output;
use super::print::{Layout, PrintArgs, Printer, Style};
use super::timeout::TimeoutArg;
use super::{Context, Exit};
use crate::engine::data::text;
use crate::engine::data::time::roughly;
use crate::engine::job::Job;
use crate::engine::protocol::master::ConnectionStatus;

use crate::engine::results::triage::Triage;
use crate::engine::state::MasterState;
use crate::session::job::FollowJob;
use crate::session::{Session, now};
use crate::signals::Interrupts;

const LONGEST_TARGET: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// A job's or a rollout's id, or `last`
    jid: String,

    #[command(flatten)]
    timeout: TimeoutArg,

    /// Wait for the minions that are still running it
    #[arg(long)]
    wait: bool,

    #[command(flatten)]
    print: PrintArgs,
}

pub async fn run(cx: &mut Context, mut args: Args) -> anyhow::Result<Exit> {
    let mut session = cx.session(&args.timeout).await?;
    let jid = follow::named(session.state(), &args.jid)?;

    args.print.is_static = true;
    let style = Style::open(cx, &mut session, args.print).await?;

    let mut interrupts = Interrupts::catch()?;
    let open = async { Ok(session.run(FollowJob(jid.clone())).await?) };
    interruptible(&mut interrupts, open).await?;
    output::warn_all(session.take_problems());

    let job = follow::job(session.state(), &jid)?;
    let end = match session.state().connection_status() {
        ConnectionStatus::Down(error) if !job.is_settled() => {
            output::warn(format!("the silent minions cannot be asked: {error}"));
            End::MasterGone
        }
        _ => {
            let step = |session: &mut Session| {
                let job = follow::job(session.state(), &jid)?;
                Ok(job.is_settled() || job.is_parent() || (!args.wait && job.is_explained()))
            };
            follow::wait_until(cx, &mut session, &mut interrupts, &jid, None, step).await?
        }
    };

    let state = session.state();
    let job = follow::job(state, &jid)?;
    if matches!(style.layout, Layout::Text) {
        describe(cx, job, state);
    }
    let exit = Printer::new(&cx.out, style).finish(job, &session)?;
    Ok(if end == End::Interrupted {
        Exit::Interrupted
    } else {
        exit
    })
}

fn describe(cx: &Context, job: &Job, state: &MasterState) {
    let (call, user) = (job.brief(), job.load.started_by());
    let target = match text::abridged(&job.target_text(), LONGEST_TARGET) {
        target if target.is_empty() => "an unknown target".into(),
        target => target,
    };
    let when = match job.load.time() {
        Some(_) => format!("{} ago", roughly(now().since(job.started))),
        None => "at an unknown time".into(),
    };
    cx.out
        .line(format!("{call} on {target}, by {user}, {when}"));
    let triage = Triage::of(job, &state.fleet);
    cx.out.lines(triage.headline());

    cx.out.line("");
}
