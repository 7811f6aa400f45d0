//! Follows a minion's pillar names to their files, and combines those into its pillar.

use std::sync::Arc;

use foldhash::HashMap;

use super::compiler::{Step, Walk};
use super::matching::{by_chance, render_error};
use super::memo::Request;
use super::pillar::{self, Pillar};
use super::{Code, File, Item, Kind, Link, Problem};
use crate::engine::data::value::{Place, Unknown, Value};
use crate::engine::jinja::{Content, Failure, Node, Rendered};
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

fn read(rendered: &Rendered, file: &File) -> Result<PillarFile, Failure> {
    let source = file.contents.text().unwrap_or_default();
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
    let mut pillar = PillarFile::default();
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
                    let include = include(node, file);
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
            Content::Unknown(_) => pillar.includes.extend(include(list, file)),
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

fn include(node: &Node, file: &File) -> Option<Include> {
    let Content::Map(entries) = &node.content else {
        return Some(Include {
            item: Item::read(node, &file.env)?,
            key: None,
            defaults: None,
        });
    };
    let (name, options) = entries.first()?;
    let (mut item, options) = (Item::read(name, &file.env)?, options.to_value());
    let key = options.get("key").filter(|it| it.is_truthy());
    let is_open = options
        .as_map()
        .is_some_and(|it| it.iter().any(|(key, _)| key.is_unknown()));
    match key.and_then(Value::as_unknown).or(options.as_unknown()) {
        Some(unknown) => item.name = Err(unknown),
        None if is_open => item.name = Err(options.first_unknown()?),
        None => drop(options.as_map()?),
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

/// The own data of each name that has been rendered in one environment, and whether for certain.
type Seen = HashMap<Arc<str>, (Option<Pillar>, bool)>;

/// Salt raised an error.
struct Fatal;

impl Walk<'_, '_> {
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
            self.result.given[KIND as usize].is_open = true;
            return Pillar::unknown(&unknown(why));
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
        let mut items = self.top_items(KIND);
        let order = &self.tree.settings.env_order;
        if release.is_none_or(|it| it > Release::new(3006, 9)) {
            items.sort_by_key(|(_, item)| {
                order
                    .iter()
                    .position(|it| **it == *item.env)
                    .unwrap_or(usize::MAX)
            });
        }
        let (mut parts, mut seen) = (Vec::new(), HashMap::<Arc<str>, Seen>::default());
        for (step, item) in items {
            let Link::Top { entry, .. } = step.link else {
                continue;
            };
            let top_env = self.result.of(KIND).entries[entry as usize]
                .0
                .top_env
                .clone();
            let Some((step, name)) = self.named(KIND, step, &item) else {
                parts.extend(
                    item.name
                        .err()
                        .map(|it| (top_env, (Pillar::unknown(&it), None))),
                );
                continue;
            };
            let doubt = (!step.is_sure)
                .then(|| item.doubt.clone().or(top_gap.clone()))
                .flatten();
            for name in self.expanded(KIND, &item.env, name) {
                let data = self.pillar_file(
                    &step,
                    &item.env,
                    &name,
                    &Value::Nil,
                    seen.entry(item.env.clone()).or_default(),
                )?;
                parts.extend(data.map(|it| (top_env.clone(), (it, doubt.clone()))));
            }
        }
        let merged = |parts: &[(Arc<str>, (Pillar, Option<Unknown>))]| {
            let hidden = hidden.iter().map(|it| (Pillar::unknown(it), None));
            Pillar::Merged(
                parts
                    .iter()
                    .map(|(_, part)| part.clone())
                    .chain(hidden)
                    .collect(),
            )
        };
        let in_order = merged(&parts);
        Ok(match by_chance(self.tree, KIND, release) {
            Some(doubt) if parts.iter().any(|(top_env, _)| *top_env != parts[0].0) => {
                let runs: Vec<_> = parts
                    .chunk_by(|one, next| one.0 == next.0)
                    .rev()
                    .flatten()
                    .cloned()
                    .collect();
                Pillar::Either((in_order, merged(&runs), doubt).into())
            }
            _ => in_order,
        })
    }

    /// The file's data with that of its includes.
    fn pillar_file(
        &mut self,
        step: &Step,
        env: &Arc<str>,
        name: &Arc<str>,
        defaults: &Value,
        seen: &mut Seen,
    ) -> Result<Option<Pillar>, Fatal> {
        let gaps = self.result.unknown.len();
        let Some(id) = self.locate(KIND, step, env, name) else {
            return Ok(self
                .result
                .unknown
                .get(gaps)
                .map(|gap| Pillar::unknown(&gap.unknown)));
        };
        if let Some(unknown) = self.too_deep(KIND, step) {
            return Ok(Some(Pillar::unknown(&unknown)));
        }
        let file = self.tree.file(id);
        let parent = self.reach(KIND, id, step);
        let request = Request {
            file: id,
            sls: name,
            variables: defaults,
        };
        let rendering = self.memos.pillar.get(request, self.minion, read);
        self.note_used(KIND, env, &rendering.imports);
        let own = match &rendering.result {
            Ok(own) => own,
            Err(failure) => {
                let data = match failure {
                    Failure::Unknown(unknown) => {
                        self.unrendered(file, unknown);
                        Some(Pillar::unknown(unknown))
                    }
                    Failure::Error(..) => None,
                };
                self.fail(step, render_error(failure));
                seen.insert(name.clone(), (data.clone(), step.is_sure));
                return Ok(data);
            }
        };
        seen.insert(name.clone(), (own.data.clone(), step.is_sure));
        self.fail(step, own.faults.iter().cloned());
        if own.is_fatal && step.is_sure {
            return Err(Fatal);
        }
        if own.includes.is_empty() {
            return Ok(own.data.clone());
        }
        let (mut parts, mut defaults) = (Vec::new(), defaults);
        for Include {
            item,
            key,
            defaults: new,
        } in &own.includes
        {
            defaults = new.as_ref().unwrap_or(defaults);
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
                parts.extend(
                    item.name
                        .as_ref()
                        .err()
                        .map(|it| (Pillar::unknown(it), None)),
                );
                continue;
            };
            for included in self.pillar_includes(file, name, included) {
                // For a file that it has rendered before, Salt takes the data without its includes.
                let data = match seen.get(&included) {
                    Some((data, was_sure)) if *was_sure || !inner.is_sure => data.clone(),
                    _ => self.pillar_file(&inner, env, &included, defaults, seen)?,
                };
                let keys = key.iter().flat_map(|key| key.rsplit(':'));
                let nested = data.map(|data| {
                    keys.fold(data, |data, key| {
                        Pillar::Under((key.to_owned(), data).into())
                    })
                });
                parts.extend(nested.map(|it| (it, item.doubt.clone())));
            }
        }
        let at = if self.tree.settings.pillar_includes_override_sls {
            0
        } else {
            parts.len()
        };
        parts.splice(at..at, own.data.clone().map(|it| (it, None)));
        Ok((!parts.is_empty()).then(|| Pillar::Merged(parts.into())))
    }

    /// `.x` names both the root's `x` and the neighbour's.
    fn pillar_includes(&mut self, file: &File, sls: &str, included: &Arc<str>) -> Vec<Arc<str>> {
        let Some(env) = self.tree.environment(KIND, &file.env) else {
            return Vec::new();
        };
        let from_root = included.trim_start_matches('.').replace('/', ".");
        let mut names = self.caches.matching(KIND, env, &from_root).to_vec();
        let name: Arc<str> = match (included.strip_prefix('.'), sls.rsplit_once('.')) {
            (None, _) => included.clone(),
            (Some(rest), _) if file.is_init() => format!("{sls}.{rest}").into(),
            (Some(rest), Some((folder, _))) => format!("{folder}.{rest}").into(),
            (Some(rest), None) => rest.into(),
        };
        names.extend_from_slice(&self.caches.matching(KIND, env, &name));
        if names.is_empty() {
            names.push(name);
        }
        names
    }
}
