//! `saltscope triage`.

use super::follow::{self, End};
use super::interrupt::interruptible;
use super::output::{self, Format};
use super::print::{self, Printer};
use super::timeout::TimeoutArg;
use super::{Context, Exit};
use crate::engine::data::text;
use crate::engine::data::time::roughly;
use crate::engine::job::{Job, Status};
use crate::engine::protocol::master::ConnectionStatus;
use crate::engine::results::returns;
use crate::engine::results::triage::Triage;
use crate::engine::state::MasterState;
use crate::session::job::FollowJob;
use crate::session::now;
use crate::signals::Interrupts;

const LONGEST_TARGET: usize = 200;
const FAILURES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A job's or a rollout's id, or `last`
    jid: String,

    #[command(flatten)]
    timeout: TimeoutArg,

    /// Wait for the minions that are still running it
    #[arg(long)]
    wait: bool,
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    let mut session = cx.session(&args.timeout).await?;
    let jid = follow::named(session.state(), &args.jid)?;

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
            let step = |job: &Job| {
                Ok(job.is_settled() || job.is_parent() || (!args.wait && job.is_explained()))
            };
            follow::wait_until(cx, &mut session, &mut interrupts, &jid, step).await?
        }
    };

    let state = session.state();
    let job = follow::job(state, &jid)?;
    let mut printer = Printer::new(&cx.out, cx.options.out);
    match cx.options.out {
        Format::Text => describe(cx, &printer, job, state),
        _ => printer.finish(job, &state.fleet)?,
    }
    Ok(if end == End::Interrupted {
        Exit::Interrupted
    } else {
        job.outcome().into()
    })
}

fn describe(cx: &Context, printer: &Printer, job: &Job, state: &MasterState) {
    let (call, user) = (job.brief(), &job.load.user);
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

    let failures = job.rows().filter(|row| row.status == Status::Failed);
    let failures: Vec<_> = failures
        .filter_map(|row| Some((&row.id, row.ret.as_ref()?)))
        .collect();
    if !failures.is_empty() {
        cx.out.line("");
    }
    for (id, ret) in failures.iter().take(FAILURES_SHOWN) {
        let detail = format!(
            "  retcode {}  {}",
            ret.retcode,
            returns::headline(&ret.value)
        );
        cx.out.coloured(
            &format!("{id}  "),
            Status::Failed.name(),
            print::colour(Status::Failed),
            &detail,
        );
    }
    if let more @ 1.. = failures.len().saturating_sub(FAILURES_SHOWN) {
        cx.out.line(format!(
            "and {} more that failed; --out json has them all",
            text::number(more)
        ));
    }
    printer.summary(job, &triage);
}
