//! The table of actions, and the page that documents it.

use super::keymap::{BoundAction, Risk};
use super::testing::Harness;
use super::{App, Theme};
use crate::config::console::{Settings, Source};

const PAGE: &str = "docs/keys.md";
const TABLE_HEADING: &str = "## Every action\n";

fn page() -> String {
    std::fs::read_to_string(format!("{}/{PAGE}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The manual's TOML sample whose first line names `file`.
fn sample(file: &str) -> Source {
    let page = page() + include_str!("../../docs/settings.md");
    let block = page
        .split("```")
        .find_map(|block| block.strip_prefix(&format!("toml\n# {file}\n")));
    Source::new(file, block.unwrap())
}

fn rebound(text: &str) -> Result<Harness, impl std::error::Error> {
    let keymap = App::keymap().rebound(&Source::new("keys.toml", text));
    keymap.map(|keymap| Harness {
        app: App::new(Settings::default(), Theme::default(), keymap),
        ..Harness::default()
    })
}

#[test]
fn no_two_actions_share_a_key_or_a_name() {
    let keymap = App::keymap();
    for entry in keymap.entries() {
        assert_eq!(keymap.clash(entry), None);
        let named = keymap
            .named(&format!("{}.{}", entry.scope, entry.name))
            .unwrap();
        assert_eq!(named.index, entry.index, "{} is there twice", entry.name);
    }
}

/// `UPDATE_DOCS=1 cargo test --lib ui::tests` writes it.
#[test]
fn the_documented_table_is_the_one_in_force() {
    let keymap = App::keymap();
    let row = |entry: &BoundAction| {
        let keys: Vec<_> = entry.keys.iter().map(|key| format!("`{key}`")).collect();
        let may_publish = if entry.risk == Risk::Publishes {
            " †"
        } else {
            ""
        };
        format!(
            "| {} | `{}` | {}{may_publish} |\n",
            keys.join(" "),
            entry.name,
            entry.help
        )
    };
    let tables = keymap
        .entries()
        .chunk_by(|a, b| a.scope == b.scope)
        .map(|entries| {
            let rows: String = entries.iter().map(row).collect();
            format!(
                "\n### `[{}]`\n\n| Keys | Name | Does |\n|---|---|---|\n{rows}",
                entries[0].scope
            )
        });
    let prose = page().split_once(TABLE_HEADING).unwrap().0.to_owned();
    let wanted = prose + TABLE_HEADING + &tables.collect::<String>();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &wanted).unwrap();
    }
    assert!(
        page() == wanted,
        "{PAGE} is out of date: run this test with UPDATE_DOCS=1"
    );
}

#[test]
fn the_documented_samples_are_valid_and_the_settings_are_the_defaults() {
    let settings: toml::Table = sample("config.toml").parse().unwrap();
    assert_eq!(
        settings["console"].clone().try_into(),
        Ok(Settings::default())
    );
    App::keymap().rebound(&sample("keys.toml")).unwrap();
    Theme::parse(&sample("themes/production.toml")).unwrap();
}

#[test]
fn a_rebound_key_acts_and_shows_in_footer_and_help() {
    let mut console = rebound("\u{feff}[Target]\r\nPing = 'Ctrl+N'\r\n").unwrap();
    console.sees("^n ping").effects.clear();
    assert!(console.press("ctrl-p").effects.is_empty());
    assert_eq!(console.press("ctrl-n").effects.len(), 1);
    console
        .press("F1")
        .sees("ctrl-n")
        .sees_no("ctrl-p")
        .survives_any_size();
}

#[test]
fn a_mistake_in_the_keys_has_its_line() {
    for (text, start) in [
        (
            "[target]\nping = 'ctrl-c'",
            "`ctrl-c` is the key of both target.ping and global.quit",
        ),
        ("[target]\npong = 'x'", "[target] has no action `pong`"),
        ("[targets]\nping = 'x'", "there is no screen `targets`"),
        ("[target]\nping = 'super-x'", "`super-x` is not a key"),
        ("[target]\nping = 4", "a key in quotes"),
    ] {
        let message = rebound(text).err().unwrap().to_string();
        assert!(
            message.starts_with(&format!("keys.toml, line 2: {start}")),
            "{message}"
        );
    }
}

#[test]
fn the_palette_finds_an_action_by_scattered_letters() {
    let mut console = Harness::default();
    console
        .press("ctrl-o")
        .type_in("png evry")
        .sees("ping every minion")
        .survives_any_size();
    console.effects.clear();
    assert_eq!(console.press("enter").effects.len(), 1);
}
