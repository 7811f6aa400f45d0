//! `saltscope run -b` and `saltscope resume`.

use super::{Context, Exit};
use crate::engine::publish::Call;
use crate::engine::roster::Roster;
use crate::engine::target::Preview;
use crate::session::Session;

#[derive(clap::Args)]
pub struct BatchArgs {}

#[derive(clap::Args)]
pub struct ResumeArgs {}

impl BatchArgs {
    pub fn is_wanted(&self) -> bool {
        false
    }
}

pub async fn run(
    _cx: &Context,
    _session: Session,
    _preview: &Preview,
    _roster: Roster,
    _call: Call,
    _args: &BatchArgs,
) -> anyhow::Result<Exit> {
    Err(Exit::Usage.because("this build has no such command"))
}

pub async fn resume(_cx: &Context, _args: ResumeArgs) -> anyhow::Result<Exit> {
    Err(Exit::Usage.because("this build has no such command"))
}
