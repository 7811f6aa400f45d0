//! Completes the word under the cursor. The inserted text selects only that name or value.

use std::cell::RefCell;

use super::catalog::{Catalog, ValueCount, delimiter_for, is_listable, is_typable, term_for};
use super::facts::{LAST, return_as_data, statuses};
use super::pattern::{escape_glob, escape_regex};
use super::term::{COLON, Compare, PREFIXES, Term, TermKind};
use super::words::{self, Operator, Span};
use super::{Pillar, Previewer, Scope, Target, address};
use crate::engine::data::{fuzzy, text};
use crate::engine::fleet::{Fleet, Side};
use crate::engine::protocol::master::{Absence, CacheEntry};

const MAX_SHOWN: usize = 50;
/// How many candidates are ranked. If there are more, prefix matches are preferred.
const MAX_RANKED: usize = 500;
/// Counting a nodegroup means matching it, so only the best few are counted.
const MAX_COUNTED: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Completions {
    /// What each item's text replaces.
    pub span: Span,
    pub items: Vec<Completion>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    pub text: String,
    /// Escaped text for display.
    pub label: String,
    /// How many minions of the whole fleet it selects, if that is known.
    pub count: Option<usize>,
    /// Whether it completes the word. False for a prefix or a path that continues.
    pub is_final: bool,
}

/// `target` is a compound, and `cursor` a byte offset in its text.
pub fn complete(target: &Target, cursor: usize, scope: &Scope, pillar: Pillar) -> Completions {
    let mut all = words::split(&target.text).map(|(span, _)| span);
    let span = all.find(|span| span.start <= cursor && cursor <= span.end);
    let mut span = span.unwrap_or(cursor..cursor);
    let Some(typed) = target.text.get(span.start..cursor) else {
        return Completions::default();
    };
    if typed.starts_with("L@")
        && let Some(comma) = target.text[cursor..span.end].find(',')
    {
        span.end = cursor + comma;
    }
    let previous = words::split(&target.text[..span.start]).last();
    let follows_term = previous
        .is_some_and(|(_, word)| matches!(Operator::read(word), None | Some(Operator::Close)));
    let completer = Completer {
        scope,
        pillar,
        previewer: RefCell::default(),
    };
    let mut items = match (read(typed), follows_term) {
        (Some(term), _) => completer.term(&term),
        (None, true) => choices("", typed, ["and", "or", "and not"]),
        (None, false) => completer.bare(typed),
    };
    items.truncate(MAX_SHOWN);
    Completions { span, items }
}

/// Parses a word that has a prefix, even if nothing follows the `@` yet.
fn read(typed: &str) -> Option<Term> {
    let mut term = Term::typed(&format!("{typed}_"));
    term.pattern.pop();
    (term.kind != TermKind::Glob).then_some(term)
}

struct Completer<'a> {
    scope: &'a Scope<'a>,
    pillar: Pillar,
    previewer: RefCell<Previewer>,
}

