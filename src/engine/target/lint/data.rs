//! Mistakes in terms on grains, pillar and addresses.

use std::net::Ipv4Addr;

use super::ids::{class_mistake, foreign_syntax};
use super::{
    Edit, Finding, Linter, MAX_CANDIDATES, Subject, did_you_mean, error, nearest, warning,
};
use crate::engine::call::args;
use crate::engine::data::text::some_of;
use crate::engine::data::value::Value;
use crate::engine::fleet::packed::Node;
use crate::engine::fleet::{Rule, Side};
use crate::engine::target::address::{Address, AddressError};
use crate::engine::target::catalog::{Catalog, ValueCount, term_for};
use crate::engine::target::evaluate::followers;
use crate::engine::target::explain::quoted;
use crate::engine::target::lookup::Lookup;
use crate::engine::target::pattern::{GLOB_SYNTAX, Glob, escape_regex};
use crate::engine::target::scan::Assumptions;
use crate::engine::target::term::{Compare, Term, TermKind};
use crate::engine::target::truth::Truth;

/// The maximum number of exact keys in a suggested fix.
const MAX_KEYS: usize = 8;

pub(super) fn no_delimiter(term: &Term) -> Option<Finding> {
    let (pattern, delimiter) = (&term.pattern, &term.delimiter);
    let any = if matches!(term.kind, TermKind::Data(_, Compare::Regex)) {
        ".*"
    } else {
        "*"
    };
    let corrected = match pattern.split_once('=') {
        Some((key, value)) => format!(
            "{}{delimiter}{}",
            key.trim(),
            value.trim_start_matches('=').trim()
        ),
        None => format!("{pattern}{delimiter}{any}"),
    };
    let message = format!(
        "`{}` needs `{delimiter}` and a value; without them Salt treats it as false",
        quoted(&term.label())
    );
    error(message, Edit::Term(term.with_pattern(corrected)))
}

pub(super) fn invalid_address(term: &Term) -> Option<Finding> {
    let edit = |text: String| Edit::Term(term.with_pattern(text));
    let text = quoted(&term.pattern);
    match Address::read(&term.pattern).err()? {
        AddressError::HostBits(network) => error(
            format!(
                "`{text}` has host bits set, so Salt treats it as false; its network is {network}"
            ),
            edit(network.to_string()),
        ),
        AddressError::Malformed => error(
            format!(
                "`{text}` is neither an address nor a network such as 192.0.2.0/24, so Salt treats it as false"
            ),
            meant_address(&term.pattern).map(edit),
        ),
    }
}

/// Reads `192.0.2.*`, `192.0.2` and `192.0.002.7`.
fn meant_address(text: &str) -> Option<String> {
    let (address, length) = text.split_once('/').unzip();
    let given = address
        .unwrap_or(text)
        .trim_end_matches(['*', '.'])
        .split('.');
    let mut octets = given
        .map(|octet| octet.parse().ok())
        .collect::<Option<Vec<u8>>>()?;
    let length = length
        .map(str::to_owned)
        .or((octets.len() < 4).then(|| (8 * octets.len()).to_string()));
    octets.resize(octets.len().max(4), 0);
    let address = Ipv4Addr::from(<[u8; 4]>::try_from(octets).ok()?);
    let meant = length.map_or(address.to_string(), |length| format!("{address}/{length}"));
    Address::read(&meant).is_ok().then_some(meant)
}

impl Linter<'_, '_> {
    pub(super) fn data(&mut self, subject: Subject) -> Option<Finding> {
        let TermKind::Data(side, compare) = subject.term.kind else {
            return None;
        };
        let class = || (compare == Compare::Glob).then(|| class_mistake(subject))?;
        let found = class()
            .or_else(|| self.literal_keys(subject, side, compare))
            .or_else(|| self.yaml_word(subject));
        if found.is_some() || !subject.selects_nobody {
            return found;
        }
        if let Some(finding) = self.wrong_type(subject) {
            return Some(finding);
        }
        let (path, _) = subject.term.path_and_pattern();
        let catalog = Catalog::whole(&self.preview.fleet, side);
        // Follow the path while it leads to keys. The rest is the pattern.
        let mut at = 0;
        for depth in 0..=path.len() {
            let entries = catalog.sample(&path[..depth], MAX_CANDIDATES);
            let is_key = depth == 0 || entries.iter().all(|entry| entry.is_key);
            let step = if is_key { path.get(depth) } else { None };
            match step {
                Some(&"*") => return None,
                Some(step) if entries.iter().any(|entry| entry.text == *step) => {}
                Some(_) if entries.len() == MAX_CANDIDATES => return None,
                Some(step) => return self.no_such_key(subject, at, step, &entries),
                None => return self.no_such_value(subject, &path[..depth], at, entries),
            }
            at += path[depth].len() + subject.term.delimiter.len();
        }
        None
    }

