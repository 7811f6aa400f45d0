//! `saltscope top diff`.

use std::collections::BTreeMap;

use crossterm::style::Color;
use serde::Serialize;

use super::{Remark, named, print_caveats, remarks};
use crate::cli::format::Format;
use crate::cli::timeout::TimeoutArg;
use crate::cli::{Context, Exit, output};
use crate::engine::data::text::{code, counted, number, some_of};
use crate::engine::fleet::MinionIdx;
use crate::engine::top::diff::{Change, Diff};
use crate::engine::top::{Assignments, Kind};
use crate::session::top::DiffTop;

/// Pull requests limit the length of a comment.
const MAX_IN_MARKDOWN: usize = 30;
const UNREACHED: &str = "Changed, and not seen to reach any minion:";

#[derive(clap::Args)]
#[group(id = "diff")]
pub struct Args {
    /// Compare with this git revision of the roots, in place of the master's deployed roots
    #[arg(long, value_name = "REV")]
    pub against: Option<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    minions: BTreeMap<&'a str, Record<'a>>,
    unreached: &'a [String],
    notes: &'a [String],
}

#[derive(Serialize)]
struct Record<'a> {
    gains: &'a [String],
    loses: &'a [String],
    pillar_gains: &'a [String],
    pillar_loses: &'a [String],
    reordered: Vec<&'static str>,
    edited: &'a [String],
    errors: Vec<Remark<'a>>,
    mended: Vec<Remark<'a>>,
    unknown: Vec<Remark<'a>>,
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    let format = cx.format();
    format.require(
        "top diff",
        &[Format::Text, Format::Json, Format::Ids, Format::Markdown],
    )?;
    let mut session = cx.session(&TimeoutArg::default()).await?;
    let (diff, new) = session
        .run(DiffTop {
            revision: args.against,
        })
        .await?;
    print_caveats(&mut session, &new);
    let mut notes = new.tree.caveats.clone();
    if let names @ [_, ..] = new.tree.elsewhere() {
        let note = format!(
            "edits to what is kept outside the roots are not seen: {}",
            some_of(names, 5)
        );
        output::say(format!("note: {note}"));
        notes.push(note);
    }
    match format {
        Format::Json => {
            let each = diff.changes.iter().flat_map(|(change, minions)| {
                minions
                    .iter()
                    .map(|it| (&**new.fleet.id(*it), record(change)))
            });
            cx.out.json(&Document {
                minions: each.collect(),
                unreached: &diff.unreached,
                notes: &notes,
            })?;
        }
        Format::Ids => {
            let [certain, unsure] = affected(&diff);
            if !unsure.is_empty() {
                output::warn(format!(
                    "left out, since it is not known whether they change: {}",
                    named(&new.fleet, &unsure)
                ));
            }
            cx.out.lines(certain.iter().map(|it| new.fleet.id(*it)));
        }
        Format::Markdown => print_markdown(cx, &diff, &new, &notes),
        _ => print(cx, &diff, &new),
    }
    Ok(Exit::Ok)
}

fn record(change: &Change) -> Record<'_> {
    let ([gains, pillar_gains], [loses, pillar_loses]) = (&change.gains, &change.loses);
    let (errors, mended, unknown) = (
        remarks(&change.errors),
        remarks(&change.mended),
        remarks(&change.unknown),
    );
    Record {
        gains,
        loses,
        pillar_gains,
        pillar_loses,
        reordered: Kind::BOTH
            .into_iter()
            .filter(|it| change.is_reordered[*it])
            .map(Kind::noun)
            .collect(),
        edited: &change.edited,
        errors,
        mended,
        unknown,
    }
}

/// Those that change, and those that only may.
fn affected(diff: &Diff) -> [Vec<MinionIdx>; 2] {
    [true, false].map(|is_certain| {
        let groups = diff
            .changes
            .iter()
            .filter(|(change, _)| change.is_certain() == is_certain);
        let mut minions: Vec<_> = groups.flat_map(|(_, minions)| minions.clone()).collect();
        minions.sort_unstable();
        minions
    })
}

