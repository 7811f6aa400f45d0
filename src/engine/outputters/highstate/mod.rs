//! The `highstate` outputter: each minion's states in the order they ran, then its summary.

mod compress;
mod edits;
mod full;
mod state;
mod summary;
mod template;
mod terse;

use super::node::{self, Entry, Node};
use super::page::{Color, Page};
use super::python::{self, Scalar};
use super::{Options, StateMode, Unsuitable};
use crate::engine::data::value::Value;
use state::{Changes, Outcome, State};
use summary::Summary;

pub use edits::Edits;

/// The column at which the value of each field starts.
const MARGIN: usize = 14;

pub fn write(
    page: &mut Page,
    data: Node,
    options: &Options,
    edits: &mut Edits,
) -> Result<(), Unsuitable> {
    Writer { options, edits }.run(page, data, 1)
}

struct Writer<'a> {
    options: &'a Options,
    edits: &'a mut Edits,
}

/// What a minion's output amounts to.
struct Verdict {
    /// The colour of the minion's id.
    color: Color,
    has_changes: bool,
}

/// What a state prints under `Changes:`.
enum ChangesText<'a> {
    Nothing,
    Data(&'a Value),
    Invalid(&'a Value),
    /// The output of the runs that an orchestration started.
    Rendered(String),
}

impl Writer<'_> {
    /// `level` counts the orchestrations around this run, from 1.
    fn run(&mut self, page: &mut Page, data: Node, level: usize) -> Result<(), Unsuitable> {
        let mut minions = match without_envelopes(data)? {
            Node::Map(minions) => minions,
            Node::Scalar(value @ (Value::Str(_) | Value::Nil)) => {
                page.value(value);
                return Ok(());
            }
            _ => return Err(Unsuitable),
        };
        if minions.iter().any(|(id, _)| id.as_str().is_none()) {
            return Err(Unsuitable);
        }
        self.drop_orchestration_retcode(&mut minions);
        let compressed;
        if self.options.state_compress_ids {
            compressed = compress::by_id(&minions);
            for (minion, states) in minions.iter_mut().zip(&compressed) {
                minion.1 = states;
            }
        }
        for (at, minion) in minions.into_iter().enumerate() {
            page.push(if at == 0 { "" } else { "\n" });
            self.minion(page, minion, level)?;
        }
        Ok(())
    }

    fn drop_orchestration_retcode(&mut self, minions: &mut Vec<Entry>) {
        let ids = || minions.iter().filter_map(|(id, _)| id.as_str());
        if ids().filter(|id| id.ends_with("_master")).count() == 1
            && let Some(at) = ids().position(|id| id == "retcode")
        {
            self.edits.note_removed(minions.remove(at).1);
        }
    }

    /// Each line after the id begins with its newline, so the text does not end with one.
    fn minion(
        &mut self,
        page: &mut Page,
        (id, returned): Entry,
        level: usize,
    ) -> Result<Verdict, Unsuitable> {
        let id = decoded(id);
        let id = python::to_str(&id);
        let start = page.position();
        let verdict = match returned {
            Value::Map(entries) => self.states(page, &id, entries, level)?,
            Value::List(errors) => write_errors(page, errors, self.options),
            Value::Str(_) | Value::Int(_) | Value::Bool(_) => write_message(page, returned),
            _ => Verdict {
                color: Color::Green,
                has_changes: false,
            },
        };
        let mut heading = String::new();
        let line = &mut Page::new(&mut heading, self.options.color);
        line.color(verdict.color).stripped(&id, self.options);
        line.push(":").reset();
        page.buffer().insert_str(start, &heading);
        Ok(verdict)
    }

    fn states(
        &mut self,
        page: &mut Page,
        minion: &str,
        entries: &[(Value, Value)],
        level: usize,
    ) -> Result<Verdict, Unsuitable> {
        let mut states = Vec::with_capacity(entries.len());
        for (key, value) in entries.iter().rev() {
            let state = State::read(key, value);
            if state.lacks_run_number() {
                write_unordered(page, value);
            }
            if state.result.is_some() {
                states.push(state);
            }
        }
        states.reverse();
        let mut states: Vec<_> = states.iter().collect();
        node::sort_by_value(&mut states, |state| {
            state.run_number.unwrap_or(&Value::Int(0))
        })?;

        let mut summary = Summary::default();
        let mut color = Color::Green;
        for state in states {
            let count = compress::merged_count(state, self.options)?;
            summary.add(state, count)?;
            let (changes, is_changed) = self.changes(state, level)?;
            if is_changed {
                summary.add_changed(compress::changed_count(state, count)?);
            }
            let hides_clean = self.options.state_output_diff || !self.options.state_verbose;
            if hides_clean && state.is_truthy() && !is_changed {
                continue;
            }
            color = state.outcome().color().unwrap_or(color);
            self.state(page, state, &changes, is_changed, &mut summary)?;
        }
        summary.write(page, minion, self.options);
        let has_changes = summary.has_changes();
        Ok(Verdict { color, has_changes })
    }

    fn state(
        &mut self,
        page: &mut Page,
        state: &State,
        changes: &ChangesText,
        is_changed: bool,
        summary: &mut Summary,
    ) -> Result<(), Unsuitable> {
        let usual = if is_changed {
            Color::Cyan
        } else {
            Color::Green
        };
        let color = state.outcome().color().unwrap_or(usual);
        let label = state.label(self.options.state_output)?;
        let is_listed = |results: &[String]| {
            let result = state.result.map(python::to_str);
            results
                .iter()
                .any(|listed| Some(&**listed) == result.as_deref())
        };
        let is_terse = match self.options.state_output.mode {
            StateMode::Full => false,
            StateMode::Terse => true,
            StateMode::Mixed => state.outcome() != Outcome::Failed,
            StateMode::Changes => state.is_truthy() && !is_changed,
            StateMode::Filter if is_listed(&self.options.state_output_terse) => true,
            StateMode::Filter if is_listed(&self.options.state_output_exclude) => return Ok(()),
            StateMode::Filter => false,
        };
        if is_terse {
            return terse::write(page, state, &label, color, self.options);
        }
        full::write(page, state, &label, changes, color, self.options)?;
        self.edits.note_printed(state.whole);
        if let Some(warnings) = state.warnings()? {
            summary.add_warning();
            full::write_warnings(page, &warnings);
        }
        Ok(())
    }

    /// Also returns whether the state counts as changed, which can depend on the nested runs.
    fn changes<'a>(
        &mut self,
        state: &State<'a>,
        level: usize,
    ) -> Result<(ChangesText<'a>, bool), Unsuitable> {
        let (mut inner, mut text) = (String::new(), String::new());
        let page = &mut Page::new(&mut text, self.options.color);
        let has_color = self.options.color;
        let is_changed = match state.changes()? {
            Changes::Nothing => return Ok((ChangesText::Nothing, false)),
            Changes::Data(data) => return Ok((ChangesText::Data(data), true)),
            Changes::Invalid(data) => return Ok((ChangesText::Invalid(data), true)),
            Changes::Run(run) => {
                self.run(&mut Page::new(&mut inner, has_color), run.into(), level + 1)?;
                page.spaces(MARGIN * level);
                for line in inner.split('\n') {
                    page.push("\n").spaces(MARGIN * level).push(line);
                }
                true
            }
            Changes::Minions(minions) => {
                let mut is_changed = false;
                for (id, returned) in minions {
                    inner.clear();
                    let inner_page = &mut Page::new(&mut inner, has_color);
                    is_changed |= self.minion(inner_page, (id, returned), 1)?.has_changes;
                    for line in python::lines(&inner) {
                        page.push("\n").spaces(MARGIN).push(line);
                    }
                }
                is_changed
            }
        };
        Ok((ChangesText::Rendered(text), is_changed))
    }
}

