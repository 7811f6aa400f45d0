//! What of a typed line may be remembered.

use super::{MASK, is_name_part, is_secret_name};
use crate::engine::args;

/// `line` with a mask in place of each argument that may hold a secret, or follow one's name.
/// Masking keeps a recalled line from quietly meaning something else: the review refuses it.
pub fn without_secrets(line: &str) -> String {
    let words = args::split(line).unwrap_or_default();
    let Some((fun, arguments)) = words.split_first() else {
        return String::new();
    };
    let mut named = mentions_secret(fun) || fun.contains("pass");
    let mut kept = vec![fun.clone()];
    for word in arguments {
        let keyword = word
            .split_once('=')
            .filter(|(name, value)| name.chars().all(is_name_part) && !is_padding(value));
        kept.push(match keyword {
            Some((name, _)) if named || mentions_secret(word) => {
                format!("{name}={MASK}")
            }
            None if named || mentions_secret(word) => MASK.into(),
            _ => args::spell::shell_word(word),
        });
        named |= mentions_secret(keyword.map_or(word, |(_, value)| value));
    }
    match kept.iter().any(|word| word.contains(MASK)) {
        true => kept.join(" "),
        false => line.trim().into(),
    }
}

pub fn mentions_secret(text: &str) -> bool {
    let has_login = |address: &str| {
        address
            .split(['/', ' '])
            .next()
            .is_some_and(|host| host.contains('@'))
    };
    let is_secret = |name: &str| {
        !matches!(name, "pillar" | "pub") && is_secret_name(name.trim_start_matches('-'))
    };
    text.starts_with("pillar=")
        || text.split("://").skip(1).any(has_login)
        || text.split(|char| !is_name_part(char)).any(is_secret)
}

/// What follows the first `=` of a word in base64.
fn is_padding(text: &str) -> bool {
    text.chars().all(|char| char == '=')
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_may_be_secret_is_left_out() {
        for (typed, kept) in [
            ("cmd.run 'df -h'  cwd=/srv ", "cmd.run 'df -h'  cwd=/srv"),
            (
                "grains.setval api_key c2VjcmV0MTIz==",
                "grains.setval ******** ********",
            ),
            (
                "sdb.set secret_store data=hunter2",
                "sdb.set ******** data=********",
            ),
            ("pillar.get tier", "pillar.get tier"),
            (
                "state.apply web pillar='{a: 1}'",
                "state.apply web pillar=********",
            ),
            (
                "mysql.user_create bob password=hunter2",
                "mysql.user_create bob password=********",
            ),
            (
                "shadow.set_password bob '$6$x'",
                "shadow.set_password ******** ********",
            ),
            (
                "grains.setval api_key hunter2",
                "grains.setval ******** ********",
            ),
            (
                "grains.setval key=token val=hunter2",
                "grains.setval key=******** val=********",
            ),
            (
                "cmd.run 'PGPASSWORD=hunter2 psql'",
                "cmd.run PGPASSWORD=********",
            ),
            (
                "git.clone /srv https://bob:hunter2@host/r",
                "git.clone /srv ********",
            ),
        ] {
            assert_eq!(super::without_secrets(typed), kept);
        }
    }
}
