//! The master on this machine, through its own sockets and files.

mod channel;
mod peers;
mod poll;
mod process;
mod release;
mod runners;
mod socket;
mod zmtp;

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::unistd::{Uid, User, gethostname};
use secrecy::{ExposeSecret, SecretString};

use super::access::{Access, Grants, Token};
use super::bus::Sink;
use super::call::{self, Client, MasterCall};
use super::error::RequestError;
use super::files::JobCache;
use super::gate::Permit;
use super::settings::Settings;
use super::wire::{self, PublishReply};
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
    /// Set once the bus has turned out to be closed to us.
    pub is_polling: AtomicBool,
    channel: Channel,
    socket: EventSocket,
    credential: Credential,
}

/// How a request is authenticated.
#[derive(Debug)]
enum Credential {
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
            is_polling: AtomicBool::new(false),
            channel: Channel::new(&settings)?,
            socket: EventSocket::new(&settings)?,
            credential: route.login.map_or(Credential::Key(key_owner), |login| {
                Credential::Token(Token::new(login))
            }),
            settings,
        };
        if let Credential::Token(token) = &local.credential {
            let granted = local.log_in(token).await?;
            token.store(&granted).await?;
            let permissive = local.settings.flag("permissive_acl", false);
            let grants =
                Grants::of_token(&granted, local.settings.get("external_auth"), permissive);
            access = Access::with_token(granted.text("name"), grants);
        }
        let info = master_info(&local.settings)?;
        Ok((local, access, info))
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
        let bus_error = match self.socket.connect().await {
            Ok(events) => {
                socket::relay(events, sink, deliver).await;
                return Ok(());
            }
            Err(error) => error,
        };
        match &self.job_cache {
            Some(cache) if access.may_publish() && bus_error.kind() == ErrorKind::NotPermitted => {
                self.is_polling.store(true, Ordering::Relaxed);
                poll::follow(cache, access, sink).await.map_err(|error| match error.kind() {
                    ErrorKind::NotPermitted => Error::not_permitted(format!(
                        "you cannot receive returns: you may open neither the event bus, {}, nor the returns in {}. Ask to join the socket's group, or use sudo or --api",
                        self.socket,
                        self.settings.cachedir.join("jobs").display()
                    )),
                    _ => error,
                })
            }
            _ => Err(bus_error),
        }
    }

    pub async fn publish(
        &self,
        publish: Permit<'_, Publish>,
        mut options: Vec<(&str, Value)>,
        user: &str,
    ) -> Result<PublishReply, RequestError> {
        // The returner is a field of the request, and `salt` adds the external job cache to it.
        options.retain(|(name, _)| *name != "ret");
        let returners = [
            publish.call.options.text("ret"),
            self.settings.text("ext_job_cache"),
        ];
        let returner = Vec::from_iter(returners.into_iter().flatten()).join(",");
        let load = |key: Value, token: Option<Value>| {
            let mut options = options.clone();
            options.extend(token.map(|token| ("token", token)));

            let mut load = wire::job_fields(&publish);
            load.extend([
                ("cmd", "publish".into()),
                ("ret", returner.as_str().into()),
                ("user", user.into()),
                ("key", key),
                ("kwargs", Value::map(options)),
            ]);
            if self.settings.syndic_wait().is_some() {
                let timeout = self.settings.get("timeout").cloned();
                load.push(("to", timeout.unwrap_or(5.into())));
            }
            Value::map(load)
        };
        let deadline = wire::publish_deadline(&publish, self.settings.seconds("publish_timeout"));
        let reply = self.authenticated_request(load, deadline).await?;
        match wire::error_name(&reply) {
            Some("AuthenticationError") => Err(self.credential_refused().into()),
            Some("AuthorizationError") => Ok(PublishReply::Forbidden),
            _ => wire::parse_publish_reply(&reply),
        }
    }

    /// A wheel function answers in the reply. A runner answers later, on the bus.
    pub async fn call(&self, call: Permit<'_, MasterCall>, user: &str) -> Result<Value, Error> {
        let events = match call.client {
            Client::Wheel => None,
            Client::Runner => Some(self.socket.connect().await?),
        };
        let mut reply = self.start(&call, user).await?;
        let Some(events) = events else {
            return call.answer(reply.remove("data").unwrap_or_default());
        };
        let Some(tag) = reply.text("tag").map(|tag| format!("{tag}/ret")) else {
            return Err(call.failed(&wire::excerpt(&reply)));
        };
        match tokio::time::timeout(call::DEADLINE, socket::wait_for(events, &tag)).await {
            Ok(Some(data)) => call.answer(data.map_err(|error| call.failed(&error.to_string()))?),
            Ok(None) => Err(call.failed("the bus closed before it answered")),
            Err(_) => Err(call.failed("it did not answer")),
        }
    }

    /// Returns the master's reply, which for a runner has only its jid and its tag.
    pub async fn start(
        &self,
        call: &Permit<'_, MasterCall>,
        user: &str,
    ) -> Result<Value, RequestError> {
        let load = |key: Value, token: Option<Value>| {
            let client = call.client.to_string();
            let mut load = vec![("cmd", client.into()), ("fun", (*call.fun).into())];
            load.push(token.map_or(("key", key), |token| ("token", token)));
            if call.client == Client::Runner {
                load.push(("user", user.into()));
                load.push(("kwarg", Value::map(call.arguments())));
            } else {
                load.extend(call.arguments());
            }
            Value::map(load)
        };
        let reply = self.authenticated_request(load, call::DEADLINE).await?;
        match (wire::error_name(&reply), reply.get("error")) {
            (Some("TokenAuthenticationError"), _) => Err(call.not_granted(user).into()),
            (Some("UserAuthenticationError"), _) => Err(self.credential_refused().into()),
            (_, Some(error)) => Err(call.failed(&wire::excerpt(error)).into()),
            _ => Ok(reply),
        }
    }

    /// Sends the request that `load` builds from a key, and from a token if the user has one.
    async fn authenticated_request(
        &self,
        load: impl Fn(Value, Option<Value>) -> Value,
        deadline: Duration,
    ) -> Result<Value, RequestError> {
        match &self.credential {
            Credential::Key(owner) => {
                let load = load(self.key(owner).await?.into(), None);
                self.channel.request(load, deadline).await
            }
            Credential::Token(token) => {
                let send = |secret: SecretString| {
                    let load = load("".into(), Some(secret.expose_secret().into()));
                    self.channel.request(load, deadline)
                };
                token.send(|| self.log_in(token), send, is_expired).await
            }
        }
    }

    async fn log_in(&self, token: &Token) -> Result<Value, Error> {
        let credentials = token.credentials().into_iter();
        let load = Value::map(credentials.chain([("cmd", "mk_token".into())]));
        Ok(self.channel.request(load, LOGIN_DEADLINE).await?)
    }

    /// Reads the key for each request, because some releases replace it at every start.
    async fn key(&self, owner: &str) -> Result<String, Error> {
        let path = self.key_file(owner);
        match std::fs::read_to_string(&path) {
            Ok(key) => return Ok(key),
            Err(error) if error.kind() == NotFound => {}
            Err(error) => {
                let what = "the key that lets you publish";
                return Err(Error::unreadable(what, &path, "cachedir", &error));
            }
        }
        // If the master is down, report that instead: it explains the missing key.
        self.ping().await?;
        Err(Error::not_permitted(format!(
            "the master has no key for {owner} ({} is missing). Use sudo or --eauth, or ask for a grant in `publisher_acl`",
            path.display()
        )))
    }

    fn key_file(&self, owner: &str) -> PathBuf {
        self.settings.cachedir.join(format!(".{owner}_key"))
    }

    fn credential_refused(&self) -> Error {
        match &self.credential {
            Credential::Token(token) => token.refusal(),
            Credential::Key(owner) => Error::not_permitted(format!(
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

fn is_expired(reply: &Value) -> bool {
    let name = wire::error_name(reply).unwrap_or_default();
    matches!(name, "AuthenticationError" | "TokenAuthenticationError")
}

/// The name of the user that this process runs as, or the uid if it has no name.
pub fn unix_user() -> String {
    let user = User::from_uid(Uid::effective()).ok().flatten();
    user.map_or_else(|| Uid::effective().to_string(), |user| user.name)
}

/// Whether `sudo_acl` in this configuration forbids this person some jobs. True if the
/// configuration cannot be read.
pub fn sudo_acl_limits(config_dir: &Path, person: &str) -> bool {
    let route = LocalRoute {
        config_dir: config_dir.to_owned(),
        ..LocalRoute::default()
    };
    let settings = Settings::read(&route).ok();
    settings.is_none_or(|settings| unix_identity(&settings, Some(person)).1.is_restricted())
}

/// The user whose key file this process uses, and the access that the key gives.
fn unix_identity(settings: &Settings, sudo_user: Option<&str>) -> (String, Access) {
    let (uid, login) = (Uid::effective(), unix_user());
    let (master, acl) = (settings.user().to_owned(), settings.get("publisher_acl"));
    match sudo_user {
        Some(name) if uid.is_root() => {
            let limited = settings.flag("sudo_acl", false) && acl.is_some_and(Value::is_truthy);
            let grants = limited.then(|| Grants::of_publisher(acl, name));
            (master, Access::with_key(format!("sudo_{name}"), grants))
        }
        _ if uid.is_root() || login == master => (master, Access::with_key(login, None)),
        _ => {
            let grants = Grants::of_publisher(acl, &login);
            (login.clone(), Access::with_key(login, Some(grants)))
        }
    }
}

fn master_info(settings: &Settings) -> Result<MasterInfo, Error> {
    let (release, release_source) = release::find(settings);
    let cachedir = settings.cachedir.canonicalize();
    let cachedir = cachedir.as_ref().unwrap_or(&settings.cachedir);
    let host = gethostname().unwrap_or_default();
    let [limit, size] = ["batch_safe_limit", "batch_safe_size"].map(|name| settings.get(name));
    Ok(MasterInfo {
        safe_batch: super::settings::safe_batch(limit, size)?,
        name: host.to_string_lossy().into_owned(),
        identity: cachedir.display().to_string(),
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

/// Salt can run without a configuration file, so only its folders show that a master is here.
fn require_master(route: &LocalRoute, settings: &Settings) -> Result<(), Error> {
    let missing = |path: &Path| matches!(path.try_exists(), Ok(false));
    let named = route.config_dir != Path::new(DEFAULT_CONFIG_DIR);
    // With Salt's defaults, we would open a different master from the one that the user named.
    let is_saltrc = |file| Some(file) == route.saltrc.as_ref();
    if named && settings.loaded.files.iter().all(is_saltrc) {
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
