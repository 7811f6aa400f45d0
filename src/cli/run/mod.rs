//! `saltscope run`, and the steps that `saltscope salt` shares with it.

mod flags;
mod preview;

use std::time::Duration;

pub use flags::JobArgs;

use super::bar::Bar;
use super::follow::{self, End};
use super::format::Format;
use super::interrupt::interruptible;
use super::output::{self, Stream};
use super::print::{Layout, Printer, Style};
use super::timeout::TimeoutArg;
use super::{Context, Exit, rollout};
use crate::engine::data::text::counted;
use crate::engine::job::{Delivery, Job, Row, Status};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::PublishError;
use crate::session::Session;
use crate::session::job::{ChooseRecipients, PublishJob};
use crate::session::stored::{Flush, InvalidateLastJob};
use crate::session::target::PreviewTarget;
use crate::signals::Interrupts;

const REDRAW_PROGRESS: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// Which minions; a glob on their ids unless a type is given
    target: String,

    /// An execution function, such as test.ping, or several joined by commas
    #[arg(required_unless_present = "preview_target")]
    function: Option<String>,

    /// Its arguments, as for salt; put -- before any that starts with a dash
    #[arg(value_name = "ARG")]
    arguments: Vec<String>,

    #[command(flatten)]
    timeout: TimeoutArg,

    #[command(flatten)]
    job: JobArgs,
}

/// A job as the operator typed it.
pub struct Typed {
    pub target: String,
    pub function: String,
    pub arguments: Vec<String>,
    pub job: JobArgs,
}

pub async fn run(cx: &mut Context, args: Args) -> anyhow::Result<Exit> {
    let open = async {
        let mut session = cx.session(&args.timeout).await?;
        let style = Style::open(cx, &mut session, args.job.print.clone()).await?;
        anyhow::Ok((session, style))
    };
    let (session, style) = open.await.inspect_err(|_| cx.note_failed_attempt())?;
    let typed = Typed {
        target: args.target,
        function: args.function.unwrap_or_default(),
        arguments: args.arguments,
        job: args.job,
    };
    execute(cx, session, typed, style).await
}

pub async fn execute(
    cx: &Context,
    mut session: Session,
    typed: Typed,
    mut style: Style,
) -> anyhow::Result<Exit> {
    let mut args = typed.job;
    let mut interrupts = Interrupts::catch()?;
    let target = args.kind.target(&typed.target, cx, &mut session);
    let target = interruptible(&mut interrupts, target).await;
    if args.preview_target {
        let preview = cx.preview(&mut session, PreviewTarget::of(target?));
        return preview::print(cx, &style, &*interruptible(&mut interrupts, preview).await?);
    }
    // If this run fails, a later `failed@last` must not use an older job. This comes after the list
    // is read, because the command that pipes it in may still need that job.
    session.run(InvalidateLastJob).await;
    let target = target?;
    if args.batch.is_wanted() && (args.broadcast || args.detach) {
        return Err(Exit::Usage.because(
            "a rollout sends lists and must be watched: leave out --broadcast and --async",
        ));
    }
    if args.detach
        && let Layout::Data(format) = &style.layout
    {
        format.require("run --async", Format::LISTS)?;
    }
    let call = args.call(&typed.function, &typed.arguments, &session.state().secrets)?;
    args.batch.check_flags(&call)?;

    let mode = args.mode();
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

    let safe_batch = session.state().master.safe_batch;
    if let Some(why) = args
        .batch
        .apply_safe_limit(safe_batch, recipients.max_count())
    {
        if args.broadcast || (args.detach && !args.waits_for_batches) {
            return Err(Exit::Usage.because(format!("{why}, which must be watched. Nothing was sent: leave out --async and --broadcast, or pass --batch-safe-limit 0")));
        }
        output::say(why);
        if style.like_salt.is_some() && !style.flags.is_static {
            let notice = "NOTICE: Too many minions targeted, switching to batch execution.";
            cx.out.lines_to(Stream::Stdout, ["", notice]);
        }
    }
    if let Layout::Salt(output) = &mut style.layout {
        output.options.read_job_arguments(&call.args);
    }
    if let Some(like_salt) = &mut style.like_salt {
        like_salt.expected = preview.master_expects_names();
        like_salt.is_batch = args.batch.has_window() && !style.flags.is_static;
        like_salt.is_docs = call.fun == "sys.doc" && !like_salt.is_batch;
    }

    if args.batch.is_wanted() {
        let plan = rollout::plan(
            cx,
            &mut session,
            &mut interrupts,
            &preview,
            recipients,
            call,
            &args.batch,
        )
        .await?;
        return rollout::run(cx, session, interrupts, plan, &args.batch, style).await;
    }
    let jid = session.run(PublishJob { recipients, call }).await;
    if args.detach {
        detach(cx, session, interrupts, jid, style).await
    } else {
        watch(cx, session, interrupts, jid, style).await
    }
}