    /// A pattern that would match a dictionary's keys, on minions too old to match keys by pattern.
    fn literal_keys(&mut self, subject: Subject, side: Side, compare: Compare) -> Option<Finding> {
        let (preview, term) = (self.preview, subject.term);
        let fleet = &preview.fleet;
        let if_newer = preview.outcomes[subject.number]
            .found
            .resolve(&|rule| match rule {
                Rule::KeyPatterns => Truth::certain(fleet.everyone()),
                _ => followers(fleet, preview.release, rule),
            });
        // Count only minions whose overall result changes: another term may select them.
        let tree = preview.program.tree.as_ref().ok()?;
        let matching_with = |replacement: &Truth| {
            let truth = |number: usize| {
                if number == subject.number {
                    replacement.clone()
                } else {
                    preview.truth(number).clone()
                }
            };
            tree.evaluate(&truth, &fleet.nobody()).yes
        };
        let passed_over = &(&if_newer.truth.yes - &subject.hits.truth.yes) & fleet.known(side);
        if passed_over.is_empty() {
            return None;
        }
        let [now, then] = [&subject.hits.truth, &if_newer.truth].map(matching_with);
        let missed = &passed_over & &(&(&now | &then) - &(&now & &then));
        let names =
            Some(some_of(missed.iter().map(|it| fleet.id(it)), 3)).filter(|it| !it.is_empty())?;
        let assumptions = Assumptions::default();
        let lookup = Lookup::new(&term.pattern, &term.delimiter, compare, &assumptions);
        let mut terms: Vec<_> = (!subject.hits.truth.yes.is_empty())
            .then(|| term.clone())
            .into_iter()
            .collect();
        let mut left = missed.clone();
        while terms.len() <= MAX_KEYS
            && let Some(minion) = { left.iter().next() }
        {
            let data = fleet.packed(minion, side).ok()?;
            let Some(&(at, key)) = lookup.matching_keys(Node::new(&data)).first() else {
                break;
            };
            let exact = term.with_pattern(format!("{}{key}", &term.pattern[..at]));
            // The key comes from a minion, and must not add glob syntax to the target.
            if key.contains(GLOB_SYNTAX) {
                break;
            }
            let exact = exact.with_kind(TermKind::Data(side, Compare::Glob));
            left = &left - &self.probe(&exact);
            terms.push(exact);
        }
        let verb = if missed.is_subset(&subject.hits.truth.maybe) {
            "may miss"
        } else {
            "misses"
        };
        let message = format!(
            "this {verb} {names}: the value is a dictionary there, and older Salt releases compare its keys literally"
        );
        warning(message, left.is_empty().then_some(Edit::AnyOf(terms)))
    }

    /// `yes`, `null` or `1.10`, which YAML converts to a value that prints differently.
    fn yaml_word(&mut self, subject: Subject) -> Option<Finding> {
        let (_, typed) = subject.term.path_and_pattern();
        let value = Some(typed).filter(|it| it.len() < 32).map(args::value)?;
        let is_plausible = match value {
            Value::Bool(_) | Value::Nil => true,
            Value::Float(_) | Value::Int(_) => subject.selects_nobody,
            _ => false,
        };
        let text = value.python_str().to_lowercase();
        if !is_plausible || text == typed.to_lowercase() {
            return None;
        }
        let start = &subject.term.pattern[..subject.term.pattern.len() - typed.len()];
        let rewritten = subject.term.with_pattern(format!("{start}{text}"));
        let is_better = !self.probe(&rewritten).is_subset(&subject.hits.truth.yes);
        let message = format!(
            "values are compared as Python strings, and `{typed}` in a YAML file becomes `{text}`"
        );
        is_better.then(|| warning(message, Edit::Term(rewritten)))?
    }

