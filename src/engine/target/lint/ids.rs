//! Mistakes in globs and lists of ids.

use std::collections::HashSet;

use super::{Edit, Finding, Linter, MAX_CANDIDATES, Subject, did_you_mean, nearest, warning};
use crate::engine::data::text::some_of;
use crate::engine::fleet::{Fleet, Key, Side};
use crate::engine::target::TargetKind;
use crate::engine::target::address::Address;
use crate::engine::target::catalog::is_listable;
use crate::engine::target::catalog::{Catalog, term_for};
use crate::engine::target::list::exact_ids;
use crate::engine::target::pattern::{GLOB_SYNTAX, Glob, Regex, escape_glob};
use crate::engine::target::term::{COLON, Compare, Term, TermKind};
use crate::engine::target::words::{self, Operator};

/// How many unknown names of one list get a spelling suggestion.
const MAX_SUGGESTED: usize = 3;

impl Linter<'_, '_> {
    pub(super) fn glob(&mut self, subject: Subject) -> Option<Finding> {
        let pattern = subject.term.pattern.as_str();
        if let Some(finding) = class_mistake(subject) {
            return Some(finding);
        }
        if !subject.selects_nobody {
            return None;
        }
        if let Some(finding) = self
            .wrong_type(subject)
            .or_else(|| self.missing_prefix(subject))
        {
            return Some(finding);
        }
        if let Some((cause, edit)) = foreign_syntax(subject.term, 0) {
            return subject.because(cause, edit);
        }
        if pattern.contains(',') {
            let names = pattern.split(',').map(str::trim);
            let edit = names_or_globs(names.filter(|name| !name.is_empty()).collect());
            return subject.because("a comma is a plain character in a glob", edit);
        }
        let fleet = &self.preview.fleet;
        let with_domain = subject.term.with_pattern(format!("{pattern}.*"));
        if subject.term.is_literal() && !self.probe(&with_domain).is_empty() {
            return subject.because("a glob must cover the whole id", Edit::Term(with_domain));
        }
        let stem = pattern.trim_end_matches('*');
        if stem.contains(GLOB_SYNTAX) {
            return None;
        }
        if let Some(finding) = self.grain_value(subject) {
            return Some(finding);
        }
        let starts = neighbours(fleet, stem).map(|id| {
            if stem == pattern {
                id
            } else {
                id.get(..stem.len()).unwrap_or(id)
            }
        });
        let meant = escape_glob(nearest(stem, starts)?) + &pattern[stem.len()..];
        subject.because(did_you_mean(Some(&meant))?, subject.rewritten(&meant))
    }

    /// A name whose key is not accepted is not a typo, so no other host is suggested.
    pub(super) fn unaccepted_key(&self, subject: Subject) -> Option<Finding> {
        let term = subject.term;
        let (path, value) = term.path_and_pattern();
        let (pattern, compare) = match term.kind {
            _ if !subject.selects_nobody => return None,
            TermKind::Glob => (term.pattern.as_str(), Compare::Glob),
            TermKind::Regex => (term.pattern.as_str(), Compare::Regex),
            TermKind::Data(Side::Grains, compare)
                if matches!(
                    path[..],
                    ["id" | "host" | "fqdn" | "nodename" | "localhost"]
                ) =>
            {
                (value, compare)
            }
            _ => return None,
        };
        let glob = Glob::new(&pattern.to_lowercase());
        let regex = Regex::new(pattern);
        let fits = |name: &str| match &regex {
            Ok(regex) if compare == Compare::Regex => regex.matches(name) == Ok(true),
            _ => glob.matches(&name.to_lowercase()) == Ok(true),
        };
        let keys = &self.evaluator.facts.keys;
        subject.because(
            keys.explain_absence(|id| fits(id) || fits(host_of(id)))?,
            None,
        )
    }

