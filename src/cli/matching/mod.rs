//! `saltscope match`.

mod json;
mod text;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use super::format::Format;
use super::output;
use super::target::TargetArgs;
use super::{Context, Exit, exit};
use crate::engine::fleet::{MinionIdx, MinionSet};

use crate::engine::probing::roll_call::Answer;
use crate::engine::protocol::publish::PublishError;

use crate::engine::target::{Explanation, Pillar, Preview, Verdict};
use crate::session::stored::SaveTarget;
use crate::session::target::{AskWhoMatches, PingMinions, PreviewTarget};
use crate::session::{self, Session};

#[derive(clap::Args)]
#[group(id = "matching")]
pub struct Args {
    /// Which minions; a glob on their ids unless a type is given
    target: String,

    /// Ping those that match or may, and mark the unreachable
    #[arg(long)]
    ping: bool,

    /// Ask every minion whether it matches, in place of trusting the master's cache
    #[arg(long)]
    ask: bool,

    /// Explain, term by term, why this minion matches or does not
    #[arg(long, value_name = "ID")]
    why: Option<String>,

    /// With --why, show pillar values
    #[arg(long, requires = "why")]
    show_pillar: bool,

    /// Keep the target for use as saved@NAME
    #[arg(long, value_name = "NAME", value_parser = name)]
    save: Option<String>,

    /// Print the target as a nodegroup for the master's configuration
    #[arg(long, value_name = "NAME", value_parser = name, conflicts_with_all = ["ping", "ask", "why"])]
    as_nodegroup: Option<String>,

    /// Match against a file that `fleet --export` wrote, in place of a master
    #[arg(long, value_name = "FILE", conflicts_with_all = ["ping", "ask", "save"])]
    fleet: Option<PathBuf>,

    #[command(flatten)]
    timeout: super::timeout::TimeoutArg,

    #[command(flatten)]
    kind: TargetArgs,
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_word = !text.is_empty()
        && text
            .chars()
            .all(|it| it.is_alphanumeric() || "-_.".contains(it));
    is_word
        .then(|| text.to_owned())
        .ok_or("use only letters, digits, `-`, `_` and `.`")
}

/// The preview, corrected by what minions said.
struct Findings<'a> {
    preview: &'a Arc<Preview>,
    matching: MinionSet,
    unknown: MinionSet,
    probed: MinionSet,
    unreachable: MinionSet,
    /// Those that answered the question.
    answered: MinionSet,
}

pub async fn run(cx: &mut Context, args: Args) -> anyhow::Result<Exit> {
    cx.use_export(args.fleet.as_deref())?;
    let format = cx.format();
    format.require("match", Format::LISTS)?;
    if args.as_nodegroup.is_some() {
        format.require("match --as-nodegroup", &[Format::Text])?;
    }
    let mut session = cx.session(&args.timeout).await?;
    let target = args.kind.target(&args.target, cx, &mut session).await?;
    let preview = cx
        .preview(&mut session, PreviewTarget::of(target.clone()))
        .await?;

    let mut findings = Findings::cached(&preview);
    if !preview.is_valid() {
        if format == Format::Json {
            cx.out
                .json(&findings.document(&session.state().master, None))?;
        }
        return Ok(Exit::Usage);
    }
    let pillar = if args.show_pillar {
        Pillar::Shown
    } else {
        Pillar::Masked
    };
    let mut why = args
        .why
        .as_deref()
        .map(|id| explain(&preview, id, pillar))
        .transpose()?;
    if let Some(name) = &args.save {
        let save = SaveTarget {
            name: name.clone(),
            target: Some(target),
        };
        session.run(save).await?;
        output::say(format!("saved; use it as -C saved@{name}"));
    }
    if let Some(name) = &args.as_nodegroup {
        cx.out.lines(preview.as_nodegroup(name).lines());
        return Ok(Exit::Ok);
    }
    let probed = match (args.ask, args.ping) {
        (true, _) => findings.ask(&mut session).await,
        (_, true) => findings.ping(&mut session).await,
        _ => Ok(()),
    };
    // What the cache says is still worth printing.
    let refusal = match probed {
        Ok(()) => None,
        Err(session::Error::Publish(PublishError::NotPermitted(why))) => Some(why),
        Err(error) => return Err(exit::of_read(error)),
    };
    if let Some(why) = &mut why {
        why.explanation.verdict = findings.row(why.minion).verdict;
    }

    let master = &session.state().master;
    match (format, why) {
        (Format::Json, why) => cx.out.json(&findings.document(master, why))?,
        (Format::Ids, _) => cx.out.lines(preview.ids(&findings.matching)),
        (Format::Jsonl, Some(why)) => cx.out.json_line(&why)?,
        (Format::Jsonl, None) => {
            for minion in preview.fleet().minions() {
                cx.out.json_line(&findings.row(minion))?;
            }
        }
        (_, Some(why)) => findings.print_why(&cx.out, &why),
        (_, None) => findings.print(&cx.out, master),
    }
    match refusal {
        Some(why) => Err(Exit::NotPermitted.because(format!("no minion was asked: {why}"))),
        None => Ok(findings.exit()),
    }
}

