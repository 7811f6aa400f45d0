//! The master on this machine, through its own sockets and files.

mod socket;

use std::io::ErrorKind::NotFound;
use std::path::Path;
use std::time::Duration;

use nix::unistd::{Uid, User, gethostname};

use super::bus::Sink;
use super::channel::{Channel, Failure};
use super::settings::Settings;
use super::{DEFAULT_CONFIG_DIR, Error, LocalRoute, release, wire};
use crate::engine::master::MasterInfo;
use crate::engine::publish::{Accepted, Publish, PublishError, TargetBody};
use crate::engine::value::Value;
use socket::EventSocket;

const PING_DEADLINE: Duration = Duration::from_secs(5);
const PUBLISH_DEADLINE: Duration = Duration::from_secs(15);
/// The master checks each listed id before it answers.
const DEADLINE_PER_ID: Duration = Duration::from_millis(3);

#[derive(Debug)]
pub struct Local {
    pub settings: Settings,
    channel: Channel,
    socket: EventSocket,
    /// The name that jobs carry.
    user: String,
    /// Whose key file proves it.
    key_owner: String,
}

impl Local {
    pub fn open(route: &LocalRoute) -> Result<(Self, MasterInfo), Error> {
        let settings = Settings::read(route)?;
        require_master(route, &settings)?;
        let uid = Uid::effective();
        let login = User::from_uid(uid).ok().flatten();
        let login = login.map_or_else(|| uid.to_string(), |user| user.name);
        let (user, key_owner) = match (uid.is_root(), &route.sudo_user) {
            (true, Some(name)) => (format!("sudo_{name}"), settings.user().to_owned()),
            (true, None) => (login, settings.user().to_owned()),
            (false, _) => (login.clone(), login),
        };
        let (release, release_source) = release::find(&settings);
        let host = gethostname().unwrap_or_default();
        let cachedir = &settings.cachedir;
        let info = MasterInfo {
            name: host.to_string_lossy().into_owned(),
            identity: cachedir
                .canonicalize()
                .as_ref()
                .unwrap_or(cachedir)
                .display()
                .to_string(),
            user: user.clone(),
            release,
            release_source,
            nodegroups: Some(settings.nodegroups()),
            timeout: settings.seconds("timeout"),
            gather_job_timeout: settings.seconds("gather_job_timeout"),
            syndic_wait: settings.syndic_wait(),
            minion_data_cache_off: !settings.flag("minion_data_cache", true),
            restricted: key_owner != settings.user(),
            ..MasterInfo::default()
        };
        let local = Self {
            channel: Channel::new(&settings)?,
            socket: EventSocket::new(&settings)?,
            settings,
            user,
            key_owner,
        };
        Ok((local, info))
    }

    pub async fn ping(&self) -> Result<(), Error> {
        let load = Value::map([("cmd", "ping".into())]);
        self.channel.request(load, PING_DEADLINE).await?;
        Ok(())
    }

    pub async fn listen(&self, sink: &mut Sink) -> Result<(), Error> {
        socket::relay(self.socket.connect().await?, sink, |_, _| true).await;
        Ok(())
    }

    pub async fn publish(&self, publish: &Publish) -> Result<Accepted, PublishError> {
        let key = self.key().await.map_err(Error::before_publish)?;
        let options = Value::map([
            ("delimiter", publish.target.delimiter.as_str().into()),
            ("metadata", publish.purpose.metadata()),
        ]);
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
            ("user", self.user.as_str().into()),
            ("key", key.into()),
            ("kwargs", options),
        ];
        if self.settings.syndic_wait().is_some() {
            let timeout = self.settings.get("timeout").cloned();
            load.push(("to", timeout.unwrap_or(5.into())));
        }
        let listed = match &publish.target.body {
            TargetBody::Words(words) => u32::try_from(words.len()).unwrap_or(u32::MAX),
            TargetBody::Text(_) => 0,
        };
        let deadline = self
            .settings
            .seconds("publish_timeout")
            .unwrap_or(PUBLISH_DEADLINE)
            + DEADLINE_PER_ID * listed;
        let reply = match self.channel.request(Value::map(load), deadline).await {
            Ok(reply) => reply,
            Err(Failure::NotSent(error)) => return Err(error.before_publish()),
            Err(Failure::Unanswered(cause)) => return Err(wire::fate_unknown(publish, &cause)),
        };
        match wire::error_name(&reply) {
            Some("AuthenticationError") => Err(Error::not_permitted(format!(
                "the master refused the key .{}_key in {}. Check that -c names the running master's configuration, or restart it",
                self.key_owner,
                self.settings.cachedir.display()
            ))
            .before_publish()),
            Some("AuthorizationError") => Err(wire::refused(publish, &self.user, "publisher_acl")),
            _ => wire::accepted(&reply),
        }
    }

    /// Read for each request, since some releases replace it at every start.
    async fn key(&self) -> Result<String, Error> {
        let path = self
            .settings
            .cachedir
            .join(format!(".{}_key", self.key_owner));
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
            "the master has no key for {} ({} is missing). Run saltscope with sudo, or ask for a grant in `publisher_acl`",
            self.key_owner,
            path.display()
        )))
    }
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
