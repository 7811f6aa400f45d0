//! The known functions: their arguments, their documentation, and which are read-only.

mod brief;
mod complete;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use brief::Brief;
pub use complete::{Candidate, Completion};

use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::publish::Call;

/// A line for each function: `reads` or `changes`, its signature, two spaces, a summary.
const COMMON: &str = include_str!("common.txt");

/// The state functions that take state files, and that change nothing under `test=True`.
const STATE_RUNS: &[&str] = &["state.apply", "state.sls", "state.highstate", "state.test"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    functions: BTreeMap<String, Function>,
    states: Vec<String>,
    source: Option<MinionId>,
}

/// The text comes from a minion and is untrusted: escape it with `text::line` before display.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// `name`, or `name=default`.
    pub args: Vec<String>,
    pub doc: String,
}

pub fn runs_states(fun: &str) -> bool {
    STATE_RUNS.contains(&fun)
}

/// A caution for `test=True` on a function such as `pkg.upgrade`, which takes any keyword and ignores that one.
pub fn doubtful_dry_run(call: &Call) -> Option<String> {
    let is_doubtful = call.keyword("test") == Some(&Value::Bool(true))
        && !call.fun.starts_with("state.")
        && !only_reads(call);
    is_doubtful.then(|| {
        format!(
            "only a state run has a dry run: {} may ignore test=True, and make its changes",
            call.fun
        )
    })
}

/// Whether `call` is known to change nothing.
pub fn only_reads(call: &Call) -> bool {
    if call.has_several() {
        return call.parts().iter().all(|part| only_reads(part));
    }
    let is_dry_run = call.keyword("test") == Some(&Value::Bool(true));
    (is_dry_run && runs_states(&call.fun))
        || common().any(|(reads, name, _)| reads && name == call.fun)
}

/// Whether each common function only reads, its name, and the rest of its line.
fn common() -> impl Iterator<Item = (bool, &'static str, &'static str)> {
    COMMON.lines().filter_map(|line| {
        let (effect, signature) = line.split_once(' ')?;
        let (name, rest) = signature.trim_start().split_once('(')?;
        Some((effect == "reads", name, rest))
    })
}

impl Default for Catalog {
    /// The common functions, for use until a minion has been asked.
    fn default() -> Self {
        Self::of(common().filter_map(|(_, name, rest)| {
            let (args, doc) = rest.split_once(")  ")?;
            Some(Function {
                name: name.to_owned(),
                args: args.split_terminator(", ").map(Into::into).collect(),
                doc: doc.to_owned(),
            })
        }))
    }
}

impl Catalog {
    /// The calls whose returns [`Catalog::from_answers`] takes, in the same order.
    pub fn questions() -> [Call; 3] {
        [
            Call::new("sys.argspec", ["*".into()]),
            Call::new("sys.doc", []),
            Call::new("cp.list_states", []),
        ]
    }

    /// `None` where the minion listed no function.
    pub fn from_answers(source: MinionId, [specs, docs, states]: [&Value; 3]) -> Option<Self> {
        let docs: BTreeMap<_, _> = named(docs).collect();
        let mut catalog = Self::of(named(specs).map(|(name, spec)| Function {
            name: name.to_owned(),
            args: arguments(spec),
            doc: dedented(docs.get(name).and_then(|doc| doc.as_str()).unwrap_or("")),
        }));
        let states = states.as_list().unwrap_or_default().iter();
        catalog.states = states
            .filter_map(Value::as_str)
            .filter(|name| is_plain(name))
            .map(Into::into)
            .collect();
        catalog.source = Some(source);
        (!catalog.functions.is_empty()).then_some(catalog)
    }

    fn of(functions: impl Iterator<Item = Function>) -> Self {
        Self {
            functions: functions.map(|fun| (fun.name.clone(), fun)).collect(),
            states: Vec::new(),
            source: None,
        }
    }

    /// The minion that was asked, or `None` for the built-in list.
    pub fn source(&self) -> Option<&MinionId> {
        self.source.as_ref()
    }

    pub fn functions(&self) -> impl ExactSizeIterator<Item = &Function> {
        self.functions.values()
    }

    /// What the operator should read before this call runs.
    pub fn cautions(&self, call: &Call) -> Vec<String> {
        let effect = match call.fun.as_str() {
            "system.reboot" => Some("This reboots the host, which may not return the job."),
            "system.halt" | "system.poweroff" | "system.shutdown" => {
                Some("This turns the host off, and Salt cannot turn it on again.")
            }
            _ => None,
        };
        // The built-in list is short, so only a slip of one key counts.
        let is_slip = |name: &&String| strsim::osa_distance(name, &call.fun) == 1;
        let meant =
            (!self.functions.contains_key(&call.fun)).then(|| self.functions.keys().find(is_slip));
        let slip = meant.flatten().map(|name| {
            format!(
                "{} is not among the known functions; did you mean {name}?",
                call.fun
            )
        });
        effect
            .map(String::from)
            .into_iter()
            .chain(slip)
            .chain(doubtful_dry_run(call))
            .collect()
    }