#[derive(Serialize)]
struct Why<'a> {
    id: &'a str,
    #[serde(flatten)]
    explanation: Explanation,
    #[serde(skip)]
    minion: MinionIdx,
}

fn explain<'a>(preview: &Preview, id: &'a str, pillar: Pillar) -> anyhow::Result<Why<'a>> {
    let Some(minion) = preview.fleet().find(id) else {
        let message = format!(
            "{id} has no accepted key, so no target reaches it; `saltscope keys` lists the keys"
        );
        return Err(Exit::NoMatch.because(message));
    };
    let explanation = match pillar {
        Pillar::Shown => preview.why_unmasked(minion),
        Pillar::Masked => preview.why(minion),
    };
    Ok(Why {
        id,
        explanation,
        minion,
    })
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    verdict: Verdict,
    /// `None` if it was not asked.
    unreachable: Option<bool>,
    reason: Option<String>,
}

impl<'a> Findings<'a> {
    fn cached(preview: &'a Arc<Preview>) -> Self {
        Self {
            preview,
            matching: preview.matching.clone(),
            unknown: preview.unknown.clone(),
            probed: preview.fleet().nobody(),
            unreachable: preview.fleet().nobody(),
            answered: preview.fleet().nobody(),
        }
    }

    async fn ping(&mut self, session: &mut Session) -> Result<(), session::Error> {
        let (candidates, fleet) = (self.candidates(), self.preview.fleet());
        let answers = session
            .run(PingMinions(self.preview.ids(&candidates)))
            .await?;
        (self.probed, self.unreachable) = (candidates, fleet.set_of(answers.silent));
        Ok(())
    }

    /// Asks every minion that could match. Silence leaves a verdict as it is.
    async fn ask(&mut self, session: &mut Session) -> Result<(), session::Error> {
        let (preview, fleet) = (self.preview, self.preview.fleet());
        if preview.match_call().is_none() {
            return self.ping(session).await;
        }
        let Some(roll_call) = session.run(AskWhoMatches(preview.clone())).await? else {
            return Ok(());
        };
        self.unreachable = fleet.set_of(roll_call.silent());
        for minion in fleet.minions() {
            let id = fleet.id(minion);
            if roll_call.was_asked(id) {
                self.probed.insert(minion);
            }
            match roll_call.answer(id) {
                Answer::Yes => self.matching.insert(minion),
                Answer::No => self.matching.remove(minion),
                Answer::Unreadable | Answer::Keyless | Answer::Silent => continue,
            }
            self.answered.insert(minion);
            self.unknown.remove(minion);
        }
        Ok(())
    }

    fn candidates(&self) -> MinionSet {
        &self.matching | &self.unknown
    }

    fn unreachable_candidates(&self) -> MinionSet {
        &self.unreachable & &self.candidates()
    }

    /// Those whose own answer contradicts their cached data.
    fn stale(&self) -> MinionSet {
        &(&self.matching & &self.preview.not_matching) | &(&self.preview.matching - &self.matching)
    }

    fn exit(&self) -> Exit {
        if self.matching.is_empty() {
            return Exit::NoMatch;
        }
        if (&self.matching & &self.unreachable).is_empty() {
            Exit::Ok
        } else {
            Exit::Failed
        }
    }

    fn row(&self, minion: MinionIdx) -> Row<'a> {
        let verdict = Verdict::of(minion, &self.matching, &self.unknown);
        let reason = match (verdict, self.preview.verdict(minion)) {
            (Verdict::Unknown, _) => Some(self.preview.unknown_because(minion)),
            (_, Verdict::Unknown) => Some("by its own answer".into()),
            (said, cached) => {
                (said != cached).then(|| "by its own answer; the master's cache is stale".into())
            }
        };
        Row {
            id: self.preview.fleet().id(minion),
            verdict,
            unreachable: self
                .probed
                .contains(minion)
                .then(|| self.unreachable.contains(minion)),
            reason,
        }
    }
}
