//! Under `sudo`, a person whom `sudo_acl` limits must not get root's access to files through us.

use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{env, io};

use nix::unistd::{Gid, Uid, User, getgrouplist, setgroups};

use crate::transport::sudo_acl_limits;

const NOBODY: u32 = 65534;

/// Whose rights open a path that the operator names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rights {
    #[default]
    OfProcess,
    OfPerson(Uid, Gid),
}

impl Rights {
    /// The person's, if the master in any of these configuration folders limits them.
    pub fn under<'a>(config_dirs: impl IntoIterator<Item = &'a Path>) -> io::Result<Self> {
        let person = env::var("SUDO_USER")
            .ok()
            .filter(|_| Uid::effective().is_root());
        let mut dirs = config_dirs.into_iter();
        let Some(name) = person.filter(|name| dirs.any(|dir| sudo_acl_limits(dir, name))) else {
            return Ok(Self::OfProcess);
        };
        let (uid, gid) = match User::from_name(&name)? {
            Some(user) => (user.uid, user.gid),
            None => (NOBODY.into(), NOBODY.into()),
        };
        // Groups belong to the whole process, but root's own access does not depend on them.
        setgroups(&getgrouplist(&CString::new(name)?, gid)?)?;
        Ok(Self::OfPerson(uid, gid))
    }

    pub fn is_limited(self) -> bool {
        self != Self::OfProcess
    }

    /// Does `work` with these rights to files. The kernel checks each path as it is opened, so no
    /// link or race gets around it.
    pub fn apply_to<T: Send>(self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let Self::OfPerson(uid, gid) = self else {
            return Ok(work());
        };
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| lower_this_thread(uid, gid).map(|()| work()));
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

#[cfg(target_os = "linux")]
fn lower_this_thread(uid: Uid, gid: Gid) -> io::Result<()> {
    use nix::unistd::{setfsgid, setfsuid};

    // Each call gives the id that was in force before it, so the second shows whether the first took.
    let _ = (setfsgid(gid), setfsuid(uid));
    if (setfsgid(gid), setfsuid(uid)) == (gid, uid) {
        Ok(())
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

#[cfg(not(target_os = "linux"))]
fn lower_this_thread(_: Uid, _: Gid) -> io::Result<()> {
    Err(io::Error::other(
        "under sudo_acl, files can be opened only on Linux; use a pipe",
    ))
}

/// Whether nobody but root can have chosen where this path leads.
pub fn is_roots(path: &Path) -> bool {
    let mut parts = path
        .ancestors()
        .filter_map(|part| part.symlink_metadata().ok());
    path.is_absolute() && parts.all(|part| part.uid() == 0)
}