    fn no_such_key(
        &mut self,
        subject: Subject,
        at: usize,
        step: &str,
        entries: &[ValueCount],
    ) -> Option<Finding> {
        let term = subject.term;
        let keys = || entries.iter().map(|entry| entry.text.as_str());
        if let (0, TermKind::Data(side, compare)) = (at, term.kind) {
            let (other, noun) = if side == Side::Grains {
                (Side::Pillar, "pillar")
            } else {
                (Side::Grains, "the grains")
            };
            if self.preview.fleet.key(other, step).is_some() {
                let moved = term.with_kind(TermKind::Data(other, compare));
                return subject.because(
                    format!("`{}` is in {noun}", quoted(step)),
                    Edit::Term(moved),
                );
            }
        }
        let (rule, meant) = if step.contains(GLOB_SYNTAX) {
            let glob = Glob::new(step);
            let fitting = keys().filter(|key| glob.matches(key) == Ok(true));
            (
                ", and a key cannot be a pattern",
                fitting.min_by_key(|key| key.len()),
            )
        } else {
            ("", nearest(step, keys()))
        };
        let (before, after) = (&term.pattern[..at], &term.pattern[at + step.len()..]);
        let corrected = |meant| subject.rewritten(format!("{before}{meant}{after}"));
        let advice = did_you_mean(meant).map_or(String::new(), |advice| format!("; {advice}"));
        subject.because(
            format!("no minion has the key `{}`{rule}{advice}", quoted(step)),
            meant.map(corrected),
        )
    }

    fn no_such_value(
        &mut self,
        subject: Subject,
        path: &[&str],
        at: usize,
        mut entries: Vec<ValueCount>,
    ) -> Option<Finding> {
        let (term, TermKind::Data(side, compare)) = (subject.term, subject.term.kind) else {
            return None;
        };
        let (start, typed) = term.pattern.split_at(at);
        let rewritten = |pattern: &str| term.with_pattern(format!("{start}{pattern}"));
        let bare = typed.trim().trim_matches(['"', '\'']);
        if bare != typed {
            return subject.because(
                "spaces and quotes count as part of the value",
                Edit::Term(rewritten(bare)),
            );
        }
        if typed.contains('/') && side == Side::Grains && Address::read(typed).is_ok() {
            return subject.because(
                "for a network, use -S or `S@`",
                Edit::Term(Term::new(TermKind::Address, typed)),
            );
        }
        // A suggestion would reveal a pillar value.
        entries.retain(|entry| entry.is_key || side == Side::Grains);
        if let Some(numbers) = numbers_where(typed, &entries) {
            let regex = rewritten(&format!("({})$", numbers.join("|")));
            let regex = regex.with_kind(TermKind::Data(side, Compare::Regex));
            return subject.because(
                "values are compared as text, not as numbers",
                (!numbers.is_empty()).then_some(Edit::Term(regex)),
            );
        }
        if compare == Compare::Glob {
            if let Some((cause, edit)) = foreign_syntax(term, at) {
                return subject.because(cause, edit);
            }
            if typed.contains(',') {
                let values = typed
                    .split(',')
                    .map(str::trim)
                    .filter(|value| !value.is_empty());
                return subject.because(
                    "a comma is a plain character in a glob",
                    Edit::AnyOf(values.map(rewritten).collect()),
                );
            }
        }
        let values = || entries.iter().map(|entry| entry.text.as_str());
        let meant = nearest(typed.trim_end_matches(['*', '$']), values());
        let advice = did_you_mean(meant).or_else(|| {
            let common: Vec<_> = values().take(4).map(quoted).collect();
            (!common.is_empty()).then(|| format!("the values include {}", common.join(", ")))
        })?;
        subject.because(
            advice,
            meant
                .and_then(|meant| term_for(side, path, meant, compare))
                .map(Edit::Term),
        )
    }
}

/// For a comparison such as `>4`, the values that satisfy it, as regexes.
fn numbers_where(typed: &str, entries: &[ValueCount]) -> Option<Vec<String>> {
    let number = typed.trim_start_matches(['<', '>', '=']);
    let (sign, bound) = (
        &typed[..typed.len() - number.len()],
        number.parse::<f64>().ok()?,
    );
    let holds = |value: f64| {
        (sign.contains('<') && value < bound)
            || (sign.contains('>') && value > bound)
            || (sign.contains('=') && value == bound)
    };
    let numbers = entries
        .iter()
        .filter_map(|entry| Some((entry.text.parse().ok()?, &entry.text)));
    let mut numbers: Vec<(f64, _)> = numbers
        .filter(|&(value, _)| holds(value) && entries.len() < MAX_CANDIDATES)
        .collect();
    numbers.sort_by(|one, other| one.0.total_cmp(&other.0));
    (!sign.is_empty()).then(|| {
        numbers
            .into_iter()
            .map(|(_, text)| escape_regex(text))
            .collect()
    })
}
