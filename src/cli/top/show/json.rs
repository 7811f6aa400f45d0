//! What `top show --out json` prints. Scripts rely on its fields.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use serde::Serialize;

use super::Shown;
use crate::cli::Context;
use crate::cli::format::Format;
use crate::cli::output::Stream;
use crate::cli::top::{Remark, remarks};
use crate::engine::data::text::inert_json;
use crate::engine::target::Verdict;
use crate::engine::top::{Assignment, Given, Kind, Reached, Tree};

/// How much output is gathered before it goes to the writer.
const CHUNK: usize = 1 << 20;

#[derive(Serialize)]
struct Record<'a> {
    states: IndexMap<&'a str, Vec<&'a str>>,
    pillar: IndexMap<&'a str, Vec<&'a str>>,
    state_files: BTreeSet<&'a str>,
    pillar_files: BTreeSet<&'a str>,
    errors: Vec<Remark<'a>>,
    unknown: Vec<Remark<'a>>,
    /// The files that it gets only if something unknown turns out so.
    maybe_state_files: BTreeSet<&'a str>,
    maybe_pillar_files: BTreeSet<&'a str>,
    state_entries: Vec<EntryRecord<'a>>,
    pillar_entries: Vec<EntryRecord<'a>>,
    #[serde(flatten)]
    selected: Option<Selected<'a>>,
}

#[derive(Serialize)]
struct EntryRecord<'a> {
    file: &'a str,
    line: usize,
    env: &'a str,
    target: &'a str,
    names: Vec<&'a str>,
    certain: bool,
}

/// With `--sls`.
#[derive(Serialize)]
struct Selected<'a> {
    verdict: Verdict,
    /// For each file that it selects, the steps from the top file to it.
    chains: Vec<Vec<Step<'a>>>,
}

#[derive(Serialize)]
struct Step<'a> {
    sls: &'a str,
    /// Where it is named.
    file: std::sync::Arc<str>,
    line: usize,
}

/// How each file is written.
struct Labels {
    path: Vec<String>,
    name: Vec<String>,
}

/// Minions with equal results share their text, and each has one line: a fleet's document is large.
pub(super) fn print(cx: &Context, shown: &Shown, format: Format) -> anyhow::Result<()> {
    let tree = &shown.top.tree;
    let labels = Labels {
        path: tree
            .files()
            .map(|(_, it)| format!("{}:{}", it.env, it.relative))
            .collect(),
        name: tree
            .files()
            .map(|(_, it)| format!("{}:{}", it.env, it.name().unwrap_or_default()))
            .collect(),
    };
    let is_shared: HashMap<_, _> = shown
        .top
        .groups
        .iter()
        .map(|(it, minions)| (std::sync::Arc::as_ptr(it), minions.len() > 1))
        .collect();
    let mut texts = HashMap::new();
    let mut out = String::from(if format == Format::Json {
        "{\"minions\": {"
    } else {
        ""
    });
    for (at, &(minion, assignment)) in shown.minions.iter().enumerate() {
        let (id, key) = (shown.top.fleet.id(minion), std::ptr::from_ref(assignment));
        let text = match texts.remove(&key) {
            Some(text) => text,
            None => json(&record(shown, assignment, &labels))?,
        };
        out += &match format {
            Format::Json => format!("{}\n  {}: {{", if at == 0 { "" } else { "," }, json(id)?),
            _ => format!("{{\"id\":{},", json(id)?),
        };
        if let Some(answer) = shown.answers.get(id) {
            out += &format!("\"asked\":{},", json(answer)?);
        }
        out.extend([&text[1..], if format == Format::Json { "" } else { "\n" }]);
        texts.extend((is_shared.get(&key) == Some(&true)).then_some((key, text)));
        if out.len() > CHUNK {
            cx.out.escaped(Stream::Results, std::mem::take(&mut out));
        }
    }
    if format == Format::Json {
        out += &format!("\n}}, \"notes\": {}}}\n", json(&tree.caveats)?);
    }
    cx.out.escaped(Stream::Results, out);
    Ok(())
}

fn json(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(value).map(inert_json)
}

fn record<'a>(shown: &'a Shown, assignment: &'a Assignment, labels: &'a Labels) -> Record<'a> {
    let files = |kind, are_sure| {
        let files = assignment
            .of(kind)
            .files
            .iter()
            .filter(|it| it.is_sure == are_sure);
        let tops = if are_sure {
            &assignment.of(kind).included_tops[..]
        } else {
            &[]
        };
        files
            .map(|it| &it.file)
            .chain(tops)
            .map(|it| labels.path[it.index()].as_str())
            .collect()
    };
    let selected = shown.selection.as_ref().map(|selection| {
        let given = assignment.of(selection.kind);
        let chains = selection
            .files(given)
            .map(|it| chain(given, it, &shown.top.tree, labels));
        Selected {
            verdict: selection.verdict(assignment),
            chains: chains.collect(),
        }
    });
    Record {
        states: names(assignment, Kind::States),
        pillar: names(assignment, Kind::Pillar),
        state_files: files(Kind::States, true),
        pillar_files: files(Kind::Pillar, true),
        errors: remarks(&assignment.errors),
        unknown: remarks(&assignment.unknown),
        maybe_state_files: files(Kind::States, false),
        maybe_pillar_files: files(Kind::Pillar, false),
        state_entries: entries(assignment.of(Kind::States)),
        pillar_entries: entries(assignment.of(Kind::Pillar)),
        selected,
    }
}

fn names(assignment: &Assignment, kind: Kind) -> IndexMap<&str, Vec<&str>> {
    let mut names = IndexMap::new();
    for (env, listed) in assignment.of(kind).names(kind) {
        let sure: Vec<_> = listed
            .iter()
            .filter(|(.., is_sure)| *is_sure)
            .filter_map(|(_, item, _)| item.shown_name())
            .collect();
        if !sure.is_empty() || listed.is_empty() {
            names.insert(env, sure);
        }
    }
    names
}

fn entries(given: &Given) -> Vec<EntryRecord<'_>> {
    let records = given.entries.iter().map(|(entry, certain)| EntryRecord {
        file: &entry.place.file,
        line: entry.place.line,
        env: &entry.env,
        target: &entry.shown_target,
        names: entry
            .items
            .iter()
            .filter_map(|it| it.shown_name())
            .collect(),
        certain: *certain,
    });
    records.collect()
}

fn chain<'a>(given: &Given, reached: &Reached, tree: &Tree, labels: &'a Labels) -> Vec<Step<'a>> {
    let (_, steps) = given.chain(tree, reached);
    steps
        .into_iter()
        .map(|(file, place)| Step {
            sls: &labels.name[file.index()],
            file: place.file,
            line: place.line,
        })
        .collect()
}
