//! `saltscope keys`.

use std::collections::BTreeSet;

use std::time::Duration;

use serde::Serialize;
use strum::VariantArray;

use super::format::Format;
use super::timeout::TimeoutArg;
use super::{Context, Exit, confirm, exit, output};
use crate::engine::MinionId;
use crate::engine::activity::Reading;
use crate::engine::activity::overview::{Column, Concern};
use crate::engine::data::text::{self, counted, number};
use crate::engine::data::time::{Moment, parse_age};
use crate::engine::keys::{Action, Fingerprint, Key, KeyState, Outcome, Plan, Refusal, Request};
use crate::session::activity::ReadActivity;
use crate::session::keys::{AwaitMinions, ChangeKeys, PlanKeys, ReadKeys};
use crate::session::target::ListKeys;
use crate::session::{Session, now};

const MAX_ID_COLUMN: usize = 48;

#[derive(clap::Args)]
#[group(id = "keys")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// Only the keys in this state: accepted, pending, rejected or denied
    #[arg(long, value_name = "STATE", global = true, value_parser = state)]
    state: Option<KeyState>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the keys with their fingerprints, as with no command
    List,
    /// Accept pending keys
    Accept(Named),
    /// Reject pending or accepted keys
    Reject(Named),
    /// Delete every key of these ids
    Delete(Named),
    /// For a rebuilt host: delete its old key, accept its denied one, and wait for it to answer
    Replace(Named),
    /// Delete the keys of the minions that are absent, except any that answers now
    Retire(Retire),
}

#[derive(clap::Args)]
struct Named {
    /// Whole ids; none is read as a glob
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,

    /// Act only if the key has this fingerprint; for one id
    #[arg(long, value_name = "FINGERPRINT")]
    fingerprint: Option<Fingerprint>,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Retire {
    /// How long a minion must have gone unheard
    #[arg(long, value_name = "AGE", default_value = "30d", value_parser = parse_age)]
    absent: Duration,

    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,

    #[command(flatten)]
    timeout: TimeoutArg,
}

#[derive(Default, Serialize)]
struct Report {
    keys: Vec<Changed>,
    refused: Vec<Refused>,
}

#[derive(Serialize)]
struct Changed {
    /// As it was before.
    #[serde(flatten)]
    key: Key,
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    answers: Option<bool>,
}

#[derive(Serialize)]
struct Refused {
    id: MinionId,
    reason: String,
}

fn state(name: &str) -> Result<KeyState, &'static str> {
    name.parse()
        .map_err(|_| "use accepted, pending, rejected or denied")
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    let (action, named) = match args.command {
        None | Some(Command::List) => return list(cx, args.state).await,
        Some(Command::Retire(_)) if args.state.is_some() => {
            return Err(Exit::Usage
                .because("`keys retire` deletes every key of a minion; leave out --state"));
        }
        Some(Command::Retire(args)) => return retire(cx, args).await,
        Some(Command::Accept(named)) => (Action::Accept, named),
        Some(Command::Reject(named)) => (Action::Reject, named),
        Some(Command::Delete(named)) => (Action::Delete, named),
        Some(Command::Replace(named)) => (Action::Replace, named),
    };
    let request = Request {
        state: args.state,
        fingerprint: named.fingerprint,
        ..Request::new(action, named.ids.into_iter().map(Into::into))
    };
    if request.fingerprint.is_some() && request.ids.len() > 1 {
        return Err(Exit::Usage.because("a fingerprint belongs to one key; give one id"));
    }
    cx.format().require("keys", Format::DOCUMENTS)?;
    let mut session = cx.session(&named.common.timeout).await?;
    change(cx, &mut session, request, named.common.yes).await
}

async fn list(cx: &Context, only: Option<KeyState>) -> anyhow::Result<Exit> {
    cx.format().require("keys", Format::LISTS)?;
    let mut session = cx.session(&TimeoutArg::default()).await?;
    let mut keys = match session.run(ReadKeys(None)).await {
        Ok(keys) => keys,
        Err(error) => {
            let listed = session.run(ListKeys).await?;
            output::warn(format!("the fingerprints are not known: {error}"));
            let of_state = |&state| {
                listed
                    .of(state)
                    .iter()
                    .map(move |id| Key::new(id.clone(), state, None))
            };
            KeyState::VARIANTS.iter().flat_map(of_state).collect()
        }
    };
    keys.retain(|key| only.is_none_or(|it| it == key.state));
    // Those that wait come last, where the eye is.
    keys.sort_by(|one, other| (one.state, &one.id).cmp(&(other.state, &other.id)));
    match cx.format() {
        Format::Json => cx.out.json(&serde_json::json!({"keys": keys}))?,
        Format::Jsonl => keys.iter().try_for_each(|key| cx.out.json_line(key))?,
        Format::Ids => cx
            .out
            .lines(BTreeSet::from_iter(keys.iter().map(|it| &it.id))),
        _ => {
            let width = id_width(keys.iter());
            cx.out.lines(
                keys.iter()
                    .map(|key| format!("{}  {key}", text::padded(&key.id, width))),
            );
            let runs = keys.chunk_by(|one, next| one.state == next.state);
            let counts: Vec<_> = runs
                .map(|run| format!("{} {}", number(run.len()), run[0].state))
                .collect();
            cx.out.line(if keys.is_empty() {
                "no keys".into()
            } else {
                counts.join(", ")
            });
        }
    }
    Ok(Exit::Ok)
}

