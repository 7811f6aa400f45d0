//! `saltscope match`.

use crossterm::style::Color;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::output::{self, Format, Out};
use super::target::{self, TargetArgs};
use super::{Context, Exit};
use crate::engine::MinionId;
use crate::engine::fleet::{MinionIdx, MinionSet};
use crate::engine::master::MasterInfo;
use crate::engine::publish::{PublishError, TargetKind};
use crate::engine::target::{Explanation, Preview, Severity, Verdict};
use crate::engine::text::{self, number, some_of};
use crate::session::Session;

/// A longer id pushes its own row's words to the right, and no other's.
const MAX_ID_COLUMN: usize = 48;
const MAX_ECHOED: usize = 400;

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

    #[command(flatten)]
    patience: super::run::Patience,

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
    preview: &'a Preview,
    matching: MinionSet,
    unknown: MinionSet,
    unreachable: MinionSet,
    /// Those that answered the question.
    answered: MinionSet,
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    let format = cx.options.out;
    if !matches!(
        format,
        Format::Text | Format::Json | Format::Jsonl | Format::Ids
    ) {
        return Err(format.unsupported("match", "text, json, jsonl or ids"));
    }
    let target = args.kind.target(&args.target)?;
    let mut session = cx.session().await?;
    args.patience.apply(&mut session);
    let preview = cx.preview(&mut session, &target).await?;
    target::report(&preview);

    let mut findings = Findings::cached(&preview);
    if !preview.is_valid() {
        if format == Format::Json {
            cx.out
                .json(&findings.document(&session.world().master, None))?;
        }
        return Ok(Exit::Usage);
    }
    let why = args
        .why
        .as_deref()
        .map(|id| explain(&preview, id, args.show_pillar))
        .transpose()?;
    if let Some(name) = &args.save {
        session.save_target(name, Some(target))?;
        output::say(format!("saved; use it as -C saved@{name}"));
    }
    if let Some(name) = &args.as_nodegroup {
        preview
            .as_nodegroup(name)
            .lines()
            .for_each(|line| cx.out.line(line));
        return Ok(Exit::Ok);
    }
    if args.ask || args.ping {
        findings.probe(&mut session, args.ask).await?;
    }

    let master = &session.world().master;
    match (format, why) {
        (Format::Json, why) => cx.out.json(&findings.document(master, why))?,
        (Format::Ids, _) => preview
            .ids(&findings.matching)
            .iter()
            .for_each(|id| cx.out.line(id)),
        (Format::Jsonl, Some(why)) => cx.out.json_line(&why)?,
        (Format::Jsonl, None) => {
            for minion in preview.fleet().minions() {
                cx.out.json_line(&findings.row(minion))?;
            }
        }
        (_, Some(why)) => findings.print_why(&cx.out, &why),
        (_, None) => findings.print(&cx.out, master),
    }
    Ok(findings.exit())
}

#[derive(Serialize)]
struct Why<'a> {
    id: &'a str,
    #[serde(flatten)]
    explanation: Explanation,
    #[serde(skip)]
    minion: MinionIdx,
}

fn explain<'a>(preview: &Preview, id: &'a str, show_pillar: bool) -> anyhow::Result<Why<'a>> {
    let Some(minion) = preview.fleet().find(id) else {
        let fault =
            format!("{id} has no accepted key, so no target reaches it; `salt-key` lists the keys");
        return Err(Exit::NoMatch.because(fault));
    };
    let explanation = if show_pillar {
        preview.why_unmasked(minion)
    } else {
        preview.why(minion)
    };
    Ok(Why {
        id,
        explanation,
        minion,
    })
}

#[derive(Serialize)]
struct Document<'a> {
    matching: Vec<MinionId>,
    not_matching: Vec<MinionId>,
    unknown: Vec<MinionId>,
    unreachable: Vec<MinionId>,
    stale: Vec<MinionId>,
    missing: Vec<MinionId>,
    resources: Vec<&'a MinionId>,
    master_expects: Vec<MinionId>,
    master_may_expect: Vec<MinionId>,
    master_release: Option<String>,
    differences: Vec<DifferenceRecord>,
    expanded: String,
    diagnostics: Vec<DiagnosticRecord<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<Why<'a>>,
}