/// Takes the minions' returns out of what a runner or a job lookup wraps around them.
fn without_envelopes(mut data: Node) -> Result<Node, Unsuitable> {
    for key in ["return", "data"] {
        if let Some(inner) = data.get(key) {
            data = inner.into();
        }
    }
    if let Node::Map(entries) = &data
        && let [(_, job)] = entries[..]
        && job.get("jid").is_some()
        && job.get("fun").is_some()
        && let Some(returned) = job.get("return")
    {
        returned.as_map().ok_or(Unsuitable)?;
        return Ok(returned.get("data").map_or(data, Node::from));
    }
    Ok(data)
}

/// A function's return in an orchestration, or the line for a silent minion.
fn write_message(page: &mut Page, message: &Value) -> Verdict {
    for line in python::lines(&python::to_str(message)) {
        page.push("\n").color(Color::Green);
        page.spaces(4).text(line).reset();
    }
    Verdict {
        color: Color::Cyan,
        has_changes: true,
    }
}

fn write_errors(page: &mut Page, errors: &[Value], options: &Options) -> Verdict {
    let color = Color::LightRed;
    page.push("\n    ").color(color);
    page.push("Data failed to compile:").reset();
    for error in errors {
        page.push("\n").color(color).push("----------\n    ");
        if options.strip_colors {
            page.stripped(&python::to_str(&decoded(error)), options);
        } else {
            page.value(error);
        }
        page.reset();
    }
    Verdict {
        color,
        has_changes: false,
    }
}

fn write_unordered(page: &mut Page, state: &Value) {
    page.push("\nThe State execution failed to record the order in which all states were ");
    page.push("executed. The state return missing data is:\n");
    python::pprint::write(page.buffer(), state.into(), 1);
}

/// `value` with its dates and its UTF-8 bytes as text.
fn decoded(value: &Value) -> Value {
    match (value, Scalar::of(value)) {
        (Value::List(items), _) => Value::List(items.iter().map(decoded).collect()),
        (Value::Map(entries), _) => Value::Map(
            entries
                .iter()
                .map(|(k, v)| (decoded(k), decoded(v)))
                .collect(),
        ),
        (_, Some(Scalar::Time(_))) => value.python_str().replace(' ', "T").into(),
        (_, Some(Scalar::Bytes(bytes))) => {
            str::from_utf8(bytes).map_or_else(|_| value.clone(), Value::from)
        }
        _ => value.clone(),
    }
}