impl Completer<'_> {
    fn bare(&self, typed: &str) -> Vec<Completion> {
        let prefixes = PREFIXES.iter().filter(|(prefix, kind, _)| {
            let is_offered = !matches!(
                kind,
                TermKind::Range | TermKind::Resource | TermKind::Manager
            );
            is_offered && prefix.to_lowercase().starts_with(&typed.to_lowercase())
        });
        let prefixes = prefixes.map(|(prefix, _, what)| {
            partial(format!("{prefix}@"), &format!("{prefix}@  {what}"), None)
        });
        let ids = self.ids(typed).into_iter().filter_map(|id| {
            let glob = Term::new(TermKind::Glob, escape_glob(id)).word()?;
            let word = if is_listable(id) {
                glob
            } else {
                exact_regex(id)
            };
            Some(whole(word, id, Some(1)))
        });
        let mut items: Vec<_> = prefixes.chain(ids).collect();
        if !typed.is_empty() {
            items.truncate(MAX_SHOWN / 2);
            let grain = Term::new(TermKind::Data(Side::Grains, Compare::Glob), typed);
            let others = self
                .term(&Term::new(TermKind::Nodegroup, typed))
                .into_iter()
                .chain(self.term(&grain));
            items.extend(others.map(|item| Completion {
                label: text::line(&item.text).into(),
                ..item
            }));
            items.sort_by_key(|item| {
                !item
                    .text
                    .trim_start_matches(['G', 'N', '@'])
                    .starts_with(typed)
            });
        }
        items
    }

    fn term(&self, term: &Term) -> Vec<Completion> {
        let (fleet, master, facts) = (self.scope.fleet, self.scope.master, self.scope.facts);
        let typed = term.pattern.as_str();
        match term.kind {
            TermKind::Data(side, compare) => self.data(term, side, compare),
            TermKind::Regex => self
                .ids(typed)
                .iter()
                .map(|id| whole(exact_regex(id), id, Some(1)))
                .collect(),
            TermKind::List => {
                let (before, last) = typed.split_at(typed.rfind(',').map_or(0, |at| at + 1));
                let is_new = |id: &&str| is_listable(id) && !before.split(',').any(|it| it == *id);
                let ids = self.ids(last).into_iter().filter(is_new);
                ids.map(|id| whole(format!("L@{before}{id}"), id, Some(1)))
                    .collect()
            }
            TermKind::Address => {
                let catalog = Catalog::whole(fleet, Side::Grains);
                let found = search(&catalog, &[address::grain_for(typed)], typed).into_iter();
                let addresses =
                    found.filter(|entry| entry.text.parse::<std::net::IpAddr>().is_ok());
                addresses
                    .map(|it| whole(format!("S@{}", it.text), &it.text, Some(it.count)))
                    .collect()
            }
            TermKind::Nodegroup => {
                let names = master.nodegroups.iter().flat_map(|groups| groups.keys());
                self.counted("N@", typed, names.map(String::as_str))
            }
            TermKind::Saved => {
                self.counted("saved@", typed, facts.saved.keys().map(String::as_str))
            }
            TermKind::Is => {
                let mut items = self.counted("is@", typed, super::condition::EXAMPLES);
                // The facts hold only what the typed target needs, and a half-typed term needs nothing.
                for item in &mut items {
                    item.count.take_if(|count| *count == 0);
                }
                items
            }
            TermKind::Job | TermKind::Return => self.job(term),
            TermKind::Sls(kind) if let Some(Ok(tree)) = &facts.top.tree => {
                let start = format!("{}@", term.kind.prefix().unwrap_or_default());
                let mut items = self.counted(&start, typed, tree.names(kind));
                for item in &mut items {
                    item.count.take_if(|_| facts.top.assignments.is_none());
                }
                items
            }
            _ => Vec::new(),
        }
    }

    fn ids(&self, typed: &str) -> Vec<&str> {
        let ids = self.scope.fleet.ids();
        let from_prefix = ids[ids.partition_point(|id| **id < *typed)..]
            .iter()
            .map(AsRef::as_ref);
        let mut found: Vec<&str> = from_prefix
            .take_while(|id: &&str| id.starts_with(typed))
            .take(MAX_SHOWN)
            .collect();
        if found.len() < MAX_SHOWN {
            let others = ids
                .iter()
                .filter(|id| !id.starts_with(typed) && is_subsequence(typed, id));
            let others = others.take(MAX_RANKED).map(|id| &**id);
            found.extend(fuzzy::rank(typed, others, |id| id, MAX_SHOWN));
        }
        found
    }

    fn data(&self, term: &Term, side: Side, compare: Compare) -> Vec<Completion> {
        let catalog = Catalog::whole(self.scope.fleet, side);
        let shows_values = side == Side::Grains || self.pillar == Pillar::Shown;
        let (path, entries) = search_splits(&catalog, term);
        let items = entries.into_iter().filter_map(|entry| {
            if !entry.is_key {
                let word = term_for(side, &path, &entry.text, compare)?.word()?;
                return shows_values.then(|| whole(word, &entry.text, Some(entry.count)));
            }
            let path = [&path[..], &[entry.text.as_str()]].concat();
            let delimiter = delimiter_for(&path)?;
            let word = term
                .with_pattern(path.join(delimiter) + delimiter)
                .delimited(delimiter)
                .word()?;
            Some(partial(word, &entry.text, Some(entry.count)))
        });
        items.collect()
    }

    fn job(&self, term: &Term) -> Vec<Completion> {
        let (facts, prefix) = (self.scope.facts, term.kind.prefix().unwrap_or_default());
        let Some((name, typed)) = term.pattern.split_once(COLON) else {
            let recent = facts
                .recent
                .iter()
                .map(|(jid, fun)| (jid.as_str(), format!("{jid}  {fun}")));
            let jobs = [(LAST, format!("{LAST}  your latest job"))]
                .into_iter()
                .chain(recent);
            let jobs = fuzzy::rank(&term.pattern, jobs, |(_, label)| label, MAX_SHOWN).into_iter();
            return jobs
                .map(|(name, label)| partial(format!("{prefix}@{name}:"), &label, None))
                .collect();
        };
        if term.kind == TermKind::Job {
            return self.counted(&format!("job@{name}:"), typed, statuses());
        }
        let returns = facts.job_of(term).into_iter().flat_map(|job| &job.minions);
        let returns = Fleet::new(returns.filter_map(|(id, facts)| {
            let entry = CacheEntry::Split {
                grains: Ok(return_as_data(term, facts.value.as_deref()?)),
                pillar: Err(Absence::Uncached),
                pillarenv: None,
            };
            Some((id.clone(), entry))
        }));
        let (path, entries) = search_splits(&Catalog::whole(&returns, Side::Grains), term);
        let start = format!("ret@{}:", path.join(COLON));
        // `ret@` has no regex form, so a value with a space cannot be matched exactly.
        let items = entries
            .iter()
            .filter(|entry| is_typable(&entry.text))
            .filter(|entry| !entry.is_key || delimiter_for(&[&entry.text]) == Some(COLON))
            .map(|entry| {
                let (text, count) = (&entry.text, Some(entry.count));
                if entry.is_key {
                    partial(format!("{start}{text}:"), text, count)
                } else {
                    whole(format!("{start}{}", escape_glob(text)), text, count)
                }
            });
        items.collect()
    }

    fn counted<'n>(
        &self,
        start: &str,
        typed: &str,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Vec<Completion> {
        let names = names.into_iter().filter(|name| is_typable(name));
        let mut items = choices(start, typed, names);
        for item in items.iter_mut().take(MAX_COUNTED) {
            let target = Target::compound(&item.text);
            item.count = self.previewer.borrow_mut().count(&target, self.scope);
        }
        items
    }
}

