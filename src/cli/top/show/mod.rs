//! `saltscope top show`.

mod json;

use std::collections::BTreeMap;

use crossterm::style::Color;
use indexmap::IndexMap;

use super::{Remark, named, print_caveats};
use crate::cli::format::Format;
use crate::cli::target::TargetArgs;
use crate::cli::timeout::TimeoutArg;
use crate::cli::{Context, Exit, exit, output};
use crate::engine::MinionId;
use crate::engine::data::text::{self, counted, number};
use crate::engine::fleet::MinionIdx;
use crate::engine::target::{Verdict, nearest};
use crate::engine::top::comparison::Comparison;
use crate::engine::top::outline::{self, Row};
use crate::engine::top::{Assignment, Assignments, Kind, Selection};
use crate::session::top::{AskTop, AssignTop};

/// A longer name shifts only its own row.
const MAX_NAME_COLUMN: usize = 48;

#[derive(clap::Args)]
#[group(id = "show")]
// Here `--pillar` names a folder.
#[command(mut_arg("pillar", |it| it.long(None)))]
pub struct Args {
    /// Which minions [default: all]
    target: Option<String>,

    /// Only those that get this state SLS, with the chain that gives it; may be a glob
    #[arg(long, value_name = "NAME")]
    sls: Option<String>,

    /// The same for a pillar SLS
    #[arg(long, value_name = "NAME", conflicts_with = "sls")]
    pillar_sls: Option<String>,

    /// Compare with each minion's own state.show_top, which rewrites the master's cached pillar
    #[arg(long, conflicts_with = "fleet")]
    ask: bool,

    #[command(flatten)]
    timeout: TimeoutArg,

    #[command(flatten)]
    kind: TargetArgs,
}

/// The minions to print.
struct Shown<'a> {
    top: &'a Assignments,
    minions: Vec<(MinionIdx, &'a Assignment)>,
    selection: Option<Selection>,
    answers: BTreeMap<MinionId, Comparison>,
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    let format = cx.format();
    format.require("top show", Format::LISTS)?;
    let mut session = cx.session(&args.timeout).await?;
    let ids = args
        .kind
        .candidates(args.target.as_deref(), cx, &mut session)
        .await?;
    let top = session.run(AssignTop::Of(ids.clone())).await?;
    print_caveats(&mut session, &top);
    if top.tree.top_files(Kind::States).next().is_none() {
        output::warn(format!(
            "there is no {}; give the folder that holds it with --states",
            top.tree.missing_top()
        ));
    }
    let wanted = args
        .sls
        .map(|it| (Kind::States, it))
        .or(args.pillar_sls.map(|it| (Kind::Pillar, it)));
    let selection = wanted.map(|(kind, name)| select(&top, kind, &name));
    let minions = ids
        .iter()
        .filter_map(|id| top.fleet.find(id))
        .filter_map(|it| Some((it, top.of(it)?)));
    let mut shown = Shown {
        top: &top,
        minions: minions.collect(),
        selection,
        answers: BTreeMap::new(),
    };
    shown.minions = shown
        .minions
        .iter()
        .copied()
        .filter(|(_, it)| shown.verdict(it) != Verdict::NoMatch)
        .collect();
    if args.ask {
        let ids = shown
            .minions
            .iter()
            .map(|(it, _)| top.fleet.id(*it).clone());
        shown.answers = session
            .run(AskTop(top.clone(), ids.collect()))
            .await
            .map_err(exit::of_read)?;
    }
    let (sure, unsure): (Vec<_>, Vec<_>) = shown
        .minions
        .iter()
        .partition(|(_, it)| shown.verdict(it) == Verdict::Match);
    match format {
        Format::Json | Format::Jsonl => json::print(cx, &shown, format)?,
        Format::Ids => {
            if !unsure.is_empty() {
                let unsure: Vec<_> = unsure.iter().map(|(it, _)| *it).collect();
                output::warn(format!(
                    "left out, since it is not known whether they get it: {}",
                    named(&top.fleet, &unsure)
                ));
            }
            cx.out.lines(sure.iter().map(|(it, _)| top.fleet.id(*it)));
        }
        _ => shown.print(cx, ids.len()),
    }
    let all_agree = shown
        .answers
        .values()
        .all(|it| matches!(it, Comparison::Agrees { .. }));
    Ok(match (sure.is_empty(), all_agree) {
        (true, _) => Exit::NoMatch,
        (false, true) => Exit::Ok,
        (false, false) => Exit::Failed,
    })
}

fn select(top: &Assignments, kind: Kind, name: &str) -> Selection {
    let selection = top.select(kind, name);
    if selection.is_empty() {
        let meant = nearest(name.trim_end_matches(".sls"), top.tree.names(kind));
        let advice = meant.map_or(String::new(), |it| format!("; did you mean `{it}`?"));
        output::warn(format!(
            "the roots have no {} SLS `{name}`{advice}",
            kind.noun()
        ));
    }
    selection
}