    /// A compound given as another type of target.
    pub(super) fn wrong_type(&self, subject: Subject) -> Option<Finding> {
        let text = &self.preview.target.text;
        let is_compound =
            |(_, word)| Operator::read(word).is_some() || Term::typed(word).kind != TermKind::Glob;
        if self.preview.program.kind == TargetKind::Compound || !words::split(text).any(is_compound)
        {
            return None;
        }
        subject.because(
            "prefixes and operators need a compound target; use -C",
            Edit::Words(text.clone()),
        )
    }

    /// A word such as `rocky`, which is no id but a common grain's value.
    fn grain_value(&self, subject: Subject) -> Option<Finding> {
        const GRAINS: [&str; 6] = ["os", "os_family", "kernel", "roles", "role", "env"];
        let (typed, fleet) = (&subject.term.pattern, &self.preview.fleet);
        // It may be the start of an id that is still being typed.
        if neighbours(fleet, typed).any(|id| id.starts_with(typed)) {
            return None;
        }
        let catalog = Catalog::whole(fleet, Side::Grains);
        // Counting minions is slow, so first look at the distinct values alone.
        let may_have = |grain: &&str| {
            let key = fleet.key(Side::Grains, grain);
            let mut values = key.iter().flat_map(Key::columns).flat_map(|it| it.values());
            let is_typed = |text: &[u8]| Some(text.eq_ignore_ascii_case(typed.as_bytes()));
            values.any(|it| it.any_text(is_typed) != Some(false))
        };
        let (grain, value) = GRAINS.into_iter().filter(may_have).find_map(|grain| {
            let found = catalog
                .under(&[grain], |it| it.eq_ignore_ascii_case(typed), 1)
                .pop();
            Some((grain, found.filter(|it| !it.is_key)?.text))
        })?;
        let term = term_for(Side::Grains, &[grain], &value, Compare::Glob)?;
        subject.because(
            format!("it is read as an id, but is a value of the grain {grain}"),
            Edit::Term(term),
        )
    }

    fn missing_prefix(&self, subject: Subject) -> Option<Finding> {
        let pattern = subject.term.pattern.as_str();
        let data = |side| TermKind::Data(side, Compare::Glob);
        let as_term = |kind| Edit::Term(Term::new(kind, pattern));
        if let Some(rest) = pattern.strip_prefix('!').filter(|rest| !rest.is_empty()) {
            return subject.because(
                "`!` is a plain character; Salt's operator is `not`",
                (!subject.negated).then(|| Edit::Words(format!("not {rest}"))),
            );
        }
        if let Some((prefix, rest)) = pattern.split_once('@') {
            let mut spellings = [prefix.to_uppercase(), prefix.to_lowercase()].into_iter();
            return match spellings.find(|prefix| TermKind::prefixed(prefix).is_some()) {
                Some(_) if rest.is_empty() => subject.because("nothing follows the prefix", None),
                Some(right) => subject.because(
                    format!("the prefix is `{right}@`, so this is a glob"),
                    Edit::Words(format!("{right}@{rest}")),
                ),
                None if prefix.len() > 1 && !rest.contains(COLON) => None,
                None => {
                    let kind = if rest.contains(COLON) {
                        data(Side::Grains)
                    } else {
                        TermKind::Glob
                    };
                    subject.because(
                        format!("Salt has no prefix `{prefix}@`, so this is a glob"),
                        Edit::Term(Term::new(kind, rest)),
                    )
                }
            };
        }
        if self
            .evaluator
            .master
            .nodegroups
            .as_ref()
            .is_some_and(|groups| groups.contains_key(pattern))
        {
            return subject.because(
                "it is the name of a nodegroup; use -N or `N@`",
                as_term(TermKind::Nodegroup),
            );
        }
        if Address::read(pattern).is_ok() {
            return subject.because("for an address, use -S or `S@`", as_term(TermKind::Address));
        }
        let (key, value) = pattern.split_once([':', '='])?;
        let has_key = |side| self.preview.fleet.key(side, key).is_some();
        let (side, cause) = if !has_key(Side::Grains) && has_key(Side::Pillar) {
            (
                Side::Pillar,
                "it is read as an id; for pillar, use -I or `I@`",
            )
        } else {
            (
                Side::Grains,
                "it is read as an id; for a grain, use -G or `G@`",
            )
        };
        subject.because(
            cause,
            Edit::Term(Term::new(data(side), format!("{key}:{value}"))),
        )
    }