/// Prints each return as it comes, then the summary.
async fn watch(
    cx: &Context,
    mut session: Session,
    mut interrupts: Interrupts,
    jid: Jid,
    style: Style,
) -> anyhow::Result<Exit> {
    let mut bar = style.flags.progress.then(|| Bar::new(&style));
    let every = bar.is_some().then_some(REDRAW_PROGRESS);
    let is_text = matches!(style.layout, Layout::Text);
    let (mut printer, mut printed) = (Printer::new(&cx.out, style), 0);
    let step = |session: &mut Session| {
        let job = follow::job(session.state(), &jid)?;
        match job.delivery() {
            Delivery::Sending | Delivery::Unconfirmed(_) => return Ok(false),
            Delivery::Refused(_) => return Ok(true),
            Delivery::Accepted => {}
        }
        let is_settled = job.is_settled();
        if let Some(bar) = &mut bar {
            if std::mem::replace(&mut printed, job.revision()) != printed {
                bar.make_way_for_rows();
            }
            bar.draw_job(job);
        }
        printer.rows(session, &jid)?;
        Ok(is_settled)
    };
    let end = follow::wait_until(cx, &mut session, &mut interrupts, &jid, every, step).await?;
    if let Some(bar) = &mut bar {
        bar.clear();
    }

    let job = sent_job(&mut session, &jid).await?;
    if is_text && job.published_jid().is_none() && job.rows().len() == 0 {
        return Ok(Exit::NoMatch);
    }
    let job = follow::job(session.state(), &jid)?;
    let exit = printer.finish(job, &session)?;
    Ok(exit_after(end, job, exit))
}

/// Waits only until the master has the job.
async fn detach(
    cx: &Context,
    mut session: Session,
    mut interrupts: Interrupts,
    jid: Jid,
    style: Style,
) -> anyhow::Result<Exit> {
    let step = |session: &mut Session| {
        let job = follow::job(session.state(), &jid)?;
        Ok(match job.delivery() {
            Delivery::Sending | Delivery::Unconfirmed(_) => false,
            Delivery::Refused(_) => true,
            // A latecomer can be sent the job only while this process runs.
            Delivery::Accepted => !job.expects_latecomers() && !job.is_sending_again(),
        })
    };
    let end = follow::wait_until(cx, &mut session, &mut interrupts, &jid, None, step).await?;
    sent_job(&mut session, &jid).await?;

    let job = follow::job(session.state(), &jid)?;
    let is_left_out = |row: &Row| row.status.is_failure() && !row.has_returned();
    let exit = if job.rows().any(is_left_out) {
        Exit::Failed
    } else {
        Exit::Ok
    };
    let is_sent = *job.delivery() == Delivery::Accepted;
    let exit = match (&style.like_salt, &style.layout) {
        (Some(like_salt), _) if is_sent || job.published_jid().is_none() => {
            like_salt.print_sent(&cx.out, job);
            exit
        }
        (Some(_), _) => exit,
        (None, Layout::Text | Layout::Salt(_) | Layout::Data(Format::Ids)) if is_sent => {
            cx.out.line(jid.as_str());
            return Ok(exit);
        }
        (None, Layout::Text) if job.rows().len() == 0 && job.published_jid().is_none() => {
            Exit::NoMatch
        }
        (None, _) => {
            let outcome = Printer::new(&cx.out, style).finish(job, &session)?;
            if job.is_settled() { outcome } else { exit }
        }
    };
    Ok(exit_after(end, job, exit))
}

/// The job, once our records of it are written. Fails if the master refused it.
async fn sent_job<'a>(session: &'a mut Session, jid: &Jid) -> anyhow::Result<&'a Job> {
    session.run(Flush).await;
    output::warn_all(session.take_problems());
    let job = follow::job(session.state(), jid)?;
    match job.delivery() {
        Delivery::Refused(PublishError::NoMatch) if job.count(Status::Skipped) == 0 => {
            let target = job.target_text();
            output::say(format!("no minion matches {target}, so nothing was sent"));
        }
        Delivery::Refused(refusal) => return Err(refusal.clone().into()),
        _ => {}
    }
    Ok(job)
}

/// If the wait was cut short, says that the job may still be running, and how to follow it.
fn exit_after(end: End, job: &Job, exit_when_done: Exit) -> Exit {
    let exit = match end {
        End::Done => return exit_when_done,
        End::Interrupted => Exit::Interrupted,
        End::MasterGone => Exit::Unsettled,
    };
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
