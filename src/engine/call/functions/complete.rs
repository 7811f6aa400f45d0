//! Completing the word under the cursor of a job line.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Catalog, Function, STATE_RUNS, is_plain};
use crate::engine::data::{fuzzy, text};

const LIMIT: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Completion {
    /// The bytes of the line that a candidate replaces.
    pub span: Range<usize>,
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub text: String,
    /// One escaped line.
    pub detail: String,
}

impl Catalog {
    /// The candidates at `cursor`, a byte offset: functions, state files or keywords.
    /// `in_roots` are the state files that are known without asking a minion.
    pub fn complete(&self, line: &str, cursor: usize, in_roots: &[&str]) -> Completion {
        let (before, after) = line.split_at(line.floor_char_boundary(cursor));
        let is_word = |char: char| !char.is_whitespace() && char != ',';
        let earlier = before.trim_end_matches(is_word);
        let typed = &before[earlier.len()..];
        let end = line.len() - after.trim_start_matches(is_word).len();

        let inside_quotes = shlex::split(earlier).is_none();
        let all = match self.describe(line) {
            _ if earlier.trim().is_empty() => self.functions().map(as_function).collect(),
            Some(function) if !inside_quotes => self.arguments(function, earlier, in_roots),
            _ => Vec::new(),
        };
        Completion {
            span: earlier.len()..end,
            candidates: fuzzy::rank(typed, all, |candidate| &candidate.text, LIMIT),
        }
    }

    fn arguments(&self, function: &Function, earlier: &str, in_roots: &[&str]) -> Vec<Candidate> {
        let given: Vec<_> = earlier.split_whitespace().skip(1).collect();
        let in_list = earlier.ends_with(',');
        let positional = given.iter().filter(|word| !word.contains('=')).count();
        let takes_states = (STATE_RUNS.contains(&function.name.as_str())
            && function.name != "state.highstate")
            || function.name == "state.show_sls";

        let mut all = Vec::new();
        if takes_states && positional == usize::from(in_list) {
            let in_roots = in_roots.iter().copied().filter(|name| is_plain(name));
            let names: BTreeSet<_> = self
                .states
                .iter()
                .map(String::as_str)
                .chain(in_roots)
                .collect();
            all.extend(names.into_iter().map(|name| candidate(name, "state file")));
        }
        if in_list {
            return all;
        }
        for arg in function.args.iter().skip(positional) {
            let (name, detail) = match arg.split_once('=') {
                Some((name, "")) => (name, "optional".to_owned()),
                Some((name, default)) => (name, format!("default {default}")),
                None => (arg.as_str(), "required".to_owned()),
            };
            let keyword = format!("{name}=");
            if !given.iter().any(|word| word.starts_with(&keyword)) {
                all.push(candidate(&keyword, &detail));
            }
        }
        all
    }
}

fn as_function(function: &Function) -> Candidate {
    candidate(&function.name, function.summary())
}

fn candidate(text: &str, detail: &str) -> Candidate {
    Candidate {
        text: text.to_owned(),
        detail: text::line(detail).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::fetched;
    use super::*;

    /// Each line that completion offers for `typed`, in which `|` is the cursor.
    fn lines(catalog: &Catalog, typed: &str) -> Vec<String> {
        let line = typed.replace('|', "");
        let Completion { span, candidates } =
            catalog.complete(&line, typed.find('|').unwrap(), &[]);
        let (before, after) = (&line[..span.start], &line[span.end..]);
        let completed = |choice: &Candidate| format!("{before}{}{after}", choice.text);
        candidates.iter().map(completed).collect()
    }

    #[test]
    fn functions_complete_fuzzily_and_keep_their_arguments() {
        let catalog = Catalog::default();
        assert_eq!(lines(&catalog, "svcrest|")[0], "service.restart");
        assert_eq!(lines(&catalog, "pkg.v|xx é")[0], "pkg.version é");
    }

    #[test]
    fn states_come_first_and_keywords_come_once() {
        let catalog = fetched();
        let check = |typed, expected: &[&str]| assert_eq!(lines(&catalog, typed), expected);
        check(
            "state.sls ngi|",
            &["state.sls nginx", "state.sls nginx.tls"],
        );
        check("state.sls nginx,ntp|", &["state.sls nginx,ntp"]);
        check("state.sls nginx |", &["state.sls nginx test="]);
        check("state.sls nginx test=True |", &[]);
        check("state.sls 'a |", &[]);
        check("no.such |", &[]);
    }
}
