//! A master, reached either locally or through salt-api.

mod activity;
mod discovery;
mod fleet;
mod jobs;
mod keys;
mod roots;
mod runners;
mod sources;
mod watch;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use tracing::info;

pub use watch::FileWatch;

use super::access::Access;
use super::api::Api;
use super::bus::Sink;
use super::call::MasterCall;
use super::error::RequestError;
use super::local::Local;
use super::syndics::Syndics;
use super::wire::{self, PublishReply};
use super::{Bus, Error, ErrorKind, Options, Route, gate, lock};
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::MasterInfo;
use crate::engine::protocol::publish::{
    Accepted, Call, FIND_JOB, Publish, PublishError, Purpose, WireTarget,
};
use crate::engine::top::Export;
use fleet::KeyCache;
use sources::{DataSource, KeySource, Sources};

#[derive(Clone, Debug)]
pub struct Master(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    backend: Backend,
    access: Access,
    info: MasterInfo,
    sources: Sources,
    warnings: Vec<String>,
    fetch_pillar: bool,
    /// False if the master's job cache cannot read back a job that has `metadata`.
    sends_metadata: bool,
    syndics: Syndics,
    key_cache: KeyCache,
}

#[derive(Debug)]
enum Backend {
    Local(Box<Local>),
    Api(Box<Api>),
    Export(Arc<Export>),
}

impl Master {
    /// On the local route this works while the master is down, unless the user logs in.
    pub async fn open(options: Options) -> Result<Self, Error> {
        let (backend, sources, access, info) = match options.route {
            Route::Local(route) => {
                let (local, access, info) = Local::open(route).await?;
                let sources = Sources::choose(&local, &access);
                (Backend::Local(Box::new(local)), sources, access, info)
            }
            Route::Api(route) => {
                let (api, access, info) = Api::open(route).await?;
                (
                    Backend::Api(Box::new(api)),
                    Sources::default(),
                    access,
                    info,
                )
            }
            Route::Export(export) => {
                let sources = Sources {
                    keys: KeySource::Export(export.clone()),
                    data: DataSource::Export(export.clone()),
                    ..Sources::default()
                };
                let info = export.master_info();
                (
                    Backend::Export(export),
                    sources,
                    Access::with_key(String::new(), None),
                    info,
                )
            }
        };
        let mut inner = Inner {
            info: MasterInfo {
                name: options.name.unwrap_or(info.name),
                user: access.user.clone(),
                restricted: access.is_restricted(),
                read_only: options.read_only,
                ..info
            },
            backend,
            access,
            sources,
            warnings: Vec::new(),
            fetch_pillar: options.fetch_pillar,
            sends_metadata: true,
            syndics: Syndics::default(),
            key_cache: KeyCache::default(),
        };
        if options.release.is_some() {
            inner.info.release = options.release;
            inner.info.release_source = "as given".into();
        }
        inner.discover().await;
        let master = Self(Arc::new(inner));
        let (release, sources) = (master.info().release, &master.0.sources);
        info!(route = %master, ?release, ?sources, "master opened");
        Ok(master)
    }

    pub fn info(&self) -> &MasterInfo {
        &self.0.info
    }

    /// Problems that do not prevent using the master, such as a skipped include.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Each nodegroup definition that another configuration file overrides, with the reason.
    pub fn overridden_nodegroups(&self) -> Vec<(String, String)> {
        let local = self.0.local();
        local.map_or(Vec::new(), |local| local.settings.overridden_nodegroups())
    }

    /// The addresses that are connected to the publish port. Empty if that cannot be seen.
    pub fn peers(&self) -> BTreeSet<IpAddr> {
        self.0.local().map(Local::peers).unwrap_or_default()
    }

    /// Sends the job at most once.
    pub async fn publish(&self, publish: &Publish) -> Result<Accepted, PublishError> {
        let reply = self.0.send_job(publish).await;
        match reply.map_err(|error| error.into_publish_error(publish))? {
            PublishReply::Accepted(accepted) => Ok(accepted),
            PublishReply::NoMatch => Err(PublishError::NoMatch),
            PublishReply::Forbidden => Err(self.0.explain_refusal(publish)),
        }
    }

    /// Checks that the master answers requests. Sends nothing to minions.
    pub async fn ping(&self) -> Result<(), Error> {
        match &self.0.backend {
            Backend::Local(local) => local.ping().await,
            Backend::Export(_) => Err(no_master()),
            Backend::Api(api) if self.info().read_only => api.ping().await,
            // salt-api answers even while its master is down, so make it contact the master.
            Backend::Api(_) => match self.check_publishing().await {
                Err(error) if error.kind() == ErrorKind::Unreachable => Err(error),
                _ => Ok(()),
            },
        }
    }

