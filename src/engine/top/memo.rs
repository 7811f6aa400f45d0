//! Renders a file once for each distinct set of values that it reads.
//!
//! What a template reads next depends only on the answers so far. So the renderings of a file form
//! a decision tree, with a read at each branch and a result at each leaf. A node is stored under a
//! hash of the reads and answers that lead to it.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::item::Document;
use super::minion::{Minion, ReadId};
use super::{File, FileId, Kind, Tree, pipeline};
use crate::engine::data::value::Value;
use crate::engine::jinja::{Change, Context, Datum, Failure, Read, Rendered, Template, Whitespace};

/// After this many renderings of a file hit the limit, other minions get that result too.
const MAX_OVER_LIMIT: usize = 3;
/// How many sequences of reads are tried whole, before the tree is walked node by node.
const MAX_USUAL: usize = 3;
const ROOT: u64 = 0;

/// What is kept of a rendered file.
pub trait Summary: Sized {
    fn read(document: Document) -> Result<Self, Failure>;

    /// Equal for two texts only if their summaries are.
    fn shape(rendered: &Rendered) -> u64 {
        Datum::fingerprint_of(rendered)
    }
}

pub struct Memo<T> {
    files: HashMap<u64, Decisions<T>>,
}

pub struct Rendering<T> {
    /// Equal for equal renderings of one file.
    pub fingerprint: u64,
    pub result: Result<T, Failure>,
    /// The files that it imported, by their paths in the environment.
    pub imports: Vec<String>,
    pub changes: Vec<Change>,
    pub possible_failure: Option<Failure>,
}

pub struct Request<'a> {
    /// From [`key`].
    pub key: u64,
    pub file: FileId,
    /// Empty for a top file.
    pub sls: &'a str,
    pub variables: &'a Value,
}

struct Decisions<T> {
    file: (Kind, Arc<str>, String),
    sls: String,
    /// Each path that was looked up, with what was there.
    sources: HashMap<String, Option<u64>>,
    nodes: HashMap<u64, Node<T>>,
    usual: Vec<Vec<ReadId>>,
    by_shape: HashMap<u64, Arc<Rendering<T>>>,
    over_limit: Vec<Arc<Rendering<T>>>,
}

enum Node<T> {
    Read(ReadId),
    Done(Arc<Rendering<T>>),
}

/// Identifies an SLS name, or a top file by its path.
pub fn key(kind: Kind, env: &str, name: &str) -> u64 {
    Datum::fingerprint_of((kind, env, name))
}

fn after(node: u64, read: ReadId, answer: u64) -> u64 {
    Datum::fingerprint_of((node, read, answer))
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self {
            files: HashMap::default(),
        }
    }
}

impl<T: Summary> Memo<T> {
    /// Forgets what depends on a file that differs in `tree`, and what old grains have left behind.
    pub fn keep_valid(&mut self, tree: &Tree, minions: usize) {
        self.files.retain(|_, it| {
            let (kind, env, path) = &it.file;
            let is_same =
                |(path, was): (&String, &Option<u64>)| version(tree, *kind, env, path) == *was;
            // A new `a.sls` takes the name from `a/init.sls`.
            let has_name = it.sls.is_empty()
                || tree
                    .environment(*kind, env)
                    .is_some_and(|env| env.find(&it.sls) == env.at(path));
            has_name && it.nodes.len() <= 100 * (minions + 10) && it.sources.iter().all(is_same)
        });
    }

    pub fn get(&mut self, request: &Request, minion: &mut Minion) -> Arc<Rendering<T>> {
        let tree = &*minion.input.tree;
        let variables = request
            .variables
            .is_truthy()
            .then(|| Datum::fingerprint_of(request.variables.to_msgpack()));
        let key = request.key ^ variables.unwrap_or(0);
        let decisions = self
            .files
            .entry(key)
            .or_insert_with(|| Decisions::new(tree, request));
        let rendering = decisions
            .find(minion)
            .unwrap_or_else(|| decisions.render(key, request, minion));
        minion.apply(&rendering.changes);
        rendering
    }
}

fn version(tree: &Tree, kind: Kind, env: &str, path: &str) -> Option<u64> {
    let contents = &tree.file(tree.at(kind, env, path)?).contents;
    Some(Datum::fingerprint_of((
        &contents.path,
        contents.fingerprint,
    )))
}

