//! Renders a file once for each distinct set of values that it reads.
//!
//! What a template reads next depends only on the answers so far. So the renderings of a file form
//! a decision tree, with a read at each branch and a result at each leaf.

use std::sync::Arc;

use foldhash::HashMap;

use super::minion::{Minion, ReadId};
use super::{File, FileId, Kind, Tree, pipeline};
use crate::engine::data::value::Value;
use crate::engine::jinja::{Change, Context, Datum, Failure, Read, Rendered, Template, Whitespace};

/// After this many renderings of a file hit the limit, other minions get that result too.
const MAX_OVER_LIMIT: usize = 3;

pub struct Memo<T> {
    files: HashMap<u64, Decisions<T>>,
}

/// One rendering of a file, in the form that its reader needs.
pub struct Rendering<T> {
    pub result: Result<T, Failure>,
    /// The files that it imported, by their paths in the environment.
    pub imports: Vec<String>,
    pub changes: Vec<Change>,
}

pub struct Request<'a> {
    pub file: FileId,
    /// Empty for a top file.
    pub sls: &'a str,
    pub variables: &'a Value,
}

struct Decisions<T> {
    kind: Kind,
    env: Arc<str>,
    /// Each path that was looked up, with what was there.
    sources: HashMap<String, Option<u64>>,
    /// The first is the root.
    steps: Vec<Step<T>>,
    /// From a step and the fingerprint of its answer, to the next step.
    next: HashMap<(u32, u64), u32>,
    over_limit: Vec<Arc<Rendering<T>>>,
}

enum Step<T> {
    Read(ReadId),
    Done(Arc<Rendering<T>>),
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self {
            files: HashMap::default(),
        }
    }
}

impl<T> Memo<T> {
    /// Forgets what depends on a file that differs in `tree`, and what old grains have left behind.
    pub fn keep_valid(&mut self, tree: &Tree, minions: usize) {
        self.files.retain(|_, it| {
            let is_same = |(path, was): (&String, &Option<u64>)| {
                version(tree, it.kind, &it.env, path) == *was
            };
            it.steps.len() <= 100 * (minions + 10) && it.sources.iter().all(is_same)
        });
    }

    pub fn get(
        &mut self,
        request: Request,
        minion: &mut Minion,
        read: impl FnOnce(&Rendered, &File) -> Result<T, Failure>,
    ) -> Arc<Rendering<T>> {
        let tree = &*minion.input.tree;
        let file = tree.file(request.file);
        let variables = request
            .variables
            .is_truthy()
            .then(|| request.variables.to_msgpack());
        let key =
            Datum::fingerprint_of((file.kind, &file.env, &file.relative, request.sls, variables));
        let decisions = self.files.entry(key).or_insert_with(|| Decisions {
            kind: file.kind,
            env: file.env.clone(),
            sources: HashMap::from_iter([(
                file.relative.clone(),
                version(tree, file.kind, &file.env, &file.relative),
            )]),
            steps: Vec::new(),
            next: HashMap::default(),
            over_limit: Vec::new(),
        });
        let rendering = decisions.find(minion).unwrap_or_else(|| {
            let mut cache = std::mem::take(&mut minion.scratch.objects);
            let whitespace = pipeline::whitespace(&tree.settings, request.sls).unwrap_or_default();
            let mut recorder = Recorder {
                minion,
                tree,
                file,
                whitespace,
                reads: Vec::new(),
                paths: Vec::new(),
            };
            let rendered = pipeline::render(
                file,
                request.sls,
                request.variables,
                &tree.settings,
                &mut recorder,
                &mut cache,
            );
            let Recorder { reads, paths, .. } = recorder;
            minion.scratch.objects = cache;
            for path in &paths {
                decisions
                    .sources
                    .insert(path.clone(), version(tree, file.kind, &file.env, path));
            }
            let rendering = Arc::new(Rendering {
                changes: rendered
                    .as_ref()
                    .map(|it| it.changes.clone())
                    .unwrap_or_default(),
                result: rendered.and_then(|it| read(&it, file)),
                imports: paths,
            });
            decisions.insert(&reads, &rendering);
            rendering
        });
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

impl<T> Decisions<T> {
    fn find(&self, minion: &mut Minion) -> Option<Arc<Rendering<T>>> {
        let mut at = Some(0);
        while let Some(number) = at {
            match self.steps.get(number as usize)? {
                Step::Done(rendering) => return Some(rendering.clone()),
                Step::Read(read) => {
                    at = self.next.get(&(number, minion.fingerprint(*read))).copied()
                }
            }
        }
        self.over_limit.get(MAX_OVER_LIMIT - 1).cloned()
    }

    fn insert(&mut self, reads: &[(ReadId, u64)], rendering: &Arc<Rendering<T>>) {
        if rendering.result.as_ref().is_err_and(Failure::is_over_limit) {
            self.over_limit.push(rendering.clone());
        }
        let mut at = 0;
        for (read, answer) in reads {
            if at == self.steps.len() {
                self.steps.push(Step::Read(*read));
            }
            at = *self
                .next
                .entry((at as u32, *answer))
                .or_insert(self.steps.len() as u32) as usize;
        }
        if at == self.steps.len() {
            self.steps.push(Step::Done(rendering.clone()));
        }
    }
}

/// Notes all that a template asks for.
struct Recorder<'m, 'a, 't> {
    minion: &'m mut Minion<'a>,
    tree: &'t Tree,
    file: &'t File,
    whitespace: Whitespace,
    reads: Vec<(ReadId, u64)>,
    paths: Vec<String>,
}

impl<'t> Context<'t> for Recorder<'_, '_, 't> {
    fn read(&mut self, read: &Read) -> Option<Arc<Datum>> {
        let id = self.minion.intern(read);
        self.reads.push((id, self.minion.fingerprint(id)));
        self.minion.datum(id)
    }

    fn template(&mut self, path: &str) -> Option<&'t Template> {
        self.paths.push(path.into());
        let Some(file) = self.tree.at(self.file.kind, &self.file.env, path) else {
            return self.tree.template_elsewhere(path);
        };
        Some(self.tree.file(file).contents.template(self.whitespace))
    }
}
