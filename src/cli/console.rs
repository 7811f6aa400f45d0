//! `saltscope console`.

use super::{Context, Exit};

#[derive(clap::Args)]
#[group(id = "console")]
pub struct Args {}

pub async fn run(_cx: &Context, _args: Args) -> anyhow::Result<Exit> {
    Err(Exit::Usage.because("this build has no such command"))
}
