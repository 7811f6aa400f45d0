//! The return of `state.apply` and similar functions, parsed as one run.

use super::outline::{Outline, Tone};
use crate::engine::data::text::{counted, number, some_of};
use crate::engine::data::value::Value;

const TAG_SEPARATOR: &str = "_|-";
const REQUISITE_FAILED: &str = "One or more requisite failed: ";
const SLOWEST: usize = 5;

/// How Salt's messages start when it could not turn SLS files into states.
const COMPILE_ERRORS: &[&str] = &[
    "Rendering SLS ",
    "No matching sls found",
    "Pillar failed to render",
    "Specified SLS ",
    "Detected conflicting IDs",
    "Cannot extend ID ",
    "Unknown include",
    "SLS ",
    "State '",
    "ID ",
    "Recursive requisite",
    "Referenced state does not exist",
    "Too many functions declared",
];

/// The variants are in display order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Failed,
    /// Not run, because a state that it requires failed.
    #[strum(to_string = "failed through a requisite")]
    RequisiteFailed,
    /// Under `test=True`.
    #[strum(to_string = "would change")]
    WouldChange,
    Changed,
    Unchanged,
}

impl Outcome {
    pub const NOTABLE: [Self; 4] = [
        Self::Failed,
        Self::RequisiteFailed,
        Self::WouldChange,
        Self::Changed,
    ];

    pub fn tone(self) -> Tone {
        match self {
            Self::Failed => Tone::Failed,
            Self::RequisiteFailed => Tone::Muted,
            Self::WouldChange | Self::Changed => Tone::Changed,
            Self::Unchanged => Tone::Good,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct State<'a> {
    /// `module_|-id_|-name_|-function`, which is the same on every minion.
    pub tag: &'a str,
    pub outcome: Outcome,
    pub fields: &'a Value,
}

#[derive(Debug)]
pub struct StateRun<'a> {
    /// In the order in which they ran.
    pub states: Vec<State<'a>>,
}

/// The messages of a state run that never started, because its files did not render or compile.
pub fn errors(value: &Value) -> Option<&[Value]> {
    let messages = value.as_list()?;
    let first = messages.first()?.as_str()?;
    let is_known = COMPILE_ERRORS.iter().any(|start| first.starts_with(start));
    let names_sls = ["SLS", "sls", "Pillar", "requisite"].map(|word| first.contains(word));
    (is_known && names_sls.contains(&true)).then_some(messages)
}

impl<'a> State<'a> {
    pub fn is_tag(key: &str) -> bool {
        key.contains(TAG_SEPARATOR)
    }

    pub fn read((tag, fields): &'a (Value, Value)) -> Option<Self> {
        let tag = tag.as_str().filter(|tag| Self::is_tag(tag))?;
        let comment = fields.text("comment").unwrap_or_default();
        let outcome = match fields.get("result")? {
            Value::Nil => Outcome::WouldChange,
            result if result.is_truthy() && has_changes(fields) => Outcome::Changed,
            result if result.is_truthy() => Outcome::Unchanged,
            _ if comment.starts_with(REQUISITE_FAILED) => Outcome::RequisiteFailed,
            _ => Outcome::Failed,
        };
        Some(Self {
            tag,
            outcome,
            fields,
        })
    }

    pub fn id(&self) -> &'a str {
        let from_tag = || self.tag.split(TAG_SEPARATOR).nth(1);
        self.fields
            .text("__id__")
            .or_else(from_tag)
            .unwrap_or(self.tag)
    }

    /// `service.running`.
    pub fn function(&self) -> String {
        let module = self.tag.split(TAG_SEPARATOR).next().unwrap_or_default();
        format!(
            "{module}.{}",
            self.tag.rsplit(TAG_SEPARATOR).next().unwrap_or_default()
        )
    }

    /// `nginx-service (service.running nginx)`.
    pub fn title(&self) -> String {
        let (id, function) = (self.id(), self.function());
        match self
            .tag
            .split(TAG_SEPARATOR)
            .nth(2)
            .filter(|name| *name != id)
        {
            Some(name) => format!("{id} ({function} {name})"),
            None => format!("{id} ({function})"),
        }
    }

