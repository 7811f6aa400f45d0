//! Which master to reach, and how: flags, then the profile, then the environment, then defaults.

mod pepper;

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use reqwest::Url;
use secrecy::SecretString;
use serde::Deserialize;

use super::Rights;
use crate::engine::protocol::master::Release;
use crate::transport::{
    ApiRoute, Certificates, DEFAULT_CONFIG_DIR, Error, ErrorKind, LocalRoute, Login, Options,
    Route, unix_user,
};
use pepper::Pepper;

const DEFAULT_EAUTH: &str = "pam";

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "connection")]
#[command(next_help_heading = "Connection")]
pub struct Flags {
    /// The master's configuration folder [default: SALT_CONFIG_DIR, or /etc/salt]
    #[arg(short = 'c', long, value_name = "DIR", global = true)]
    pub config_dir: Option<PathBuf>,

    /// A master named in the settings file
    #[arg(long, value_name = "NAME", env = "SALTSCOPE_PROFILE", global = true)]
    pub profile: Option<String>,

    /// Reach the master through salt-api [default: SALTAPI_URL, or ~/.pepperrc]
    #[arg(long, value_name = "URL", global = true)]
    pub api: Option<String>,

    /// Trust this CA, or this exact certificate, instead of the system's
    #[arg(long, value_name = "FILE", global = true)]
    pub api_ca: Option<PathBuf>,

    /// Allow plain HTTP to another machine, which exposes the password
    #[arg(long, global = true)]
    pub allow_http: bool,

    /// Log in with this external auth, such as pam or ldap. The password comes from
    /// SALTSCOPE_PASSWORD or a prompt
    #[arg(
        long,
        short = 'a',
        visible_alias = "auth",
        alias = "external-auth",
        value_name = "NAME",
        global = true
    )]
    pub eauth: Option<String>,

    /// Who to log in as [default: your login name]
    #[arg(long, value_name = "NAME", global = true)]
    pub username: Option<String>,

    /// Only `saltscope salt` takes it as a flag.
    #[arg(skip)]
    pub password: Option<SecretString>,

    /// As for `salt`, a master on this machine outranks `SALTAPI_URL`.
    #[arg(skip)]
    pub prefers_local: bool,

    /// Where pillar is not in files, fetch it with a runner. That puts it on the master's bus and
    /// in its job cache
    #[arg(long, global = true)]
    pub fetch_pillar: bool,

    /// Publish no job, not even a probe
    #[arg(long, global = true)]
    pub read_only: bool,

    /// Which release's rules apply, if it cannot be detected
    #[arg(long, value_name = "V", global = true)]
    pub salt_version: Option<Release>,
}

/// One `[profiles.NAME]` table of the settings file.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub config_dir: Option<PathBuf>,
    pub api: Option<String>,
    pub api_ca: Option<PathBuf>,
    pub allow_http: bool,
    pub eauth: Option<String>,
    pub username: Option<String>,
    pub fetch_pillar: bool,
    pub read_only: bool,
    pub salt_version: Option<Release>,
    pub theme: Option<String>,
}

impl Flags {
    /// The operator's file permissions, as limited by this machine's master or by the named one.
    pub fn rights(&self) -> anyhow::Result<Rights> {
        let system = Path::new(DEFAULT_CONFIG_DIR);
        let named = [
            self.config_dir.clone(),
            std::env::var_os("SALT_CONFIG_DIR").map(Into::into),
        ];
        let mut others = named.iter().flatten().filter(|dir| *dir != system);
        match Rights::under([system])? {
            Rights::OfProcess => Ok(Rights::under(others.map(PathBuf::as_path))?),
            // With their own configuration, they could remove the limits and name any file.
            _ if others.next().is_some() => {
                let message = format!(
                    "sudo_acl in {DEFAULT_CONFIG_DIR} limits you, so you cannot name another configuration. Leave out -c and SALT_CONFIG_DIR"
                );
                Err(Error::new(ErrorKind::NotPermitted, message).into())
            }
            limited => Ok(limited),
        }
    }
}

impl Profile {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        match (&self.config_dir, &self.api) {
            (Some(_), Some(_)) => bail!("config_dir and api each name a master; keep one of them"),
            (_, url) => url.as_deref().map(parse_url).transpose().map(drop),
        }
    }

    fn is_overridden_by(&self, flags: &Flags) -> bool {
        let own = (&self.config_dir, &self.api);
        let given = (&flags.config_dir, &flags.api);
        own != given && ![own, given].contains(&(&None, &None))
    }
}

