//! The master on this machine, through its own sockets and files.

mod channel;
mod poll;
mod release;
mod socket;
mod zmtp;

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{Uid, User, gethostname};
use secrecy::ExposeSecret;

use super::access::{Access, Grants, Token};
use super::bus::Sink;
use super::error::Failure;
use super::files::JobCache;
use super::query::{self, Query};
use super::settings::Settings;
use super::wire::{self, Verdict};
use super::{DEFAULT_CONFIG_DIR, Error, ErrorKind, LocalRoute};
use crate::engine::data::value::Value;
use crate::engine::protocol::master::MasterInfo;
use crate::engine::protocol::publish::Publish;
use channel::Channel;
use socket::EventSocket;

const PING_DEADLINE: Duration = Duration::from_secs(5);
const LOGIN_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Local {
    pub settings: Settings,
    /// `None` where a returner keeps the jobs elsewhere.
    pub job_cache: Option<JobCache>,
    channel: Channel,
    socket: EventSocket,
    proof: Proof,
}

/// How a request shows who sends it.
#[derive(Debug)]
enum Proof {
    /// The key file of this Unix user.
    Key(String),
    Token(Token),
}

impl Local {
    pub async fn open(route: LocalRoute) -> Result<(Self, Access, MasterInfo), Error> {
        let settings = Settings::read(&route)?;
        require_master(&route, &settings)?;
        let (key_owner, mut access) = unix_identity(&settings, route.sudo_user.as_deref());
        let local = Self {
            job_cache: JobCache::of(&settings)?,
            channel: Channel::new(&settings)?,
            socket: EventSocket::new(&settings)?,
            proof: route.login.map_or(Proof::Key(key_owner), |login| {
                Proof::Token(Token::new(login))
            }),
            settings,
        };
        if let Proof::Token(token) = &local.proof {
            let granted = local.log_in(token).await?;
            token.hold(&granted).await?;
            let permissive = local.settings.flag("permissive_acl", false);
            let grants =
                Grants::of_token(&granted, local.settings.get("external_auth"), permissive);
            access = Access::new(
                granted.text("name").unwrap_or_default().into(),
                Some(grants),
            );
        }
        let info = describe(&local.settings)?;
        Ok((local, access, info))
    }

    pub fn has_token(&self) -> bool {
        matches!(self.proof, Proof::Token(_))
    }

    pub async fn ping(&self) -> Result<(), Error> {
        let load = Value::map([("cmd", "ping".into())]);
        let reply = self.channel.request(load, PING_DEADLINE).await?;
        // A healthy master sends the request back.
        if reply.get("load").unwrap_or(&reply).text("cmd") == Some("ping") {
            return Ok(());
        }
        Err(Error::unreachable(format!(
            "{self} answers a ping with an error ({}). It may be starting: try again, or see its log",
            wire::excerpt(reply.get("error").unwrap_or(&reply))
        )))
    }

    pub async fn listen(
        &self,
        access: &Access,
        sink: &mut Sink,
        deliver: impl Fn(&mut Sink, String, Value),
    ) -> Result<(), Error> {
        let closed = match self.socket.connect().await {
            Ok(events) => {
                socket::relay(events, sink, deliver).await;
                return Ok(());
            }
            Err(error) => error,
        };
        let may_publish = self.has_token() || access.has_grants();
        match &self.job_cache {
            Some(cache) if may_publish && closed.kind() == ErrorKind::NotPermitted => {
                poll::follow(cache, access, sink).await.map_err(|error| match error.kind() {
                    ErrorKind::NotPermitted => Error::not_permitted(format!(
                        "no return can reach you: you may open neither the event bus, {}, nor the returns in {}. Ask to join the socket's group, or use sudo or --api",
                        self.socket,
                        self.settings.cachedir.join("jobs").display()
                    )),
                    _ => error,
                })
            }
            _ => Err(closed),
        }
    }

