//! `saltscope [TARGET]`: the console.

use std::io::{IsTerminal, stdin, stdout};

use super::timeout::TimeoutArg;
use super::{Context, Exit};
use crate::console::{self, End};
use crate::engine::target::Target;
use crate::session::Options;
use crate::sim::Simulator;

#[derive(clap::Args, Default)]
#[group(id = "console")]
pub struct Args {
    /// A compound target for the console to open on
    pub target: Option<String>,
    #[command(flatten)]
    pub timeout: TimeoutArg,
}

/// `tab` is the name of the screen to open on, in place of the Target screen.
pub async fn run(cx: &Context, args: Args, tab: Option<&str>) -> anyhow::Result<Exit> {
    let mut settings = cx.settings.console.clone();
    settings.theme = cx.options.theme.clone().unwrap_or(settings.theme);
    let mut app = console::app(settings, &cx.settings.config_dir)
        .map_err(|error| Exit::Config.because(error))?;
    let suggestions = cx.simulator().map_or(&[][..], Simulator::suggestions);
    let suggestions = suggestions
        .iter()
        .map(|it| (it.target.clone(), it.about.clone()));
    app.start_with(
        Target::compound(args.target.unwrap_or_default()),
        suggestions,
    );
    if let Some(tab) = tab {
        app.start_on(tab);
    }

    let timeout = args
        .timeout
        .timeout
        .or(cx.settings.console.timeout.map(|it| it.0));
    let mut session = cx
        .start_session(Options {
            timeout,
            for_console: true,
            ..Options::default()
        })
        .await?;
    if !stdin().is_terminal() || !stdout().is_terminal() {
        return Err(Exit::Usage.because(
            "the console needs a terminal; in a script, use `saltscope match` or `saltscope run`",
        ));
    }
    Ok(
        match console::run(&mut session, app, cx.settings.rights).await? {
            End::Quit => Exit::Ok,
            End::Interrupted => Exit::Interrupted,
        },
    )
}