/// Looks up an environment variable.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// May prompt for a password, so call it before the console takes over the terminal.
pub fn resolve(
    flags: &Flags,
    profile: Option<&Profile>,
    rights: Rights,
) -> anyhow::Result<Options> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let profile = profile.cloned().unwrap_or_default();
    resolve_with(flags, &profile, &variable, rights)
}

fn resolve_with(
    flags: &Flags,
    profile: &Profile,
    variable: Variables,
    rights: Rights,
) -> anyhow::Result<Options> {
    // If flags name another master, only the profile's `read_only` still applies.
    let is_other_master = profile.is_overridden_by(flags);
    let only_read_only = Profile {
        read_only: profile.read_only,
        ..Profile::default()
    };
    let (profile, name) = if is_other_master {
        (&only_read_only, None)
    } else {
        (profile, flags.profile.clone())
    };
    Ok(Options {
        name,
        read_only: flags.read_only || profile.read_only,
        release: flags.salt_version.or(profile.salt_version),
        fetch_pillar: flags.fetch_pillar || profile.fetch_pillar,
        route: route(flags, profile, variable, rights)?,
    })
}

fn route(
    flags: &Flags,
    profile: &Profile,
    variable: Variables,
    rights: Rights,
) -> anyhow::Result<Route> {
    let home = variable("HOME").map(PathBuf::from);
    let in_home = |path: &PathBuf| match (path.strip_prefix("~"), &home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.clone(),
    };
    let pepperrc = || {
        let path = variable("PEPPERRC").map_or("~/.pepperrc".into(), PathBuf::from);
        let path = in_home(&path);
        let section = variable("PEPPER_PROFILE").unwrap_or("main".into());
        let file = rights.apply_to(|| path.exists().then(|| Pepper::from_file(&path, &section)))?;
        anyhow::Ok(file.transpose()?.unwrap_or_default())
    };
    let environment = Pepper::from_variables(variable);
    let default_dir = variable("SALT_CONFIG_DIR").map_or(DEFAULT_CONFIG_DIR.into(), PathBuf::from);
    let has_master = default_dir.join("master").exists() || default_dir.join("master.d").exists();

    let (config_dir, url) = match (
        &flags.config_dir,
        &flags.api,
        &profile.config_dir,
        &profile.api,
    ) {
        (Some(_), Some(_), ..) => bail!("-c and --api each name a master; give one of them"),
        (Some(dir), ..) | (None, None, Some(dir), _) => (in_home(dir), None),
        (_, Some(url), ..) | (.., Some(url)) => (default_dir, Some(url.clone())),
        _ if has_master && flags.prefers_local => (default_dir, None),
        _ if has_master || environment.url.is_some() => (default_dir, environment.url.clone()),
        _ => (default_dir, pepperrc()?.url),
    };
    let eauth = flags.eauth.clone().or(profile.eauth.clone());
    let username = flags.username.clone().or(profile.username.clone());
    let given_password = flags
        .password
        .clone()
        .or(variable("SALTSCOPE_PASSWORD").map(Into::into));
    let login = |eauth, username, password| login(eauth, username, password, variable);
    let Some(url) = url else {
        if eauth.is_none() && flags.username.is_some() {
            bail!("--username needs --eauth or --api");
        }
        let login = eauth.map(|eauth| login(eauth, username, given_password));
        let mut local = LocalRoute {
            config_dir,
            sudo_user: variable("SUDO_USER"),
            login: login.transpose()?,
            ..LocalRoute::default()
        };
        // A limited user must not choose the files that we read as root.
        if !rights.is_limited() {
            local.saltrc = saltrc(home.as_deref(), variable);
            if local.config_dir == Path::new(DEFAULT_CONFIG_DIR) {
                let file = variable("SALT_MASTER_CONFIG").map(PathBuf::from);
                local.main_file = file.filter(|file| file.is_file());
            }
        }
        return Ok(Route::Local(local));
    };

    let url = parse_url(&url)?;
    let allow_http = flags.allow_http || profile.allow_http;
    if url.scheme() == "http" && !ApiRoute::is_loopback(&url) && !allow_http {
        bail!(
            "{url} is plain HTTP, so anyone on the way could read your password. Use https://, or pass --allow-http"
        );
    }
    // Credentials that are stored for one server are never sent to another.
    let for_this_server = |stored: Pepper| match stored.url.as_deref().map(parse_url) {
        None => stored,
        Some(Ok(own)) if own.origin() == url.origin() => stored,
        Some(_) => Pepper::default(),
    };
    let stored = for_this_server(environment).or(for_this_server(pepperrc()?));
    let password = stored.password_for(username.as_deref());
    let username = username.or(stored.username);
    let eauth = eauth.or(stored.eauth).unwrap_or(DEFAULT_EAUTH.into());
    // Under sudo the profile belongs to root, so it may name root's files.
    let ca = match (&flags.api_ca, &profile.api_ca, &stored.ca) {
        (Some(path), ..) | (_, None, Some(path)) => Some((in_home(path), rights)),
        (_, path, _) => path.as_ref().map(|path| (in_home(path), Rights::OfProcess)),
    };
    let read = |(path, rights): (PathBuf, Rights)| {
        anyhow::Ok(rights.apply_to(|| Certificates::read(&path))??)
    };
    Ok(Route::Api(ApiRoute {
        ca: ca.map(read).transpose()?,
        login: login(eauth, username, given_password.or(password))?,
        url,
    }))
}

