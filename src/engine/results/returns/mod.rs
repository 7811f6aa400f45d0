//! Reading and comparing returns.

pub mod diff;
pub mod fleet_states;
pub mod fold;
pub mod outline;
pub mod runner;
pub mod same;
pub mod state;

use outline::Outline;
use same::Fingerprint;
use state::{Outcome, State, StateRun};

use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Return;
use crate::engine::protocol::jid::Jid;

/// In place of the `{}` that such a state run returns.
pub const NO_STATES: &str = "its state files render to nothing, or terse hid them";

const HEADLINE_LENGTH: usize = 200;

/// Everything that needs a pass over a whole return. It is computed once, on the thread that read
/// the return, so that a large return does not block the keyboard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest {
    pub weight: usize,
    pub fingerprint: Fingerprint,
    pub is_trimmed: bool,
    /// `service.restart` and similar functions report failure as `false`, with retcode 0.
    pub is_false: bool,
    /// Whether a state run changed anything. `None` for any other return.
    pub changed: Option<bool>,
    pub would_change: bool,
}

impl Digest {
    pub fn of(value: &Value) -> Self {
        let run = StateRun::read(runner::content(value).unwrap_or(value));
        Self {
            weight: value.weight(),
            fingerprint: Fingerprint::of(value),
            is_trimmed: value.is_trimmed(),
            is_false: *value == Value::Bool(false),
            changed: run.as_ref().map(StateRun::changed),
            would_change: run.is_some_and(|run| run.with(Outcome::WouldChange).next().is_some()),
        }
    }
}

/// The job that was still running when a minion refused this state run.
pub fn blocked_by(value: &Value) -> Option<Jid> {
    let message = value.as_list()?.first()?.as_str()?;
    let (start, jid) = message.rsplit_once(" with jid ")?;
    let is_refusal = start.starts_with("The function ") && start.contains(" is running as PID ");
    is_refusal.then_some(jid.trim().parse().ok()?)
}

/// One escaped line: the summary of a state run, or the start of any other value.
pub fn headline(value: &Value) -> String {
    let value = runner::content(value).unwrap_or(value);
    let mut line = String::new();
    if let Some(run) = StateRun::read(value) {
        push(&mut line, &run.headline());
    } else if let Some(jid) = blocked_by(value) {
        line = format!("blocked by job {jid}");
    } else if let Some([first, ..]) = state::errors(value) {
        push_start(&mut line, first);
    } else {
        push_start(&mut line, value);
    }
    text::line(&line).into_owned()
}

/// As [`headline`], for a row that may be cut short: a state run starts with what failed or changed.
pub fn gist(value: &Value) -> String {
    let Some(run) = StateRun::read(runner::content(value).unwrap_or(value)) else {
        return headline(value);
    };
    let changes = [Outcome::Changed, Outcome::WouldChange]
        .into_iter()
        .filter_map(|outcome| {
            let ids = text::some_of(run.with(outcome).map(State::id), 2);
            let count = run.with(outcome).count();
            (count > 0).then(|| format!("{} {outcome}: {ids}", text::number(count)))
        });
    match Vec::from_iter(changes).join("; ") {
        _ if run.with(Outcome::Failed).next().is_some() => what_failed(value),
        changes if changes.is_empty() => headline(value),
        changes => headline(&changes.into()),
    }
}

/// For a state run, only the first root failure, so that equal failures read the same.
pub fn what_failed(value: &Value) -> String {
    let run = StateRun::read(runner::content(value).unwrap_or(value));
    match run
        .as_ref()
        .and_then(|run| run.with(Outcome::Failed).next())
    {
        Some(state) => headline(&format!("{} failed: {}", state.id(), state.reason()).into()),
        None => headline(value),
    }
}

/// As [`what_failed`]. A command that fails without a word has only its retcode.
pub fn why_failed(ret: &Return) -> String {
    match ret.value.as_str() {
        Some(text) if text.trim().is_empty() => format!("retcode {}, with no output", ret.retcode),
        _ => what_failed(&ret.value),
    }
}