    pub(super) fn list(&mut self, subject: Subject) -> Option<Finding> {
        let (fleet, target) = (&self.preview.fleet, &self.preview.target);
        let is_exact = exact_ids(&target.text).is_some();
        let list = |names: &[&str]| {
            (!is_exact).then(|| Edit::Term(Term::new(TermKind::List, names.join(","))))
        };
        let is_split =
            subject.term.kind == TermKind::Ids && target.kind == TargetKind::List && !is_exact;
        let has_spaces = || {
            target.text.contains(',') && target.text.split(',').any(|it| it.trim().contains(' '))
        };
        if is_split && has_spaces() {
            let names: Vec<_> = target
                .text
                .split([',', ' '])
                .filter(|name| !name.is_empty())
                .collect();
            return warning(
                "in a list with commas, Salt removes spaces, which joins names together",
                list(&names),
            );
        }
        let has_empty = subject.term.names().any(str::is_empty);
        let named = || subject.term.names().filter(|name| !name.is_empty());
        if has_empty {
            return warning(
                "the list has an empty name, so Salt 3008 may send nothing",
                list(&named().collect::<Vec<_>>()),
            );
        }
        if subject.hits.truth.yes.len() == named().count() && !subject.selects_nobody
            || fleet.is_empty()
        {
            return None;
        }
        let missing: Vec<_> = named().filter(|name| fleet.find(name).is_none()).collect();
        if missing.is_empty() {
            return subject
                .selects_nobody
                .then(|| warning("the list names no minion", None))?;
        }
        let wanted: HashSet<_> = missing.iter().map(|name| name.to_lowercase()).collect();
        let is_meant = |id: &str| {
            [id, host_of(id)]
                .iter()
                .any(|it| wanted.contains(&it.to_lowercase()))
        };
        if let Some(why) = self.evaluator.facts.keys.explain_absence(is_meant) {
            return warning(
                format!("no accepted key for {}: {why}", some_of(&missing, 5)),
                None,
            );
        }
        if missing.iter().any(|name| name.contains(GLOB_SYNTAX)) && !is_exact {
            return warning(
                "a list takes exact ids, not globs",
                names_or_globs(named().collect()),
            );
        }
        let rewritten = missing.iter().take(MAX_SUGGESTED).filter_map(|&name| {
            let is_new = |id: &&str| {
                is_listable(id)
                    && fleet
                        .find(id)
                        .is_some_and(|it| !subject.hits.truth.yes.contains(it))
            };
            Some((name, nearest(name, neighbours(fleet, name).filter(is_new))?))
        });
        let rewritten: Vec<_> = rewritten.collect();
        let advice = did_you_mean(rewritten.first().map(|it| it.1))
            .unwrap_or("check the name, or accept its key".into());
        let names = named().filter_map(|name| match rewritten.iter().find(|it| it.0 == name) {
            Some(&(_, meant)) => Some(meant),
            None => fleet.find(name).map(|_| name),
        });
        let names: Vec<_> = names.collect();
        let edit = if names.is_empty() { None } else { list(&names) };
        warning(
            format!("no accepted key for {}; {advice}", some_of(&missing, 5)),
            edit,
        )
    }
}

