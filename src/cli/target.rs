//! How a target is given on the command line, and how its diagnostics are printed.

use std::fs::File;
use std::io::{self, Read};

use super::output::say;
use super::{Context, Exit};
use crate::config::Rights;
use crate::engine::MinionId;
use crate::engine::call::redact;
use crate::engine::data::text;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::{self, Diagnostic, MAX_LENGTH, Preview, Severity, Target};
use crate::session::Session;
use crate::session::target::{ListKeys, PreviewTarget};

/// A longer target is not quoted under a diagnostic.
const MAX_QUOTED: usize = 200;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Target type")]
pub struct TargetArgs {
    /// A Python regex on ids
    #[arg(short = 'E', long, group = "type")]
    pcre: bool,

    /// A list of ids, or @FILE to read one (@- for standard input)
    #[arg(short = 'L', long, group = "type")]
    list: bool,

    /// The column of a table in -L @FILE that holds the ids, by its heading or from 1
    /// [default: the one headed id, minion, host or hostname]
    #[arg(long, value_name = "NAME|N")]
    column: Option<String>,

    /// grain:glob
    #[arg(short = 'G', long, group = "type")]
    grain: bool,

    /// grain:regex
    #[arg(short = 'P', long, group = "type")]
    grain_pcre: bool,

    /// pillar:glob
    #[arg(short = 'I', long, group = "type")]
    pillar: bool,

    /// pillar:regex
    #[arg(short = 'J', long, group = "type")]
    pillar_pcre: bool,

    /// An address or a subnet
    #[arg(short = 'S', long, group = "type")]
    ipcidr: bool,

    /// A nodegroup of the master
    #[arg(short = 'N', long, group = "type")]
    nodegroup: bool,

    /// Terms joined by and, or, not
    #[arg(short = 'C', long, group = "type")]
    compound: bool,

    /// The type by name: glob, pcre, list, grain, grain_pcre, pillar, pillar_pcre, pillar_exact,
    /// ipcidr, nodegroup or compound
    #[arg(long = "type", value_name = "TYPE", group = "type")]
    kind: Option<TargetKind>,

    /// What separates the steps of a grain or pillar path [default: :]
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
}

impl TargetArgs {
    /// The minions that a target matches or may match; every minion without a target.
    pub async fn candidates(
        &self,
        text: Option<&str>,
        cx: &Context,
        session: &mut Session,
    ) -> anyhow::Result<Vec<MinionId>> {
        let Some(text) = text else {
            return Ok(session
                .run(ListKeys)
                .await?
                .accepted
                .iter()
                .cloned()
                .collect());
        };
        let target = self.target(text, cx, session).await?;
        candidates_of(&*cx.preview(session, PreviewTarget::of(target)).await?)
    }
    pub async fn target(
        &self,
        text: &str,
        cx: &Context,
        session: &mut Session,
    ) -> anyhow::Result<Target> {
        let flags = [
            (self.pcre, TargetKind::Pcre),
            (self.list, TargetKind::List),
            (self.grain, TargetKind::Grain),
            (self.grain_pcre, TargetKind::GrainPcre),
            (self.pillar, TargetKind::Pillar),
            (self.pillar_pcre, TargetKind::PillarPcre),
            (self.ipcidr, TargetKind::Ipcidr),
            (self.nodegroup, TargetKind::Nodegroup),
            (self.compound, TargetKind::Compound),
        ];
        let flagged = flags
            .into_iter()
            .find_map(|(given, kind)| given.then_some(kind));
        let kind = flagged.or(self.kind).unwrap_or_default();
        let mut target = match text.strip_prefix('@') {
            Some(path) if kind == TargetKind::List => {
                let unusable =
                    |error| Exit::Usage.because(format!("cannot use the list {path}: {error}"));
                let (owned, rights) = (path.to_owned(), cx.settings.rights);
                // Standard input may never end, and a signal must still stop us.
                let read = tokio::task::spawn_blocking(move || read_text(&owned, rights));
                let list = read.await?.map_err(unusable)?;
                let keys = session.run(ListKeys).await?;
                target::read_list(&list, self.column.as_deref(), &keys)
                    .map_err(|error| unusable(error.into()))?
            }
            _ if self.column.is_some() => {
                return Err(Exit::Usage.because("--column is for a table; give it with -L @FILE"));
            }
            _ => Target::new(kind, text),
        };
        target.delimiter = self.delimiter.clone().unwrap_or(target.delimiter);
        Ok(target)
    }
}

/// The minions that match or may.
pub fn candidates_of(preview: &Preview) -> anyhow::Result<Vec<MinionId>> {
    if !preview.is_valid() {
        return Err(Exit::Usage.because("the target is invalid"));
    }
    if !preview.unknown.is_empty() {
        let names = text::some_of(preview.ids(&preview.unknown), 3);
        say(format!(
            "note: it is not known whether the target matches {names}; they are included"
        ));
    }
    Ok(preview.ids(&!&preview.not_matching))
}

fn read_text(path: &str, rights: Rights) -> anyhow::Result<String> {
    let source: Box<dyn Read> = match path {
        "-" => Box::new(io::stdin()),
        _ => Box::new(rights.apply_to(|| File::open(path))??),
    };
    let mut bytes = Vec::new();
    source.take(MAX_LENGTH as u64 + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(
        bytes.len() <= MAX_LENGTH,
        "it is over {} MiB; split it",
        MAX_LENGTH >> 20
    );
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'));
    text.ok_or(anyhow::anyhow!("it is not UTF-8 text; save it as UTF-8"))
}

/// Prints a preview's diagnostics to standard error.
pub fn report(preview: &Preview) {
    for diagnostic in &preview.diagnostics {
        let label = match diagnostic.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        say(format!("{label}: {}", diagnostic.message));
        let typed = &preview.target().text;
        if typed.len() <= MAX_QUOTED && redact::target(typed) == *typed {
            point_at(diagnostic, typed);
        }
    }
    for caveat in &preview.caveats {
        say(format!("note: {caveat}"));
    }
}

fn point_at(diagnostic: &Diagnostic, text: &str) {
    let span = &diagnostic.span;
    let [before, inside] = [0..span.start, span.clone()].map(|part| text::width(&text[part]));
    if span.len() < text.len() {
        say(format!("    {text}"));
        say(format!(
            "    {}{}",
            " ".repeat(before),
            "^".repeat(inside.max(1))
        ));
    }
    if let Some(fix) = &diagnostic.fix {
        say(format!("    try: {}", fix.arguments()));
    }
}
