//! Under `sudo`, a person whom `sudo_acl` limits opens files with their own rights.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use nix::unistd::User;

use crate::support::Home;
use crate::support::pty::{Console, ENTER, ctrl};
use crate::support::sim::{FOUR, Sim};

#[test]
#[ignore = "needs root"]
fn a_limited_person_gets_none_of_roots_files() {
    let acl = r"config.sudo_acl = true
        config.publisher_acl = { nobody = ['test\..*'], daemon = ['.*'] }";
    let sim = Sim::start(&format!("{acl}\n{FOUR}"));
    let folder = Home::new();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let set_mode =
        |name, mode| fs::set_permissions(path(name), Permissions::from_mode(mode)).unwrap();
    for (name, mode) in [("private", 0o640), ("public", 0o644)] {
        fs::write(path(name), "web1\nhunter2\n").unwrap();
        set_mode(name, mode);
    }
    symlink(path("private"), path("link")).unwrap();
    fs::create_dir(path("open")).unwrap();
    set_mode("", 0o755);
    set_mode("open", 0o777);

    let by = |person, args: &[&str]| sim.saltscope(args).env("SUDO_USER", person).run();
    let read = |person, name| by(person, &["match", "-L", &format!("@{}", path(name))]);
    read("nobody", "private").complains(64, "Permission denied");
    read("nobody", "link").complains(64, "Permission denied");
    read("nobody", "public").expect(0);
    read("daemon", "private").expect(0);
    by("nobody", &["generate", &path("")]).complains(74, "Permission denied");

    let rollout = by(
        "daemon",
        &["run", "web1", "test.true", "-b", "1", "--out", "json"],
    )
    .json();
    let id = rollout["jid"].as_str().unwrap();
    by("nobody", &["resume", id, "--abort"]).complains(2, "neither your journals");
    by("nobody", &["triage", id]).expect(2);

    let flags = sim.flags();
    let mut command = Console::command(sim.home(), env!("CARGO_BIN_EXE_saltscope"), &["web1"]);
    command.args(&flags);
    command.env("SUDO_USER", "nobody");
    let mut console = Console::spawn(command);
    console.wait_for("1 match").send("\rtest.echo chosen\r");
    console
        .wait_for("Run test.echo on")
        .decide(ENTER)
        .wait_for("1 ok");
    console.send("s").wait_for("Save as");
    for (name, outcome) in [("saved", "Permission denied"), ("open/saved", "Saved ")] {
        console
            .send(&ctrl('u'))
            .send(&path(name))
            .send(ENTER)
            .wait_for(outcome);
    }
    assert!(!folder.path().join("saved").exists() && !folder.path().join("man").exists());
    let nobody = User::from_name("nobody").unwrap().unwrap();
    assert_eq!(
        fs::metadata(path("open/saved")).unwrap().uid(),
        nobody.uid.as_raw()
    );
}
