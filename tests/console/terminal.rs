use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use saltscope::engine::data::value::Value;
use saltscope::session::Session;
use saltscope::store::Store;
use saltscope::transport::Master;

use super::open;
use crate::support::pty::{Console, ENTER, F1, F2, F3, F4, F5, F6, ctrl};
use crate::support::sim::{Act, FOUR, Sim};
use crate::support::{Home, Saltscope, Signal, wait_until};

#[test]
fn a_signal_leaves_the_terminal_sane() {
    let sim = Sim::start(FOUR);
    for signal in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT] {
        let mut console = open(&sim, &[]);
        assert!(!console.is_restored());
        assert_eq!(console.signal(signal).finish(), 130);
        assert!(console.is_restored(), "{signal}");
    }
}

/// The binary has no way to panic on request, so this test runs itself as the console.
#[test]
fn a_panic_leaves_the_terminal_sane_and_its_message_readable() {
    const AS_CONSOLE: &str = "SALTSCOPE_TEST_PANIC";
    if let Ok(thread) = std::env::var(AS_CONSOLE) {
        return panic_under_a_console(&thread);
    }
    let (home, program) = (Home::new(), std::env::current_exe().unwrap());
    let name = std::thread::current().name().unwrap().to_owned();
    for thread in ["its own", "another"] {
        let mut command = Console::command(
            &home,
            program.to_str().unwrap(),
            &["--exact", &name, "--nocapture"],
        );
        command.env(AS_CONSOLE, thread);
        let mut console = Console::spawn(command);
        assert_eq!(console.finish(), 0, "{}", console.screen());
        assert!(console.is_restored() && console.raw().contains("\x1b[?1049h"));
        let screen = console.screen();
        assert!(screen.replace('\n', "").contains("on purpose"), "{screen}");
    }
}

fn panic_under_a_console(thread: &str) {
    let sim = Sim::start(FOUR);
    let console = async {
        let master = Master::open(sim.options()).await.unwrap();
        let mut session = Session::start(
            master,
            Store::new(&sim.home().state_dir(), "", ""),
            Default::default(),
        );
        let app = saltscope::console::app(Default::default(), &sim.home().config_dir()).unwrap();
        saltscope::console::run(&mut session, app, Default::default()).await
    };
    let fault = async {
        while !crossterm::terminal::is_raw_mode_enabled().unwrap() {
            tokio::task::yield_now().await;
        }
        match thread {
            "another" => drop(std::thread::spawn(|| panic!("on purpose"))),
            _ => panic!("on purpose"),
        }
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let run = || runtime.block_on(async { tokio::join!(console, fault).0 });
    assert!(!matches!(catch_unwind(AssertUnwindSafe(run)), Ok(Ok(_))));
}

#[test]
fn ctrl_z_closes_the_bus_and_fg_fills_the_gap() {
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1']\nrules = [{{ fun = 'cmd.run', fate = 'hangs', returns = 'meanwhile' }}]"
    ));
    let mut shell = Console::spawn(Console::command(
        sim.home(),
        "bash",
        &["--norc", "--noediting", "-i"],
    ));
    shell.send(&format!(
        "{} {} web1\r",
        env!("CARGO_BIN_EXE_saltscope"),
        sim.flags().join(" ")
    ));
    shell
        .wait_for("1 match")
        .wait_for("connected")
        .send("\rcmd.run x\r")
        .wait_for("Run cmd.run")
        .decide(ENTER);
    wait_until("the job runs", || sim.ran("cmd.run").len() == 1);

    shell.send(&ctrl('z')).wait_for("Stopped");
    assert!(shell.is_restored());
    wait_until("the bus is closed", || sim.subscribers() == 0);
    sim.act(Act::Finish("web1".into()));
    shell
        .send("fg\r")
        .wait_for_row(&["web1", "ok", "meanwhile"]);

    shell.signal_foreground(Signal::SIGTSTP);
    wait_until("an outside signal does the same", || {
        shell.is_restored() && sim.subscribers() == 0
    });
    shell.wait_until("stopped again", |screen| {
        screen.matches("Stopped").count() == 2
    });
    shell.send("fg\r").wait_for("● connected").send(&ctrl('c'));
    wait_until("the terminal is given back", || shell.is_restored());
}

