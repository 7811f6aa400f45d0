//! `saltscope generate`: man pages and completions, from the definition of the flags.

use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Exit};
use crate::config::Rights;

#[derive(clap::Args)]
pub struct Args {
    /// Gets man/ and completions/
    #[arg(value_name = "FOLDER")]
    folder: PathBuf,
}

pub fn run(args: &Args, rights: Rights) -> anyhow::Result<Exit> {
    let write = || -> std::io::Result<()> {
        let (man, completions) = (args.folder.join("man"), args.folder.join("completions"));
        std::fs::create_dir_all(&man)?;
        std::fs::create_dir_all(&completions)?;
        clap_mangen::generate_to(Cli::command(), man)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut Cli::command(), "saltscope", &completions)?;
        }
        Ok(())
    };
    rights
        .apply_to(write)
        .flatten()
        .with_context(|| format!("cannot write into {}", args.folder.display()))?;
    Ok(Exit::Ok)
}
