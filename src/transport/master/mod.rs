//! One master, whichever way it is reached.

mod fleet;
mod jobs;
mod survey;
mod watch;

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use tokio::sync::{Mutex, OnceCell};

pub use watch::FileWatch;

use super::access::Access;
use super::api::Api;
use super::bus::Sink;
use super::local::Local;
use super::query::Query;
use super::syndics::Syndics;
use super::wire::{self, Verdict};
use super::{Bus, Error, ErrorKind, Options, Route, lock};
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{Keys, MasterInfo};
use crate::engine::protocol::publish::{
    Accepted, Call, FIND_JOB, Publish, PublishError, Purpose, WireTarget,
};

#[derive(Clone, Debug)]
pub struct Master(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    link: Link,
    access: Access,
    info: MasterInfo,
    warnings: Vec<String>,
    fetch_pillar: bool,
    /// False where the job cache could not read a job with `metadata` again.
    sends_metadata: bool,
    syndics: Syndics,
    /// Set once the job cache has been searched for the minions behind syndics.
    searched: OnceCell<()>,
    /// The keys as a probe last showed them, for a user who may not list them.
    probed: Mutex<Option<(Instant, Keys)>>,
    /// Under an ACL, the fleet as last listed, to name the minions that a refusal was for.
    listed: std::sync::Mutex<Vec<MinionId>>,
}

#[derive(Debug)]
enum Link {
    Local(Box<Local>),
    Api(Box<Api>),
}