/// Tries each split into path and value, longest path first: a value may contain the delimiter.
fn search_splits<'t>(catalog: &Catalog, term: &'t Term) -> (Vec<&'t str>, Vec<ValueCount>) {
    let (mut path, mut typed) = term.path_and_pattern();
    loop {
        let entries = search(catalog, &path, typed.trim_end_matches(['*', '$']));
        let ([_, .., step], []) = (&path[..], &entries[..]) else {
            return (path, entries);
        };
        typed = &term.pattern[words::span_of(step, &term.pattern).start..];
        path.pop();
    }
}

fn search(catalog: &Catalog, path: &[&str], typed: &str) -> Vec<ValueCount> {
    let starts = |text: &str| {
        text.get(..typed.len())
            .is_some_and(|it| it.eq_ignore_ascii_case(typed))
    };
    let mut entries = catalog.under(path, |text| is_subsequence(typed, text), MAX_RANKED);
    if entries.len() == MAX_RANKED && !typed.is_empty() {
        entries.retain(|entry| !starts(&entry.text));
        entries.splice(..0, catalog.under(path, starts, MAX_RANKED));
    }
    fuzzy::rank(typed, entries, |entry| &entry.text, MAX_SHOWN)
}

/// A cheap test that the fuzzy matcher might accept `text`.
fn is_subsequence(typed: &str, text: &str) -> bool {
    let mut rest = text.bytes();
    typed
        .bytes()
        .filter(u8::is_ascii)
        .all(|wanted| rest.any(|byte| byte.eq_ignore_ascii_case(&wanted)))
}

fn exact_regex(id: &str) -> String {
    format!(r"E@{}\Z", escape_regex(id))
}

/// The `names` that fit `typed`, each as a whole word after `start`.
fn choices<'n>(
    start: &str,
    typed: &str,
    names: impl IntoIterator<Item = &'n str>,
) -> Vec<Completion> {
    let ranked = fuzzy::rank(typed, names, |name| name, MAX_SHOWN);
    let item = |name| whole(format!("{start}{name}"), name, None);
    ranked.into_iter().map(item).collect()
}

fn whole(text: impl Into<String>, label: &str, count: Option<usize>) -> Completion {
    let label = text::line(label).into();
    Completion {
        text: text.into(),
        label,
        count,
        is_final: true,
    }
}

fn partial(text: String, label: &str, count: Option<usize>) -> Completion {
    Completion {
        is_final: false,
        ..whole(text, label, count)
    }
}