pub(super) fn resource(term: &Term) -> Option<Finding> {
    match term.kind {
        TermKind::Manager => warning(
            "on Salt 3008 `M@` is a glob for the master and an exact id for minions, and minions ignore the target unless it has another kind of term",
            Edit::Term(Term::new(TermKind::Glob, &term.pattern)),
        ),
        _ => warning(
            "`T@` selects resources on Salt 3008, which the preview does not list; --broadcast reaches them",
            None,
        ),
    }
}

/// Mistakes inside `[...]`, which still match something.
pub(super) fn class_mistake(subject: Subject) -> Option<Finding> {
    let pattern = &subject.term.pattern;
    let (before, rest) = pattern.split_once('[')?;
    let (class, after) = rest.split_once(']')?;
    if class.len() > 1 && class.starts_with('^') {
        let message = "in a glob `^` is a plain character; use `[!...]` to exclude";
        return warning(message, subject.rewritten(pattern.replace("[^", "[!")));
    }
    let is_list = class.len() > 2 && class.contains(',') && subject.term.kind == TermKind::Glob;
    let corrected = format!("{before}[{}]{after}", class.replace(',', ""));
    is_list.then(|| {
        warning(
            "`[...]` needs no commas, and a Salt 3008 master splits the glob at them",
            subject.rewritten(corrected),
        )
    })?
}

/// Shell or regex syntax in the glob that starts at `at` in the term's pattern.
pub(super) fn foreign_syntax(term: &Term, at: usize) -> Option<(&'static str, Edit)> {
    let (start, glob) = term.pattern.split_at(at);
    let rewritten = |glob: &str| term.with_pattern(format!("{start}{glob}"));
    let braces = glob
        .split_once('{')
        .and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    if let Some((before, (choices, after))) =
        braces.filter(|(_, (choices, _))| choices.contains(','))
    {
        let edit = if choices
            .split(',')
            .all(|it| it.len() == 1 && it.chars().all(char::is_alphanumeric))
        {
            Edit::Term(rewritten(&format!(
                "{before}[{}]{after}",
                choices.replace(',', "")
            )))
        } else {
            Edit::AnyOf(
                choices
                    .split(',')
                    .map(|it| rewritten(&format!("{before}{it}{after}")))
                    .collect(),
            )
        };
        return Some(("a glob has no braces", edit));
    }
    if glob.contains(['|', '\\'])
        || glob.starts_with('^')
        || glob.ends_with('$')
        || glob.contains("]+")
    {
        let kind = match term.kind {
            TermKind::Data(side, _) => TermKind::Data(side, Compare::Regex),
            _ => TermKind::Regex,
        };
        let regex = super::regexes::anchored(&super::regexes::with_dots(glob));
        let edit = Edit::Term(rewritten(&regex).with_kind(kind));
        return Some(("this is a regex, given as a glob", edit));
    }
    glob.contains(".*").then(|| {
        (
            "in a glob `.` is a plain dot, and `*` is any text",
            Edit::Term(rewritten(&glob.replace(".*", "*"))),
        )
    })
}

fn host_of(id: &str) -> &str {
    id.split('.').next().unwrap_or(id)
}

fn names_or_globs(names: Vec<&str>) -> Edit {
    let glob = |name: &&str| Term::new(TermKind::Glob, *name);
    match &names[..] {
        [only] => Edit::Term(glob(only)),
        _ if names.iter().any(|name| name.contains(GLOB_SYNTAX)) => {
            Edit::AnyOf(names.iter().map(glob).collect())
        }
        _ => Edit::Term(Term::new(TermKind::List, names.join(","))),
    }
}

/// All the ids of a small fleet, or those that sort near `typed` in a large one.
fn neighbours<'a>(fleet: &'a Fleet, typed: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let ids = fleet.ids();
    let first = ids
        .partition_point(|id| **id < *typed)
        .saturating_sub(MAX_CANDIDATES / 2);
    let first = first.min(ids.len().saturating_sub(MAX_CANDIDATES));
    ids[first..].iter().take(MAX_CANDIDATES).map(|id| &**id)
}
