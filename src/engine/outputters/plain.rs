//! The small outputters: `txt`, `raw`, `newline_values_only`, `no_return` and `pprint`.

use super::Unsuitable;
use super::node::{self, Node};
use super::options::{self, Indent};
use super::page::{Color, Page};
use super::python::{self, Scalar};
use crate::engine::data::value::Value;

pub fn txt(page: &mut Page, data: Node) {
    match data {
        Node::Map(entries) => {
            for (key, value) in entries {
                txt_entry(page, key, value);
            }
        }
        Node::Scalar(Value::Str(_)) => raw(page, data),
        _ => python::pprint::write(page.buffer(), data, 1),
    }
}

fn txt_entry(page: &mut Page, key: &Value, value: &Value) {
    let mut write = |line: &str| {
        page.value(key).push(": ").text(line).push("\n");
    };
    match Scalar::of(value) {
        Some(Scalar::Str(text)) => {
            for line in python::lines(text) {
                write(line);
            }
        }
        Some(Scalar::Bytes(bytes)) => {
            for line in byte_lines(bytes) {
                write(&python::bytes_repr(line));
            }
        }
        _ => write(&python::to_str(value)),
    }
}

/// Python's `bytes.splitlines()`, for which a line ends with LF, CR or both.
fn byte_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split_inclusive(|&byte| byte == b'\n')
        .flat_map(|line| {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            line.split(|&byte| byte == b'\r')
        })
}

pub fn raw(page: &mut Page, data: Node) {
    if let Node::Scalar(value) = data {
        page.value(value);
    } else {
        python::write_repr(page.buffer(), data);
    }
}

pub fn values_only(page: &mut Page, data: Node) -> Result<(), Unsuitable> {
    for (_, value) in data.into_entries()? {
        for item in value.as_list().unwrap_or(std::slice::from_ref(value)) {
            page.value(item).push("\n");
        }
    }
    Ok(())
}

/// Prints only maps and text.
pub fn no_return(page: &mut Page, data: Node, indent: usize) -> Result<(), Unsuitable> {
    match data {
        Node::Map(mut entries) => {
            node::sort_entries(&mut entries)?;
            for (key, value) in entries {
                page.color(Color::Cyan).spaces(indent);
                page.value(key).reset().push(":\n");
                no_return(page, value.into(), indent + 4)?;
            }
        }
        Node::Scalar(Value::Str(text)) => {
            for line in text.split('\n') {
                page.color(Color::Red).spaces(indent);
                page.text(line).reset().push("\n");
            }
        }
        _ => {}
    }
    Ok(())
}

pub fn pprint(page: &mut Page, data: Node, indent: Indent) -> Result<(), Unsuitable> {
    let step = match indent {
        Indent::Spaces(count @ 0..) => options::spaces(count),
        Indent::Spaces(_) | Indent::Unset => 1,
        Indent::Pretty | Indent::Null => return Err(Unsuitable),
    };
    python::pprint::write(page.buffer(), data, step);
    Ok(())
}