    /// Checks that the master accepts a job from this user, with a probe that targets no minion.
    pub async fn check_publishing(&self) -> Result<(), Error> {
        self.probe(WireTarget::list([])).await.map(drop)
    }

    /// Publishes a probe to one minion, so that an event appears on the bus.
    pub async fn probe_minion(&self, minion: &MinionId) -> Result<Jid, Error> {
        Ok(self.probe(WireTarget::list([minion])).await?.0)
    }

    pub fn subscribe(&self) -> Bus {
        let inner = Arc::clone(&self.0);
        Bus::start(async move |sink| {
            let deliver = |sink: &mut Sink, tag, data| inner.deliver(sink, tag, data);
            match &inner.backend {
                Backend::Local(local) => local.listen(&inner.access, sink, deliver).await,
                Backend::Api(api) => api.listen(sink, deliver).await,
                Backend::Export(_) => Err(no_master()),
            }
        })
    }

    /// Publishes `saltutil.find_job`, which needs no grant. Returns the jid and the expected minions.
    async fn probe(&self, target: WireTarget) -> Result<(Jid, Vec<MinionId>), Error> {
        let jid = Jid::at(Timestamp::now().into());
        let probe = Publish {
            call: Call::new(FIND_JOB, [jid.as_str().into()]),
            jid,
            target,
            purpose: Purpose::Probe,
        };
        match self.publish(&probe).await {
            Ok(accepted) => Ok((probe.jid, accepted.minions)),
            Err(PublishError::NoMatch) => Ok((probe.jid, Vec::new())),
            Err(PublishError::OutcomeUnknown(_)) => Err(Error::unreachable(format!(
                "{self} does not accept jobs. The master may be stopped, starting or overloaded: see its log"
            ))),
            Err(error) => Err(error.into()),
        }
    }
}

/// Shows the address that requests go to.
impl std::fmt::Display for Master {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.0.backend {
            Backend::Local(local) => local.fmt(formatter),
            Backend::Api(api) => api.fmt(formatter),
            Backend::Export(_) => formatter.write_str("an exported fleet"),
        }
    }
}

impl Inner {
    fn local(&self) -> Option<&Local> {
        match &self.backend {
            Backend::Local(local) => Some(local),
            Backend::Api(_) | Backend::Export(_) => None,
        }
    }

    async fn send_job(&self, publish: &Publish) -> Result<PublishReply, RequestError> {
        let permit = gate::check(publish, &self.info, &self.access)?;
        self.access.mark_own(&publish.jid);
        let options = wire::job_options(publish, self.sends_metadata);
        let reply = match &self.backend {
            Backend::Local(local) => local.publish(permit, options, &self.access.user).await,
            Backend::Api(api) => api.publish(permit, options).await,
            Backend::Export(_) => Err(no_master().into()),
        };
        let outcome: &str = reply.as_ref().map_or_else(Into::into, Into::into);
        info!(fun = publish.call.fun, jid = %publish.jid, outcome, "publish ended");
        reply
    }

    /// Calls a runner or wheel function, and returns its value.
    async fn call(&self, call: MasterCall) -> Result<Value, Error> {
        let permit = gate::check(&call, &self.info, &self.access)?;
        let answer = match &self.backend {
            Backend::Local(local) => local.call(permit, &self.access.user).await,
            Backend::Api(api) => api.call(permit, &self.access.user).await,
            Backend::Export(_) => Err(no_master()),
        };
        let outcome = answer.as_ref().map(drop).map_err(Error::kind);
        info!(kind = %call.client, fun = &*call.fun, jid = call.jid(), ?outcome, "call ended");
        answer
    }

    fn explain_refusal(&self, publish: &Publish) -> PublishError {
        let message = match &self.access.grants {
            Some(grants) if !grants.cover_every_job() => {
                grants.explain(publish, &lock(&self.key_cache.accepted), &self.info)
            }
            _ => format!(
                "the master forbids {} to run {}, so nothing ran. See its `publisher_acl_blacklist`",
                self.info.user, publish.call.fun
            ),
        };
        PublishError::NotPermitted(text::line(&message).into_owned())
    }

    fn deliver(&self, sink: &mut Sink, tag: String, data: Value) {
        if !self.access.sees_event(&tag, &data) {
            return;
        }
        if self.info.syndic_wait.is_some()
            && let Some(keys_changed) = self.syndics.observe(&tag, &data)
        {
            sink.event(keys_changed);
        }
        sink.event(wire::event(tag, data));
    }
}

fn no_master() -> Error {
    Error::unreachable("an exported fleet has no master to ask; leave out --fleet")
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let interrupted = |error| Error::unreachable(format!("reading was interrupted: {error}"));
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(interrupted)?
}
