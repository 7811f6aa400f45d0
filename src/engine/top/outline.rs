//! What one minion gets, as indented rows for people.

use std::sync::Arc;

use super::{Assignment, Given, Item, Kind, Link, Tree};
use crate::engine::data::value::Place;

#[derive(Default)]
pub struct Row {
    /// 0 for a heading, 1 for a name of the top file, and more for what that leads to.
    pub depth: usize,
    pub name: String,
    /// The target of the entry that gives it, for a name of the top file.
    pub entry: Option<Arc<str>>,
    /// Where it is named.
    pub place: Option<Place>,
}

/// A file is listed once, under what first leads to it.
pub fn rows(assignment: &Assignment, tree: &Tree) -> Vec<Row> {
    let mut rows = Vec::new();
    for (kind, what) in [(Kind::States, "states"), (Kind::Pillar, "pillar")] {
        let given = assignment.of(kind);
        let names = given.names(kind);
        if names.is_empty() {
            rows.push(row(
                0,
                &format!("{what}: {}", if given.is_open { "unknown" } else { "none" }),
                true,
            ));
        }
        for (env, listed) in names {
            rows.push(row(0, &format!("{what} in {env}"), true));
            for (entry, item, is_sure) in listed {
                let name = item.shown_name().unwrap_or_default();
                rows.push(Row {
                    entry: Some(entry.shown_target.clone()),
                    place: Some(item.place.clone()),
                    ..row(1, name, is_sure)
                });
                add_files(given, tree, item, &mut rows);
            }
        }
    }
    rows
}

/// The files that a glob stands for, and the includes of an item's files.
fn add_files(given: &Given, tree: &Tree, item: &Item, rows: &mut Vec<Row>) {
    let name = item.shown_name().unwrap_or_default().replace('/', ".");
    let is_from_item = |link| match link {
        Link::Top { entry, item: at } => {
            std::ptr::eq(&given.entries[entry as usize].0.items[at as usize], item)
        }
        Link::Include { .. } => false,
    };
    for (at, reached) in given
        .files
        .iter()
        .enumerate()
        .filter(|(_, it)| is_from_item(it.link))
    {
        let own = tree.file(reached.file).name().filter(|own| *own != name);
        rows.extend(own.as_ref().map(|own| row(2, own, reached.is_sure)));
        add_includes(given, tree, at, 2 + usize::from(own.is_some()), rows);
    }
}

fn add_includes(given: &Given, tree: &Tree, of: usize, depth: usize, rows: &mut Vec<Row>) {
    let parent_file = tree.file(given.files[of].file);
    for (at, reached) in given.files.iter().enumerate().skip(of) {
        if let Link::Include { parent, line } = reached.link
            && parent as usize == of
        {
            let file = tree.file(reached.file);
            let env = if file.env == parent_file.env {
                String::new()
            } else {
                format!("{}:", file.env)
            };
            let name = env + &file.name().unwrap_or_default();
            rows.push(Row {
                place: Some(parent_file.place(line as usize)),
                ..row(depth, &name, reached.is_sure)
            });
            add_includes(given, tree, at, depth + 1, rows);
        }
    }
}

fn row(depth: usize, name: &str, is_sure: bool) -> Row {
    let name = if is_sure {
        name.into()
    } else {
        format!("{name} (perhaps)")
    };
    Row {
        depth,
        name,
        ..Row::default()
    }
}