/// Salt's client does not read `~/.saltrc` once the folder `~/.config/salt` exists.
fn saltrc(home: Option<&Path>, variable: Variables) -> Option<PathBuf> {
    let named = variable("SALT_CLIENT_CONFIG").map(PathBuf::from);
    let xdg = variable("XDG_CONFIG_HOME").map(PathBuf::from);
    let xdg = xdg.or(home.map(|home| home.join(".config")));
    let folder = xdg.map(|xdg| xdg.join("salt")).filter(|it| it.is_dir());
    named
        .filter(|file| file.is_file())
        .or(folder.map(|folder| folder.join("saltrc")))
        .or(home.map(|home| home.join(".saltrc")))
}

/// Never quotes the text, which may hold a password.
fn parse_url(text: &str) -> anyhow::Result<Url> {
    let text = text.trim();
    let url = if text.contains("://") {
        Url::parse(text)
    } else {
        Url::parse(&format!("https://{text}"))
    };
    let example = "write it like https://salt.example.com:8000";
    let url =
        url.map_err(|error| anyhow!("the address of salt-api is not a URL ({error}); {example}"))?;
    let has_suffix = url.query().is_some() || url.fragment().is_some();
    if !matches!(url.scheme(), "http" | "https") || has_suffix {
        bail!("the address of salt-api is not a plain http(s) URL; {example}");
    }
    if !url.username().is_empty() || url.password().is_some() {
        bail!("the address of salt-api holds a login; use --username and SALTSCOPE_PASSWORD");
    }
    Ok(url)
}

fn login(
    eauth: String,
    username: Option<String>,
    password: Option<SecretString>,
    variable: Variables,
) -> anyhow::Result<Login> {
    let username = username
        .or_else(|| variable("SUDO_USER"))
        .unwrap_or_else(unix_user);
    let password = match password {
        Some(password) => password,
        None => ask_for_password(&username, &eauth)?,
    };
    Ok(Login {
        eauth,
        username,
        password,
    })
}

