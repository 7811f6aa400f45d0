//! The rows of a top file, and the minions that each stands for.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::MinionId;
use crate::engine::call::redact;
use crate::engine::data::value::Place;
use crate::engine::fleet::MinionSet;
use crate::engine::target::{self, Facts, Scope, Target, Verdict};
use crate::engine::top::lint::Finding;
use crate::engine::top::{Assignment, Assignments, Entry, Item, Kind};

pub enum Row {
    /// With an entry: how many minions it matches, and how many more it may.
    Line {
        place: Place,
        text: String,
        counts: Option<[usize; 2]>,
    },
    Finding {
        finding: Finding,
        is_elsewhere: bool,
    },
    Heading(&'static str),
}

/// What a row stands for.
pub struct Subject {
    pub title: String,
    pub finding: Option<Finding>,
    /// How to say what the minions have in common.
    pub verb: &'static str,
    pub minions: Vec<MinionId>,
    pub unknown: Vec<MinionId>,
    pub target: Option<Target>,
    /// The environment and the name, if it is a state SLS.
    pub state: Option<(Arc<str>, Arc<str>)>,
}

/// The selection stays on its line when the text or the count there changes.
impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Line { place, .. }, Self::Line { place: other, .. }) => place == other,
            (Self::Finding { finding, .. }, Self::Finding { finding: other, .. }) => {
                finding.problem == other.problem
            }
            _ => false,
        }
    }
}

impl Row {
    pub fn text(&self) -> &str {
        match self {
            Self::Line { text, .. } => text,
            Self::Finding { finding, .. } => &finding.problem.message,
            Self::Heading(text) => text,
        }
    }
}

/// Each environment's top file, and every other file that has an entry.
pub fn top_files(top: &Assignments) -> Vec<(Kind, Arc<str>)> {
    let mut files = indexmap::IndexSet::new();
    for kind in Kind::BOTH {
        files.extend(
            top.tree
                .top_files(kind)
                .map(|it| (kind, top.tree.file(it).contents.path.clone())),
        );
        files.extend(
            top.entries
                .iter()
                .filter(|(of, _)| *of == kind)
                .map(|(_, entry)| (kind, entry.place.file.clone())),
        );
    }
    files.into_iter().collect()
}

/// The findings of files that are no top files follow the first top file of their kind.
pub fn of_file(top: &Assignments, kind: Kind, path: &Arc<str>, findings: &[Finding]) -> Vec<Row> {
    let file_at = |path: &str| {
        top.tree
            .files()
            .map(|(_, file)| file)
            .find(|it| *it.contents.path == *path)
    };
    let text = file_at(path)
        .and_then(|it| it.contents.text().ok())
        .unwrap_or_default();
    let (counts, last) = (top.entry_counts(), text.lines().count().max(1));
    let finding = |it: &Finding, is_elsewhere| Row::Finding {
        finding: it.clone(),
        is_elsewhere,
    };
    let mut rows = Vec::new();
    for (number, line) in (1..=last).zip(text.lines().chain([""])) {
        let place = Place::new(path, number);
        let here = findings.iter().filter(|it| {
            it.problem.place.file == *path && it.problem.place.line.min(last) == number
        });
        let text = redact::template(&line.replace('\t', "    "));
        rows.push(Row::Line {
            counts: counts.get(&place).copied(),
            place,
            text,
        });
        rows.extend(here.map(|it| finding(it, false)));
    }
    let tops = top_files(top);
    let pillar: BTreeSet<_> = top
        .tree
        .files()
        .filter(|(_, it)| it.kind == Kind::Pillar)
        .map(|(_, it)| &it.contents.path)
        .collect();
    let follows_this = |it: &&Finding| {
        let file = &it.problem.place.file;
        let home = tops
            .iter()
            .find(|(kind, _)| (*kind == Kind::Pillar) == pillar.contains(file))
            .or(tops.first());
        tops.iter().all(|(_, top)| top != file) && home == Some(&(kind, path.clone()))
    };
    let others: Vec<_> = findings
        .iter()
        .filter(follows_this)
        .map(|it| finding(it, true))
        .collect();
    if !others.is_empty() {
        rows.extend(
            [Row::Heading(""), Row::Heading("In other files")]
                .into_iter()
                .chain(others),
        );
    }
    rows
}

