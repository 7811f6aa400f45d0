//! What of a typed line may be remembered.

use crate::engine::args;
use crate::engine::redact::{MASK, is_secret_name};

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
            .filter(|(name, _)| name.chars().all(is_name_part));
        kept.push(match keyword {
            Some((name, _)) if mentions_secret(word) || named && name.starts_with("val") => {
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
        || text
            .split(|char| !is_name_part(char))
            .any(|name| is_secret(name) || name.eq_ignore_ascii_case("authorization"))
}

fn is_name_part(char: char) -> bool {
    char.is_alphanumeric() || "_-".contains(char)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_may_be_secret_is_left_out() {
        for (typed, kept) in [
            ("cmd.run 'df -h'  cwd=/srv ", "cmd.run 'df -h'  cwd=/srv"),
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
