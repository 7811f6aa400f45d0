//! `saltscope run`.

use super::follow::{self, End};
use super::interrupt::interruptible;
use super::output::{self, Format};
use super::print::Printer;
use super::target::TargetArgs;
use super::timeout::TimeoutArg;
use super::{Context, Exit, rollout};
use crate::engine::call::args;
use crate::engine::call::redact::Secrets;
use crate::engine::data::text::counted;
use crate::engine::job::{Delivery, Job, Status};
use crate::engine::probing::recipients::Mode;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::session::Session;
use crate::session::job::{ChooseRecipients, PublishJob};
use crate::session::stored::{Flush, InvalidateLastJob};
use crate::session::target::PreviewTarget;
use crate::signals::Interrupts;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// Which minions; a glob on their ids unless a type is given
    target: String,

    /// An execution function, such as test.ping
    function: String,

    /// Its arguments, as for salt; put -- before any that starts with a dash
    #[arg(value_name = "ARG")]
    arguments: Vec<String>,

    #[command(flatten)]
    timeout: TimeoutArg,

    /// Ask every minion whether it matches, in place of trusting the master's cache
    #[arg(long, conflicts_with = "broadcast")]
    ask: bool,

    /// Send the plain expression, as salt does; minions outside the preview may run it
    #[arg(long)]
    broadcast: bool,

    /// Print the jid and leave the job running
    #[arg(long = "async")]
    detach: bool,

    /// Keywords whose values stay text
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    no_parse: Vec<String>,

    #[command(flatten)]
    kind: TargetArgs,

    #[command(flatten)]
    batch: rollout::BatchArgs,
}

pub async fn run(cx: &Context, mut args: Args) -> anyhow::Result<Exit> {
    let mut session = cx
        .session(&args.timeout)
        .await
        .inspect_err(|_| cx.note_failed_attempt())?;
    let mut interrupts = Interrupts::catch()?;
    let target = args.kind.target(&args.target, cx, &mut session);
    let target = interruptible(&mut interrupts, target).await;
    // If this run fails, a later `failed@last` must not use an older job. This comes after the list
    // is read, because the command that pipes it in may still need that job.
    session.run(InvalidateLastJob).await;
    let target = target?;
    if args.batch.is_wanted() && (args.broadcast || args.detach) {
        return Err(Exit::Usage.because(
            "a rollout sends lists and must be watched: leave out --broadcast and --async",
        ));
    }
    if args.detach {
        cx.options.out.require("run --async", Format::LISTS)?;
    }
    let call = parse_call(&args, &session.state().secrets)?;
    args.batch.check_flags(&call)?;
    let mode = match (args.ask, args.broadcast, args.batch.is_wanted()) {
        (true, ..) => Mode::AskAll,
        (_, true, _) => Mode::Broadcast,
        (.., true) => Mode::Listed,
        _ => Mode::Bound,
    };

    let prepare = async {
        let preview = PreviewTarget {
            target,
            mode: Some(mode),
            needs_grains: args.batch.needs_grains(),
        };
        let preview = cx.preview(&mut session, preview).await?;
        let choose = ChooseRecipients {
            preview: preview.clone(),
            mode,
        };
        Ok((preview, session.run(choose).await?))
    };
    let (preview, recipients) = interruptible(&mut interrupts, prepare).await?;

    if let Some(why) = args
        .batch
        .apply_safe_limit(session.state().master.safe_batch, recipients.max_count())
    {
        if args.broadcast || args.detach {
            return Err(Exit::Usage.because(format!("{why}, which must be watched. Nothing was sent: leave out --async and --broadcast, or pass --batch-safe-limit 0")));
        }
        output::say(why);
    }
    if args.batch.is_wanted() {
        let batch = &args.batch;
        return rollout::run(cx, session, interrupts, preview, recipients, call, batch).await;
    }
    let jid = session.run(PublishJob { recipients, call }).await;
    watch(cx, session, interrupts, jid, &args).await
}

/// Prints each return as it comes, then the summary.
async fn watch(
    cx: &Context,
    mut session: Session,
    mut interrupts: Interrupts,
    jid: Jid,
    args: &Args,
) -> anyhow::Result<Exit> {
    let mut printer = Printer::new(&cx.out, cx.options.out);
    let step = |job: &Job| match job.delivery() {
        Delivery::Sending | Delivery::Unconfirmed(_) => Ok(false),
        Delivery::Refused(_) => Ok(true),
        // A latecomer can be sent the job only while this process runs.
        Delivery::Accepted if args.detach => {
            Ok(!job.expects_latecomers() && !job.is_sending_again())
        }
        Delivery::Accepted => printer.rows(job).map(|()| job.is_settled()),
    };
    let end = follow::wait_until(cx, &mut session, &mut interrupts, &jid, step).await?;
    session.run(Flush).await;
    output::warn_all(session.take_problems());

    let job = follow::job(session.state(), &jid)?;
    match job.delivery() {
        Delivery::Refused(PublishError::NoMatch) if job.count(Status::Skipped) == 0 => {
            output::say(format!(
                "no minion matches {}, so nothing was sent",
                job.target_text()
            ));
            if job.rows().len() == 0 && cx.options.out == Format::Text {
                return Ok(Exit::NoMatch);
            }
        }
        Delivery::Refused(refusal) => return Err(refusal.clone().into()),
        Delivery::Accepted
            if args.detach && matches!(cx.options.out, Format::Text | Format::Ids) =>
        {
            cx.out.line(jid.as_str());
            return Ok(exit_of_detached(job));
        }
        _ => {}
    }
    printer.finish(job, &session.state().fleet)?;
    Ok(match end {
        End::Done if args.detach && !job.is_settled() => exit_of_detached(job),
        End::Done => job.outcome().into(),
        End::Interrupted => report_unfinished(job, Exit::Interrupted),
        End::MasterGone => report_unfinished(job, Exit::Unsettled),
    })
}

fn parse_call(args: &Args, secrets: &Secrets) -> anyhow::Result<Call> {
    let parsed = args::parse(&args.function, &args.arguments, &args.no_parse);
    let parsed = parsed.map_err(|error| Exit::Usage.because(error))?;
    output::warn_all(parsed.argument_warnings(secrets).into_iter().flatten());
    Ok(parsed.call)
}

fn exit_of_detached(job: &Job) -> Exit {
    if job.counts().any(|(status, _)| status.is_failure()) {
        Exit::Failed
    } else {
        Exit::Ok
    }
}

/// Says that the job may still be running, and how to follow it.
fn report_unfinished(job: &Job, exit: Exit) -> Exit {
    let jid = job.jid();
    let open = counted(
        job.count(Status::Pending) + job.count(Status::Running),
        "minion",
    );
    output::say(match job.delivery() {
        Delivery::Unconfirmed(why) => format!("job {jid} may or may not have been taken: {why}"),
        Delivery::Sending => {
            format!("job {jid} may or may not have been taken: the master had not answered yet")
        }
        _ => format!("job {jid} was not stopped, and may go on running on {open}"),
    });
    output::say(format!(
        "do not send it again; follow it with: saltscope triage {jid}"
    ));
    exit
}
