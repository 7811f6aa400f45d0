//! What every command starts from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context as _;
use tempfile::TempDir;

use super::format::Format;
use super::output::{self, Out};
use super::timeout::TimeoutArg;
use super::{Exit, Options};
use crate::config::{Settings, connection};
use crate::engine::target::{LAST, Preview};
use crate::engine::top::Export;
use crate::session::target::PreviewTarget;
use crate::session::{self, Session};
use crate::sim::{self, Simulator};
use crate::store::Store;
use crate::transport::roots::Checkout;
use crate::transport::{self, Master};

pub struct Context {
    pub options: Options,
    pub settings: Settings,
    pub out: Out,
    /// Folders in place of the master's roots.
    pub checkout: Checkout,
    /// A fleet in place of the master.
    export: Option<Arc<Export>>,
    connection: connection::Flags,
    /// The simulated master, and a state folder that keeps the demo out of the real history.
    demo: Option<(Simulator, TempDir)>,
}

impl Context {
    pub(super) fn new(options: Options, mut connection: connection::Flags) -> anyhow::Result<Self> {
        let settings = Settings::read(&connection).map_err(|error| {
            if error.is::<transport::Error>() {
                error
            } else {
                Exit::Config.because(error)
            }
        })?;
        connection.profile = settings.profile_name.clone();
        let start = || {
            anyhow::Ok((
                Simulator::start(sim::demo_fleet()?)?,
                TempDir::with_prefix("saltscope-")?,
            ))
        };
        let demo = options
            .demo
            .then(start)
            .transpose()
            .context("cannot start the demo; check TMPDIR")?;
        Ok(Self {
            out: Out::new(&settings),
            options,
            settings,
            checkout: Checkout::default(),
            export: None,
            connection,
            demo,
        })
    }

    pub fn format(&self) -> Format {
        self.options.out.unwrap_or(Format::Text)
    }

    /// From now on the fleet in this file, if there is one, stands for the master.
    pub fn use_export(&mut self, path: Option<&Path>) -> anyhow::Result<()> {
        if let Some(path) = path {
            self.export = Some(super::fleet::export::read(path, self.settings.rights)?.into());
            self.options.no_ping = true;
        }
        Ok(())
    }

    /// Which master to open. It may prompt for a password.
    pub fn route(&self) -> anyhow::Result<transport::Options> {
        if let Some(export) = &self.export {
            let options = transport::Options::new(transport::Route::Export(export.clone()));
            return Ok(transport::Options {
                read_only: true,
                release: self.connection.salt_version,
                ..options
            });
        }
        let Some((simulator, _)) = &self.demo else {
            let resolved = connection::resolve(
                &self.connection,
                self.settings.profile.as_ref(),
                self.settings.rights,
            );
            return resolved.map_err(|error| match error {
                _ if error.is::<transport::Error>() => error,
                _ if error.is::<std::io::Error>() => Exit::Interrupted.because("interrupted"),
                _ => Exit::Usage.because(error),
            });
        };
        let mut options = transport::Options::local(simulator.config_dir());
        options.name = Some("demo".into());
        options.read_only = self.connection.read_only;
        options.release = self.connection.salt_version.or(Some(simulator.release()));
        Ok(options)
    }

    pub fn simulator(&self) -> Option<&Simulator> {
        self.demo.as_ref().map(|(simulator, _)| simulator)
    }

    pub fn state_dir(&self) -> PathBuf {
        self.demo.as_ref().map_or_else(
            || self.settings.state_dir.clone(),
            |(_, state)| state.path().to_owned(),
        )
    }

    pub async fn session(&self, timeout: &TimeoutArg) -> anyhow::Result<Session> {
        let timeout = timeout.timeout;
        self.start_session(session::Options {
            timeout,
            ..Default::default()
        })
        .await
    }

    pub async fn start_session(&self, mut options: session::Options) -> anyhow::Result<Session> {
        options.no_ping = self.options.no_ping;
        options.checkout = self.checkout.clone();
        let master = Master::open(self.route()?).await?;
        let store = self.store(&master);
        Ok(Session::start(master, store, options))
    }

    /// For a `run` that failed before it knew its master. An error here would hide that failure.
    pub fn note_failed_attempt(&self) {
        let _ = Store::new(&self.state_dir(), "", &self.settings.person).note_failed_attempt();
    }

    pub fn store(&self, master: &Master) -> Store {
        Store::new(
            &self.state_dir(),
            &master.info().identity,
            &self.settings.person,
        )
    }

    /// Previews a target, and prints its diagnostics and which job `last` is.
    pub async fn preview(
        &self,
        session: &mut Session,
        command: PreviewTarget,
    ) -> anyhow::Result<Arc<Preview>> {
        let preview = session.run(command).await?;
        output::warn_all(session.take_problems());
        let state = session.state();
        let names_last = preview
            .target()
            .needs(&state.saved)
            .jobs
            .iter()
            .any(|name| name == LAST);
        if names_last && let Ok(job) = state.last_job.jid().and_then(|jid| state.job(&jid)) {
            let (call, target) = (job.brief(), job.target_text());
            output::say(format!("last is job {}: {call} on {target}", job.jid()));
        }
        super::target::report(&preview);
        Ok(preview)
    }
}
