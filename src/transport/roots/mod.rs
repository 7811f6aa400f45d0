//! Reads state and pillar roots into a [`Tree`]: the master's own, a checkout, or a git revision.

mod folder;
mod git;
mod watch;

use std::collections::BTreeSet;
use std::path::PathBuf;

use indexmap::IndexMap;

pub use folder::FolderReader;
pub use git::Revision;
pub use watch::RootWatch;

use super::Error;
use crate::engine::data::text::some_of;
use crate::engine::target::pattern::escape_glob;
use crate::engine::top::{ByKind, Folder, Folders, Kind, Listing, Roots, Settings, Tree};

/// Where the files are, and how Salt reads them.
#[derive(Clone, Debug)]
pub struct Layout {
    pub roots: ByKind<RootPaths>,
    pub settings: Settings,
    pub caveats: Vec<String>,
    pub elsewhere: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct RootPaths {
    pub environments: Vec<(String, Vec<Root>)>,
    /// Why there may be other environments. With none at all, why the roots cannot be read.
    pub incomplete: Option<String>,
    /// All that the master has, if that is known.
    pub deployed: Option<Folders>,
}

#[derive(Clone, Debug)]
pub struct Root {
    pub path: PathBuf,
    pub deployed_at: Option<String>,
    pub is_checkout: bool,
}

/// Folders in place of the master's roots, each with its environment.
#[derive(Clone, Debug, Default)]
pub struct Checkout {
    pub folders: ByKind<Vec<(String, PathBuf)>>,
    /// Globs of SLS names that are kept in no root.
    pub elsewhere: Vec<String>,
}

/// What one root holds.
#[derive(Default)]
pub struct Found {
    pub files: Listing,
    /// The paths of folders that were not read, such as links that leave the roots.
    pub unread: Vec<String>,
}

impl RootPaths {
    pub(super) fn unreadable(why: &str) -> Self {
        Self {
            incomplete: Some(why.into()),
            ..Self::default()
        }
    }

    fn replace(&mut self, folders: &[(String, PathBuf)]) {
        let mut environments: IndexMap<_, _> =
            std::mem::take(&mut self.environments).into_iter().collect();
        for (env, _) in folders {
            environments.insert(env.clone(), Vec::new());
        }
        for (env, path) in folders {
            let roots = &mut environments[env];
            let deployed_at = self
                .deployed
                .as_ref()
                .and_then(|it| it.get(env)?.get(roots.len()).cloned());
            roots.push(Root {
                path: path.clone(),
                deployed_at,
                is_checkout: true,
            });
        }
        self.environments = environments.into_iter().collect();
        if self.deployed.is_some() && self.unread().next().is_none() {
            self.incomplete = None;
        }
    }

    /// The environments that the master is known to have, besides those that are read.
    fn unread(&self) -> impl Iterator<Item = &String> {
        let names = self.deployed.iter().flat_map(|it| it.keys());
        names.filter(|name| self.environments.iter().all(|(given, _)| given != *name))
    }
}

impl Layout {
    pub fn with_checkout(mut self, checkout: &Checkout) -> Self {
        for (roots, folders) in self.roots.iter_mut().zip(&checkout.folders) {
            if !folders.is_empty() {
                roots.replace(folders);
            }
        }
        let has_pillar = !checkout.folders[Kind::Pillar].is_empty();
        if has_pillar
            && self
                .settings
                .ext_pillar
                .extract_if(.., |it| it == "git")
                .count()
                > 0
        {
            self.caveats
                .push("--pillar is taken to hold all of the master's git pillar".into());
        }
        let others: BTreeSet<_> = self
            .roots
            .iter()
            .flat_map(RootPaths::unread)
            .filter(|it| *it != "base")
            .collect();
        if !others.is_empty() {
            let names = some_of(others, 5);
            self.caveats.push(format!(
                "the top files of other environments ({names}) were not read; give each as ENV=DIR"
            ));
        }
        self.elsewhere.clone_from(&checkout.elsewhere);
        self
    }

    pub fn all_roots(&self) -> impl Iterator<Item = &Root> {
        self.roots
            .iter()
            .flat_map(|it| &it.environments)
            .flat_map(|(_, roots)| roots)
    }

    /// `read` is given a root, and all the roots of its kind.
    pub fn read(
        &self,
        mut read: impl FnMut(&Root, &[&Root]) -> Result<Found, Error>,
    ) -> Result<Tree, Error> {
        if let RootPaths {
            environments,
            incomplete: Some(why),
            ..
        } = &self.roots[Kind::States]
            && environments.is_empty()
        {
            return Err(Error::config(format!(
                "{why}; give a checkout to `saltscope top` with --states DIR and --pillar DIR"
            )));
        }
        let mut elsewhere = self.elsewhere.clone();
        let [states, pillar] = self.roots.each_ref().map(|paths| {
            let all: Vec<_> = paths
                .environments
                .iter()
                .flat_map(|(_, roots)| roots)
                .collect();
            let mut roots = Roots {
                incomplete: paths.incomplete.clone(),
                ..Roots::default()
            };
            for (name, folders) in &paths.environments {
                let folders = folders.iter().map(|root| {
                    let Found { files, unread } = read(root, &all)?;
                    elsewhere.extend(unread.iter().map(|it| escape_glob(it)));
                    Ok(Folder {
                        path: root.path.to_string_lossy().into(),
                        deployed_at: root.deployed_at.clone(),
                        files,
                    })
                });
                roots
                    .environments
                    .push((name.clone(), folders.collect::<Result<_, Error>>()?));
            }
            Ok(roots)
        });
        let mut caveats = self.caveats.clone();
        let pillar = match pillar {
            // The pillar is often root's alone. What does not depend on it is still worth knowing.
            Err(Error {
                kind: super::ErrorKind::NotPermitted,
                message,
            }) => Roots {
                incomplete: Some(message),
                ..Roots::default()
            },
            pillar => pillar?,
        };
        if let (Some(why), []) = (&pillar.incomplete, &pillar.environments[..]) {
            caveats.push(format!(
                "the pillar is unknown, unless you give it with --pillar DIR: {why}"
            ));
        }
        let mut tree = Tree::new(states?, pillar, self.settings.clone(), elsewhere);
        (tree.caveats, tree.is_checkout) = (caveats, self.all_roots().any(|it| it.is_checkout));
        Ok(tree)
    }
}