/// `None` for a name that is not one word.
pub fn sls_target(kind: Kind, name: &str) -> Option<Target> {
    let prefix = if kind == Kind::States {
        "sls"
    } else {
        "pillar_sls"
    };
    (!name.contains(char::is_whitespace)).then(|| Target::compound(format!("{prefix}@{name}")))
}

impl Subject {
    fn new(
        top: &Assignments,
        title: String,
        verb: &'static str,
        [yes, unknown]: &[MinionSet; 2],
    ) -> Self {
        let [minions, unknown] = [yes, unknown].map(|set| {
            set.iter()
                .map(|it| top.fleet.id(it).clone())
                .collect::<Vec<_>>()
        });
        let target = (!minions.is_empty()).then(|| Target::for_ids(&minions, &top.fleet));
        Self {
            title,
            finding: None,
            verb,
            minions,
            unknown,
            target,
            state: None,
        }
    }

    pub fn of_finding(top: &Assignments, finding: &Finding) -> Self {
        let mut hurt = top.fleet.nobody();
        hurt.extend(finding.minions.iter().copied());
        let title = format!("{}, line {}", finding.severity, finding.problem.place.line);
        Self {
            finding: Some(finding.clone()),
            ..Self::new(top, title, "affected", &[hurt, top.fleet.nobody()])
        }
    }

    pub fn of_line(top: &Assignments, place: &Place) -> Option<Self> {
        if let Some((kind, entry)) = top.entries.iter().find(|(_, it)| it.place == *place) {
            return Some(Self::of_entry(top, *kind, entry));
        }
        let mut items = top
            .entries
            .iter()
            .flat_map(|(kind, entry)| entry.items.iter().map(|it| (*kind, it)));
        let (kind, item) = items.find(|(_, it)| it.place == *place)?;
        // Jinja may give each minion another name on this line.
        let has_one_name = items
            .all(|(_, other)| other.place != *place || other.shown_name() == item.shown_name());
        let named = (has_one_name && !item.has_secret())
            .then(|| Self::of_name(top, kind, item))
            .flatten();
        named.or_else(|| {
            let sets = top.partition(|it| {
                matching(it, kind, |entry| {
                    entry.items.iter().any(|it| it.place == *place)
                })
            });
            Some(Self::new(
                top,
                format!("line {}", place.line),
                "given a name here",
                &sets,
            ))
        })
    }

    fn of_entry(top: &Assignments, kind: Kind, entry: &Entry) -> Self {
        let sets = top.partition(|it| matching(it, kind, |other| other.place == entry.place));
        let subject = Self::new(top, format!("'{}'", entry.shown_target), "matched", &sets);
        // The entry's own target reads better than a list, if it selects the same minions.
        let scope = Scope {
            fleet: &top.fleet,
            master: &top.master,
            facts: &Facts::default(),
        };
        let typed = entry
            .typed_target()
            .filter(|it| !entry.is_private && target::preview(it, &scope).matching == sets[0]);
        Self {
            target: typed.or(subject.target.clone()),
            ..subject
        }
    }

    fn of_name(top: &Assignments, kind: Kind, item: &Item) -> Option<Self> {
        let name = item.shown_name()?;
        let pattern = if &*item.env == "base" {
            name.to_string()
        } else {
            format!("{}:{name}", item.env)
        };
        let selection = top.select(kind, &pattern);
        let subject = Self::new(
            top,
            pattern.clone(),
            "given it, by any entry or include",
            &top.partition(|it| selection.verdict(it)),
        );
        let state = (kind == Kind::States).then(|| (item.env.clone(), name.into()));
        Some(Self {
            target: sls_target(kind, &pattern).or(subject.target.clone()),
            state,
            ..subject
        })
    }
}

fn matching(assignment: &Assignment, kind: Kind, is_meant: impl Fn(&Entry) -> bool) -> Verdict {
    let entries = assignment
        .of(kind)
        .entries
        .iter()
        .filter(|(entry, _)| is_meant(entry));
    match entries.map(|(_, is_sure)| *is_sure).max() {
        Some(true) => Verdict::Match,
        Some(false) => Verdict::Unknown,
        None => Verdict::NoMatch,
    }
}
