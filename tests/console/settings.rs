use std::fs;

use super::open;
use crate::support::Home;
use crate::support::pty::{Console, ctrl};
use crate::support::sim::{FOUR, Sim};

fn write(home: &Home, name: &str, text: &str) {
    let path = home.config_dir().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn a_mistake_in_any_file_is_reported_with_its_line() {
    for (name, text, message) in [
        (
            "config.toml",
            "[console]\r\n\r\nmose = true",
            "config.toml, line 3: unknown field `mose`",
        ),
        (
            "config.toml",
            "[console]\nread_only_functions = ['test.[']",
            "config.toml, line 2: ",
        ),
        (
            "config.toml",
            "console.theme = 'nord'",
            "there is no theme `nord`; use one of terminal, dark",
        ),
        (
            "keys.toml",
            "[target]\nping = 'enter'",
            "keys.toml, line 2: `enter` is the key of both",
        ),
        (
            "themes/terminal.toml",
            "[styles]\nok = 'grene'",
            "terminal.toml, line 2: `grene` is not a colour",
        ),
    ] {
        let home = Home::new();
        write(&home, name, text);
        let output = home.saltscope(&["--demo"]).run();
        assert!(
            output.expect(78).stderr.contains(message),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn without_a_master_or_a_terminal_it_says_what_to_do() {
    let home = Home::new();
    let mut console = Console::start(&home, &[]);
    assert_eq!(console.wait_for("--demo").finish(), 78);
    assert!(
        home.saltscope(&["--demo"])
            .run()
            .expect(64)
            .stderr
            .contains("needs a terminal")
    );
}

#[test]
fn files_saved_on_windows_set_the_theme_the_keys_and_the_mouse() {
    let sim = Sim::start(FOUR);
    write(
        sim.home(),
        "config.toml",
        "\u{feff}[console]\r\ntheme = 'mine'\r\nmouse = true\r\ncolumns = ['env']\r\n",
    );
    write(
        sim.home(),
        "themes/mine.toml",
        "\u{feff}[styles]\r\nbrand = 'on #010203'\r\n",
    );
    write(sim.home(), "keys.toml", "[global]\r\nquit = 'F10'\r\n");
    let mut console = open(&sim, &[]);
    console.wait_for_row(&["web2", "staging"]);
    assert!(console.raw().contains("48;2;1;2;3"));

    let row = console
        .screen()
        .lines()
        .position(|row| row.contains("staging"))
        .unwrap()
        + 1;
    console
        .send(&format!("\x1b[<0;6;{row}M"))
        .wait_for("╭ web2");
    assert_eq!(console.send("\x1b[21~").finish(), 0);
    assert!(console.is_restored());
}

#[test]
fn no_color_draws_without_any() {
    let home = Home::new();
    let mut command = Console::command(
        &home,
        env!("CARGO_BIN_EXE_saltscope"),
        &["--demo", "--no-ping", "web*"],
    );
    command.env("NO_COLOR", "1");
    let mut console = Console::spawn(command);
    console.wait_for("no match").send(&ctrl('c')).finish();
    let raw = console.raw();
    assert!(
        !["38;5;", "38;2;", "48;5;", "48;2;"]
            .iter()
            .any(|colour| raw.contains(colour))
            && raw.contains("\x1b[7m")
    );
}