fn summary(diff: &Diff, new: &Assignments) -> String {
    let ([certain, unsure], all) = (affected(diff), counted(new.fleet.len(), "minion"));
    let failing = diff
        .changes
        .iter()
        .filter(|(change, _)| !change.errors.is_empty());
    let failing = failing.map(|(_, minions)| minions.len()).sum();
    let more = [(failing, "would newly fail"), (unsure.len(), "more may be")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let more: String = more
        .map(|(count, what)| format!("; {} {what}", number(count)))
        .collect();
    format!("{} of {all} affected{more}", number(certain.len()))
}

/// Each part of a change, the worst first, with its label.
fn rows(change: &Change) -> Vec<(&'static str, Color, String)> {
    let it = record(change);
    let text = |all: Vec<Remark>| all.iter().map(ToString::to_string).collect::<Vec<_>>();
    let parts = [
        ("fails", Color::Red, text(it.errors)),
        ("loses", Color::Red, it.loses.to_vec()),
        ("loses pillar", Color::Red, it.pillar_loses.to_vec()),
        ("gains", Color::Green, it.gains.to_vec()),
        ("gains pillar", Color::Green, it.pillar_gains.to_vec()),
        ("edited", Color::Cyan, it.edited.to_vec()),
        (
            "reordered",
            Color::Cyan,
            it.reordered
                .iter()
                .map(|it| format!("its {it} files"))
                .collect(),
        ),
        ("mended", Color::Green, text(it.mended)),
        ("unknown", Color::Yellow, text(it.unknown)),
    ];
    parts
        .into_iter()
        .flat_map(|(label, colour, texts)| texts.into_iter().map(move |it| (label, colour, it)))
        .collect()
}

fn print(cx: &Context, diff: &Diff, new: &Assignments) {
    for (change, minions) in &diff.changes {
        cx.out.line(named(&new.fleet, minions));
        for (label, colour, text) in rows(change) {
            cx.out.coloured("  ", &format!("{label:14}"), colour, &text);
        }
        cx.out.line("");
    }
    if !diff.unreached.is_empty() {
        cx.out.line(UNREACHED);
        cx.out
            .lines(diff.unreached.iter().map(|path| format!("  {path}")));
        cx.out.line("");
    }
    cx.out.line(summary(diff, new));
}

fn print_markdown(cx: &Context, diff: &Diff, new: &Assignments, notes: &[String]) {
    let (fleet, more) = (&new.fleet, |count: usize| {
        count
            .checked_sub(MAX_IN_MARKDOWN)
            .filter(|it| *it > 0)
            .map(number)
    });
    cx.out.line(format!("## Top files: {}", summary(diff, new)));
    for (change, minions) in diff.changes.iter().take(MAX_IN_MARKDOWN) {
        let ids: Vec<_> = minions
            .iter()
            .take(MAX_IN_MARKDOWN)
            .map(|it| code(fleet.id(*it)))
            .collect();
        let rest = more(minions.len()).map_or(String::new(), |it| format!(" and {it} more"));
        cx.out.lines([
            "",
            &format!("### {}", counted(minions.len(), "minion")),
            "",
            &(ids.join(", ") + &rest),
            "",
        ]);
        cx.out.lines(
            rows(change)
                .iter()
                .map(|(label, _, text)| format!("- **{label}** {}", code(text))),
        );
    }
    if let Some(count) = more(diff.changes.len()) {
        cx.out.lines([
            "",
            &format!("{count} more groups are not shown; `--out json` has them all."),
        ]);
    }
    if !diff.unreached.is_empty() {
        let paths = some_of(diff.unreached.iter().map(|it| code(it)), MAX_IN_MARKDOWN);
        cx.out.lines(["", &format!("{UNREACHED} {paths}")]);
    }
    for note in notes {
        cx.out.lines(["", &format!("Note: {}", code(note))]);
    }
}
