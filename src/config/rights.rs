//! Under `sudo`, a person whom `sudo_acl` limits must not get root's access to files through us.

use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::Path;
use std::{env, io};

use nix::unistd::{Gid, Uid, User, getgrouplist, setgroups};

use crate::transport::sudo_acl_limits;

const NOBODY: u32 = 65534;

/// Whose file permissions apply to a path that the operator names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rights {
    #[default]
    OfProcess,
    OfPerson(Uid, Gid),
}

impl Rights {
    /// The sudo user's rights, if the master in any of these configuration folders limits that user.
    pub fn under<'a>(config_dirs: impl IntoIterator<Item = &'a Path>) -> io::Result<Self> {
        let mut dirs = config_dirs.into_iter();
        let is_limited = |name: &String| {
            Uid::effective().is_root() && dirs.any(|dir| sudo_acl_limits(dir, name))
        };
        let Some(name) = env::var("SUDO_USER").ok().filter(is_limited) else {
            return Ok(Self::OfProcess);
        };
        let (uid, gid) = match User::from_name(&name)? {
            Some(user) => (user.uid, user.gid),
            None => (NOBODY.into(), NOBODY.into()),
        };
        // Groups apply to the whole process. That is harmless: root's access does not depend on them.
        setgroups(&getgrouplist(&CString::new(name)?, gid)?)?;
        Ok(Self::OfPerson(uid, gid))
    }

    pub fn is_limited(self) -> bool {
        self != Self::OfProcess
    }

    /// Runs `work` with these file permissions. The kernel checks each path when it is opened, so a
    /// symlink or a race cannot bypass the check.
    pub fn apply_to<T: Send>(self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let Self::OfPerson(uid, gid) = self else {
            return Ok(work());
        };
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| set_thread_file_ids(uid, gid).map(|()| work()));
            thread.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }
}

#[cfg(target_os = "linux")]
fn set_thread_file_ids(uid: Uid, gid: Gid) -> io::Result<()> {
    use nix::unistd::{setfsgid, setfsuid};

    // Each call returns the previous id, so the second call shows whether the first one worked.
    let _ = (setfsgid(gid), setfsuid(uid));
    if (setfsgid(gid), setfsuid(uid)) == (gid, uid) {
        Ok(())
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

#[cfg(not(target_os = "linux"))]
fn set_thread_file_ids(_: Uid, _: Gid) -> io::Result<()> {
    Err(io::Error::other(
        "under sudo_acl, files can be opened only on Linux; use a pipe",
    ))
}

/// Whether root owns every existing part of this path, so that nobody else can redirect it.
pub fn is_owned_by_root(path: &Path) -> bool {
    let mut parts = path.ancestors().flat_map(Path::symlink_metadata);
    path.is_absolute() && parts.all(|part| part.uid() == 0)
}
