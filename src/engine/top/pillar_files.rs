//! Follows a minion's pillar names to their files, and combines those into its pillar.

use std::sync::Arc;

use foldhash::HashMap;

use super::compiler::{Plan, Step, Walk};
use super::edges::{Edge, Resolver};
use super::item::Document;
use super::matching::{by_chance, render_error};
use super::memo::{Request, Summary};
use super::pillar::{self, Pillar};
use super::{Code, File, Item, Kind, Link, Problem};
use crate::engine::data::value::{Place, Unknown, Value};
use crate::engine::jinja::{Content, Failure, Node};
use crate::engine::protocol::master::Release;

const KIND: Kind = Kind::Pillar;

const ENCRYPTED: [&str; 2] = ["-----BEGIN PGP MESSAGE-----", "NACL["];

/// One rendered pillar file.
#[derive(Default)]
pub struct PillarFile {
    /// `None` if it has none.
    data: Option<Pillar>,
    includes: Vec<Include>,
    faults: Vec<Problem>,
    /// Salt raises an error, so that the minion has no pillar.
    is_fatal: bool,
}

struct Include {
    item: Item,
    key: Option<String>,
    /// Set by an include that is a map. They stay in force for the includes after it.
    defaults: Option<Value>,
}

impl Summary for PillarFile {
    fn read(document: Document) -> Result<Self, Failure> {
        let (rendered, source) = (document.rendered, document.source());
        let mut root = match rendered.yaml(source) {
            // The includes may be known although the data is not.
            Err(Failure::Unknown(unknown)) => {
                let mut root = rendered.yaml_for_key("include", source)?;
                let open = Node {
                    content: Content::Unknown(unknown),
                    doubt: None,
                    ..root.clone()
                };
                let mut entries = if let Content::Map(entries) = root.content {
                    entries
                } else {
                    Vec::new()
                };
                entries.push((open.clone(), open));
                root.content = Content::Map(entries);
                root
            }
            root => root?,
        };
        hide_encrypted(&mut root);
        let mut pillar = Self::default();
        if !matches!(root.content, Content::Map(_)) && !root.to_value().is_truthy() {
            return Ok(pillar);
        }
        let lists: Vec<_> = match &mut root.content {
            Content::Map(entries) => entries
                .extract_if(.., |(key, _)| key.text() == Some("include"))
                .collect(),
            Content::Unknown(unknown) => return Err(Failure::Unknown(unknown.clone())),
            _ => {
                return Err(Failure::Error(
                    root.place,
                    "the file does not render to a map".into(),
                ));
            }
        };
        for (key, list) in &lists {
            match &list.content {
                Content::List(items) => {
                    for node in items {
                        let include = include(node, document);
                        if include.is_none() && node.doubt.is_none() {
                            pillar.faults.push(Problem::new(
                                Code::BadInclude,
                                &node.place,
                                "this item of `include` is not a name",
                            ));
                            pillar.is_fatal = true;
                        }
                        pillar.includes.extend(include);
                    }
                }
                Content::Unknown(_) => pillar.includes.extend(include(list, document)),
                _ if key.doubt.is_some() => {}
                _ => pillar.faults.push(Problem::new(
                    Code::BadInclude,
                    &key.place,
                    "`include` has no list of names",
                )),
            }
        }
        if let Value::Map(entries) = root.to_value() {
            pillar.data = (!entries.is_empty()).then(|| Pillar::new(entries));
        }
        Ok(pillar)
    }
}

fn include(node: &Node, document: Document) -> Option<Include> {
    let file = document.file;
    let Content::Map(entries) = &node.content else {
        return Some(Include {
            item: document.item(node, &file.env)?,
            key: None,
            defaults: None,
        });
    };
    let (name, options) = entries.first()?;
    let (mut item, options) = (document.item(name, &file.env)?, options.to_value());
    let key = options.get("key").filter(|it| it.is_truthy());
    let is_open = options
        .as_map()
        .is_some_and(|it| it.iter().any(|(key, _)| key.is_unknown()));
    match key.and_then(Value::as_unknown).or(options.as_unknown()) {
        Some(unknown) => item.name = Err(unknown),
        None if is_open => item.name = Err(options.first_unknown()?),
        None if options.as_map().is_none() => return None,
        None => {}
    }
    let defaults = Some(options.get("defaults").cloned().unwrap_or_default());
    Some(Include {
        item,
        key: key.and_then(Value::as_str).map(Into::into),
        defaults,
    })
}

