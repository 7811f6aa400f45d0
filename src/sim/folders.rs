//! The simulated master's files, in the layout of its Salt release.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::unistd::{User, geteuid};
use serde_json::json;
use sha2::{Digest, Sha256};
use strum::VariantArray;

use super::description::{Cache, Description, Key};
use super::minion::Minion;
use crate::engine::data::value::Value;
use crate::engine::keys::KeyState;
use crate::engine::protocol::jid::Jid;

pub const CHECKOUT: &str = "checkout";

pub struct Folders {
    root: PathBuf,
    user: String,
    split_cache: bool,
    keeps_jobs: bool,
    /// False during start-up, when files can be written in place, which is faster.
    pub has_readers: bool,
}

impl Folders {
    pub fn create(root: &Path, port: u16, fleet: &Description) -> io::Result<Self> {
        let user = User::from_uid(geteuid())?.map_or("root".into(), |user| user.name);
        let split_cache = fleet.release.major >= 3008;
        let banks = if split_cache {
            ["cache/grains", "cache/pillar"].as_slice()
        } else {
            &["cache/minions"]
        };
        for folder in ["conf", "sock", "cache/jobs"].iter().chain(banks) {
            fs::create_dir_all(root.join(folder))?;
        }
        for state in KeyState::VARIANTS {
            fs::create_dir_all(root.join("pki").join(state.folder()))?;
        }

        for (path, text) in &fleet.tree {
            let edited = fleet
                .edits
                .get(path)
                .map_or(text.clone(), |[old, new]| text.replace(old, new));
            for (path, text) in [
                (root.join(path), text),
                (root.join(CHECKOUT).join(path), &edited),
            ] {
                fs::create_dir_all(path.parent().unwrap_or(root))?;
                fs::write(path, text)?;
            }
        }

        let mut config = json!({
            "root_dir": root.to_string_lossy(), "pki_dir": "pki", "cachedir": "cache",
            "sock_dir": "sock", "interface": "127.0.0.1", "ret_port": port, "user": user,
            "file_roots": {"base": [root.join("salt")]}, "pillar_roots": {"base": [root.join("pillar")]},
        });
        for (key, value) in &fleet.config {
            config[key] = value.clone();
        }
        // JSON is YAML.
        fs::write(root.join("conf/master"), format!("{config:#}\n"))?;

        Ok(Self {
            root: root.to_owned(),
            user,
            split_cache,
            keeps_jobs: config["job_cache"] != false,
            has_readers: false,
        })
    }

    pub fn config_dir(&self) -> PathBuf {
        self.root.join("conf")
    }

    pub fn bus_socket(&self) -> PathBuf {
        self.root.join("sock/master_event_pub.ipc")
    }

    /// Writes, and returns, a new key for clients to publish with.
    pub fn renew_client_key(&self) -> io::Result<String> {
        // The port is open to every local user, and this hasher is seeded by the system.
        let key = format!("{:x}", RandomState::new().hash_one(&self.root));
        fs::write(self.root.join(format!("cache/.{}_key", self.user)), &key)?;
        Ok(key)
    }

    pub fn write_key(&self, id: &str, key: Key) -> io::Result<()> {
        let old = (key == Key::Denied).then_some(KeyState::Accepted);
        let mut states = old.into_iter().chain(key.state());
        states.try_for_each(|state| fs::write(self.key_path(id, state), format!("{id} {state}")))
    }

    pub fn move_key(&self, id: &str, from: KeyState, to: Option<KeyState>) -> io::Result<()> {
        match to {
            Some(to) => fs::rename(self.key_path(id, from), self.key_path(id, to)),
            None => fs::remove_file(self.key_path(id, from)),
        }
    }

    pub fn fingerprint(&self, id: &str, state: KeyState) -> Option<String> {
        let digest = Sha256::digest(fs::read(self.key_path(id, state)).ok()?);
        Some(Vec::from_iter(digest.iter().map(|byte| format!("{byte:02x}"))).join(":"))
    }

    fn key_path(&self, id: &str, state: KeyState) -> PathBuf {
        self.root.join("pki").join(state.folder()).join(id)
    }

    pub fn backdate_minion_data(&self, id: &str, age: Duration) -> io::Result<()> {
        let path = if self.split_cache {
            format!("cache/grains/{id}.p")
        } else {
            format!("cache/minions/{id}/data.p")
        };
        File::open(self.root.join(path))?.set_modified(SystemTime::now() - age)
    }

    pub fn write_minion_data(&self, minion: &Minion) -> io::Result<()> {
        let (id, cache) = (&*minion.id, self.root.join("cache"));
        let pack = |value: &Value| {
            let mut bytes = value.to_msgpack();
            if minion.spec.cache == Cache::Corrupt {
                bytes.truncate(bytes.len() / 2);
            }
            bytes
        };
        let Some((grains, pillar)) = &minion.cached else {
            return Ok(());
        };
        if self.split_cache {
            self.write(&cache.join(format!("grains/{id}.p")), &pack(grains))?;
            return self.write(&cache.join(format!("pillar/{id}.p")), &pack(pillar));
        }
        let folder = cache.join("minions").join(id);
        fs::create_dir_all(&folder)?;
        let data = Value::map([("grains", grains.clone()), ("pillar", pillar.clone())]);
        self.write(&folder.join("data.p"), &pack(&data))
    }

    pub fn write_load(&self, jid: &Jid, load: &Value, minions: &Value) -> io::Result<()> {
        let Some(folder) = self.job_folder(jid) else {
            return Ok(());
        };
        fs::create_dir_all(&folder)?;
        self.write(&folder.join(".minions.p"), &minions.to_msgpack())?;
        self.write(&folder.join(".load.p"), &load.to_msgpack())?;
        self.write(&folder.join("jid"), jid.as_str().as_bytes())
    }

    /// If one id returns twice, the cache keeps the first return.
    pub fn write_return(
        &self,
        jid: &Jid,
        id: &str,
        result: &Value,
        out: Option<&Value>,
    ) -> io::Result<()> {
        let Some(folder) = self.job_folder(jid).map(|job| job.join(id)) else {
            return Ok(());
        };
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
            made => made?,
        }
        if let Some(out) = out {
            self.write(&folder.join("out.p"), &out.to_msgpack())?;
        }
        self.write(&folder.join("return.p"), &result.to_msgpack())
    }

    /// A reader sees the old file or the new file, never a partial one.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        if !self.has_readers {
            return fs::write(path, bytes);
        }
        let temporary = path.with_file_name(".draft");
        fs::write(&temporary, bytes)?;
        fs::rename(temporary, path)
    }

    fn job_folder(&self, jid: &Jid) -> Option<PathBuf> {
        self.keeps_jobs.then(|| {
            let hash = format!("{:x}", Sha256::digest(jid.as_str()));
            let jobs = self.root.join("cache/jobs");
            jobs.join(&hash[..2]).join(&hash[2..])
        })
    }
}
