//! Themes: a style for each meaning. No view names a colour.

use std::collections::BTreeMap;

use ratatui::style::{Modifier, Style};
use serde::Deserialize;
use toml::Spanned;

use crate::config::console::{Source, TomlError, WITHOUT_COLOUR};

pub const BUILT_IN: [(&str, &str); 5] = [
    ("terminal", include_str!("../../themes/terminal.toml")),
    ("dark", include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("colorblind", include_str!("../../themes/colorblind.toml")),
    (WITHOUT_COLOUR, include_str!("../../themes/mono.toml")),
];

macro_rules! meanings {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct Theme {
            $($(#[$doc])* pub $name: Style,)*
        }

        impl Theme {
            const MEANINGS: &[&str] = &[$(stringify!($name)),*];

            fn slot(&mut self, meaning: &str) -> Option<&mut Style> {
                match meaning {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    _ => None,
                }
            }
        }
    };
}

meanings! {
    /// The base style of the whole screen, so plain text needs no style.
    text,
    muted,
    title,
    accent,
    border,
    /// The border of the focused pane.
    focus,
    selected,
    key,
    /// The badge in the header.
    brand,
    banner,
    ok,
    changed,
    running,
    warning,
    failed,
    unknown,
    added,
    removed,
    /// `and`, `or` and `not`.
    operator,
    /// The `G@` of a term.
    prefix,
    /// A map's key, a grain's path or an argument's name.
    name,
    /// A number, a boolean or null.
    literal,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    extends: Option<Spanned<String>>,
    #[serde(default)]
    styles: BTreeMap<String, Spanned<String>>,
}

impl Theme {
    pub fn built_in(name: &str) -> Option<Self> {
        let (name, text) = BUILT_IN
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        let source = Source::new(name, text);
        Self::default().restyled(source.parse().ok()?, &source).ok()
    }

    /// A user's theme, which restyles the built-in one that it extends.
    pub fn parse(source: &Source) -> Result<Self, TomlError> {
        let file: File = source.parse()?;
        let base = file
            .extends
            .clone()
            .unwrap_or(Spanned::new(0..0, BUILT_IN[0].0.into()));
        let theme = Self::built_in(base.get_ref()).ok_or_else(|| {
            let names = BUILT_IN.map(|(name, _)| name).join(", ");
            source.mistake(base.span(), &format!("`extends` takes one of {names}"))
        })?;
        theme.restyled(file, source)
    }

    fn restyled(mut self, file: File, source: &Source) -> Result<Self, TomlError> {
        for (meaning, words) in file.styles {
            let mistake = |error: StyleError| source.mistake(words.span(), &error.to_string());
            let slot = self.slot(&meaning.to_lowercase());
            let slot = slot.ok_or_else(|| mistake(StyleError::UnknownName(meaning)))?;
            *slot = style(words.get_ref()).map_err(mistake)?;
        }
        Ok(self)
    }
}

#[derive(Debug, thiserror::Error)]
enum StyleError {
    #[error("no style is called `{0}`; use one of {known}", known = Theme::MEANINGS.join(", "))]
    UnknownName(String),
    #[error("`on` needs a colour after it")]
    NoBackground,
    #[error("`{0}` follows a colour; write `bright-red`, or `red on black`")]
    SecondColour(String),
    #[error("`{0}` is not a colour; use a name such as red or bright-red, 0 to 255, or #rrggbb")]
    NotAColour(String),
}

/// Reads `bold red on #102030`.
fn style(text: &str) -> Result<Style, StyleError> {
    let colour = |word: &str| word.parse().or(Err(StyleError::NotAColour(word.into())));
    let text = text.to_lowercase();
    let mut words = text.split_whitespace();
    let mut style = Style::new();
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "on" => style.bg(colour(words.next().ok_or(StyleError::NoBackground)?)?),
            _ if style.fg.is_some() => return Err(StyleError::SecondColour(word.into())),
            _ => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Theme, TomlError> {
        Theme::parse(&Source::new("mine.toml", text))
    }

    #[test]
    fn every_built_in_theme_styles_every_meaning() {
        for (name, text) in BUILT_IN {
            let file: File = Source::new(name, text).parse().unwrap();
            assert_eq!(file.styles.len(), Theme::MEANINGS.len(), "{name}");
            assert!(Theme::built_in(name).is_some(), "{name}");
        }
    }

    #[test]
    fn the_theme_for_no_color_has_none() {
        let mut theme = Theme::built_in(WITHOUT_COLOUR).unwrap();
        for meaning in Theme::MEANINGS {
            let style = theme.slot(meaning).unwrap();
            assert_eq!((style.fg, style.bg), (None, None), "{meaning}");
        }
    }

    #[test]
    fn a_theme_saved_on_windows_restyles_its_base() {
        let theme =
            parse("\u{feff}extends = 'Dark'\r\n\r\n[styles]\r\nBrand = ' Bold White on RED '\r\n");
        let brand = Style::new().bold().white().on_red();
        let dark = Theme::built_in("dark").unwrap();
        assert_eq!(theme.unwrap(), Theme { brand, ..dark });
    }

    #[test]
    fn a_mistake_has_its_line() {
        for (text, start) in [
            (
                "[styles]\n\nok = 'gren'",
                "mine.toml, line 3: `gren` is not a colour",
            ),
            (
                "[styles]\nokay = 'red'",
                "mine.toml, line 2: no style is called `okay`",
            ),
            (
                "[styles]\nok = 'red blue'",
                "mine.toml, line 2: `blue` follows a colour",
            ),
            (
                "\nextends = 'nord'",
                "mine.toml, line 2: `extends` takes one of",
            ),
            ("\n[style]", "mine.toml, line 2: unknown field `style`"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.starts_with(start), "{message}");
        }
    }
}