    pub async fn publish(
        &self,
        publish: &Publish,
        metadata: Option<Value>,
        user: &str,
    ) -> Result<Verdict, Failure> {
        let load = |key: Value, token: Option<Value>| {
            let mut options = vec![("delimiter", publish.target.delimiter.as_str().into())];
            options.extend(metadata.clone().map(|metadata| ("metadata", metadata)));
            options.extend(token.map(|token| ("token", token)));
            let mut load = vec![
                ("cmd", "publish".into()),
                ("jid", publish.jid.as_str().into()),
                ("tgt", publish.target.value()),
                ("tgt_type", publish.target.kind.name().into()),
                ("fun", publish.call.fun.as_str().into()),
                ("arg", Value::List(publish.call.args.clone())),
                (
                    "ret",
                    self.settings.text("ext_job_cache").unwrap_or("").into(),
                ),
                ("user", user.into()),
                ("key", key),
                ("kwargs", Value::map(options)),
            ];
            if self.settings.syndic_wait().is_some() {
                load.push((
                    "to",
                    self.settings.get("timeout").cloned().unwrap_or(5.into()),
                ));
            }
            Value::map(load)
        };
        let deadline = wire::publish_deadline(publish, self.settings.seconds("publish_timeout"));
        let reply = self.proven(load, deadline).await?;
        match wire::error_name(&reply) {
            Some("AuthenticationError") => Err(self.proof_refused().into()),
            Some("AuthorizationError") => Ok(Verdict::Forbidden),
            _ => wire::verdict(&reply),
        }
    }

    /// A wheel function answers at once, and a runner on the bus.
    pub async fn query(&self, query: Query<'_>, user: &str) -> Result<Value, Error> {
        let events = match query {
            Query::Keys => None,
            _ => Some(self.socket.connect().await?),
        };
        let load = |key: Value, token: Option<Value>| {
            let mut load = vec![("cmd", query.client().into()), ("fun", query.fun().into())];
            load.push(token.map_or(("key", key), |token| ("token", token)));
            if query.client() == "runner" {
                load.extend([
                    ("user", user.into()),
                    ("kwarg", Value::map(query.arguments())),
                ]);
            }
            Value::map(load)
        };
        let mut reply = self.proven(load, query::DEADLINE).await?;
        match (wire::error_name(&reply), reply.get("error")) {
            (Some("TokenAuthenticationError"), _) => return Err(query.not_granted(user)),
            (Some("UserAuthenticationError"), _) => return Err(self.proof_refused()),
            (_, Some(error)) => return Err(query.failed(&wire::excerpt(error))),
            _ => {}
        }
        let Some(events) = events else {
            return query.answer(reply.remove("data").unwrap_or_default());
        };
        let tag = reply
            .text("tag")
            .ok_or_else(|| query.failed(&wire::excerpt(&reply)))?;
        match tokio::time::timeout(
            query::DEADLINE,
            socket::wait_for(events, &format!("{tag}/ret")),
        )
        .await
        {
            Ok(Some(data)) => query.answer(data.map_err(|reason| query.failed(&reason))?),
            Ok(None) => Err(query.failed("the bus closed before it answered")),
            Err(_) => Err(query.failed("it gave no answer")),
        }
    }

    /// Sends the load made from a key and perhaps a token. The master acts on nothing that has an
    /// expired token, so such a request is safe to send again with a new one.
    async fn proven(
        &self,
        load: impl Fn(Value, Option<Value>) -> Value,
        deadline: Duration,
    ) -> Result<Value, Failure> {
        let token = match &self.proof {
            Proof::Key(owner) => {
                return self
                    .channel
                    .request(load(self.key(owner).await?.into(), None), deadline)
                    .await;
            }
            Proof::Token(token) => token,
        };
        let mut renewed = false;
        loop {
            let secret = token.current(self.log_in(token)).await?;
            let load = load("".into(), Some(secret.expose_secret().into()));
            let reply = self.channel.request(load, deadline).await?;
            let expired = matches!(
                wire::error_name(&reply),
                Some("AuthenticationError" | "TokenAuthenticationError")
            );
            if !expired || renewed {
                return Ok(reply);
            }
            token.expire(&secret).await;
            renewed = true;
        }
    }

    async fn log_in(&self, token: &Token) -> Result<Value, Error> {
        let load = token
            .credentials()
            .into_iter()
            .chain([("cmd", "mk_token".into())]);
        Ok(self
            .channel
            .request(Value::map(load), LOGIN_DEADLINE)
            .await?)
    }

    /// Read for each request, since some releases replace it at every start.
    async fn key(&self, owner: &str) -> Result<String, Error> {
        let path = self.key_file(owner);
        let fault = match std::fs::read_to_string(&path) {
            Ok(key) => return Ok(key),
            Err(fault) => fault,
        };
        if fault.kind() != NotFound {
            return Err(Error::unreadable(
                "the key that lets you publish",
                &path,
                "cachedir",
                &fault,
            ));
        }
        // A stopped master explains a missing key better than anything else.
        self.ping().await?;
        Err(Error::not_permitted(format!(
            "the master has no key for {owner} ({} is missing). Use sudo or --eauth, or ask for a grant in `publisher_acl`",
            path.display()
        )))
    }

