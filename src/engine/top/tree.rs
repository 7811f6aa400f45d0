//! The files of the state and pillar roots, and how Salt finds an SLS among them.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::{ByKind, Kind, Settings};
use crate::engine::data::value::{Place, Unknown};
use crate::engine::jinja::{Datum, Failure, Template, Whitespace};
use crate::engine::target::pattern::{GLOB_SYNTAX, Glob};

/// An index into one [`Tree`]'s files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub(super) u32);

impl FileId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub struct Tree {
    pub settings: Settings,
    /// Globs of SLS names that exist outside these roots.
    elsewhere: Vec<String>,
    /// Stands for any template among those.
    unseen: Template,
    /// What the operator should know about every answer, such as settings that were assumed.
    pub caveats: Vec<String>,
    /// Whether some of its roots are not the master's.
    pub is_checkout: bool,
    files: Vec<File>,
    environments: ByKind<Vec<Environment>>,
    /// Why there may be environments besides these.
    incomplete: ByKind<Option<String>>,
    /// The first state root, in which the top file belongs.
    first_root: String,
}

/// What was read for one kind of root.
#[derive(Default)]
pub struct Roots {
    pub environments: Vec<(String, Vec<Folder>)>,
    /// Why there may be other environments.
    pub incomplete: Option<String>,
}

#[derive(Default)]
pub struct Folder {
    pub path: String,
    /// Where the master has this root, if that is known.
    pub deployed_at: Option<String>,
    pub files: Listing,
}

/// Each file, by its path inside the root.
pub type Listing = Vec<(String, Arc<Contents>)>;

pub struct Contents {
    /// Can be opened as it is.
    pub path: Arc<str>,
    /// Equal for equal bytes.
    pub fingerprint: u64,
    text: Result<String, Failure>,
    templates: [OnceLock<Template>; 4],
}

pub struct File {
    pub kind: Kind,
    pub env: Arc<str>,
    /// Inside its root.
    pub relative: String,
    /// Which of the environment's roots it is in, from 0.
    pub root: usize,
    pub contents: Arc<Contents>,
}

pub(super) struct Environment {
    pub name: Arc<str>,
    pub deployed_at: Vec<Option<String>>,
    /// The first file of each path.
    paths: HashMap<String, FileId>,
    by_name: HashMap<String, FileId>,
    /// The same files as `paths`, sorted.
    sorted: Vec<(String, FileId)>,
    /// What `cp.list_states` gives.
    pub names: Vec<Arc<str>>,
}

impl Contents {
    pub fn new(path: Arc<str>, bytes: Vec<u8>) -> Self {
        let fingerprint = Datum::fingerprint_of(&bytes);
        let not_text = |_| {
            Failure::Error(
                Place::new(&path, 1),
                "the file is not UTF-8 text; save it as UTF-8".into(),
            )
        };
        let text = String::from_utf8(bytes).map_err(not_text);
        Self {
            path,
            fingerprint,
            text,
            templates: Default::default(),
        }
    }

    /// A file that Salt can read, and we did not.
    pub fn unread(path: Arc<str>, fingerprint: u64, why: &str) -> Self {
        let text = Err(Failure::Unknown(Unknown::new(Place::new(&path, 1), why)));
        Self {
            path,
            fingerprint,
            text,
            templates: Default::default(),
        }
    }

    /// The same bytes at another path.
    pub fn at(&self, path: Arc<str>) -> Self {
        Self {
            path,
            fingerprint: self.fingerprint,
            text: self.text.clone(),
            templates: Default::default(),
        }
    }

    pub fn text(&self) -> Result<&str, &Failure> {
        self.text.as_deref()
    }

    pub(super) fn template(&self, whitespace: Whitespace) -> &Template {
        let slot = usize::from(whitespace.trim_blocks) * 2 + usize::from(whitespace.lstrip_blocks);
        self.templates[slot].get_or_init(|| match &self.text {
            Ok(text) => Template::new(&self.path, text, whitespace),
            Err(failure) => Template::failed(&self.path, failure.clone()),
        })
    }
}

impl File {
    /// Its dotted name, if it is an SLS file.
    pub fn name(&self) -> Option<String> {
        let stem = self
            .relative
            .strip_suffix("/init.sls")
            .or(self.relative.strip_suffix(".sls"));
        stem.map(|it| it.replace('/', "."))
    }

