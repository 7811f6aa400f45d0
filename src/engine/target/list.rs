//! A list of ids as people save it.

use super::{Target, TargetKind};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it names no minion; put one id on each line")]
pub struct EmptyList;

/// What `salt-key` prints between its ids.
const KEY_HEADINGS: [&str; 4] = [
    "Accepted Keys:",
    "Denied Keys:",
    "Unaccepted Keys:",
    "Rejected Keys:",
];

/// Line breaks, commas, semicolons and spaces all separate ids, and `#` starts a comment.
pub fn read_list(text: &str) -> Result<Target, EmptyList> {
    let array: Option<Vec<String>> = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok();
    let text = array.map_or_else(|| text.to_owned(), |ids| ids.join("\n"));
    let lines = text
        .split(['\n', '\r'])
        .filter(|line| !KEY_HEADINGS.contains(&line.trim()));
    let ids = lines.flat_map(|line| {
        let words = line.split(|char: char| char.is_whitespace() || ",;\u{feff}".contains(char));
        let words = words.take_while(|word| !word.starts_with('#'));
        words.map(|word| word.trim_matches(['"', '\'']))
    });
    // A dash by itself is the bullet of a YAML list, as `salt-key` and `manage.up` print one.
    let ids: Vec<_> = ids.filter(|id| !matches!(*id, "" | "-")).collect();
    match ids.is_empty() {
        true => Err(EmptyList),
        false => Ok(Target::new(TargetKind::List, ids.join(","))),
    }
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
        assert_eq!(read_list("# nobody\n\n"), Err(EmptyList));
    }
}
