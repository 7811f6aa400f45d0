//! Salt's outputters. Each prints what Salt prints, except that control characters are escaped.

mod highstate;
mod json;
mod nested;
mod node;
mod options;
mod page;
mod plain;
pub(super) mod python;
#[cfg(test)]
mod tests;
mod yaml;

use strum::{Display, EnumString, VariantArray};

use crate::engine::data::value::Value;
use crate::engine::protocol::master::Release;
use node::Node;
use page::Page;

pub use options::{Indent, Options, StateMode, StateOutput, Tabular};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Outputter {
    #[default]
    Nested,
    Highstate,
    Json,
    Yaml,
    #[strum(to_string = "txt", serialize = "text")]
    Txt,
    Raw,
    NewlineValuesOnly,
    Quiet,
    NoReturn,
    Pprint,
}

/// Appends what Salt prints for these minions' returns.
pub fn render(
    out: &mut String,
    data: &[(&str, &Value)],
    outputter: Outputter,
    retcode: i64,
    options: &Options,
) {
    let ids: Vec<Value> = data.iter().map(|&(id, _)| id.into()).collect();
    let returns = data.iter().map(|&(_, value)| value);
    let data = Node::Map(ids.iter().zip(returns).collect());
    render_node(out, &data, outputter, retcode, options);
}

/// Appends what Salt prints for a value that need not be keyed by minion.
pub fn render_value(
    out: &mut String,
    value: &Value,
    outputter: Outputter,
    retcode: i64,
    options: &Options,
) {
    render_node(out, &value.into(), outputter, retcode, options);
}

impl Outputter {
    /// Salt prints with `nested` when it lacks the outputter that was asked for.
    pub fn exists_in(self, release: Release) -> bool {
        release.major < 3008 || !matches!(self, Self::NewlineValuesOnly | Self::Quiet)
    }
}

/// The data does not have the shape that the outputter needs, so `nested` prints it instead.
#[derive(Debug)]
pub(super) struct Unsuitable;

fn render_node(
    out: &mut String,
    data: &Node,
    outputter: Outputter,
    retcode: i64,
    options: &Options,
) {
    let start = out.len();
    let page = &mut Page::new(out, options.color);
    let mut edits = highstate::Edits::default();
    let outputter = match options.release {
        Some(release) if !outputter.exists_in(release) => Outputter::Nested,
        _ => outputter,
    };
    let written = write(page, data.clone(), outputter, retcode, options, &mut edits);
    if written.is_err() {
        page.truncate(start);
        let edited = edits.apply(data);
        let data = edited.as_ref().map_or_else(|| data.clone(), Node::from);
        nested::write(page, data, retcode, options);
    }
    page.finish(start);
}

fn write(
    page: &mut Page,
    data: Node,
    outputter: Outputter,
    retcode: i64,
    options: &Options,
    edits: &mut highstate::Edits,
) -> Result<(), Unsuitable> {
    match outputter {
        Outputter::Nested => nested::write(page, data, retcode, options),
        Outputter::Highstate => highstate::write(page, data, options, edits)?,
        Outputter::Json => json::write(page, data, options.indent),
        Outputter::Yaml => yaml::write(page, data, options.indent)?,
        Outputter::Txt => plain::txt(page, data),
        Outputter::Raw => plain::raw(page, data),
        Outputter::NewlineValuesOnly => plain::values_only(page, data)?,
        Outputter::Quiet => {}
        Outputter::NoReturn => plain::no_return(page, data, 0)?,
        Outputter::Pprint => plain::pprint(page, data, options.indent)?,
    }
    Ok(())
}