/// As under `ssh -t`: no shell is there to say `fg`.
#[test]
fn ctrl_z_without_job_control_does_not_stop_it_for_good() {
    let sim = Sim::start(FOUR);
    open(&sim, &[])
        .send(&ctrl('z'))
        .wait_until_raw("\x1b[?1049l")
        .wait_for("connected")
        .send("web*")
        .wait_for("2 match");
}

#[test]
fn a_terminal_that_closes_without_a_signal_ends_it() {
    let sim = Sim::start(FOUR);
    let pty = openpty(
        &Winsize {
            ws_row: 24,
            ws_col: 80,
            ws_xpixel: 0,
            ws_ypixel: 0,
        },
        None,
    )
    .unwrap();
    let mut command = sim.saltscope(&[]).into_command();
    command.stdin(pty.slave.try_clone().unwrap());
    fcntl(&pty.master, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
    let child = Saltscope::from(command).spawn_writing_to(pty.slave);
    File::from(pty.master.try_clone().unwrap())
        .read_exact(&mut [0])
        .unwrap();
    drop(pty.master);
    child.finish().expect(130);
}

#[test]
fn a_stalled_terminal_holds_up_neither_the_work_nor_a_signal() {
    let sim = Sim::start(FOUR);
    let mut console = open(&sim, &["--no-ping"]);
    console
        .resize(1000, 500)
        .wait_until("it is redrawn", |screen| {
            screen.lines().skip(400).any(|row| row.contains("help"))
        });
    console.stalled(|console| {
        // Each repaint is more than the terminal's buffer holds.
        for pings in 1..=4 {
            wait_until("a ping goes out", || {
                console.send(&ctrl('l')).send(&ctrl('p'));
                sim.published().len() >= pings
            });
        }
        console.signal(Signal::SIGTERM);
        wait_until("it exits", || console.has_exited());
    });
}

#[test]
fn every_screen_survives_any_size() {
    let sim = Sim::start(FOUR);
    let mut console = open(&sim, &["*"]);
    console
        .send("\rtest.ping\r")
        .wait_for("Run test.ping")
        .decide(ENTER)
        .wait_for("4 ok");
    for (columns, rows) in [(1, 1), (2, 40), (120, 1), (20, 5)] {
        console.resize(columns, rows);
        for key in [F2, F4, F5, F6, F3, F1, F1] {
            let before = console.raw().len();
            console.send(key);
            wait_until("a frame is drawn", || console.raw().len() > before);
        }
    }
    console.resize(80, 24).wait_for("4 ok");
}

#[test]
fn an_idle_console_draws_nothing() {
    let sim = Sim::start(FOUR);
    let mut console = open(&sim, &["--no-ping", "web1"]);
    console.wait_for("1 match");
    // Only waiting shows that nothing is drawn. A console that keeps drawing times out here.
    wait_until("two seconds pass without a byte", || {
        let before = console.raw().len();
        std::thread::sleep(std::time::Duration::from_secs(2));
        console.raw().len() == before
    });
}

#[test]
fn hostile_text_never_reaches_the_terminal_even_in_a_flood() {
    const HOSTILE: &str = "evil\x1b]0;title\x07\u{9b}2J\u{202e}";
    let grain = r#""evil\u001b]0;title\u0007\u009b2J\u202e""#;
    let sim = Sim::start(&format!(
        "{FOUR}[[minions]]\nids = ['web1']\ngrains.os = {grain}\nrules = [{{ fun = 'cmd.run', returns = {grain} }}]"
    ));
    let mut console = open(&sim, &["web1"]);
    console
        .wait_for(r"evil\x1b]0;title")
        .send("\rcmd.run x\r")
        .wait_for("Run cmd.run")
        .decide(ENTER);
    console.wait_for_row(&["ok", r"evil\x1b"]).send(F6);

    let flooding = std::sync::atomic::AtomicBool::new(true);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let started = std::time::Instant::now();
            while flooding.load(std::sync::atomic::Ordering::Relaxed)
                && started.elapsed().as_secs() < 200
            {
                sim.act(Act::Event {
                    tag: HOSTILE.into(),
                    data: Value::map([(HOSTILE, HOSTILE.into())]),
                });
            }
        });
        console
            .wait_for(r"evil\x1b")
            .send(F2)
            .wait_for("target ❯")
            .send(" or db1")
            .wait_for("2 match");
        flooding.store(false, std::sync::atomic::Ordering::Relaxed);
    });
    assert!(
        !console.raw().contains(['\x07', '\u{9b}', '\u{202e}'])
            && !console.raw().contains("\x1b]0")
    );
}
