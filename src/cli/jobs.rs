//! `saltscope jobs`.

use std::ops::Range;

use jiff::ZonedDateTime;
use serde::Serialize;

use super::format::Format;
use super::output;
use super::{Context, Exit};
use crate::engine::call::redact::Secrets;
use crate::engine::data::text;
use crate::engine::data::time::{Moment, roughly};
use crate::engine::results::history::{Filter, Pattern, Summary, Tally, Verdict, period};
use crate::session::history::{JobCache, ListRunning, Running, Search};
use crate::session::{Options, Session, functions, now};
use crate::transport::Master;

/// The widths of the user, function and target columns.
const WIDTHS: [usize; 3] = [13, 29, 25];

#[derive(clap::Args)]
#[group(id = "jobs")]
#[command(
    after_help = "A TEXT is found anywhere, in any letter case. With * ? or [ it is a glob for the whole."
)]
pub struct Args {
    /// Jobs with each of these in some column
    #[arg(value_name = "TEXT")]
    words: Vec<Pattern>,

    /// Jobs published by this user
    #[arg(long, value_name = "TEXT")]
    user: Option<Pattern>,

    /// Jobs with this in their target
    #[arg(long, value_name = "TEXT")]
    target: Option<Pattern>,

    /// Jobs of this function
    #[arg(long, value_name = "TEXT")]
    fun: Option<Pattern>,

    /// Jobs meant for this minion, or glob of minions, with its outcome alone
    #[arg(long, value_name = "ID")]
    minion: Option<Pattern>,

    /// ok, failed, silent or running. For running, the minions are asked (saltutil.running)
    #[arg(long)]
    status: Option<Verdict>,

    /// Jobs since this time: an age such as 12h, `yesterday`, or a local date or time
    #[arg(long, value_name = "WHEN", value_parser = when)]
    since: Option<Range<Moment>>,

    /// Jobs up to this time. A day counts to its end
    #[arg(long, value_name = "WHEN", value_parser = when)]
    until: Option<Range<Moment>>,

    /// List probes too, saltscope's and Salt's, and lookups on the master
    #[arg(long)]
    probes: bool,

    /// The most jobs to list, newest first; 0 lists all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 25)]
    limit: usize,
}

fn when(text: &str) -> Result<Range<Moment>, period::NotATime> {
    period::parse(text, &ZonedDateTime::now())
}

/// These fields are a contract with scripts: add to them, never change them.
#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    job: Summary,
    summary: Tally,
}

#[derive(Default, Serialize)]
struct Listing {
    jobs: Vec<Listed>,
    damaged: Vec<String>,
    /// Whether the limit was reached before the job cache's end.
    truncated: bool,
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    let format = cx.format();
    format.require("jobs", Format::LISTS)?;
    let limit = if args.limit == 0 {
        usize::MAX
    } else {
        args.limit
    };
    let filter = Filter {
        user: args.user,
        target: args.target,
        fun: args.fun,
        minion: args.minion,
        status: args.status,
        words: args.words,
        probes: args.probes,
        since: args.since.map(|period| period.start),
        until: args.until.map(|period| period.end),
    };
    if filter.until.is_some() && filter.until <= filter.since {
        return Err(Exit::Usage.because("--until is before --since; swap them"));
    }
    let master = Master::open(cx.route()?).await?;
    let running = ask_minions(cx, &master, &filter).await?;
    let listing = tokio::select! {
        listing = list(cx, &master, &filter, running.as_ref(), limit) => listing?,
        () = cx.out.closed() => return Ok(Exit::Ok),
    };

    for error in &listing.damaged {
        output::warn(format!("skipped: {error}"));
    }
    match format {
        Format::Json => cx.out.json(&listing)?,
        Format::Text if listing.jobs.is_empty() => output::say("no job in the job cache matches"),
        Format::Text if listing.truncated => {
            cx.out.finish().await?;
            output::say(format!("these are the newest {limit}; -n lists more"));
        }
        _ => {}
    }
    Ok(if listing.jobs.is_empty() {
        Exit::NoMatch
    } else {
        Exit::Ok
    })
}