    pub fn comment(&self) -> String {
        match self.fields.get("comment") {
            Some(Value::List(lines)) => {
                let lines: Vec<_> = lines.iter().map(Value::python_str).collect();
                lines.join("\n")
            }
            Some(Value::Nil) | None => String::new(),
            Some(comment) => comment.python_str().into_owned(),
        }
    }

    /// Why it failed. A command's comment says only that it ran.
    pub fn reason(&self) -> String {
        let (comment, changes) = (self.comment(), self.fields.get("changes"));
        let is_bare = comment.starts_with("Command \"") && comment.trim_end().ends_with("\" run");
        let said =
            |stream| Some(changes?.text(stream)?.trim().to_owned()).filter(|it| !it.is_empty());
        let code = || {
            Some(format!(
                "exit status {}",
                changes?.get("retcode")?.as_i64()?
            ))
        };
        let own =
            (is_bare && self.outcome == Outcome::Failed).then(|| said("stderr").or_else(code));
        own.flatten().unwrap_or(comment)
    }

    pub fn millis(&self) -> Option<f64> {
        let duration = self.fields.get("duration")?;
        let from_text = || duration.as_str()?.trim_end_matches(" ms").parse().ok();
        duration.as_f64().or_else(from_text)
    }

    pub fn describe(&self, outline: &mut Outline) {
        outline.paragraph(&self.comment(), Tone::Plain);
        if let Some(changes) = self.fields.get("changes").filter(|value| value.is_truthy()) {
            outline.contents(changes);
        }
        if let Some(warnings) = self.fields.get("warnings") {
            outline.field("warnings", warnings);
        }
        if let (Outcome::Failed, Some(sls)) = (self.outcome, self.fields.text("__sls__")) {
            outline.push("", &format!("in {sls}"), Tone::Muted);
        }
    }
}

impl<'a> StateRun<'a> {
    pub fn read(value: &'a Value) -> Option<Self> {
        let entries = value.as_map().filter(|entries| !entries.is_empty())?;
        let mut states: Vec<_> = entries.iter().map(State::read).collect::<Option<_>>()?;
        states.sort_by_cached_key(|state| state.fields.get("__run_num__").and_then(Value::as_i64));
        Some(Self { states })
    }

    /// A state that failed halfway may have changed something too.
    pub fn changed(&self) -> bool {
        let mut states = self.states.iter();
        states.any(|state| state.outcome != Outcome::WouldChange && has_changes(state.fields))
    }

    pub fn with(&self, outcome: Outcome) -> impl Iterator<Item = &State<'a>> {
        self.states
            .iter()
            .filter(move |state| state.outcome == outcome)
    }

    /// `12 states, 2 changed, nginx-service failed`.
    pub fn headline(&self) -> String {
        let mut parts = vec![counted(self.states.len(), "state")];
        for outcome in [Outcome::Changed, Outcome::WouldChange] {
            match self.with(outcome).count() {
                0 => {}
                count => parts.push(format!("{} {outcome}", number(count))),
            }
        }
        let failed = some_of(self.with(Outcome::Failed).map(State::id), 2);
        if !failed.is_empty() {
            parts.push(format!("{failed} failed"));
        }
        match self.with(Outcome::RequisiteFailed).count() {
            0 if parts.len() == 1 => parts.push("no changes".into()),
            0 => {}
            count => parts.push(format!("{} not run", number(count))),
        }
        parts.join(", ")
    }

    /// Failures first; the unchanged and the slowest states come last, folded.
    pub fn outline(&self) -> Outline {
        let mut outline = self.outline_of(&Outcome::NOTABLE);
        self.add_section(&mut outline, Outcome::Unchanged);
        self.add_slowest(&mut outline);
        outline
    }

    /// The headline, and the states with one of these outcomes.
    pub fn outline_of(&self, outcomes: &[Outcome]) -> Outline {
        let mut outline = Outline::default();
        outline.push("", &self.headline(), Tone::Plain);
        for &outcome in outcomes {
            self.add_section(&mut outline, outcome);
        }
        outline
    }

    fn add_section(&self, outline: &mut Outline, outcome: Outcome) {
        let count = self.with(outcome).count();
        let heading = format!("{} {outcome}", number(count));
        let fill = |outline: &mut Outline| {
            for state in self.with(outcome) {
                outline.section(&state.title(), outcome.tone(), |under| {
                    state.describe(under)
                });
            }
        };
        match outcome {
            _ if count == 0 => {}
            Outcome::Unchanged => outline.folded(&heading, outcome.tone(), fill),
            _ => outline.section(&heading, outcome.tone(), fill),
        }
    }

    fn add_slowest(&self, outline: &mut Outline) {
        let states = self.states.iter();
        let mut timed: Vec<_> = states
            .filter_map(|state| Some((state.millis()?, state)))
            .collect();
        timed.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let Some((longest, slowest)) = timed.first() else {
            return;
        };
        let heading = format!(
            "took {}; slowest: {}, {}",
            duration(timed.iter().map(|(millis, _)| millis).sum()),
            slowest.id(),
            duration(*longest)
        );
        outline.folded(&heading, Tone::Muted, |outline| {
            for (millis, state) in timed.iter().take(SLOWEST) {
                let label = format!("{:>8}  ", duration(*millis));
                outline.push(&label, &state.title(), Tone::Plain);
            }
        });
    }
}