/// For the plain commands. A state run omits its unchanged states.
pub fn plain_outline(value: &Value) -> Outline {
    match StateRun::read(runner::content(value).unwrap_or(value)) {
        Some(run) => run.outline_of(&Outcome::NOTABLE),
        None => Outline::of(value),
    }
}

#[cfg(test)]
fn plain(value: &Value) -> Vec<String> {
    let text = plain_outline(value).indented("");
    text.lines().map(String::from).collect()
}

/// Stops at the headline's length, so a huge value costs no more than a small one.
fn push_start(line: &mut String, value: &Value) {
    match value {
        Value::Str(text) if text.trim_start().is_empty() => push(line, "''"),
        Value::Str(text) => {
            let start = text.trim_start();
            let start = &start[..start.floor_char_boundary(HEADLINE_LENGTH + 4)];
            push(
                line,
                &start.split_whitespace().collect::<Vec<_>>().join(" "),
            );
        }
        Value::Bin(bytes) => push(line, &text::counted(bytes.len(), "byte")),
        Value::List(items) => {
            push_all(line, ["[", "]"], items, push_start);
        }
        Value::Map(entries) => push_all(line, ["{", "}"], entries, |line, (key, value)| {
            push_start(line, key);
            push(line, ": ");
            push_start(line, value);
        }),
        _ => push(line, &value.python_repr()),
    }
}

fn push_all<T>(
    line: &mut String,
    [open, close]: [&str; 2],
    items: &[T],
    each: fn(&mut String, &T),
) {
    push(line, open);
    for (at, item) in items.iter().enumerate() {
        if line.len() > HEADLINE_LENGTH {
            return;
        }
        push(line, if at == 0 { "" } else { ", " });
        each(line, item);
    }
    push(line, close);
}

fn push(line: &mut String, text: &str) {
    if line.len() > HEADLINE_LENGTH {
        return;
    }
    let end = text.ceil_char_boundary(HEADLINE_LENGTH - line.len());
    line.push_str(&text[..end]);
    if end < text.len() {
        line.push_str("...");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml::load;

    #[test]
    fn a_headline_is_short_and_escaped() {
        let value = load(r#"{a: [1, "x\ny"], b: "\e[2J", c: ~}"#).unwrap();
        assert_eq!(headline(&value), r"{a: [1, x y], b: \x1b[2J, c: None}");
        let long = headline(&Value::list(vec!["é".repeat(999); 999]));
        assert!(long.len() < 210 && long.ends_with("é..."), "{long}");
    }

    #[test]
    fn a_failed_command_is_summed_up_by_what_it_said() {
        for (stderr, expected) in [
            ("no space", "x failed: no space"),
            ("''", "x failed: exit status 3"),
        ] {
            let run = format!(
                r#"cmd_|-x_|-y_|-run: {{result: false, comment: 'Command "y" run', changes: {{retcode: 3, stderr: {stderr}}}}}"#
            );
            assert_eq!(what_failed(&load(&run).unwrap()), expected);
        }
    }

    #[test]
    fn a_command_that_fails_without_output_is_summed_up_by_its_retcode() {
        let mut data = load("{return: '', retcode: 3}").unwrap();
        let ret = Return::take("1".parse().unwrap(), "a".into(), &mut data).unwrap();
        assert_eq!(why_failed(&ret), "retcode 3, with no output");
    }

    #[test]
    fn a_refused_state_run_names_the_job_in_its_way() {
        let refusal = Value::list([
            "The function \"state.apply\" is running as PID 7 and was started at \
             2026, Jan 02 03:04:05.000000 with jid 20260102030405000000",
        ]);
        assert_eq!(headline(&refusal), "blocked by job 20260102030405000000");
        assert_eq!(
            blocked_by(&Value::list(["x with jid 20260102030405000000"])),
            None
        );
    }
}