    /// The function that a job line begins with.
    pub fn describe(&self, line: &str) -> Option<&Function> {
        self.functions.get(line.split_whitespace().next()?)
    }
}

impl Function {
    pub fn signature(&self) -> String {
        format!("{}({})", self.name, self.args.join(", "))
    }

    pub fn summary(&self) -> &str {
        let mut lines = self.doc.lines().map(str::trim);
        lines
            .find(|line| !line.is_empty() && !line.starts_with(".."))
            .unwrap_or("")
    }
}

/// Completion inserts these names into a job, so names with a space or a quote are dropped.
fn is_plain(name: &str) -> bool {
    let allowed = |char: char| char.is_alphanumeric() || "._-".contains(char);
    !name.is_empty() && name.chars().all(allowed)
}

fn named(map: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let entries = map.as_map().unwrap_or_default().iter();
    entries
        .filter_map(|(name, value)| Some((name.as_str()?, value)))
        .filter(|(name, _)| is_plain(name))
}

/// The defaults of an argspec belong to its last arguments.
fn arguments(spec: &Value) -> Vec<String> {
    let names: Vec<_> = spec.texts("args").collect();
    let defaults = spec.get("defaults").and_then(Value::as_list);
    let defaults = defaults.unwrap_or_default();
    let required = names.len().saturating_sub(defaults.len());
    let plain = names.iter().enumerate().filter(|(_, name)| is_plain(name));
    plain
        .map(|(at, name)| match at.checked_sub(required) {
            Some(at) => format!("{name}={}", defaults[at].python_str()),
            None => (*name).to_owned(),
        })
        .collect()
}

fn dedented(doc: &str) -> String {
    let lines = doc.trim().lines();
    let lines: Vec<_> = lines
        .map(|line| line.strip_prefix("    ").unwrap_or(line))
        .collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reboot_and_a_slip_get_a_caution() {
        let cautions = |fun| Catalog::default().cautions(&Call::new(fun, [])).join(" ");
        assert!(cautions("state.aply").ends_with("did you mean state.apply?"));
        let dry_run =
            |fun| doubtful_dry_run(&Call::new(fun, []).with_keyword("test", true.into())).is_some();
        assert_eq!(
            ["pkg.upgrade", "state.single", "test.arg"].map(dry_run),
            [true, false, false]
        );
        assert!(cautions("system.reboot").starts_with("This reboots"));
        assert_eq!(
            [cautions("state.apply"), cautions("custom.thing")],
            ["", ""]
        );
    }

    pub fn fetched() -> Catalog {
        let spec = Value::map([
            ("args", Value::list(["mods", "test"])),
            ("defaults", Value::list([Value::Nil])),
        ]);
        let specs = Value::map([("state.sls", spec.clone()), ("cmd.run 'rm x'", spec)]);
        let docs = Value::map([("state.sls", "\n    Apply files.\n\n    More.\n".into())]);
        let states = Value::list(["nginx", "nginx.tls", "ntp", "a test=False"]);
        Catalog::from_answers("web1".into(), [&specs, &docs, &states]).unwrap()
    }

    #[test]
    fn every_common_line_is_a_function() {
        let catalog = Catalog::default();
        assert_eq!(catalog.functions().len(), COMMON.lines().count());
        let describe = |line| catalog.describe(line).unwrap().signature();
        assert_eq!(describe(" test.ping"), "test.ping()");
        assert_eq!(describe("file.grep /etc"), "file.grep(path, pattern)");
    }

    #[test]
    fn only_known_functions_and_dry_runs_are_read_only() {
        let call = |fun| Call::new(fun, []);
        let with_test = |fun, test: Value| only_reads(&call(fun).with_keyword("test", test));
        assert!(only_reads(&call("pkg.version")));
        for fun in ["cmd.run", "pillar.items", "state.apply", "custom.thing"] {
            assert!(!only_reads(&call(fun)), "{fun}");
        }
        assert!(with_test("state.apply", true.into()));
        assert!(!with_test("state.apply", false.into()));
        assert!(!with_test("cmd.run", true.into()));
    }

    #[test]
    fn unsafe_names_from_a_minion_are_dropped() {
        let catalog = fetched();
        let functions: Vec<_> = catalog.functions().collect();
        assert_eq!(functions.len(), 1);
        assert_eq!(functions[0].signature(), "state.sls(mods, test=None)");
        assert_eq!(functions[0].doc, "Apply files.\n\nMore.");
        assert_eq!(catalog.states, ["nginx", "nginx.tls", "ntp"]);
    }

    #[test]
    fn a_trimmed_answer_is_no_catalog() {
        let trimmed = Value::from("VALUE_TRIMMED");
        assert_eq!(Catalog::from_answers("web1".into(), [&trimmed; 3]), None);
    }
}
