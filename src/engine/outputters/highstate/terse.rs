//! A state on one line.

use super::state::{Label, Outcome, State};
use super::template;
use crate::engine::data::value::Value;
use crate::engine::outputters::page::{Color, Page};
use crate::engine::outputters::{Options, Tabular, Unsuitable, python};

pub struct Line<'a> {
    pub state: &'a State<'a>,
    pub color: Color,
    pub name: &'a str,
    pub module: &'a str,
    pub function: &'a str,
    pub status: &'a str,
}

pub fn write(
    page: &mut Page,
    state: &State,
    label: &Label,
    color: Color,
    options: &Options,
) -> Result<(), Unsuitable> {
    let line = Line {
        state,
        color,
        name: label.name.ok_or(Unsuitable)?,
        module: label.module,
        function: label.last,
        status: match state.outcome() {
            Outcome::Failed => "Failed",
            Outcome::Differs => "Differs",
            Outcome::Other if state.changes.is_some_and(Value::is_truthy) => "Changed",
            Outcome::Other => "Clean",
        },
    };
    page.push("\n");
    match &options.state_tabular {
        Tabular::Off => write_sentence(page, &line, options),
        Tabular::On => write_columns(page, &line, options),
        Tabular::Template(template) => template::write(page, template, &line),
    }
}

fn write_sentence(page: &mut Page, line: &Line, options: &Options) -> Result<(), Unsuitable> {
    write_warnings(page, line.state, "")?;
    page.push(" ").color(line.color);
    page.push(" Name: ").text(line.name);
    page.push(" - Function: ").text(line.module);
    page.push(".").text(line.function);
    page.push(" - Result: ").push(line.status);
    if let Some((start_time, duration)) = timing(line.state, options)? {
        page.push(" - Started: ").value(start_time);
        page.push(" - Duration: ").value(duration).push(" ms");
    }
    page.reset();
    Ok(())
}

fn write_columns(page: &mut Page, line: &Line, options: &Options) -> Result<(), Unsuitable> {
    let padding = |text: &str, width: usize| width.saturating_sub(text.chars().count());
    write_warnings(page, line.state, "\n")?;
    page.color(line.color);
    if let Some((start_time, duration)) = timing(line.state, options)? {
        let duration = python::to_str(duration);
        page.value(start_time).push(" [");
        page.spaces(padding(&duration, 7))
            .text(&duration)
            .push(" ms] ");
    }
    page.spaces(padding(line.module, 10))
        .text(line.module)
        .push(".");
    page.text(line.function).spaces(padding(line.function, 10));
    page.format(format_args!(" {:7}   Name: ", line.status));
    page.text(line.name).reset();
    Ok(())
}

fn timing<'a>(
    state: &State<'a>,
    options: &Options,
) -> Result<Option<(&'a Value, &'a Value)>, Unsuitable> {
    match state.start_time {
        Some(start_time) if options.state_output_profile => {
            Ok(Some((start_time, state.duration.ok_or(Unsuitable)?)))
        }
        _ => Ok(None),
    }
}

/// Salt reads the warnings as part of its format string, so a doubled brace becomes one and a lone
/// brace fails. We fill in no field here: that would let a minion cut up our colour codes.
fn write_warnings(page: &mut Page, state: &State, end: &str) -> Result<(), Unsuitable> {
    let Some(warnings) = state.warnings()? else {
        return Ok(());
    };
    page.color(Color::LightRed).push("Warnings:\n");
    if template::write_literal(page, &warnings)?.is_some() {
        return Err(Unsuitable);
    }
    page.reset().push(end);
    Ok(())
}