#[derive(Serialize)]
struct DifferenceRecord {
    salt_waits: bool,
    minions: Vec<MinionId>,
    reason: String,
}

#[derive(Serialize)]
struct DiagnosticRecord<'a> {
    severity: Severity,
    message: &'a str,
    /// In characters.
    span: [usize; 2],
    fix: Option<&'a str>,
    fix_type: Option<TargetKind>,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    verdict: Verdict,
    unreachable: bool,
    reason: Option<String>,
}

impl<'a> Findings<'a> {
    fn cached(preview: &'a Preview) -> Self {
        Self {
            preview,
            matching: preview.matching.clone(),
            unknown: preview.unknown.clone(),
            unreachable: preview.fleet().nobody(),
            answered: preview.fleet().nobody(),
        }
    }

    /// Puts the question to everyone, or else pings the candidates. Silence leaves a verdict be.
    async fn probe(&mut self, session: &mut Session, ask: bool) -> anyhow::Result<()> {
        let (preview, fleet) = (self.preview, self.preview.fleet());
        let question = preview.question().filter(|_| ask);
        let is_probed = |&minion: &MinionIdx| {
            preview.verdict(minion) != Verdict::NoMatch
                || (question.is_some() && preview.askable(minion))
        };
        let probed: Vec<_> = fleet.minions().filter(is_probed).collect();
        let ids = probed.iter().map(|&minion| fleet.id(minion).clone());
        session.connected().await?;
        let caller = session.caller();
        let answers = match question.clone() {
            Some(question) => session.during(caller.ask(ids, question)).await,
            None => session.during(caller.ping(ids)).await,
        };
        let answers = match answers {
            Err(PublishError::NotPermitted(why)) => {
                return Ok(output::warn(format!("no minion was asked: {why}")));
            }
            Err(PublishError::FateUnknown(why)) => return Err(Exit::Unreachable.because(why)),
            answers => answers?,
        };
        for minion in probed {
            let Some(answer) = answers.returns.get(&**fleet.id(minion)) else {
                self.unreachable.insert(minion);
                continue;
            };
            if let Some(matches) = answer
                .value
                .as_bool()
                .filter(|_| question.is_some() && preview.askable(minion))
            {
                self.answered.insert(minion);
                self.unknown.remove(minion);
                match matches {
                    true => self.matching.insert(minion),
                    false => self.matching.remove(minion),
                }
            }
        }
        self.unreachable = &self.unreachable & &self.candidates();
        Ok(())
    }