    pub fn place(&self, line: usize) -> Place {
        Place::new(&self.contents.path, line)
    }

    /// Whether a highstate copies it to the minion as a module of Salt's.
    pub fn is_module(&self) -> bool {
        self.kind == Kind::States
            && self.relative.starts_with('_')
            && self.relative.ends_with(".py")
    }

    pub fn is_init(&self) -> bool {
        self.relative.ends_with("/init.sls")
    }
}

impl Tree {
    pub fn new(states: Roots, pillar: Roots, settings: Settings, elsewhere: Vec<String>) -> Self {
        let unseen = Unknown::new(
            Place::default(),
            "it imports a file that is kept outside these roots",
        );
        let mut tree = Self {
            settings,
            elsewhere,
            unseen: Template::failed(&"".into(), Failure::Unknown(unseen)),
            caveats: Vec::new(),
            is_checkout: false,
            files: Vec::new(),
            environments: Default::default(),
            first_root: states
                .environments
                .iter()
                .find_map(|(_, it)| it.first())
                .map_or(String::new(), |it| it.path.clone()),
            incomplete: [states.incomplete, pillar.incomplete],
        };
        for (kind, mut environments) in [
            (Kind::States, states.environments),
            (Kind::Pillar, pillar.environments),
        ] {
            // Salt always has `base`, and looks there first.
            environments.sort_by_key(|(name, _)| name != "base");
            if environments.first().is_none_or(|(name, _)| name != "base")
                && tree.incomplete[kind].is_none()
            {
                environments.insert(0, ("base".into(), Vec::new()));
            }
            for (name, folders) in environments {
                tree.add(kind, name.into(), folders);
            }
        }
        let top = tree
            .files
            .iter()
            .filter(|file| file.relative == tree.settings.state_top);
        let lines = top.flat_map(|file| file.contents.text().unwrap_or_default().lines());
        let excused = lines.filter_map(|line| line.split_once("# saltscope: elsewhere "));
        let names = excused
            .flat_map(|(_, names)| names.split([' ', '\t', ',']).filter(|it| !it.is_empty()));
        let names: Vec<String> = names.map(Into::into).collect();
        tree.elsewhere.extend(names);
        tree
    }

    fn add(&mut self, kind: Kind, name: Arc<str>, folders: Vec<Folder>) {
        let mut env = Environment {
            name: name.clone(),
            deployed_at: folders.iter().map(|it| it.deployed_at.clone()).collect(),
            paths: HashMap::default(),
            by_name: HashMap::default(),
            sorted: Vec::new(),
            names: Vec::new(),
        };
        let is_ignored = self.settings.ignored_files();
        for (root, folder) in folders.into_iter().enumerate() {
            let start = folder.deployed_at.unwrap_or_default();
            for (relative, contents) in folder.files {
                if kind == Kind::States && is_ignored(&format!("{start}/{relative}")) {
                    continue;
                }
                env.paths
                    .entry(relative.clone())
                    .or_insert(FileId(self.files.len() as u32));
                let file = File {
                    kind,
                    env: name.clone(),
                    relative,
                    root,
                    contents,
                };
                env.names.extend(file.name().map(Arc::from));
                self.files.push(file);
            }
        }
        env.sorted = env.paths.clone().into_iter().collect();
        env.sorted.sort_unstable();
        env.names.sort_unstable();
        env.names.dedup();
        env.by_name = env
            .names
            .iter()
            .filter_map(|it| Some((it.to_string(), env.search(it)?)))
            .collect();
        self.environments[kind].push(env);
    }

    pub fn file(&self, id: FileId) -> &File {
        &self.files[id.0 as usize]
    }

    /// Hidden files included.
    pub fn files(&self) -> impl ExactSizeIterator<Item = (FileId, &File)> {
        self.files
            .iter()
            .enumerate()
            .map(|(at, file)| (FileId(at as u32), file))
    }

    /// The top file of each environment that has one.
    pub fn top_files(&self, kind: Kind) -> impl Iterator<Item = FileId> {
        self.environments(kind)
            .iter()
            .filter_map(|env| env.at(&self.settings.state_top))
    }