type Line = (String, Option<(&'static str, Color)>);

impl Shown<'_> {
    fn verdict(&self, assignment: &Assignment) -> Verdict {
        self.selection
            .as_ref()
            .map_or(Verdict::Match, |it| it.verdict(assignment))
    }

    /// Minions whose lines are equal are printed together.
    fn print(&self, cx: &Context, asked: usize) {
        let mut equal = IndexMap::<_, (&Assignment, Vec<MinionIdx>)>::new();
        for &(minion, assignment) in &self.minions {
            let key = (
                std::ptr::from_ref(assignment),
                self.answers.get(self.top.fleet.id(minion)),
            );
            equal
                .entry(key)
                .or_insert((assignment, Vec::new()))
                .1
                .push(minion);
        }
        let mut groups = IndexMap::<Vec<Line>, Vec<MinionIdx>>::new();
        for ((_, answer), (assignment, minions)) in equal {
            let mut lines = self.lines(assignment);
            lines.extend(answer.map(answer_line));
            groups.entry(lines).or_default().extend(minions);
        }
        for (lines, mut minions) in groups {
            minions.sort_unstable();
            cx.out.line(named(&self.top.fleet, &minions));
            for (text, label) in lines {
                match label {
                    Some((label, colour)) => {
                        cx.out.coloured("  ", label, colour, &format!(": {text}"))
                    }
                    None => cx.out.line(text),
                }
            }
            cx.out.line("");
        }
        cx.out.line(self.summary(asked));
    }

    fn lines(&self, assignment: &Assignment) -> Vec<Line> {
        let tree = &self.top.tree;
        let mut lines: Vec<Line> = match &self.selection {
            None => outline_lines(&outline::rows(assignment, tree))
                .into_iter()
                .map(|it| (it, None))
                .collect(),
            Some(selection) => {
                let given = assignment.of(selection.kind);
                let label = |is_sure| {
                    if is_sure {
                        ("by", Color::Green)
                    } else {
                        ("perhaps by", Color::Yellow)
                    }
                };
                selection
                    .files(given)
                    .map(|it| (given.describe_chain(tree, it), Some(label(it.is_sure))))
                    .collect()
            }
        };
        lines.extend(
            assignment
                .errors
                .iter()
                .map(|it| (Remark::from(it).to_string(), Some(("error", Color::Red)))),
        );
        let gaps = assignment.unknown.iter().filter(|gap| {
            self.selection.is_none()
                || gap.is_from_cache
                || self.verdict(assignment) == Verdict::Unknown
        });
        lines.extend(gaps.map(|it| {
            (
                Remark::from(it).to_string(),
                Some(("unknown", Color::Yellow)),
            )
        }));
        lines
    }

    fn summary(&self, asked: usize) -> String {
        let count = |test: &dyn Fn(&Assignment) -> bool| {
            self.minions.iter().filter(|(_, it)| test(it)).count()
        };
        let answers =
            |test: fn(&Comparison) -> bool| self.answers.values().filter(|it| test(it)).count();
        let (start, unknown) = match self.selection {
            Some(_) => {
                let unknown = count(&|it| self.verdict(it) == Verdict::Unknown);
                (
                    format!(
                        "{} of {} get it",
                        number(self.minions.len() - unknown),
                        counted(asked, "minion")
                    ),
                    (unknown, "more may"),
                )
            }
            None => (
                counted(asked, "minion"),
                (count(&|it| !it.unknown.is_empty()), "partly unknown"),
            ),
        };
        let parts = [
            unknown,
            (count(&|it| !it.errors.is_empty()), "with errors"),
            (
                answers(|it| matches!(it, Comparison::Agrees { .. })),
                "agree",
            ),
            (
                answers(|it| matches!(it, Comparison::Differs { .. })),
                "differ",
            ),
            (
                answers(|it| matches!(it, Comparison::Refused { .. } | Comparison::NoAnswer)),
                "gave no list",
            ),
        ];
        let parts = parts.into_iter().filter(|(count, _)| *count > 0);
        parts.fold(start, |line, (count, what)| {
            format!("{line}; {} {what}", number(count))
        })
    }
}

fn outline_lines(rows: &[Row]) -> Vec<String> {
    let name = |row: &Row| "  ".repeat(row.depth + 1) + &row.name;
    let named = rows.iter().filter(|it| it.place.is_some());
    let column = named
        .map(|it| text::width(&name(it)))
        .max()
        .unwrap_or(0)
        .min(MAX_NAME_COLUMN);
    let line = |row: &Row| match (&row.place, &row.entry) {
        (Some(place), Some(entry)) => {
            format!("{}  {place}  '{entry}'", text::padded(&name(row), column))
        }
        (Some(place), None) => format!("{}  {place}", text::padded(&name(row), column)),
        (None, _) => name(row),
    };
    rows.iter().map(line).collect()
}

fn answer_line(comparison: &Comparison) -> Line {
    let list = |what: &str, names: &[String]| {
        (!names.is_empty()).then(|| format!("{what} {}", names.join(", ")))
    };
    let (parts, label) = match comparison {
        Comparison::Agrees { settled } => (
            vec![
                Some("its own state.show_top is the same".into()),
                list("it also has", settled),
            ],
            ("agrees", Color::Green),
        ),
        Comparison::Differs { extra, missing } => {
            let cause =
                "its grains, its settings or the deployed tree may differ from those used here";
            (
                vec![
                    list("it also has", extra),
                    list("it lacks", missing),
                    Some(cause.into()),
                ],
                ("differs", Color::Red),
            )
        }
        Comparison::Refused { message } => {
            (vec![Some(message.clone())], ("refused", Color::Yellow))
        }
        Comparison::NoAnswer => (
            vec![Some("it did not answer".into())],
            ("not compared", Color::Yellow),
        ),
    };
    (
        parts.into_iter().flatten().collect::<Vec<_>>().join("; "),
        Some(label),
    )
}