    fn candidates(&self) -> MinionSet {
        &self.matching | &self.unknown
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
            unreachable: self.unreachable.contains(minion),
            reason,
        }
    }

    fn document(&self, master: &'a MasterInfo, why: Option<Why<'a>>) -> Document<'a> {
        let preview = self.preview;
        let characters = |end: usize| preview.target().text[..end].chars().count();
        let diagnostics = preview
            .diagnostics
            .iter()
            .map(|diagnostic| DiagnosticRecord {
                severity: diagnostic.severity,
                message: &diagnostic.message,
                span: [diagnostic.span.start, diagnostic.span.end].map(characters),
                fix: diagnostic.fix.as_ref().map(|fix| fix.text.as_str()),
                fix_type: diagnostic.fix.as_ref().map(|fix| fix.kind),
            });
        let differences = preview
            .differences()
            .into_iter()
            .map(|difference| DifferenceRecord {
                salt_waits: difference.waits,
                minions: preview.ids(&difference.minions),
                reason: difference.reason,
            });
        Document {
            matching: preview.ids(&self.matching),
            not_matching: preview.ids(&!&self.candidates()),
            unknown: preview.ids(&self.unknown),
            unreachable: preview.ids(&self.unreachable),
            stale: preview.ids(&self.stale()),
            missing: preview.missing(),
            resources: master.resources.keys().collect(),
            master_expects: preview.master_expects_names(),
            master_may_expect: preview.ids(&preview.master_may_expect()),
            master_release: master.release.map(|release| release.to_string()),
            differences: differences.collect(),
            expanded: preview.in_salts_terms(),
            diagnostics: diagnostics.collect(),
            why,
        }
    }

    fn print(&self, out: &Out, master: &MasterInfo) {
        let preview = self.preview;
        let refused = &preview.matching - &self.matching;
        let shown = self
            .matching
            .iter()
            .chain(self.unknown.iter())
            .chain(refused.iter());
        let rows: Vec<_> = shown.map(|minion| self.row(minion)).collect();
        let width = |row: &Row| text::line(row.id).width();
        let column = rows.iter().map(width).max().unwrap_or(0).min(MAX_ID_COLUMN);
        for row in &rows {
            let (word, colour) = wording(row.verdict);
            let reach = if row.unreachable { ", unreachable" } else { "" };
            let colour = if row.unreachable { Color::Red } else { colour };
            let id = format!(
                "{}{}  ",
                row.id,
                " ".repeat(column.saturating_sub(width(row)))
            );
            let reason = row.reason.as_ref().map(|reason| format!("  {reason}"));
            out.coloured(
                &id,
                &format!("{word}{reach}"),
                colour,
                &reason.unwrap_or_default(),
            );
        }
        if !rows.is_empty() {
            out.line("");
        }
        let counted = |set: &MinionSet, word| match (set & &self.unreachable).len() {
            0 => format!("{} {word}", number(set.len())),
            down => format!(
                "{} {word} ({} unreachable)",
                number(set.len()),
                number(down)
            ),
        };
        let release = master
            .release
            .map_or("unknown".into(), |release| release.to_string());
        out.line(format!(
            "{}, {}, {}; the master's Salt is {release}",
            counted(&self.matching, "match"),
            counted(&self.unknown, "unknown"),
            counted(&!&self.candidates(), "no match"),
        ));
        self.print_reading(out);
        preview
            .differences()
            .iter()
            .for_each(|difference| out.line(&difference.summary));
        let askable = self
            .unknown
            .iter()
            .filter(|&it| preview.askable(it) && !self.unreachable.contains(it));
        let names = some_of(askable.map(|minion| preview.fleet().id(minion)), 3);
        if self.answered.is_empty() && !names.is_empty() {
            out.line(format!("--ask puts the question to {names}"));
        }
    }

    /// How Salt reads the target, where that is not plain from it.
    fn print_reading(&self, out: &Out) {
        let preview = self.preview;
        let is_expanded = preview
            .is_expanded()
            .then(|| ("expanded", preview.expanded.clone()));
        let readings = is_expanded
            .into_iter()
            .chain(preview.grouping().map(|text| ("grouped", text)));
        for (label, text) in readings.filter(|(_, text)| text.len() <= MAX_ECHOED) {
            out.line(format!("{label}: {text}"));
        }
    }

    fn print_why(&self, out: &Out, why: &Why) {
        let row = self.row(why.minion);
        let (word, colour) = wording(row.verdict);
        let reach = row.unreachable.then(|| "unreachable".into());
        let notes: Vec<_> = row
            .reason
            .into_iter()
            .chain(reach)
            .map(|note| format!(", {note}"))
            .collect();
        out.coloured(&format!("{}: ", why.id), word, colour, &notes.concat());
        let terms = &why.explanation.terms;
        let column = terms
            .iter()
            .map(|term| term.text.width())
            .max()
            .unwrap_or(0)
            .min(MAX_ID_COLUMN);
        for term in terms {
            let mark = match term.verdict {
                Verdict::Match => "yes",
                Verdict::NoMatch => "no ",
                Verdict::Unknown => "?  ",
            };
            let gap = " ".repeat(column.saturating_sub(term.text.width()));
            out.coloured(
                "  ",
                mark,
                wording(term.verdict).1,
                &format!("  {}{gap}  {}", term.text, term.detail),
            );
            term.hint
                .iter()
                .for_each(|hint| out.line(format!("       {hint}")));
        }
        self.print_reading(out);
        why.explanation
            .forecast
            .iter()
            .for_each(|forecast| out.line(forecast));
    }
}

fn wording(verdict: Verdict) -> (&'static str, Color) {
    match verdict {
        Verdict::Match => ("matches", Color::Green),
        Verdict::Unknown => ("unknown", Color::Yellow),
        Verdict::NoMatch => ("no match", Color::DarkGrey),
    }
}
