//! Reading the theme and the keys, before the terminal is taken, so that a mistake can be read.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, anyhow};

use crate::config::console::{Settings, Source};
use crate::engine::data::text;
use crate::ui::theme::BUILT_IN;
use crate::ui::{App, Theme};

/// The console as `settings` and the files in the settings folder describe it.
pub fn app(settings: Settings, folder: &Path) -> anyhow::Result<App> {
    let theme = theme(&settings.theme, &folder.join("themes"))?;
    let keymap = match read(&folder.join("keys.toml"))? {
        Some(source) => App::keymap().rebound(&source)?,
        None => App::keymap(),
    };
    Ok(App::new(settings, theme, keymap))
}

fn theme(name: &str, folder: &Path) -> anyhow::Result<Theme> {
    let path = folder.join(format!("{name}.toml"));
    anyhow::ensure!(
        !name.contains('/'),
        "a theme has a name, not a path; put it in {}",
        folder.display()
    );
    if let Some(source) = read(&path)? {
        return Ok(Theme::parse(&source)?);
    }
    Theme::built_in(name).ok_or_else(|| {
        let names = BUILT_IN.map(|(name, _)| name).join(", ");
        anyhow!(
            "there is no theme `{}`; use one of {names}, or write {}",
            text::line(name),
            path.display()
        )
    })
}

fn read(path: &Path) -> anyhow::Result<Option<Source>> {
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Some(Source::new(&path.to_string_lossy(), &text))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => {
            Err(error).with_context(|| format!("cannot read {} as UTF-8 text", path.display()))
        }
    }
}
