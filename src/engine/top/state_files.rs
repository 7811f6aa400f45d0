//! Follows a minion's state names to their files, and through the includes of those.

use std::sync::{Arc, LazyLock};

use foldhash::HashSet;
use regex::Regex;

use super::compiler::{Step, Walk};
use super::matching::render_error;
use super::memo::Request;
use super::{Code, File, Item, Kind, Link, Problem};
use crate::engine::data::value::{Place, Unknown, Value};
use crate::engine::jinja::{Content, Datum, Failure, Node, Rendered};
use crate::engine::target::pattern::GLOB_SYNTAX;

const KIND: Kind = Kind::States;

#[expect(clippy::expect_used, reason = "a constant pattern")]
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"salt://[^\s'"?,\]}]+"#).expect("valid"));

/// What matters here of one rendered state file.
#[derive(Default)]
pub struct StateFile {
    includes: Vec<Item>,
    faults: Vec<Problem>,
    /// The paths of its `salt://` addresses.
    sources: Vec<String>,
}

fn read(rendered: &Rendered, file: &File) -> Result<StateFile, Failure> {
    let root = rendered.yaml_for_key("include", file.contents.text().unwrap_or_default())?;
    let mut state = StateFile::default();
    let sources = ADDRESS
        .find_iter(rendered.text())
        .map(|it| it.as_str()["salt://".len()..].trim_matches('/').into());
    state.sources = sources.collect();
    let entries = match &root.content {
        Content::Map(entries) => &entries[..],
        _ if !root.to_value().is_truthy() => &[],
        _ => {
            return Err(Failure::Error(
                root.place,
                "the file does not render to a map".into(),
            ));
        }
    };
    let bad = |node: &Node, message| {
        node.doubt
            .is_none()
            .then(|| Problem::new(Code::BadInclude, &node.place, message))
    };
    for (key, list) in entries
        .iter()
        .filter(|(key, _)| key.text() == Some("include"))
    {
        let items = match &list.content {
            Content::List(items) => &items[..],
            Content::Unknown(_) => std::slice::from_ref(list),
            _ => {
                state
                    .faults
                    .extend(bad(key, "`include` has no list of names"));
                continue;
            }
        };
        for node in items {
            let item = match &node.content {
                Content::Map(entries) if let Some((env, name)) = entries.last() => {
                    match &env.content {
                        Content::Unknown(_) => Item::read(env, &file.env),
                        _ => Item::read(name, &env.to_value().python_str().into()),
                    }
                }
                _ => Item::read(node, &file.env),
            };
            state.faults.extend(
                item.is_none()
                    .then(|| bad(node, "this item of `include` is not a name"))
                    .flatten(),
            );
            state.includes.extend(item);
        }
    }
    Ok(state)
}

/// The search of one minion's files.
#[derive(Default)]
struct Search {
    /// The fingerprints of the environments and names that have been rendered.
    seen: HashSet<u64>,
    /// Doubtful names wait, so that a file that is also certain is found as that.
    doubtful: Vec<(Step, Arc<str>, Arc<str>)>,
    is_on_doubtful: bool,
}

impl Walk<'_, '_> {
    pub(super) fn follow_states(&mut self) {
        let mut search = Search::default();
        for (step, item) in self.top_items(KIND) {
            if let Some((step, name)) = self.named(KIND, step, &item) {
                for name in self.expanded(KIND, &item.env, name) {
                    self.state(step.clone(), &item.env, &name, &mut search);
                }
            }
        }
        search.is_on_doubtful = true;
        for (step, env, name) in std::mem::take(&mut search.doubtful) {
            self.state(step, &env, &name, &mut search);
        }
    }

    fn state(&mut self, step: Step, env: &Arc<str>, name: &Arc<str>, search: &mut Search) {
        if !step.is_sure && !search.is_on_doubtful {
            return search.doubtful.push((step, env.clone(), name.clone()));
        }
        let Some(id) = self.locate(KIND, &step, env, name) else {
            return;
        };
        if !search.seen.insert(Datum::fingerprint_of((id, name))) {
            return;
        }
        let (tree, file) = (self.tree, self.tree.file(id));
        if self.too_deep(KIND, &step).is_some() {
            return;
        }
        let parent = self.reach(KIND, id, &step);
        let request = Request {
            file: id,
            sls: name,
            variables: &Value::Nil,
        };
        let rendering = self.memos.states.get(request, self.minion, read);
        let sources = rendering.result.iter().flat_map(|it| &it.sources);
        self.note_used(KIND, &file.env, rendering.imports.iter().chain(sources));
        let state = match &rendering.result {
            Ok(state) => state,
            Err(Failure::Unknown(unknown)) => return self.unrendered(file, unknown),
            Err(failure) => return self.fail(&step, render_error(failure)),
        };
        self.fail(&step, state.faults.iter().cloned());
        for item in &state.includes {
            let line = if item.place.file == file.contents.path {
                item.place.line as u32
            } else {
                1
            };
            let inner = Step {
                link: Link::Include { parent, line },
                depth: step.depth + 1,
                ..step.clone()
            };
            let Some((inner, included)) = self.named(KIND, inner, item) else {
                continue;
            };
            let Some(included) = absolute(included, name, file) else {
                self.fail(
                    &inner,
                    [bad_include(&item.place, included, "goes above the root")],
                );
                continue;
            };
            let is_in_top = || self.result.of(KIND).names(KIND).contains_key(&*item.env);
            let is_listed = |it: &super::tree::Environment| !it.matching(&included).is_empty();
            let is_simple =
                item.env == *env && !included.contains('/') && !included.contains(GLOB_SYNTAX);
            if !is_simple
                && !is_in_top()
                && tree
                    .environment(KIND, &item.env)
                    .is_some_and(|it| it.find(&included).is_some() && !is_listed(it))
            {
                self.fail(
                    &inner,
                    [bad_include(
                        &item.place,
                        &included,
                        "needs dots in an environment that no top file gives",
                    )],
                );
                continue;
            }
            // Salt expands a glob in the including file's environment.
            for name in self.expanded(KIND, env, &included) {
                self.state(inner.clone(), &item.env, &name, search);
            }
        }
    }

    /// A file of another renderer includes nothing unless it has the word.
    pub(super) fn unrendered(&mut self, file: &File, unknown: &Unknown) {
        let may_include = |text: &str| !text.starts_with("#!py") || text.contains("include");
        if file.contents.text().map_or(true, may_include) {
            self.result.open(file.kind, unknown, &file.place(1));
        } else {
            self.result.doubt(unknown, &file.place(1));
        }
    }
}

fn bad_include(place: &Place, name: &str, problem: &str) -> Problem {
    Problem::new(
        Code::BadInclude,
        place,
        format!("the include `{name}` {problem}"),
    )
}

/// `.x` is beside the file, and each further dot goes up a folder.
fn absolute(included: &Arc<str>, sls: &str, file: &File) -> Option<Arc<str>> {
    let rest = included.trim_start_matches('.');
    let levels = included.len() - rest.len();
    if levels == 0 {
        return Some(included.clone());
    }
    let mut parts: Vec<_> = sls
        .split('.')
        .chain(file.is_init().then_some("init"))
        .collect();
    parts.truncate(parts.len().checked_sub(levels)?);
    parts.push(rest);
    Some(parts.join(".").into())
}