impl<T: Summary> Decisions<T> {
    fn new(tree: &Tree, request: &Request) -> Self {
        let File {
            kind,
            env,
            relative,
            ..
        } = tree.file(request.file);
        Self {
            file: (*kind, env.clone(), relative.clone()),
            sls: request.sls.into(),
            sources: HashMap::from_iter([(relative.clone(), version(tree, *kind, env, relative))]),
            nodes: HashMap::default(),
            usual: Vec::new(),
            by_shape: HashMap::default(),
            over_limit: Vec::new(),
        }
    }

    fn find(&self, minion: &mut Minion) -> Option<Arc<Rendering<T>>> {
        for reads in &self.usual {
            let leaf = reads.iter().fold(ROOT, |node, read| {
                after(node, *read, minion.fingerprint(*read))
            });
            if let Some(Node::Done(rendering)) = self.nodes.get(&leaf) {
                return Some(rendering.clone());
            }
        }
        let mut node = ROOT;
        loop {
            match self.nodes.get(&node) {
                Some(Node::Done(rendering)) => return Some(rendering.clone()),
                Some(Node::Read(read)) => node = after(node, *read, minion.fingerprint(*read)),
                None => return self.over_limit.get(MAX_OVER_LIMIT - 1).cloned(),
            }
        }
    }

    fn render(&mut self, key: u64, request: &Request, minion: &mut Minion) -> Arc<Rendering<T>> {
        let tree = &*minion.input.tree;
        let (file, settings) = (tree.file(request.file), &tree.settings);
        let mut cache = std::mem::take(&mut minion.scratch.objects);
        let whitespace = pipeline::whitespace(settings, request.sls).unwrap_or_default();
        let mut recorder = Recorder {
            minion,
            tree,
            file,
            whitespace,
            reads: Vec::new(),
            imports: Vec::new(),
        };
        let rendered = pipeline::render(
            file,
            request.sls,
            request.variables,
            settings,
            &mut recorder,
            &mut cache,
        );
        let Recorder { reads, imports, .. } = recorder;
        minion.scratch.objects = cache;

        let fingerprint = Datum::fingerprint_of((key, rendered.as_ref().map(T::shape), &imports));
        let rendering = match self.by_shape.entry(fingerprint) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => {
                self.sources.extend(
                    imports
                        .iter()
                        .map(|path| (path.clone(), version(tree, file.kind, &file.env, path))),
                );
                let (changes, possible_failure) = rendered
                    .as_ref()
                    .map(|it| (it.changes.clone(), it.possible_failure.clone()))
                    .unwrap_or_default();
                let result = rendered.and_then(|it| {
                    T::read(Document {
                        rendered: &it,
                        file,
                        tree,
                    })
                });
                slot.insert(
                    Rendering {
                        fingerprint,
                        result,
                        imports,
                        changes,
                        possible_failure,
                    }
                    .into(),
                )
                .clone()
            }
        };
        self.insert(&reads, &rendering);
        rendering
    }

    fn insert(&mut self, reads: &[(ReadId, u64)], rendering: &Arc<Rendering<T>>) {
        if rendering.result.as_ref().is_err_and(Failure::is_over_limit) {
            self.over_limit.push(rendering.clone());
        }
        let sequence = || reads.iter().map(|(read, _)| *read);
        if self.usual.len() < MAX_USUAL
            && !self
                .usual
                .iter()
                .any(|it| it.iter().copied().eq(sequence()))
        {
            self.usual.push(sequence().collect());
        }
        let leaf = reads.iter().fold(ROOT, |node, (read, answer)| {
            self.nodes.entry(node).or_insert(Node::Read(*read));
            after(node, *read, *answer)
        });
        self.nodes.insert(leaf, Node::Done(rendering.clone()));
    }
}

/// Notes all that a template asks for.
struct Recorder<'m, 'a, 't> {
    minion: &'m mut Minion<'a>,
    tree: &'t Tree,
    file: &'t File,
    whitespace: Whitespace,
    reads: Vec<(ReadId, u64)>,
    imports: Vec<String>,
}

impl<'t> Context<'t> for Recorder<'_, '_, 't> {
    fn read(&mut self, read: &Read) -> Option<Arc<Datum>> {
        let id = self.minion.intern(read);
        self.reads.push((id, self.minion.fingerprint(id)));
        self.minion.datum(id)
    }

    fn template(&mut self, path: &str) -> Option<&'t Template> {
        self.imports.push(path.into());
        let Some(file) = self.tree.at(self.file.kind, &self.file.env, path) else {
            return self.tree.template_elsewhere(path);
        };
        Some(self.tree.file(file).contents.template(self.whitespace))
    }
}
