//! A list of ids as people save it.

use super::catalog::is_listable;
use super::{Target, TargetKind};

use crate::engine::text;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadList {
    #[error("it names no minion; put one id on each line")]
    Empty,
    #[error("`{}` holds a comma, a space or a control, which a list cannot carry; select it with -E", text::line(.0))]
    Unlistable(String),
}

/// What `salt-key` prints between its ids.
const KEY_HEADINGS: [&str; 4] = [
    "Accepted Keys:",
    "Denied Keys:",
    "Unaccepted Keys:",
    "Rejected Keys:",
];

/// A JSON array gives exact ids. In any other text, line breaks, commas, semicolons and spaces all
/// separate them, and `#` starts a comment.
pub fn read_list(text: &str) -> Result<Target, BadList> {
    let array = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    let ids: Vec<String> = array.unwrap_or_else(|_| loose_ids(text).map(Into::into).collect());
    match ids.iter().find(|id| !is_listable(id)) {
        Some(id) => Err(BadList::Unlistable(id.clone())),
        None if ids.is_empty() => Err(BadList::Empty),
        None => Ok(Target::new(TargetKind::List, ids.join(","))),
    }
}

fn loose_ids(text: &str) -> impl Iterator<Item = &str> {
    let lines = text
        .split(['\n', '\r'])
        .filter(|line| !KEY_HEADINGS.contains(&line.trim()));
    let ids = lines.flat_map(|line| {
        let words = line.split(|char: char| char.is_whitespace() || ",;\u{feff}".contains(char));
        let words = words.take_while(|word| !word.starts_with('#'));
        words.map(|word| word.trim_matches(['"', '\'']))
    });
    // A dash by itself is the bullet of a YAML list, as `salt-key` and `manage.up` print one.
    ids.filter(|id| !matches!(*id, "" | "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_a_list_reads_the_same() {
        for text in [
            "web1\ndb#1\n",
            "\u{feff}web1\r\n\r\n db#1 \r\n",
            "web1\rdb#1",
            "# hosts, to patch\nweb1, db#1, # and no more\n",
            "web1;db#1",
            "\"web1\"\t'db#1'",
            "- web1\n- db#1\n",
            "[\n  \"web1\",\"db#1\"]\n",
            "Accepted Keys:\nweb1\ndb#1\nDenied Keys:\n",
        ] {
            assert_eq!(read_list(text).unwrap().text, "web1,db#1", "{text:?}");
        }
        assert_eq!(read_list("# nobody\n\n"), Err(BadList::Empty));
    }

    #[test]
    fn an_id_of_a_json_array_brings_in_no_other() {
        assert_eq!(
            read_list(r#"["web1", "x,db1"]"#),
            Err(BadList::Unlistable("x,db1".into()))
        );
    }
}
