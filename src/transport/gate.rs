//! The one check that every call to Salt passes: read-only mode, then the user's ACL for runner and
//! wheel calls. The master checks the ACL of a job itself.
//! The local and salt-api backends send a call only if it comes inside a [`Permit`].

use std::ops::Deref;

use tracing::info;

use super::Error;
use super::access::Access;
use super::call::MasterCall;
use crate::engine::protocol::master::MasterInfo;
use crate::engine::protocol::publish::{Publish, PublishError};

#[derive(Clone, Copy)]
pub enum SaltCall<'a> {
    Minions(&'a Publish),
    /// A runner or wheel function.
    Master(&'a MasterCall),
}

/// A call that has passed the gate. Only [`check`] can construct one.
pub struct Permit<'a, C>(&'a C);

pub fn check<'a, C>(call: &'a C, info: &MasterInfo, access: &Access) -> Result<Permit<'a, C>, Error>
where
    &'a C: Into<SaltCall<'a>>,
{
    let salt_call = call.into();
    let (kind, fun, jid) = match salt_call {
        SaltCall::Minions(job) => ("minions", &*job.call.fun, Some(job.jid.as_str())),
        SaltCall::Master(call) => (call.client.into(), &*call.fun, call.jid()),
    };
    if info.read_only {
        check_read_only(salt_call).inspect_err(|_| info!(kind, fun, jid, "refused: read-only"))?;
    }
    check_acl(salt_call, access).inspect_err(|_| info!(kind, fun, jid, "refused: ACL"))?;
    info!(kind, fun, jid, "call permitted");
    Ok(Permit(call))
}

fn check_read_only(call: SaltCall) -> Result<(), Error> {
    match call {
        SaltCall::Minions(_) => Err(PublishError::read_only().into()),
        SaltCall::Master(call) if call.only_reads() => Ok(()),
        SaltCall::Master(MasterCall { client, fun, .. }) => Err(Error::not_permitted(format!(
            "read-only mode does not call the {client} function {fun}; leave out --read-only, or use a profile that is not read-only"
        ))),
    }
}

/// The master checks each job against the ACL itself, but it lets any key call any runner.
fn check_acl(call: SaltCall, access: &Access) -> Result<(), Error> {
    let (SaltCall::Master(call), Some(grants)) = (call, &access.grants) else {
        return Ok(());
    };
    // A token's grants may come from a source that we cannot read. The master checks those.
    if (access.has_token && grants.is_empty()) || grants.allow(call.client.into(), &call.fun) {
        return Ok(());
    }
    Err(call.not_granted(&access.user))
}

impl<C> Deref for Permit<'_, C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.0
    }
}

impl<'a> From<&'a Publish> for SaltCall<'a> {
    fn from(publish: &'a Publish) -> Self {
        Self::Minions(publish)
    }
}

impl<'a> From<&'a MasterCall> for SaltCall<'a> {
    fn from(call: &'a MasterCall) -> Self {
        Self::Master(call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_only_mode_permits_only_calls_that_read() {
        let (mut info, root) = (MasterInfo::default(), Access::with_key("root".into(), None));
        for (call, only_reads) in [
            (MasterCall::keys(), true),
            (MasterCall::release(), true),
            (MasterCall::wheel("key.accept_dict", []), false),
            (MasterCall::wheel("config.get", []), false),
            (MasterCall::runner("state.orchestrate", &["deploy"]), false),
            (MasterCall::runner("salt.cmd", &["cmd.run", "true"]), false),
        ] {
            info.read_only = false;
            assert!(check(&call, &info, &root).is_ok(), "{call:?}");
            info.read_only = true;
            assert_eq!(check(&call, &info, &root).is_ok(), only_reads, "{call:?}");
        }
    }
}
