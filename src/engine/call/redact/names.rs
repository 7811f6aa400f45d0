//! Which names indicate a secret.

/// Pillar values are secret under any name. Only the review of a job shows them.
pub const PILLAR: &str = "pillar";

/// In Salt's events these fields hold keys and signatures. In text they are ordinary words.
const FIELDS: [&str; 5] = ["key", "pub", "tok", "aes", "sig"];
const WORDS: [&str; 5] = ["pass", "pwd", "pw", "psk", "privkey"];
const PARTS: [&str; 8] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "authorization",
];
const ENDINGS: [&str; 10] = [
    "_key",
    "_keys",
    "_pass",
    "_pwd",
    "_pw",
    "_psk",
    "bindpw",
    "rootpw",
    "hook_url",
    "auth_code",
];

pub fn is_secret_name(name: &str) -> bool {
    FIELDS.iter().any(|field| name.eq_ignore_ascii_case(field)) || is_secret_word(name)
}

/// Whether the name indicates a secret even in free text.
pub fn is_secret_word(name: &str) -> bool {
    let name = name.trim_start_matches('-');
    let name = name.to_ascii_lowercase().replace('-', "_");
    WORDS.contains(&name.as_str())
        || PARTS.iter().any(|part| name.contains(part))
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether a whole argument, such as `db:password` or `--token`, is the name of a secret.
pub fn is_secret_path(argument: &str) -> bool {
    let is_path = argument
        .chars()
        .all(|char| is_name_part(char) || char == ':');
    is_path && argument.split([':', '.']).any(is_secret_word)
}

pub fn is_name_part(char: char) -> bool {
    char.is_alphanumeric() || "_-.".contains(char)
}
