//! `saltscope jobs`.

use std::sync::Arc;

use serde::Serialize;

use super::output::{self, Format};
use super::{Context, Exit};
use crate::engine::data::text;
use crate::engine::data::time::roughly;
use crate::engine::results::history::{Filter, Pattern, Summary, Tally, Verdict};
use crate::session::history::{self, Running, Search};
use crate::session::now;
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

    /// List probes too, saltscope's and Salt's, and lookups on the master
    #[arg(long)]
    probes: bool,

    /// The most jobs to list, newest first; 0 lists all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 25)]
    limit: usize,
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
    let format = cx.options.out;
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
    };
    let (master, running) = open(cx, &filter).await?;
    let listing = tokio::select! {
        listing = list(cx, &master, &filter, running.as_ref(), limit) => listing?,
        () = cx.out.closed() => return Ok(Exit::Ok),
    };

    listing
        .damaged
        .iter()
        .for_each(|fault| output::warn(format!("skipped: {fault}")));
    match format {
        Format::Json => cx.out.json(&listing)?,
        Format::Text if listing.jobs.is_empty() => output::say("no job in the job cache fits"),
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

/// The job cache needs no running master; only what is running does.
async fn open(cx: &Context, filter: &Filter) -> anyhow::Result<(Master, Option<Running>)> {
    let asks = filter.status == Some(Verdict::Running);
    if !asks && filter.minion.is_none() {
        return Ok((Master::open(cx.route()?).await?, None));
    }
    let mut session = cx.session().await?;
    let named = filter.minion.as_ref().map_or("", Pattern::as_str);
    if let Some(at) = session.state().reach.last_heard(named) {
        let age = roughly(now().since(at));
        output::say(format!("saltscope last heard {named} {age} ago"));
    }
    if !asks {
        return Ok((session.master().clone(), None));
    }

    session.connected().await?;
    session.loaded().await?;
    let ids = session.state().fleet.ids().iter();
    let ids = ids.filter(|id| filter.takes_minion(id)).cloned().collect();
    let caller = session.caller();
    let running = session.during(history::running(&caller, ids)).await?;
    if !running.silent.is_empty() {
        let silent = text::some_of(&running.silent, 5);
        output::warn(format!("no word of what is running on {silent}"));
    }
    Ok((session.master().clone(), Some(running)))
}

async fn list(
    cx: &Context,
    master: &Master,
    filter: &Filter,
    running: Option<&Running>,
    limit: usize,
) -> anyhow::Result<Listing> {
    let jobs = Arc::new(master.jobs().await?);
    let (mut listing, store) = (Listing::default(), cx.store(master));
    let secrets = crate::session::functions::secrets(&store);
    let mut search = Search::new(jobs.clone(), filter.clone(), secrets);
    while listing.jobs.len() < limit && !search.is_over() {
        let Some(mut job) = search.more(1).pop() else {
            // A long search must still hear a signal.
            tokio::task::yield_now().await;
            continue;
        };
        let runners = running.map(|running| {
            let runners = job.parts().iter().filter_map(|jid| running.jobs.get(jid));
            runners.flatten().count()
        });
        if runners == Some(0) {
            continue;
        }
        let tally = history::tally(master, &store, &jobs, &job, filter).await;
        let mut summary = tally
            .map_err(|fault| listing.damaged.push(fault))
            .unwrap_or_default();
        summary.seen_running(runners.unwrap_or(0));
        if filter.takes_outcome(&summary) {
            // A minion that was retried stands in several waves.
            if !job.waves.is_empty() && filter.minion.is_none() {
                job.expected = summary.total();
            }
            let listed = Listed { job, summary };
            print(cx, &listed, listing.jobs.is_empty())?;
            listing.jobs.push(listed);
        }
    }
    listing.truncated = !search.is_over();
    listing.damaged.extend(search.take_damaged());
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
    match cx.options.out {
        Format::Text => {
            if is_first {
                row("JID", "AGE", ["USER", "FUNCTION", "TARGET"], "OUTCOME");
            }
            let age = job.time.map(|time| roughly(now().since(time)));
            let outcome: Vec<_> = summary.words().into_iter().map(|it| it.1).collect();
            let [user, call, target] = WIDTHS;
            let cells = [
                &*text::abridged(&job.user, user - 1),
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
