//! One key press, as it is written in a table of actions and shown in the footer.

use std::fmt;
use std::str::FromStr;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

const NAMES: [(&str, KeyCode); 16] = [
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("tab", KeyCode::Tab),
    ("shift-tab", KeyCode::BackTab),
    ("space", KeyCode::Char(' ')),
    ("backspace", KeyCode::Backspace),
    ("delete", KeyCode::Delete),
    ("insert", KeyCode::Insert),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pgup", KeyCode::PageUp),
    ("pgdn", KeyCode::PageDown),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub code: KeyCode,
    pub control: bool,
    pub alt: bool,
}

impl Key {
    pub fn is_plain(self) -> bool {
        !self.control && !self.alt
    }

    /// Whether a text field consumes this key, even if it is bound to an action.
    pub fn is_typing(self) -> bool {
        use KeyCode::{Backspace, Char, Delete, End, Home, Left, Right};
        self.is_plain()
            && matches!(
                self.code,
                Char(_) | Backspace | Delete | Left | Right | Home | End
            )
    }

    /// The form for the footer, where `ctrl-p` is `^p`.
    pub fn short(self) -> String {
        self.to_string().replace("ctrl-", "^")
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        Self {
            code: event.code,
            control: event.modifiers.contains(KeyModifiers::CONTROL),
            alt: event.modifiers.contains(KeyModifiers::ALT),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a key; write a character, F1 to F12, or one of {names}, after ctrl- or alt- if needed", names = NAMES.map(|(name, _)| name).join(", "))]
pub struct NotAKey(String);

impl FromStr for Key {
    type Err = NotAKey;

    fn from_str(text: &str) -> Result<Self, NotAKey> {
        let (control, rest) = strip_modifier(text.trim(), "ctrl");
        let (alt, rest) = strip_modifier(rest, "alt");
        let lower = rest.to_lowercase().replace("shift+", "shift-");
        let named = NAMES.iter().find(|(name, _)| *name == lower);
        let function = lower
            .strip_prefix('f')
            .and_then(|number| number.parse().ok());
        let code = match (named, function, rest.parse::<char>()) {
            (Some((_, code)), ..) => *code,
            (_, Some(number @ 1..=12), _) => KeyCode::F(number),
            (.., Ok(char)) if control => KeyCode::Char(char.to_ascii_lowercase()),
            (.., Ok(char)) => KeyCode::Char(char),
            _ => return Err(NotAKey(text.into())),
        };
        Ok(Self { code, control, alt })
    }
}

fn strip_modifier<'a>(text: &'a str, modifier: &str) -> (bool, &'a str) {
    match text.split_once(['-', '+']) {
        Some((first, rest)) if first.eq_ignore_ascii_case(modifier) => (true, rest),
        _ => (false, text),
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let control = if self.control { "ctrl-" } else { "" };
        let alt = if self.alt { "alt-" } else { "" };
        match NAMES.iter().find(|(_, code)| *code == self.code) {
            Some((name, _)) => write!(formatter, "{control}{alt}{name}"),
            None => write!(formatter, "{control}{alt}{}", self.code),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_as_people_write_them() {
        for (typed, meant) in [
            ("Ctrl+P", "ctrl-p"),
            ("G", "G"),
            ("f", "f"),
            ("f5", "F5"),
            ("alt--", "alt--"),
            (" Shift+Tab", "shift-tab"),
        ] {
            assert_eq!(typed.parse::<Key>().unwrap().to_string(), meant);
        }
        assert!("hyper-x".parse::<Key>().is_err());
    }
}
