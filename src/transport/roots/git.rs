//! Reads a root as it was at a git revision. Only git's plumbing runs, so no hook or filter does.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::folder::{Budget, MAX_LINKS, contents, outside, shown};
use super::{Found, Root};
use crate::engine::top::{Contents, Listing};
use crate::transport::Error;
use crate::transport::error::error_text;

const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

pub struct Revision(pub String);

struct Entry {
    mode: String,
    object: String,
    size: u64,
    relative: String,
}

impl Revision {
    /// `today` is the same root on the disk. It supplies what git does not hold: ignored files,
    /// submodules, and links that leave this root.
    pub fn read(&self, root: &Root, today: Found) -> Result<Found, Error> {
        let fail = |why: &str| {
            Error::config(format!(
                "cannot read the git revision `{}` of {}: {why}",
                self.0,
                root.path.display()
            ))
        };
        let broken = |error: io::Error| fail(&format!("git did not run: {}", error_text(&error)));
        let listing = git(&root.path)
            .args(["ls-tree", "-r", "-l", "-z", "--end-of-options", &self.0])
            .output()
            .map_err(broken)?;
        if !listing.status.success() {
            let why = String::from_utf8_lossy(&listing.stderr);
            return Err(fail(&format!(
                "{}. Give a revision that the checkout has fetched",
                why.lines()
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches("fatal: ")
            )));
        }
        let entries: Vec<_> = String::from_utf8_lossy(&listing.stdout)
            .split_terminator('\0')
            .filter_map(Entry::parse)
            .collect();
        let mut budget = Budget::default();
        entries
            .iter()
            .try_for_each(|it| budget.spend(root, &it.relative, it.size))?;

        let blobs: Vec<_> = entries.iter().filter(|it| it.mode != SUBMODULE).collect();
        let read = blobs
            .iter()
            .zip(read_blobs(&root.path, &blobs).map_err(broken)?);
        let (links, files): (Vec<_>, Vec<_>) = read.partition(|(entry, _)| entry.mode == LINK);
        let mut found = Found {
            files: files
                .into_iter()
                .map(|(it, contents)| (it.relative.clone(), contents))
                .collect(),
            unread: today.unread,
        };
        let ignored = git(&root.path)
            .args([
                "ls-files",
                "-z",
                "--others",
                "--ignored",
                "--exclude-standard",
            ])
            .output()
            .map_err(broken)?;
        let ignored = String::from_utf8_lossy(&ignored.stdout);
        let ignored: HashSet<_> = ignored.split_terminator('\0').collect();
        let submodules = entries.iter().filter(|it| it.mode == SUBMODULE);
        let mut from_today: Vec<&str> = submodules.map(|it| &*it.relative).collect();
        let (top, mut inner) = (root.path.canonicalize().map_err(broken)?, Vec::new());
        for (link, text) in &links {
            match resolve(&top, &link.relative, text.text().unwrap_or_default()) {
                Some(target) => inner.push((Path::new(&link.relative), target)),
                None if root.path.join(&link.relative).is_symlink() => {
                    from_today.push(&link.relative)
                }
                None => found
                    .files
                    .push((link.relative.clone(), outside(text.path.clone()))),
            }
        }
        add_links(root, &inner, &mut found.files, &mut budget)?;
        let is_from_today = |(path, _): &(String, _)| {
            ignored.contains(&**path) || from_today.iter().any(|it| Path::new(path).starts_with(it))
        };
        found
            .files
            .extend(today.files.into_iter().filter(is_from_today));
        Ok(found)
    }
}

/// Adds the files behind each link. A link may lead to another, so that takes several rounds.
fn add_links(
    root: &Root,
    links: &[(&Path, PathBuf)],
    files: &mut Listing,
    budget: &mut Budget,
) -> Result<(), Error> {
    let mut newest = 0;
    for _ in 0..MAX_LINKS {
        let mut added = Vec::new();
        for (link, target) in links {
            for (path, file) in &files[newest..] {
                // A link to a folder above it is followed only once.
                let rest = Path::new(path).strip_prefix(target).ok();
                if let (Some(rest), false) = (rest, Path::new(path).starts_with(link)) {
                    let relative: PathBuf = link.components().chain(rest.components()).collect();
                    let file = file.at(shown(&root.path.join(&relative)));
                    let relative = relative.to_string_lossy().into_owned();
                    budget.spend(root, &relative, file.text().map_or(0, str::len) as u64)?;
                    added.push((relative, Arc::new(file)));
                }
            }
        }
        newest = files.len();
        files.append(&mut added);
    }
    Ok(())
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    // A repository's own settings could name a program to watch files or to fetch missing ones.
    command
        .args(["-c", "core.fsmonitor=false", "-C"])
        .arg(folder)
        .env("GIT_ALLOW_PROTOCOL", "")
        .env("GIT_NO_LAZY_FETCH", "1");
    command.stdin(Stdio::null());
    command
}

fn read_blobs(folder: &Path, blobs: &[&Entry]) -> io::Result<Vec<Arc<Contents>>> {
    let mut child = git(folder)
        .args(["cat-file", "--batch"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let pipes = child
        .stdin
        .take()
        .zip(child.stdout.take().map(BufReader::new));
    let (mut input, mut output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let read = blobs.iter().map(|blob| {
        writeln!(input, "{}", blob.object)?;
        let mut header = String::new();
        output.read_line(&mut header)?;
        if !header.trim_end().ends_with(&format!(" blob {}", blob.size)) {
            return Err(io::Error::other(format!(
                "it does not have {}",
                blob.relative
            )));
        }
        let contents = contents(
            shown(&folder.join(&blob.relative)),
            blob.size,
            output.by_ref().take(blob.size),
        )?;
        output.read_line(&mut header)?;
        Ok(contents.into())
    });
    let read = read.collect();
    drop((input, output));
    child.wait()?;
    read
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let (fields, relative) = line.split_once('\t')?;
        let [mode, _, object, size] = fields.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            mode: mode.into(),
            object: object.into(),
            size: size.parse().unwrap_or(0),
            relative: relative.into(),
        })
    }
}

/// Where a link leads, inside the root at `top`. `None` if that is outside it.
fn resolve(top: &Path, link: &str, target: &str) -> Option<PathBuf> {
    let mut path = top.join(link).parent()?.to_owned();
    for part in Path::new(target).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(path.pop()),
            _ => path.push(part),
        }
    }
    path.strip_prefix(top).ok().map(Into::into)
}
