//! `saltscope triage`.

use super::follow::{self, End};
use super::interrupt::interruptible;
use super::output;
use super::print::{Layout, PrintArgs, Printer, Style};
use super::timeout::TimeoutArg;
use super::{Context, Exit, runner};
use crate::engine::data::text;
use crate::engine::data::time::roughly;
use crate::engine::job::Job;
use crate::engine::protocol::event::Origin;
use crate::engine::protocol::master::ConnectionStatus;
use crate::session::runner::ExpectRunner;

use crate::engine::results::triage::Triage;
use crate::engine::state::MasterState;
use crate::session::job::FollowJob;
use crate::session::{Session, now};
use crate::signals::Interrupts;

const LONGEST_TARGET: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// The id of a job, a rollout or an orchestration, or `last`
    jid: String,

    #[command(flatten)]
    timeout: TimeoutArg,

    /// Wait for the minions that are still running it; follow an orchestration to its end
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

    let state = session.state();
    let is_absent = state.jobs.get(&jid).is_none();
    let may_be_running = is_absent && session.run(ExpectRunner(jid.clone())).await;
    let state = session.state();
    let is_down = matches!(state.connection_status(), ConnectionStatus::Down(_));
    if may_be_running && args.wait && !is_down && state.jobs.get(&jid).is_none() {
        output::say(format!(
            "the job cache has no job {jid}. A runner is stored only when it ends, so listening for one"
        ));
    } else {
        follow::job(state, &jid)?;
    }

    let job = state.jobs.get(&jid);
    let end = match state.connection_status() {
        ConnectionStatus::Down(error) if !job.is_some_and(Job::is_settled) => {
            output::warn(format!("the silent minions cannot be asked: {error}"));
            End::MasterGone
        }
        _ if job.is_none_or(|it| it.load.origin == Origin::Master) && !is_down => {
            runner::wait(cx, &mut session, &mut interrupts, &jid, args.wait).await?
        }
        _ => {
            let step = |session: &mut Session| {
                let (state, job) = (session.state(), follow::job(session.state(), &jid)?);
                let is_over = |job: &Job| {
                    !state.is_loading(job.jid())
                        && (job.is_settled() || (!args.wait && job.is_explained()))
                };
                Ok(if job.is_parent() {
                    is_down || state.open_waves(&jid).into_iter().all(is_over)
                } else {
                    is_over(job)
                })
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
        _ if job.load.origin == Origin::Master => "the master".into(),
        target if target.is_empty() => "an unknown target".into(),
        target => target,
    };
    let when = match job.load.time() {
        Some(_) => format!("{} ago", roughly(now().since(job.started))),
        None => "at an unknown time".into(),
    };
    cx.out
        .line(format!("{call} on {target}, by {user}, {when}"));
    cx.out.lines(
        state
            .rollouts
            .seen
            .get(job.jid())
            .iter()
            .flat_map(|it| it.summary().lines()),
    );
    let triage = Triage::of(job, &state.fleet);
    cx.out.lines(triage.headline());

    cx.out.line("");
}
