//! `saltscope fleet --export`, and reading what it wrote.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use anyhow::Context as _;

use crate::cli::{Context, Exit, output};
use crate::config::Rights;
use crate::engine::MinionId;
use crate::engine::data::text::counted;
use crate::engine::top::Export;
use crate::session::Session;
use crate::session::top::ExportFleet;

const MAX_BYTES: u64 = 2 << 30;

pub(super) async fn run(
    cx: &Context,
    session: &mut Session,
    ids: Vec<MinionId>,
    path: &Path,
) -> anyhow::Result<Exit> {
    if ids.is_empty() {
        return Err(Exit::NoMatch.because("there is no minion to export"));
    }
    let export = session.run(ExportFleet(ids)).await?;
    output::warn_all(session.take_problems());

    if path == Path::new("-") {
        return cx.out.json(&export).map(|()| Exit::Ok);
    }
    let written = cx
        .settings
        .rights
        .apply_to(|| write(path, &export))
        .flatten();
    written.with_context(|| format!("cannot write {}", path.display()))?;
    output::say(format!(
        "exported {} to {}",
        counted(export.ids().len(), "minion"),
        path.display()
    ));
    Ok(Exit::Ok)
}

/// The file is private, and replaces an older one only once it is whole.
fn write(path: &Path, export: &Export) -> io::Result<()> {
    if path.metadata().is_ok_and(|it| !it.is_file()) {
        return Err(io::Error::other(
            "it is not a regular file; for standard output, give -",
        ));
    }
    let path = std::path::absolute(path)?;
    let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(
        path.parent().unwrap_or(&path),
    )?);
    serde_json::to_writer_pretty(&mut file, export)?;
    writeln!(file)?;
    file.into_inner()?.persist(path)?;
    Ok(())
}

pub fn read(path: &Path, rights: Rights) -> anyhow::Result<Export> {
    let read = || {
        let mut text = String::new();
        rights
            .apply_to(|| File::open(path))??
            .take(MAX_BYTES)
            .read_to_string(&mut text)?;
        anyhow::ensure!(
            (text.len() as u64) < MAX_BYTES,
            "it is over {} GiB; export fewer minions",
            MAX_BYTES >> 30
        );
        Ok(Export::parse(&text)?)
    };
    read().map_err(|error| {
        Exit::Usage.because(format!("cannot use the fleet {}: {error}", path.display()))
    })
}
