//! A state as a block of labelled fields.

use super::state::{Label, State};
use super::{ChangesText, MARGIN};
use crate::engine::data::value::Value;
use crate::engine::outputters::page::{Color, Page};
use crate::engine::outputters::{Options, Unsuitable, nested, python};

const WIDTH: usize = 80;

pub fn write(
    page: &mut Page,
    state: &State,
    label: &Label,
    changes: &ChangesText,
    color: Color,
    options: &Options,
) -> Result<(), Unsuitable> {
    let (Some(id), Some(name), Some(function)) = (label.id, label.name, label.function) else {
        return Err(Unsuitable);
    };
    let (result, comment) = state.result.zip(state.comment).ok_or(Unsuitable)?;
    page.push("\n").color(color).push("----------").reset();
    field(page, color, "      ID: ").text(id).reset();
    field(page, color, "Function: ").text(label.module);
    page.push(".").text(function).reset();
    if name != id {
        field(page, color, "    Name: ").text(name).reset();
    }
    field(page, color, "  Result: ").value(result).reset();
    write_comment(field(page, color, " Comment: "), comment, state.data);
    if options.state_output_profile
        && let Some(start_time) = state.start_time
    {
        field(page, color, " Started: ").value(start_time).reset();
        field(page, color, "Duration: ");
        if let Some(duration) = state.duration.filter(|value| value.as_str() != Some("")) {
            page.value(duration).push(" ms");
        }
        page.reset();
    }
    page.push("\n").color(color).push("     Changes:   ");
    write_changes(page, changes, options);
    Ok(())
}

fn field<'a, 'out>(page: &'a mut Page<'out>, color: Color, name: &str) -> &'a mut Page<'out> {
    page.push("\n    ").color(color).push(name)
}

fn write_comment(page: &mut Page, comment: &Value, data: Option<&Value>) {
    let comment = python::to_str(comment);
    for (at, line) in comment
        .trim_matches(python::is_space)
        .split('\n')
        .enumerate()
    {
        if at > 0 {
            page.push("\n").spaces(MARGIN);
        }
        page.text(line);
    }
    match data {
        Some(Value::Map(entries)) => {
            for (key, value) in entries {
                page.push("\n\t\t").value(key).push(": ").value(value);
            }
        }
        Some(data) => {
            for item in data.as_list().unwrap_or(std::slice::from_ref(data)) {
                page.push(" ").value(item);
            }
        }
        None => {}
    }
    page.reset();
}

fn write_changes(page: &mut Page, changes: &ChangesText, options: &Options) {
    match *changes {
        ChangesText::Nothing => {}
        ChangesText::Data(data) => {
            nested::write_indented(page.push("\n"), data.into(), MARGIN, options);
        }
        ChangesText::Invalid(data) => {
            page.push("Invalid Changes data: ").value(data);
        }
        ChangesText::Rendered(ref text) => {
            page.push(text);
        }
    }
    page.reset();
}

pub fn write_warnings(page: &mut Page, warnings: &str) {
    let lines = python::wrap::wrap(warnings, WIDTH - MARGIN);
    let text = lines.join(&format!("\n{:MARGIN$}", ""));
    page.push("\n   ")
        .color(Color::LightRed)
        .push(" Warnings: ");
    page.text(text.trim_start_matches(python::is_space)).reset();
}
