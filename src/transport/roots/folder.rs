//! Reads a root from the disk. It follows a link only to a place inside the roots.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::{Found, Root};
use crate::engine::data::text::number;
use crate::engine::jinja::Datum;
use crate::engine::top::Contents;
use crate::transport::Error;
use crate::transport::error::error_text;

const MAX_FILES: usize = 200_000;
const MAX_TOTAL: u64 = 1 << 30;
/// How many links to folders one path may go through.
pub(super) const MAX_LINKS: usize = 4;
const MAX_TEMPLATE: u64 = 4 << 20;
/// Other files are mostly payloads, which no template imports.
const MAX_OTHER: u64 = 64 << 10;
const TEMPLATES: [&str; 7] = ["sls", "jinja", "jinja2", "j2", "yaml", "yml", "json"];
const VERSION_CONTROL: [&str; 3] = [".git", ".hg", ".svn"];

/// Reads again only the files that have changed.
#[derive(Default)]
pub struct FolderReader {
    /// Also fingerprint the files that are too large to keep, so that two trees can be compared.
    pub hashes_large_files: bool,
    known: HashMap<PathBuf, (Stamp, Arc<Contents>)>,
}

/// Differs after a file has changed.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed_at: (i64, i64),
}

/// The limits on one root.
#[derive(Default)]
pub(super) struct Budget {
    files: usize,
    bytes: u64,
}

impl Budget {
    pub fn spend(&mut self, root: &Root, relative: &str, size: u64) -> Result<(), Error> {
        self.files += 1;
        self.bytes += if size <= limit(relative) { size } else { 0 };
        if self.files <= MAX_FILES && self.bytes <= MAX_TOTAL {
            return Ok(());
        }
        let (path, files, gigabytes) = (root.path.display(), number(MAX_FILES), MAX_TOTAL >> 30);
        Err(Error::config(format!(
            "{path} has over {files} files or {gigabytes} GiB of text; give the folder that holds the top file"
        )))
    }
}

fn limit(relative: &str) -> u64 {
    let is_template = relative
        .rsplit_once('.')
        .is_some_and(|(_, ending)| TEMPLATES.contains(&ending));
    if is_template { MAX_TEMPLATE } else { MAX_OTHER }
}

/// Keeps the text of a small file, and only the fingerprint of a large one.
pub(super) fn contents(path: Arc<str>, size: u64, mut source: impl Read) -> io::Result<Contents> {
    if size <= limit(&path) {
        let mut bytes = Vec::new();
        source.take(limit(&path)).read_to_end(&mut bytes)?;
        return Ok(Contents::new(path, bytes));
    }
    let mut hash = Sha256::new();
    io::copy(&mut source, &mut hash)?;
    let why = format!(
        "the file is over {} KiB, so saltscope does not read it",
        limit(&path) >> 10
    );
    Ok(Contents::unread(
        path,
        Datum::fingerprint_of((size, hash.finalize().as_slice())),
        &why,
    ))
}

impl FolderReader {
    pub fn read(&mut self, root: &Root, all: &[&Root]) -> Result<Found, Error> {
        match fs::read_dir(&root.path) {
            // Salt takes a missing root for an empty one.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !root.is_checkout => {
                return Ok(Found::default());
            }
            Err(error) => return Err(unreadable(root, &error)),
            Ok(_) => {}
        }
        let inside: Vec<_> = all.iter().flat_map(|it| it.path.canonicalize()).collect();
        let (mut found, mut budget) = (Found::default(), Budget::default());
        let mut folders = vec![(root.path.clone(), Vec::new())];
        while let Some((folder, links)) = folders.pop() {
            let walk = WalkDir::new(&folder)
                .min_depth(1)
                .sort_by_file_name()
                .into_iter();
            for entry in
                walk.filter_entry(|it| VERSION_CONTROL.iter().all(|name| it.file_name() != *name))
            {
                let path = entry
                    .as_ref()
                    .map_or_else(|it| it.path().unwrap_or(&folder), |it| it.path())
                    .to_owned();
                let relative = path
                    .strip_prefix(&root.path)
                    .unwrap_or(&path)
                    .to_string_lossy()
                    .into_owned();
                let Ok(entry) = entry else {
                    found.unread.push(relative);
                    continue;
                };
                let Ok(metadata) = fs::metadata(&path) else {
                    // A link that leads nowhere in a checkout may lead somewhere on the master.
                    match (root.is_checkout, path.extension()) {
                        (false, _) => {}
                        (true, None) => found.unread.push(relative),
                        (true, Some(_)) => found.files.push((relative, outside(shown(&path)))),
                    }
                    continue;
                };
                budget.spend(
                    root,
                    &relative,
                    if metadata.is_file() {
                        metadata.len()
                    } else {
                        0
                    },
                )?;
                let target = entry
                    .path_is_symlink()
                    .then(|| path.canonicalize().unwrap_or_default());
                let leaves = target
                    .as_ref()
                    .is_some_and(|target| !inside.iter().any(|it| target.starts_with(it)));
                match target {
                    Some(_) if metadata.is_dir() && (leaves || links.len() >= MAX_LINKS) => {
                        found.unread.push(relative)
                    }
                    Some(_) if leaves => found.files.push((relative, outside(shown(&path)))),
                    Some(target) if metadata.is_dir() && !links.contains(&target) => {
                        folders.push((path, [&links[..], &[target]].concat()))
                    }
                    _ if metadata.is_file() => {
                        found.files.push((relative, self.file(&path, &metadata)))
                    }
                    _ => {}
                }
            }
        }
        Ok(found)
    }

    fn file(&mut self, path: &Path, metadata: &Metadata) -> Arc<Contents> {
        let stamp = Stamp {
            inode: metadata.ino(),
            size: metadata.len(),
            changed_at: (metadata.ctime(), metadata.ctime_nsec()),
        };
        if let Some((_, contents)) = self.known.get(path).filter(|(known, _)| *known == stamp) {
            return contents.clone();
        }
        let is_skipped =
            metadata.len() > limit(&path.to_string_lossy()) && !self.hashes_large_files;
        let read = fs::File::open(path).and_then(|file| {
            contents(
                shown(path),
                metadata.len(),
                file.take(if is_skipped { 0 } else { u64::MAX }),
            )
        });
        let unread = |error| {
            Contents::unread(
                shown(path),
                0,
                &format!("the file cannot be read: {}", error_text(&error)),
            )
        };
        let contents = Arc::new(read.unwrap_or_else(unread));
        self.known
            .insert(path.to_owned(), (stamp, contents.clone()));
        contents
    }

    /// Two saves within one tick of the kernel's clock have the same stamp.
    pub fn forget(&mut self, paths: &[PathBuf]) {
        self.known.retain(|known, _| {
            !paths
                .iter()
                .any(|path| path.file_name() == known.file_name())
        });
    }
}

pub(super) fn outside(path: Arc<str>) -> Arc<Contents> {
    let why = "the file is a link that leaves the roots, so saltscope does not read it";
    Contents::unread(path, 0, why).into()
}

pub(super) fn shown(path: &Path) -> Arc<str> {
    path.strip_prefix(".")
        .unwrap_or(path)
        .to_string_lossy()
        .into()
}

fn unreadable(root: &Root, error: &io::Error) -> Error {
    let problem = format!(
        "cannot read the root {}: {}",
        root.path.display(),
        error_text(error)
    );
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            Error::not_permitted(format!("{problem}. Run saltscope with sudo"))
        }
        _ => Error::config(format!("{problem}. Give a folder of SLS files")),
    }
}
