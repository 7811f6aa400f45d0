//! Follows a minion's state names to their files, and through the includes of those.

use std::rc::Rc;
use std::sync::Arc;

use super::compiler::{Plan, Step, Walk};
use super::edges::{Edge, Resolver};
use super::item::Document;
use super::matching::render_error;
use super::memo::{Request, Summary};
use super::{Code, File, Item, Kind, Problem};
use crate::engine::data::value::Value;
use crate::engine::jinja::{Content, Failure, Node, Rendered};

const KIND: Kind = Kind::States;
const ADDRESS: &str = "salt://";

/// What matters here of one rendered state file.
#[derive(Default)]
pub struct StateFile {
    includes: Vec<Item>,
    faults: Vec<Problem>,
    /// The paths of its `salt://` addresses.
    sources: Vec<String>,
}

impl Summary for StateFile {
    fn read(document: Document) -> Result<Self, Failure> {
        let Document { rendered, file, .. } = document;
        let root = rendered.yaml_for_key("include", document.source())?;
        let mut state = Self::default();
        for rest in rendered.text().split(ADDRESS).skip(1) {
            // A path may hold spaces, or stand among other words.
            let line = rest
                .split(['\n', '\'', '"', '?'])
                .next()
                .unwrap_or_default();
            let word = line.split([' ', ',', ']', '}']).next().unwrap_or_default();
            let paths = [word].into_iter().chain((line != word).then_some(line));
            state
                .sources
                .extend(paths.map(|it| it.trim_matches(['/', ' ']).into()));
        }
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
                            Content::Unknown(_) => document.item(env, &file.env),
                            _ => document.item(name, &env.to_value().python_str()),
                        }
                    }
                    _ => document.item(node, &file.env),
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

    /// Many files print the minion's id in some value, which changes nothing that is read here.
    fn shape(rendered: &Rendered) -> u64 {
        rendered.shape_after("include", ADDRESS)
    }
}

/// Doubtful names wait, so that a file that is also certain is found as that.
type Waiting = Vec<(Step, Rc<[Edge]>, usize)>;

impl Walk<'_, '_, '_> {
    pub(super) fn follow_states(&mut self) {
        self.caches.seen.clear();
        let ((edges, order), mut waiting) = (self.top_edges(KIND), Waiting::new());
        for (step, at) in order {
            self.visit(step, &edges[step.entry()], at, &mut waiting);
        }
        let mut next = 0;
        while let Some((step, edges, at)) = waiting.get(next).cloned() {
            self.state(step, &edges[at], &mut waiting);
            next += 1;
        }
    }

    fn visit(&mut self, step: Step, edges: &Rc<[Edge]>, at: usize, waiting: &mut Waiting) {
        if step.is_sure {
            self.state(step, &edges[at], waiting);
        } else {
            waiting.push((step, edges.clone(), at));
        }
    }

    fn state(&mut self, step: Step, edge: &Edge, waiting: &mut Waiting) {
        let Ok(id) = self.follow(KIND, step, edge) else {
            return;
        };
        if !self.caches.seen.insert(edge.key) {
            return;
        }
        let (tree, parent) = (self.tree, self.reach(KIND, id, step));
        let request = Request {
            key: edge.key,
            file: id,
            sls: &edge.name,
            variables: &Value::Nil,
        };
        let rendering = self.memos.states.get(&request, self.minion);
        let plan = self
            .caches
            .plans
            .entry(rendering.fingerprint)
            .or_insert_with(|| {
                let (resolver, state) = (&mut self.caches.resolver, rendering.result.as_ref().ok());
                let sources = state.into_iter().flat_map(|it| &it.sources);
                let mut used = resolver.files(KIND, &edge.env, sources);
                resolver.add_imports(&mut used);
                used.extend(resolver.files(KIND, &edge.env, &rendering.imports));
                let includes = state.into_iter().flat_map(|it| &it.includes).enumerate();
                let edges = includes
                    .flat_map(|(at, item)| include(resolver, at, item, &edge.name, tree.file(id)));
                Plan {
                    edges: edges.collect(),
                    used,
                }
            });
        self.result.given[KIND].used.extend(&plan.used);
        let edges = plan.edges.clone();
        self.note_possible_failure(&rendering);
        match &rendering.result {
            Ok(state) => self.fail(step, state.faults.iter().cloned()),
            Err(Failure::Unknown(unknown)) => self.unrendered(id, unknown),
            Err(failure) => self.fail(step, render_error(failure)),
        }
        for (at, inner) in edges.iter().enumerate() {
            let step = step.include(parent, inner, tree, id);
            let is_unlisted = || {
                tree.environment(KIND, &inner.env)
                    .is_some_and(|env| env.matching(&inner.name).is_empty())
            };
            if (inner.name.contains('/') || inner.name.ends_with(".init"))
                && is_unlisted()
                && !self.result.of(KIND).names(KIND).contains_key(&*inner.env)
            {
                let message = format!(
                    "the include `{}` needs dots and no `init`, since no top file gives its environment",
                    inner.shown_name
                );
                self.fail(
                    step,
                    [Problem::new(Code::BadInclude, &inner.place, message)],
                );
            } else {
                self.visit(step, &edges, at, waiting);
            }
        }
    }
}

fn include(resolver: &mut Resolver, at: usize, item: &Item, sls: &str, file: &File) -> Vec<Edge> {
    resolver.item(KIND, at, item, |resolver, name| {
        let above_root = || {
            Problem::new(
                Code::BadInclude,
                &item.place,
                format!("the include `{name}` goes above the root"),
            )
        };
        // Salt expands a glob in the including file's environment.
        Ok(resolver.expanded(
            KIND,
            &file.env,
            &absolute(name, sls, file).ok_or_else(above_root)?,
        ))
    })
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