async fn retire(cx: &Context, args: Retire) -> anyhow::Result<Exit> {
    cx.format().require("keys", Format::DOCUMENTS)?;
    let mut session = cx.session(&args.common.timeout).await?;
    let keys = session.run(ListKeys).await?;
    session.run(ReadActivity::Once).await;
    let overview = session.state().overview(now());
    // A minion may have returned in what could not be read.
    if let Reading::Incomplete(why) = &overview.activity.reading {
        return Err(anyhow::Error::from(why.clone())
            .context("it is not known who is absent; name the minions to `keys delete`"));
    }
    let absent = keys
        .accepted
        .iter()
        .filter(|id| overview.row(id).has(Concern::Absent, args.absent));
    let request = Request::new(Action::Retire, absent.cloned());
    output::say(format!(
        "{} {}",
        counted(request.ids.len(), "minion"),
        Concern::Absent.words(args.absent)
    ));
    change(cx, &mut session, request, args.common.yes).await
}

async fn change(
    cx: &Context,
    session: &mut Session,
    request: Request,
    is_confirmed: bool,
) -> anyhow::Result<Exit> {
    let action = request.action;
    let plan = session
        .run(PlanKeys(request))
        .await
        .map_err(exit::of_read)?;
    output::warn_all(session.take_problems());
    let mut report = Report::default();
    for (id, refusal) in &plan.refused {
        output::say(format!("{id}: {}", refusal.explain(action)));
        report.refused.push(Refused {
            id: id.clone(),
            reason: refusal.explain(action),
        });
    }
    let mut refusals = plan.refused.iter().map(|(_, it)| *it);
    let mut exit = if refusals.clone().any(|it| it == Refusal::NoKey) {
        Exit::NoMatch
    } else if refusals.all(|it| it == Refusal::AlreadyDone) || action == Action::Retire {
        Exit::Ok
    } else {
        Exit::Failed
    };
    let since = plan.made_at;
    let goes_ahead = exit == Exit::Ok && !plan.keys.is_empty();
    if goes_ahead {
        review(&plan, session);
        if !is_confirmed {
            let question = format!("{action} {}?", counted(plan.keys.len(), "key"));
            confirm::ask(&question, "no key was changed", session).await?;
        }
        let outcomes = session.run(ChangeKeys(plan)).await?;
        report
            .keys
            .extend(outcomes.into_iter().map(|(key, outcome)| Changed {
                key,
                outcome,
                answers: None,
            }));
    } else {
        output::say("no key was changed");
    }
    if cx.format() == Format::Text {
        cx.out.lines(report.keys.iter().map(|it| {
            format!(
                "{}: {} key {}",
                it.key.id,
                it.key.state,
                it.outcome.explain(action)
            )
        }));
    }
    if action == Action::Replace {
        await_answers(session, &mut report, since).await;
    }
    if report
        .keys
        .iter()
        .any(|it| it.outcome != Outcome::Done || it.answers == Some(false))
    {
        exit = Exit::Failed;
    }
    if cx.format() == Format::Json {
        cx.out.json(&report)?;
    }
    Ok(exit)
}

fn review(plan: &Plan, session: &Session) {
    let (width, overview) = (id_width(plan.keys.iter()), session.state().overview(now()));
    for key in &plan.keys {
        let heard = overview.row(&key.id).cell(Column::Heard);
        let remark = if plan.action == Action::Retire {
            format!("  last heard: {heard}")
        } else {
            String::new()
        };
        output::say(format!("{}  {key}{remark}", text::padded(&key.id, width)));
        if let (Some(other), Some(KeyState::Accepted)) =
            (&key.minion_fingerprint, plan.action.result())
        {
            output::say(format!(
                "{:width$}  {:8}  {other}  (as the minion's key.finger prints it)",
                "", ""
            ));
        }
    }
    for key in &plan.others {
        output::say(format!(
            "{}  {key}  (this one {})",
            text::padded(&key.id, width),
            plan.fate_of_others()
        ));
    }
}

async fn await_answers(session: &mut Session, report: &mut Report, since: Moment) {
    let mut accepted: Vec<_> = report
        .keys
        .iter_mut()
        .filter(|it| it.outcome == Outcome::Done)
        .collect();
    if accepted.is_empty() {
        return;
    }
    output::say("waiting for an answer");
    let ids = accepted.iter().map(|it| it.key.id.clone()).collect();
    match session.run(AwaitMinions { ids, since }).await {
        Err(error) => output::warn(format!("it is not known whether it answers: {error}")),
        Ok(answering) => {
            for changed in &mut accepted {
                let answers = *changed.answers.insert(answering.contains(&changed.key.id));
                output::say(format!(
                    "{}: {}",
                    changed.key.id,
                    AwaitMinions::explain(answers)
                ));
            }
        }
    }
}

fn id_width<'k>(keys: impl Iterator<Item = &'k Key>) -> usize {
    keys.map(|it| text::width(&it.id))
        .filter(|it| *it <= MAX_ID_COLUMN)
        .max()
        .unwrap_or(0)
}