fn has_changes(fields: &Value) -> bool {
    fields.get("changes").is_some_and(Value::is_truthy)
}

fn duration(millis: f64) -> String {
    if millis < 1000.0 {
        format!("{millis:.0} ms")
    } else {
        format!("{:.1} s", millis / 1000.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml::load;
    use crate::engine::results::returns::{Digest, headline, plain};

    const RUN: &str = r#"
pkg_|-nginx_|-nginx_|-installed: {result: true, changes: {}, comment: Present, duration: 1500, __run_num__: 0}
cmd_|-smoke_|-curl x_|-run: {result: false, changes: {}, comment: "One or more requisite failed: web.svc", __run_num__: 3}
service_|-svc_|-nginx_|-running: {result: false, changes: {}, comment: Dead, __sls__: web, duration: 40, __run_num__: 2}
file_|-conf_|-/etc/x_|-managed: {result: true, changes: {diff: "--- \n+++ \n@@ -1 +1 @@\n-a\n+b\n"}, comment: Updated, __run_num__: 1}
"#;

    #[test]
    fn the_root_failure_comes_first() {
        let value = load(RUN).unwrap();
        assert_eq!(Digest::of(&value).changed, Some(true));
        let expected = "\
4 states, 1 changed, svc failed, 1 not run
1 failed
  svc (service.running nginx)
    Dead
    in web
1 failed through a requisite
  smoke (cmd.run curl x)
    One or more requisite failed: web.svc
1 changed
  conf (file.managed /etc/x)
    Updated
    diff:
      --- \n      +++ \n      @@ -1 +1 @@
      -a
      +b";
        assert_eq!(plain(&value).join("\n"), expected);

        let outline = Outline::of(&value);
        let rows = || (0..outline.len()).filter_map(|at| outline.row(at));
        let folded: Vec<_> = rows()
            .filter(|row| row.starts_folded)
            .map(|row| row.text)
            .collect();
        assert_eq!(folded, ["1 unchanged", "took 1.5 s; slowest: nginx, 1.5 s"]);
        assert_eq!(
            rows().find(|row| row.text == "+b").unwrap().tone,
            Tone::Added
        );
    }

    #[test]
    fn a_dry_run_changes_nothing() {
        let value = load("a_|-b_|-c_|-d: {result: ~, changes: {x: 1}}").unwrap();
        assert_eq!(Digest::of(&value).changed, Some(false));
        assert_eq!(headline(&value), "1 state, 1 would change");
        assert_eq!(
            Digest::of(&load("a: {result: true}").unwrap()).changed,
            None
        );
    }

    #[test]
    fn a_render_error_is_not_a_list() {
        let value = Value::list(["Rendering SLS 'base:web' failed: no x\nline 3"]);
        assert_eq!(
            plain(&value),
            [
                "no state ran",
                "  Rendering SLS 'base:web' failed: no x",
                "  line 3"
            ]
        );
        assert_eq!(plain(&Value::list(["ID 7"])), ["- ID 7"]);
    }
}