    /// Where the state top file would be.
    pub fn missing_top(&self) -> String {
        format!(
            "{}/{}",
            self.first_root.trim_end_matches('/'),
            self.settings.state_top
        )
    }

    /// Every SLS name of this kind, in any environment, sorted.
    pub fn names(&self, kind: Kind) -> Vec<&str> {
        let top = self.settings.state_top.trim_end_matches(".sls");
        let names = self.environments(kind).iter().flat_map(|env| &env.names);
        let mut names: Vec<&str> = names
            .map(AsRef::as_ref)
            .filter(|name| *name != top && !name.starts_with('.'))
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn elsewhere(&self) -> &[String] {
        &self.elsewhere
    }

    /// A glob also covers the names below those that it matches. `name` may be a glob too.
    pub(super) fn is_elsewhere(&self, name: &str) -> bool {
        let name = name.replace('/', ".");
        if let Some((start, _)) = name.split_once(GLOB_SYNTAX)
            && self
                .elsewhere
                .iter()
                .any(|it| it.replace('/', ".").starts_with(start))
        {
            return true;
        }
        let starts = || {
            name.match_indices('.')
                .map(|(at, _)| &name[..at])
                .chain([name.as_str()])
        };
        let mut globs = self
            .elsewhere
            .iter()
            .map(|it| Glob::new(&it.replace('/', ".")));
        globs.any(|glob| starts().any(|start| glob.matches(start) == Ok(true)))
    }

    pub(super) fn template_elsewhere(&self, path: &str) -> Option<&Template> {
        self.is_elsewhere(path).then_some(&self.unseen)
    }

    /// The file that Salt uses for this path.
    pub fn at(&self, kind: Kind, env: &str, relative: &str) -> Option<FileId> {
        self.environment(kind, env)?.at(relative)
    }

    pub(super) fn environments(&self, kind: Kind) -> &[Environment] {
        &self.environments[kind]
    }

    pub(super) fn environment(&self, kind: Kind, name: &str) -> Option<&Environment> {
        self.environments(kind)
            .iter()
            .find(|env| *env.name == *name)
    }

    /// Why an environment that was not read may still exist.
    pub fn incomplete(&self, kind: Kind) -> Option<&str> {
        self.incomplete[kind].as_deref()
    }

    /// Whether a highstate may use this state environment.
    pub(super) fn is_available(&self, name: &str) -> bool {
        let order = &self.settings.env_order;
        name == "base"
            || (self.environment(Kind::States, name).is_some()
                && (order.is_empty() || order.iter().any(|it| it == name)))
    }
}

/// Pillar files hold secrets, so their text stays out of panics and logs.
impl std::fmt::Debug for Tree {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Tree({} files)", self.files.len())
    }
}

impl Environment {
    pub fn at(&self, relative: &str) -> Option<FileId> {
        self.paths.get(relative).copied()
    }

    /// The files in a folder, at any depth.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = FileId> {
        let start = format!("{folder}/");
        let from = self.sorted.partition_point(|(path, _)| *path < start);
        let files = self.sorted[from..].iter();
        files.map_while(move |(path, file)| path.starts_with(&start).then_some(*file))
    }

    /// The file for an SLS name.
    pub fn find(&self, name: &str) -> Option<FileId> {
        self.by_name
            .get(name)
            .copied()
            .or_else(|| self.search(name))
    }

    fn search(&self, name: &str) -> Option<FileId> {
        let path = name.replace('.', "/");
        [".sls", "/init.sls"].into_iter().find_map(|ending| {
            let whole = format!("{path}{ending}");
            self.at(&whole
                .split('/')
                .filter(|it| !it.is_empty())
                .collect::<Vec<_>>()
                .join("/"))
        })
    }

    /// The names that a glob matches, in order.
    pub fn matching(&self, glob: &str) -> Vec<Arc<str>> {
        if !glob.contains(GLOB_SYNTAX) {
            let found = self.names.binary_search_by(|name| (**name).cmp(glob));
            return found.map(|at| self.names[at].clone()).into_iter().collect();
        }
        let glob = Glob::new(glob);
        self.names
            .iter()
            .filter(|name| glob.matches(name) == Ok(true))
            .cloned()
            .collect()
    }
}