    fn key_file(&self, owner: &str) -> PathBuf {
        self.settings.cachedir.join(format!(".{owner}_key"))
    }

    fn proof_refused(&self) -> Error {
        match &self.proof {
            Proof::Token(token) => token.refusal(),
            Proof::Key(owner) => Error::not_permitted(format!(
                "the master refused the key {}. Check that -c names the running master's configuration, or restart the master",
                self.key_file(owner).display()
            )),
        }
    }
}

impl std::fmt::Display for Local {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "the master at {}", self.channel)
    }
}

/// The name that this process runs under, or else its number.
pub fn unix_user() -> String {
    let user = User::from_uid(Uid::effective()).ok().flatten();
    user.map_or_else(|| Uid::effective().to_string(), |user| user.name)
}

/// Whether `sudo_acl` keeps this person from some jobs, on the master with this configuration.
/// One that cannot be read may do so.
pub fn sudo_acl_limits(config_dir: &Path, person: &str) -> bool {
    let route = LocalRoute {
        config_dir: config_dir.to_owned(),
        ..LocalRoute::default()
    };
    let settings = Settings::read(&route).ok();
    settings.is_none_or(|settings| unix_identity(&settings, Some(person)).1.is_restricted())
}

/// Whose key file this process uses, and what that lets it do.
fn unix_identity(settings: &Settings, sudo_user: Option<&str>) -> (String, Access) {
    let (uid, login) = (Uid::effective(), unix_user());
    let (master, acl) = (settings.user().to_owned(), settings.get("publisher_acl"));
    match sudo_user.filter(|_| uid.is_root()) {
        Some(name) => {
            let limited = settings.flag("sudo_acl", false) && acl.is_some_and(Value::is_truthy);
            (
                master,
                Access::new(
                    format!("sudo_{name}"),
                    limited.then(|| Grants::of_publisher(acl, name)),
                ),
            )
        }
        None if uid.is_root() || login == master => (master, Access::new(login, None)),
        None => {
            let grants = Grants::of_publisher(acl, &login);
            (login.clone(), Access::new(login, Some(grants)))
        }
    }
}

fn describe(settings: &Settings) -> Result<MasterInfo, Error> {
    let (release, release_source) = release::find(settings);
    let cachedir = settings.cachedir.canonicalize();
    let [limit, size] = ["batch_safe_limit", "batch_safe_size"].map(|name| settings.get(name));
    Ok(MasterInfo {
        safe_batch: super::settings::safe_batch(limit, size)?,
        name: gethostname()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        identity: cachedir
            .as_ref()
            .unwrap_or(&settings.cachedir)
            .display()
            .to_string(),
        release,
        release_source,
        nodegroups: Some(settings.nodegroups()),
        timeout: settings.seconds("timeout"),
        gather_job_timeout: settings.seconds("gather_job_timeout"),
        syndic_wait: settings.syndic_wait(),
        minion_data_cache_off: !settings.flag("minion_data_cache", true),
        joins_words: settings.syndic_wait().is_some(),
        ..MasterInfo::default()
    })
}

/// Salt runs without a configuration file, so only its folders tell that a master is here.
fn require_master(route: &LocalRoute, settings: &Settings) -> Result<(), Error> {
    let missing = |path: &Path| matches!(path.try_exists(), Ok(false));
    let named = route.config_dir != Path::new(DEFAULT_CONFIG_DIR);
    // Falling back on Salt's defaults would open another master than the one named.
    if settings
        .loaded
        .files
        .iter()
        .all(|file| Some(file) == route.saltrc.as_ref())
        && named
    {
        return Err(Error::config(format!(
            "no Salt master's configuration in {}: looked for master and master.d/*.conf. Name the right folder with -c, or try `saltscope --demo`",
            route.config_dir.display()
        )));
    }
    if missing(&settings.pki_dir) && missing(&settings.cachedir) {
        return Err(Error::unreachable(format!(
            "no Salt master has run here: looked for {}, its keys in {} and its cache in {}. Name its configuration folder with -c, reach one with --api URL, or try `saltscope --demo`",
            route.config_dir.join("master").display(),
            settings.pki_dir.display(),
            settings.cachedir.display()
        )));
    }
    Ok(())
}