fn ask_for_password(username: &str, eauth: &str) -> anyhow::Result<SecretString> {
    match rpassword::prompt_password(format!("Password of {username} ({eauth}): ")) {
        Ok(password) => Ok(password.into()),
        Err(error) if error.kind() == std::io::ErrorKind::Interrupted => Err(error.into()),
        Err(_) => {
            let message = format!(
                "no password for {username}, and no terminal to ask on. Set SALTSCOPE_PASSWORD"
            );
            Err(Error::new(ErrorKind::NotPermitted, message).into())
        }
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const PEPPERRC: &str = "[main]\nSALTAPI_URL=https://a.example:8000/\nSALTAPI_USER=ann\nSALTAPI_PASS=\"p\\w#1\nSALTAPI_EAUTH=ldap\n";

    fn resolved(flags: Flags, pepperrc: &str, variables: &[(&str, &str)]) -> String {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join(".pepperrc"), pepperrc).unwrap();
        let variable = |name: &str| match name {
            "HOME" | "SALT_CONFIG_DIR" => Some(home.path().display().to_string()),
            _ => variables
                .iter()
                .find(|(set, _)| *set == name)
                .map(|(_, value)| (*value).into()),
        };
        match route(&flags, &Profile::default(), &variable, Rights::default()) {
            Ok(Route::Api(ApiRoute { url, login, .. })) => {
                let password = login.password.expose_secret();
                format!("{url} {} {} {password}", login.eauth, login.username)
            }
            Ok(Route::Local(route)) => route.config_dir.display().to_string(),
            Ok(Route::Export(_)) => "an export".into(),
            Err(error) => error.to_string(),
        }
    }

    fn api(url: &str) -> Flags {
        Flags {
            api: Some(url.into()),
            ..Flags::default()
        }
    }

    #[test]
    fn a_pepperrc_reads_the_same_however_it_is_saved() {
        let untidy = "\u{feff}; mine\r\n\r\n[Main]\r\nsaltapi_url = a.example:8000 \r\nSALTAPI_USER: ann\r\nSALTAPI_PASS = \"p\\w#1\r\nSALTAPI_EAUTH=ldap\r\n[other]\r\nSALTAPI_USER=bob";
        for text in [PEPPERRC, untidy] {
            assert_eq!(
                resolved(Flags::default(), text, &[]),
                "https://a.example:8000/ ldap ann \"p\\w#1"
            );
        }
    }

    #[test]
    fn flags_outrank_variables_which_outrank_the_file() {
        let variables = [
            ("SALTAPI_USER", "bob"),
            ("SALTAPI_PASS", "b"),
            ("SALTAPI_EAUTH", "file"),
        ];
        let flags = Flags {
            eauth: Some("pam".into()),
            ..Flags::default()
        };
        assert_eq!(
            resolved(flags, PEPPERRC, &variables),
            "https://a.example:8000/ pam bob b"
        );
        let local = Flags {
            config_dir: Some("/srv/conf".into()),
            ..Flags::default()
        };
        assert_eq!(
            resolved(local, PEPPERRC, &[("SALTAPI_URL", "https://b.example")]),
            "/srv/conf"
        );
    }

    #[test]
    fn a_stored_login_goes_only_to_its_own_server() {
        let variables = [("SUDO_USER", "cy"), ("SALTSCOPE_PASSWORD", "c")];
        assert_eq!(
            resolved(api("https://b.example"), PEPPERRC, &variables),
            "https://b.example/ pam cy c"
        );
    }

    #[test]
    fn a_stored_password_goes_only_with_its_own_user() {
        let stored = |user| {
            Pepper::from_variables(|name| (name == "SALTAPI_USER").then(|| String::from(user)))
        };
        let anns = || Pepper {
            password: Some("a".into()),
            ..stored("ann")
        };
        assert!(stored("bob").or(anns()).password.is_none());
        assert!(stored("ann").or(anns()).password.is_some());
    }

    #[test]
    fn another_master_takes_neither_a_profiles_name_nor_its_release() {
        let profile = Profile {
            config_dir: Some("/staging".into()),
            salt_version: Some(Release::new(3006, 9)),
            read_only: true,
            ..Profile::default()
        };
        let with = |config_dir: &str| {
            let flags = Flags {
                profile: Some("staging".into()),
                config_dir: Some(config_dir.into()),
                ..Flags::default()
            };
            let options = resolve_with(&flags, &profile, &|_| None, Rights::default()).unwrap();
            [
                options.name.is_some(),
                options.release.is_some(),
                options.read_only,
            ]
        };
        assert_eq!(with("/staging"), [true, true, true]);
        assert_eq!(with("/prod"), [false, false, true]);
    }

    #[test]
    fn the_saltrc_in_the_config_folder_replaces_the_one_at_home() {
        let home = tempfile::tempdir().unwrap();
        let found = || saltrc(Some(home.path()), &|_| None).unwrap();
        assert_eq!(found(), home.path().join(".saltrc"));
        std::fs::create_dir_all(home.path().join(".config/salt")).unwrap();
        assert_eq!(found(), home.path().join(".config/salt/saltrc"));
    }

    #[test]
    fn plain_http_leaves_this_machine_only_when_allowed() {
        let variables = [("SUDO_USER", "cy"), ("SALTSCOPE_PASSWORD", "c")];
        assert!(resolved(api("http://b.example"), "", &variables).contains("--allow-http"));
        let allowed = Flags {
            allow_http: true,
            ..api("http://b.example")
        };
        assert_eq!(
            resolved(allowed, "", &variables),
            "http://b.example/ pam cy c"
        );
        assert_eq!(
            resolved(api("http://[::1]:8000"), "", &variables),
            "http://[::1]:8000/ pam cy c"
        );
    }

    #[test]
    fn a_password_in_the_address_is_refused_and_not_repeated() {
        let refusal = resolved(api("https://ann:hunter2@a.example"), "", &[]);
        assert!(refusal.contains("SALTSCOPE_PASSWORD") && !refusal.contains("hunter2"));
    }
}
