//! `--preview-target`.

use crate::cli::format::Format;
use crate::cli::print::{Layout, Style};
use crate::cli::{Context, Exit, output};
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::target::Preview;

const NAMES_SHOWN: usize = 8;

pub fn print(cx: &Context, style: &Style, preview: &Preview) -> anyhow::Result<Exit> {
    if !preview.is_valid() {
        return Ok(Exit::Usage);
    }
    let matching = preview.ids(&preview.matching);
    let unknown = preview.ids(&preview.unknown);
    warn_about(
        unknown.iter(),
        "may match too; `saltscope match --ask` finds out",
    );

    let mut listed = matching.clone();
    if style.like_salt.is_some() {
        listed = preview.master_expects_names();
        listed.extend(preview.ids(&preview.master_may_expect()));
        let is_in = |ids: &[MinionId], id| ids.binary_search(id).is_ok();
        listed.sort();
        let extra = listed
            .iter()
            .filter(|id| !is_in(&matching, id) && !is_in(&unknown, id));
        warn_about(extra, "is in the master's list, but does not match");
        let missed = matching.iter().filter(|id| !is_in(&listed, id));
        warn_about(
            missed,
            "is not in the master's list, but matches and would run a job",
        );
        listed.sort_by_cached_key(|id| id.to_lowercase());
    }
    match &style.layout {
        Layout::Salt(output) => {
            output.print_value(&cx.out, &Value::list(listed.iter().map(|id| &**id)))
        }
        Layout::Data(Format::Json) => cx.out.json(&listed)?,
        Layout::Text | Layout::Data(Format::Ids) => cx.out.lines(&listed),
        Layout::Data(format) => {
            let allowed = [Format::Text, Format::Json, Format::Ids];
            format.require("run --preview-target", &allowed)?;
        }
    }
    Ok(if listed.is_empty() {
        Exit::NoMatch
    } else {
        Exit::Ok
    })
}

fn warn_about<'a>(ids: impl Iterator<Item = &'a MinionId>, what: &str) {
    let names = text::some_of(ids, NAMES_SHOWN);
    if !names.is_empty() {
        output::warn(format!("{names}: {what}"));
    }
}