impl Master {
    /// Needs no running master on the local route, unless there is a login.
    pub async fn open(options: Options) -> Result<Self, Error> {
        let (link, access, info) = match options.route {
            Route::Local(route) => {
                let (local, access, info) = Local::open(route).await?;
                (Link::Local(Box::new(local)), access, info)
            }
            Route::Api(route) => {
                let (api, access, info) = Api::open(route).await?;
                (Link::Api(Box::new(api)), access, info)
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
            link,
            access,
            warnings: Vec::new(),
            fetch_pillar: options.fetch_pillar,
            sends_metadata: true,
            syndics: Syndics::default(),
            searched: OnceCell::new(),
            probed: Mutex::default(),
            listed: std::sync::Mutex::default(),
        };
        if options.release.is_some() {
            inner.info.release = options.release;
            inner.info.release_source = "as given".into();
        }
        inner.survey().await;
        Ok(Self(Arc::new(inner)))
    }

    pub fn info(&self) -> &MasterInfo {
        &self.0.info
    }

    /// What the operator should know although the master can be used, such as a skipped include.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Each nodegroup that one of the master's files defines in vain, and why.
    pub fn overridden_nodegroups(&self) -> Vec<(String, String)> {
        self.0
            .local()
            .map_or(Vec::new(), |local| local.settings.overridden_nodegroups())
    }

    /// Sends the job at most once.
    pub async fn publish(&self, publish: &Publish) -> Result<Accepted, PublishError> {
        let Inner {
            link, access, info, ..
        } = &*self.0;
        if info.read_only {
            return Err(PublishError::read_only());
        }
        access.claim(&publish.jid);
        let metadata = self.0.sends_metadata.then(|| publish.purpose.metadata());
        let verdict = match link {
            Link::Local(local) => local.publish(publish, metadata, &access.user).await,
            Link::Api(api) => api.publish(publish, metadata).await,
        };
        match verdict.map_err(|failure| failure.of_publish(publish))? {
            Verdict::Accepted(accepted) => Ok(accepted),
            Verdict::NoMatch => Err(PublishError::NoMatch),
            Verdict::Forbidden => {
                let refusal = match access.grants.as_ref().filter(|it| !it.cover_every_job()) {
                    Some(grants) => grants.explain(publish, &lock(&self.0.listed), info),
                    None => format!(
                        "the master forbids {} to run {}, so nothing ran. See its `publisher_acl_blacklist`",
                        info.user, publish.call.fun
                    ),
                };
                Err(PublishError::NotPermitted(
                    text::line(&refusal).into_owned(),
                ))
            }
        }
    }

    /// Whether the master answers requests. No minion is asked.
    pub async fn ping(&self) -> Result<(), Error> {
        match &self.0.link {
            Link::Local(local) => local.ping().await,
            Link::Api(api) if self.info().read_only => api.ping().await,
            // salt-api answers for itself while its master is down, so make it ask the master.
            Link::Api(_) => match self.check_publishing().await {
                Err(error) if error.kind() == ErrorKind::Unreachable => Err(error),
                _ => Ok(()),
            },
        }
    }

    /// Whether the master takes a job from this user, tried with a probe that targets nobody.
    pub async fn check_publishing(&self) -> Result<(), Error> {
        self.probe(WireTarget::list([])).await.map(drop)
    }

    /// Publishes a probe to one minion, for the sake of its event on the bus.
    pub async fn cause_event(&self, minion: &MinionId) -> Result<Jid, Error> {
        let jid = Jid::at(Timestamp::now().into());
        self.probe_as(jid.clone(), WireTarget::list([minion]))
            .await?;
        Ok(jid)
    }

    pub fn subscribe(&self) -> Bus {
        let inner = Arc::clone(&self.0);
        Bus::start(async move |sink| {
            let deliver = |sink: &mut Sink, tag, data| inner.deliver(sink, tag, data);
            match &inner.link {
                Link::Local(local) => local.listen(&inner.access, sink, deliver).await,
                Link::Api(api) => api.listen(sink, deliver).await,
            }
        })
    }

    /// Whom the master expects for `target`, by the one function that needs no grant.
    async fn probe(&self, target: WireTarget) -> Result<Vec<MinionId>, Error> {
        self.probe_as(Jid::at(Timestamp::now().into()), target)
            .await
    }

    async fn probe_as(&self, jid: Jid, target: WireTarget) -> Result<Vec<MinionId>, Error> {
        let call = Call::new(FIND_JOB, [jid.as_str().into()]);
        match self
            .publish(&Publish {
                jid,
                target,
                call,
                purpose: Purpose::Probe,
            })
            .await
        {
            Ok(accepted) => Ok(accepted.minions),
            Err(PublishError::NoMatch) => Ok(Vec::new()),
            Err(PublishError::FateUnknown(_)) => Err(Error::unreachable(format!(
                "{self} takes no jobs. The master may be stopped, starting or overloaded: see its log"
            ))),
            Err(error) => Err(error.into()),
        }
    }
}

/// Where requests go.
impl std::fmt::Display for Master {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.0.link {
            Link::Local(local) => local.fmt(formatter),
            Link::Api(api) => api.fmt(formatter),
        }
    }
}

impl Inner {
    fn local(&self) -> Option<&Local> {
        match &self.link {
            Link::Local(local) => Some(local),
            Link::Api(_) => None,
        }
    }

    /// Whether the master checks this user's runner calls, as it does for a token but not a key.
    fn has_token(&self) -> bool {
        self.local().is_none_or(Local::has_token)
    }

    async fn query(&self, query: Query<'_>) -> Result<Value, Error> {
        let user = &self.access.user;
        if let Some(grants) = &self.access.grants {
            let left_to_master = grants.is_empty() && self.has_token();
            if !left_to_master && !grants.allow(query.client(), query.fun()) {
                return Err(query.not_granted(user));
            }
        }
        match &self.link {
            Link::Local(local) => local.query(query, user).await,
            Link::Api(api) => api.query(query, user).await,
        }
    }

    fn deliver(&self, sink: &mut Sink, tag: String, data: Value) {
        if !self.access.sees_event(&tag, &data) {
            return;
        }
        if let Some(news) = self
            .info
            .syndic_wait
            .and_then(|_| self.syndics.observe(&tag, &data))
        {
            sink.event(news);
        }
        sink.event(wire::event(tag, data));
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|fault| {
        Err(Error::unreachable(format!(
            "reading was cut short: {fault}"
        )))
    })
}