fn hide_encrypted(node: &mut Node) {
    match &mut node.content {
        Content::List(items) => {
            for item in items {
                hide_encrypted(item);
            }
        }
        Content::Map(entries) => {
            for (_, value) in entries {
                hide_encrypted(value);
            }
        }
        Content::Scalar(Value::Str(text)) if ENCRYPTED.iter().any(|it| text.contains(it)) => {
            node.content = Content::Unknown(Unknown::new(
                node.place.clone(),
                "saltscope does not decrypt values",
            ));
        }
        _ => {}
    }
}

/// The own data of each name that has been rendered, and whether for certain.
type Seen = HashMap<u64, (Option<Pillar>, bool)>;

/// Salt raised an error.
struct Fatal;

impl Walk<'_, '_, '_> {
    /// What the pillar top and the pillar files see as `pillar`.
    pub(super) fn pillar_before_files(&self) -> Pillar {
        match self.external() {
            Some(external) if self.tree.settings.ext_pillar_first => external,
            _ => Pillar::default(),
        }
    }

    fn external(&self) -> Option<Pillar> {
        let modules = &self.tree.settings.ext_pillar;
        let message = || format!("the master has an external pillar ({})", modules.join(", "));
        (!modules.is_empty()).then(|| Pillar::unknown(&Unknown::new(Place::default(), message())))
    }

    pub(super) fn compile_pillar(&mut self) -> Pillar {
        let (tree, settings) = (self.tree, &self.tree.settings);
        let unknown = |message: &str| Unknown::new(Place::default(), message);
        if let (Some(why), []) = (tree.incomplete(KIND), tree.environments(KIND)) {
            self.result.given[KIND].is_open = true;
            return Pillar::unknown(&unknown(&format!("the pillar was not read: {why}")));
        }
        let gaps = self.result.unknown.len();
        let Some(files) = self
            .match_top(KIND)
            .then(|| self.pillar_of_top(gaps).ok())
            .flatten()
        else {
            return Pillar::default();
        };
        if !pillar::STRATEGIES.contains(&settings.pillar_source_merging_strategy.as_str()) {
            return Pillar::unknown(&unknown(
                "saltscope does not follow this `pillar_source_merging_strategy`",
            ));
        }
        let mut parts = vec![files];
        if let Some(external) = self.external() {
            parts.insert(usize::from(!settings.ext_pillar_first), external);
        }
        if settings.pillar_opts {
            parts.push(Pillar::new(vec![(
                "master".into(),
                (&unknown("it holds the master's settings")).into(),
            )]));
        }
        Pillar::merged(parts)
    }

    fn pillar_of_top(&mut self, first_gap: usize) -> Result<Pillar, Fatal> {
        let release = self.minion.input.master.release;
        let top_gap = self
            .result
            .unknown
            .get(first_gap)
            .map(|gap| gap.unknown.clone());
        let hidden = if self.result.of(KIND).is_open {
            top_gap.clone()
        } else {
            None
        };
        let (edges, mut order) = self.top_edges(KIND);
        let env_order = &self.tree.settings.env_order;
        if !env_order.is_empty() && release.is_none_or(|it| it > Release::new(3006, 9)) {
            let position = |env: &str| {
                env_order
                    .iter()
                    .position(|it| it == env)
                    .unwrap_or(usize::MAX)
            };
            order.sort_by_key(|(step, at)| position(&edges[step.entry()][*at].env));
        }
        let mut parts = Vec::with_capacity(order.len());
        let mut seen = Seen::with_capacity_and_hasher(order.len(), Default::default());
        let mut listed: Vec<(u64, Step)> = Vec::with_capacity(order.len());
        for (step, at) in order {
            let edge = &edges[step.entry()][at];
            // Salt lists a name once. A glob that matches it again renders it again.
            if listed.iter().any(|(key, earlier)| {
                *key == edge.key && earlier.is_sure && self.is_same_item(*earlier, step)
            }) {
                continue;
            }
            listed.push((edge.key, step));
            let doubt = (!step.is_sure)
                .then(|| edge.doubt.clone().or(top_gap.clone()))
                .flatten();
            let data = self.pillar_file(step, edge, &Value::Nil, &mut seen)?;
            parts.extend(data.map(|it| (step.entry(), (it, doubt))));
        }
        let merged = |parts: &[(usize, (Pillar, Option<Unknown>))]| {
            let hidden = hidden.iter().map(|it| (Pillar::unknown(it), None));
            Pillar::Merged(
                parts
                    .iter()
                    .map(|(_, part)| part.clone())
                    .chain(hidden)
                    .collect(),
            )
        };
        let (in_order, entries) = (merged(&parts), &self.result.of(KIND).entries);
        let runs =
            || parts.chunk_by(|one, next| entries[one.0].0.top_env == entries[next.0].0.top_env);
        Ok(match by_chance(self.tree, KIND, release) {
            Some(doubt) if runs().count() > 1 => {
                let reversed: Vec<_> = runs().rev().flatten().cloned().collect();
                Pillar::Either((in_order, merged(&reversed), doubt).into())
            }
            _ => in_order,
        })
    }

    fn is_same_item(&self, one: Step, other: Step) -> bool {
        let name = |step: Step| match step.link {
            Link::Top { entry, item } => {
                Some(&self.result.of(KIND).entries[entry as usize].0.items[item as usize].name)
            }
            Link::Include { .. } => None,
        };
        name(one) == name(other)
    }

    /// The file's data with that of its includes.
    fn pillar_file(
        &mut self,
        step: Step,
        edge: &Edge,
        defaults: &Value,
        seen: &mut Seen,
    ) -> Result<Option<Pillar>, Fatal> {
        let id = match self.follow(KIND, step, edge) {
            Ok(id) => id,
            Err(unknown) => return Ok(unknown.as_ref().map(Pillar::unknown)),
        };
        let (tree, parent) = (self.tree, self.reach(KIND, id, step));
        let request = Request {
            key: edge.key,
            file: id,
            sls: &edge.name,
            variables: defaults,
        };
        let rendering = self.memos.pillar.get(&request, self.minion);
        self.note_possible_failure(&rendering);
        let data = match &rendering.result {
            Ok(own) => own.data.clone(),
            Err(Failure::Unknown(unknown)) => {
                self.unrendered(id, unknown);
                Some(Pillar::unknown(unknown))
            }
            Err(failure) => {
                self.fail(step, render_error(failure));
                None
            }
        };
        seen.insert(edge.key, (data.clone(), step.is_sure));
        let own = rendering.result.as_ref().ok();
        self.fail(step, own.iter().flat_map(|it| it.faults.clone()));
        let includes = own.map_or(&[][..], |it| &it.includes);
        if step.is_sure && own.is_some_and(|it| it.is_fatal) {
            return Err(Fatal);
        }
        if includes.is_empty() && rendering.imports.is_empty() {
            return Ok(data);
        }
        let plan = self
            .caches
            .plans
            .entry(rendering.fingerprint)
            .or_insert_with(|| {
                let resolver = &mut self.caches.resolver;
                let names = |resolver: &mut Resolver, name: &Arc<str>| {
                    Ok(included_names(resolver, tree.file(id), &edge.name, name))
                };
                let edges = includes
                    .iter()
                    .enumerate()
                    .flat_map(|(at, it)| resolver.item(KIND, at, &it.item, names))
                    .collect();
                Plan {
                    edges,
                    used: resolver.files(KIND, &edge.env, &rendering.imports),
                }
            });
        self.result.given[KIND].used.extend(&plan.used);
        let (mut parts, mut defaults) = (Vec::new(), defaults);
        for inner in plan.edges.clone().iter() {
            let (include, step) = (
                &includes[inner.item as usize],
                step.include(parent, inner, tree, id),
            );
            defaults = include.defaults.as_ref().unwrap_or(defaults);
            // For a file that it has rendered before, Salt takes the data without its includes.
            let data = match seen.get(&inner.key) {
                Some((data, was_sure)) if *was_sure || !step.is_sure => data.clone(),
                _ => self.pillar_file(step, inner, defaults, seen)?,
            };
            let keys = include.key.iter().flat_map(|key| key.rsplit(':'));
            parts.extend(data.map(|data| (keys.fold(data, Pillar::under), inner.doubt.clone())));
        }
        let at = if tree.settings.pillar_includes_override_sls {
            0
        } else {
            parts.len()
        };
        parts.splice(at..at, data.map(|it| (it, None)));
        Ok((!parts.is_empty()).then(|| Pillar::Merged(parts.into())))
    }
}

/// `.x` names both the root's `x` and the neighbour's.
fn included_names(
    resolver: &mut Resolver,
    file: &File,
    sls: &str,
    included: &Arc<str>,
) -> Vec<Arc<str>> {
    let from_root = included.trim_start_matches('.').replace('/', ".");
    let mut names = resolver.matching(KIND, &file.env, &from_root).to_vec();
    let name: Arc<str> = match (included.strip_prefix('.'), sls.rsplit_once('.')) {
        (None, _) => included.clone(),
        (Some(rest), _) if file.is_init() => format!("{sls}.{rest}").into(),
        (Some(rest), Some((folder, _))) => format!("{folder}.{rest}").into(),
        (Some(rest), None) => rest.into(),
    };
    names.extend_from_slice(&resolver.matching(KIND, &file.env, &name));
    if names.is_empty() || resolver.may_match_elsewhere(&name) {
        names.push(name);
    }
    names
}