/// Starts a session only if the filter is about minions. The job cache needs no running master.
async fn ask_minions(
    cx: &Context,
    master: &Master,
    filter: &Filter,
) -> anyhow::Result<Option<Running>> {
    let asks = filter.status == Some(Verdict::Running);
    if !asks && filter.minion.is_none() {
        return Ok(None);
    }
    let mut session = Session::start(master.clone(), cx.store(master), Options::default());
    let named = filter.minion.as_ref().map_or("", Pattern::as_str);
    if let Some(at) = session.state().reach.last_heard(named) {
        let age = roughly(now().since(at));
        output::say(format!("saltscope last heard {named} {age} ago"));
    }
    if !asks {
        return Ok(None);
    }
    let running = session.run(ListRunning(filter.clone())).await?;
    if !running.silent.is_empty() {
        let silent = text::some_of(&running.silent, 5);
        output::warn(format!(
            "no answer from {silent}, so what runs there is unknown"
        ));
    }
    Ok(Some(running))
}

async fn list(
    cx: &Context,
    master: &Master,
    filter: &Filter,
    running: Option<&Running>,
    limit: usize,
) -> anyhow::Result<Listing> {
    let (mut listing, store) = (Listing::default(), cx.store(master));
    let secrets = Secrets::with(functions::remembered(&store).functions());
    let mut search = Search::new(JobCache::default(), filter.clone(), secrets.into());
    while listing.jobs.len() < limit && !search.progress.is_over {
        let mut lines;
        (search, lines) = search.more(master, 1).await?;
        let Some(mut job) = lines.pop() else { continue };
        let busy = running.map(|running| {
            let busy = job.parts().iter().filter_map(|jid| running.jobs.get(jid));
            busy.flatten().count()
        });
        if busy == Some(0) {
            continue;
        }
        let counted = search.cache.tally(master, &store, &job, filter).await;
        let counted = counted
            .map_err(|error| listing.damaged.push(error.message))
            .unwrap_or_default();
        job.target = counted.target.unwrap_or(job.target);
        let mut summary = counted.tally;
        summary.seen_running(busy.unwrap_or(0));
        if filter.takes_outcome(&summary) {
            // A minion that was retried is in several waves.
            if !job.waves.is_empty() && filter.minion.is_none() {
                job.expected = summary.total();
            }
            let listed = Listed { job, summary };
            print(cx, &listed, listing.jobs.is_empty())?;
            listing.jobs.push(listed);
        }
    }
    listing.truncated = !search.progress.is_over;
    listing.damaged.extend(search.damaged);
    Ok(listing)
}

fn print(cx: &Context, listed: &Listed, is_first: bool) -> anyhow::Result<()> {
    let Listed { job, summary } = listed;
    let row = |jid: &str, age: &str, cells: [&str; 3], outcome: &str| {
        let cell = |(text, width): (&str, usize)| text::padded(text, width);
        let cells: Vec<_> = cells.into_iter().zip(WIDTHS).map(cell).collect();
        cx.out.line(format!(
            "{jid:20}  {age:>7}  {}  {outcome}",
            cells.join("  ")
        ));
    };
    match cx.format() {
        Format::Text => {
            if is_first {
                row("JID", "AGE", ["USER", "FUNCTION", "TARGET"], "OUTCOME");
            }
            let age = job.time.map(|time| roughly(now().since(time)));
            let outcome: Vec<_> = summary.words().into_iter().map(|it| it.1).collect();
            let [user, call, target] = WIDTHS;
            let cells = [
                &*text::abridged(&job.started_by, user - 1),
                &job.call_within(call),
                &text::abridged(&job.target, target - 1),
            ];
            row(
                job.jid.as_str(),
                &age.unwrap_or_default(),
                cells,
                &outcome.join(", "),
            );
        }
        Format::Jsonl => cx.out.json_line(listed)?,
        Format::Ids => cx.out.line(job.jid.as_str()),
        _ => {}
    }
    Ok(())
}
