//! `saltscope [TARGET]`: the console.

use std::io::{IsTerminal, stdin, stdout};

use super::timeout::TimeoutArg;
use super::{Context, Exit};
use crate::console::{self, End};
use crate::engine::target::Target;
use crate::sim::Simulator;
use crate::ui::Msg;
use crate::ui::screens::target;

#[derive(clap::Args)]
#[group(id = "console")]
pub struct Args {
    /// A compound target for the console to open on
    pub target: Option<String>,
    #[command(flatten)]
    pub timeout: TimeoutArg,
}

pub async fn run(cx: &Context, args: Args) -> anyhow::Result<Exit> {
    let mut settings = cx.settings.console.clone();
    settings.theme = cx.options.theme.clone().unwrap_or(settings.theme);
    let app = console::app(settings, &cx.settings.config_dir)
        .map_err(|error| Exit::Config.because(error))?;
    let mut session = cx.session().await?;
    if let Some(timeout) = cx.settings.console.timeout {
        session.set_timeout(timeout.0);
    }
    args.timeout.apply(&mut session);
    if !stdin().is_terminal() || !stdout().is_terminal() {
        return Err(Exit::Usage.because(
            "the console needs a terminal; in a script, use `saltscope match` or `saltscope run`",
        ));
    }

    let suggestions = cx
        .simulator()
        .map_or(&[][..], Simulator::suggestions)
        .iter();
    let suggestions = suggestions.map(|it| target::Suggestion {
        target: it.target.clone(),
        about: it.about.clone(),
    });
    let mut opening = vec![
        target::Msg::Suggest(suggestions.collect()).into(),
        target::Msg::Set(Target::compound(args.target.unwrap_or_default())).into(),
    ];
    if !cx.options.no_ping {
        opening.push(Msg::Perform(target::Effect::PingWhenReady.into()));
    }
    Ok(
        match console::run(&mut session, app, opening, cx.settings.rights).await? {
            End::Quit => Exit::Ok,
            End::Interrupted => Exit::Interrupted,
        },
    )
}
