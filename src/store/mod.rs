//! The operator's own files. They are private, versioned, and replaced atomically.

mod activity;
pub mod journal;
mod memory;

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::unistd::{AccessFlags, access};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const VERSION: u32 = 1;

/// The state folder, for one person and one master.
#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
    master: PathBuf,
    person: String,
}

/// One JSON file of the store.
#[derive(Clone, Debug)]
pub struct Document(PathBuf);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {path}: {1}; check its owner and the free space, or set XDG_STATE_HOME", path = .0.display())]
    Io(PathBuf, io::Error),
    #[error("{path} is damaged ({1}) and was not changed; repair it or delete it", path = .0.display())]
    Damaged(PathBuf, serde_json::Error),
    #[error("{path} has format {1}, from a later saltscope, and was not changed; upgrade to read it", path = .0.display())]
    Newer(PathBuf, u32),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    data: T,
}

impl Store {
    /// Nothing is created until something is written.
    pub fn new(root: &Path, master_identity: &str, person: &str) -> Self {
        Self {
            root: root.to_owned(),
            master: root.join("masters").join(file_name(master_identity)),
            person: person.to_owned(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The user who ran `sudo`, or else the current user.
    pub fn person(&self) -> &str {
        &self.person
    }

    /// A document that all masters share.
    pub fn shared(&self, name: &str) -> Document {
        Document(self.root.join(format!("{name}.json")))
    }

    pub fn of_master(&self, name: &str) -> Document {
        Document(self.master.join(format!("{name}.json")))
    }

    /// A document for this person and master. Under sudo, several people share root's home.
    pub fn of_person(&self, name: &str) -> Document {
        self.of_master(&format!("people/{}/{name}", file_name(&self.person)))
    }
}

impl Document {
    /// `None` if it was never written.
    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        let bytes = match fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Error::Io(self.0.clone(), error))?,
        };
        let damaged = |error| Error::Damaged(self.0.clone(), error);
        let head: Versioned<serde::de::IgnoredAny> =
            serde_json::from_slice(&bytes).map_err(damaged)?;
        if head.version > VERSION {
            return Err(Error::Newer(self.0.clone(), head.version));
        }
        let file: Versioned<T> = serde_json::from_slice(&bytes).map_err(damaged)?;
        Ok(Some(file.data))
    }

    pub fn write<T: Serialize>(&self, data: &T) -> Result<(), Error> {
        let write = || -> io::Result<()> {
            let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(self.folder()?)?);
            let version = VERSION;
            serde_json::to_writer(&mut file, &Versioned { version, data })?;
            file.write_all(b"\n")?;
            let file = file.into_inner()?;
            file.as_file().sync_all()?;
            file.persist(&self.0)?;
            Ok(())
        };
        write().map_err(|error| Error::Io(self.0.clone(), error))
    }

    /// Reads, changes and writes the file under a lock, so that another process's change is not
    /// lost. A file that cannot be read is not overwritten.
    pub fn update<T>(&self, change: impl FnOnce(&mut T)) -> Result<T, Error>
    where
        T: Default + Serialize + DeserializeOwned,
    {
        let lock = || -> io::Result<File> {
            let path = self.folder()?.join(".lock");
            let file = File::options()
                .create(true)
                .append(true)
                .mode(0o600)
                .open(path)?;
            file.lock().map(|()| file)
        };
        let _held = lock().map_err(|error| Error::Io(self.0.clone(), error))?;
        let mut data = self.read()?.unwrap_or_default();
        change(&mut data);
        self.write(&data).map(|()| data)
    }

    fn modified(&self) -> Option<SystemTime> {
        self.0.metadata().and_then(|file| file.modified()).ok()
    }

    fn can_be_replaced(&self) -> bool {
        let folder = self.0.parent().unwrap_or(&self.0);
        access(folder, AccessFlags::W_OK).is_ok()
    }

    fn folder(&self) -> io::Result<&Path> {
        let folder = self.0.parent().ok_or(ErrorKind::InvalidInput)?;
        create_private_dir(folder).map(|()| folder)
    }
}

fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// The files in `folder` that have this extension, sorted. Empty if the folder cannot be read.
fn files_with_extension(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    paths
}

/// A hash of `text`, which is always safe as a file name.
fn file_name(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))[..16].to_owned()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn files_are_private_and_kept_apart_by_master_and_person() {
        let root = tempfile::tempdir().unwrap();
        let document = |master, person| Store::new(root.path(), master, person).of_person("n");
        document("a", "root")
            .update(|count: &mut u32| *count += 2)
            .unwrap();
        assert_eq!(document("a", "root").read().unwrap(), Some(2));
        assert_eq!(document("b", "root").read::<u32>().unwrap(), None);
        assert_eq!(document("a", "../root").read::<u32>().unwrap(), None);
        let file = fs::metadata(document("a", "root").0).unwrap();
        assert_eq!(file.permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn what_cannot_be_read_is_not_overwritten() {
        let root = tempfile::tempdir().unwrap();
        let document = Store::new(root.path(), "a", "root").shared("n");
        for (text, expected) in [
            ("{\"ver", "damaged"),
            (r#"{"version":2,"data":"x"}"#, "later saltscope"),
        ] {
            fs::write(&document.0, text).unwrap();
            let error = document.update(|count: &mut u32| *count += 1).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
            assert_eq!(fs::read_to_string(&document.0).unwrap(), text);
        }
    }
}
