//! Which master to open, and what may be done with it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use reqwest::Url;
use secrecy::SecretString;

use super::Certificates;
use crate::engine::protocol::master::Release;
use crate::engine::top::Export;

pub const DEFAULT_CONFIG_DIR: &str = if cfg!(target_os = "freebsd") {
    "/usr/local/etc/salt"
} else {
    "/etc/salt"
};

#[derive(Clone, Debug)]
pub struct Options {
    pub route: Route,
    /// The name to show for the master, instead of its host name.
    pub name: Option<String>,
    pub read_only: bool,
    /// Overrides the detected release.
    pub release: Option<Release>,
    /// Lets a runner fetch pillar, which puts it on the bus and in the job cache.
    pub fetch_pillar: bool,
}

#[derive(Clone, Debug)]
pub enum Route {
    Local(LocalRoute),
    Api(ApiRoute),
    /// No master: only the minions of a file that `fleet --export` wrote.
    Export(Arc<Export>),
}

/// The master on this machine.
#[derive(Clone, Debug, Default)]
pub struct LocalRoute {
    pub config_dir: PathBuf,
    /// The file to read instead of `<config_dir>/master`.
    pub main_file: Option<PathBuf>,
    /// The user's own settings. Salt's client lets them override the master's.
    pub saltrc: Option<PathBuf>,
    pub sudo_user: Option<String>,
    /// An external auth login, used instead of the user's key file.
    pub login: Option<Login>,
}

/// salt-api's rest_cherrypy.
#[derive(Clone, Debug)]
pub struct ApiRoute {
    pub url: Url,
    /// Certificates to trust instead of the system's.
    pub ca: Option<Certificates>,
    pub login: Login,
}

#[derive(Clone, Debug)]
pub struct Login {
    pub eauth: String,
    pub username: String,
    pub password: SecretString,
}

impl Options {
    pub fn new(route: Route) -> Self {
        Self {
            route,
            name: None,
            read_only: false,
            release: None,
            fetch_pillar: false,
        }
    }

    pub fn local(config_dir: impl Into<PathBuf>) -> Self {
        Self::new(Route::Local(LocalRoute {
            config_dir: config_dir.into(),
            ..LocalRoute::default()
        }))
    }
}

impl ApiRoute {
    pub fn is_loopback(url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}
