//! A real master and real minions, made by `lab/lab`.

mod held;
mod swarm;

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

pub use self::held::HeldJob;
pub use self::swarm::{Run, Swarm};
use crate::harness::Fixture;
use crate::support::pty::Console;
use crate::support::{Home, Output, ProcessGroup, Saltscope, in_checkout, wait_until};

const MINIONS: &[&str] = &["web1", "web2", "db1", "mac1"];

/// A method that takes a daemon's name also accepts `"master"`.
/// Dropping the lab stops its daemons and deletes its folder.
pub struct Lab {
    dir: PathBuf,
    port: u16,
    home: Home,
    group: ProcessGroup,
}

pub struct Builder {
    minions: String,
    options: Vec<String>,
}

impl Fixture for Lab {
    fn reset(&mut self) {
        self.home = Home::new();
    }
}

impl Lab {
    /// By default with web1, web2, db1 and mac1.
    pub fn builder() -> Builder {
        Builder {
            minions: MINIONS.join(","),
            options: Vec::new(),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The master's configuration folder, for `-c`.
    pub fn conf(&self) -> PathBuf {
        self.dir.join("master/conf")
    }

    /// The publish port. The request port is the next.
    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn saltscope(&self, args: &[&str]) -> Saltscope {
        self.home
            .saltscope(&["-c", self.conf().to_str().unwrap()])
            .args(args)
    }

    pub fn console(&self, args: &[&str]) -> Console {
        let conf = self.conf();
        Console::start(
            &self.home,
            &[&["-c", conf.to_str().unwrap()], args].concat(),
        )
    }

    /// One of Salt's own tools, such as `salt` or `salt-run`, aimed at this master.
    pub fn command(&self, tool: &str, args: &[&str]) -> Command {
        let mut command = Command::new(salt_bin().join(tool));
        command.arg("-c").arg(self.conf()).args(args);
        command
    }

    pub fn salt(&self, tool: &str, args: &[&str]) -> Output {
        Output::of(self.group.add(&mut self.command(tool, args)))
    }

    /// Publishes with Salt's own command, and gives the jid.
    pub fn publish(&self, args: &[&str]) -> String {
        let output = self.salt("salt", &[&["--async"], args].concat());
        output.stdout.split_whitespace().last().unwrap().to_owned()
    }

    /// Writes a file of the lab, such as `master/states/roll.sls` or `web1/conf/grains`.
    pub fn write(&self, path: &str, content: &str) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// The file in which the master caches the minion's grains.
    pub fn grains_file(&self, id: &str) -> PathBuf {
        self.cache_file("grains", id)
    }

    pub fn pillar_file(&self, id: &str) -> PathBuf {
        self.cache_file("pillar", id)
    }

    fn cache_file(&self, bank: &str, id: &str) -> PathBuf {
        self.dir.join(if release().as_str() < "3008" {
            format!("master/cache/minions/{id}/data.p")
        } else {
            format!("master/cache/{bank}/{id}.p")
        })
    }

    /// Removes the minion's cache entry, as if the master had never had one.
    pub fn uncache(&self, id: &str) {
        let grains = self.grains_file(id);
        if grains.ends_with("data.p") {
            fs::remove_dir_all(grains.parent().unwrap()).unwrap()
        } else {
            fs::remove_file(grains).unwrap()
        }
    }

    /// Accepts a key for a minion that never comes up.
    pub fn add_dead_minion(&self, id: &str) {
        let keys = self.dir.join("master/pki/minions");
        fs::copy(keys.join("web1"), keys.join(id)).unwrap();
    }

    /// Runs the binary with `--out json`, on words that need no quoting.
    pub fn json_run(&self, line: &str) -> Saltscope {
        let words: Vec<_> = line.split(' ').collect();
        self.saltscope(&["--out", "json"]).args(&words)
    }

    /// Kills it, with its jobs.
    pub fn stop(&self, name: &str) {
        self.control("stop", &[name]);
    }

    /// Returns once a minion is ready, or once the master takes jobs. Its minions may need longer:
    /// see [`Lab::wait_for_minions`].
    pub fn start(&self, name: &str) {
        self.control("start", &[name]);
    }

    pub fn start_without_waiting(&self, name: &str) {
        self.control("start", &[name, "--no-wait"]);
    }

    pub fn freeze(&self, name: &str) {
        self.control("freeze", &[name]);
    }

    pub fn thaw(&self, name: &str) {
        self.control("thaw", &[name]);
    }

    /// Waits until each of them answers a ping.
    pub fn wait_for_minions(&self, ids: &[&str]) {
        wait_until("the minions answer", || {
            let ping = self.salt("salt", &["-L", &ids.join(","), "test.ping", "--out=txt"]);
            ids.iter()
                .all(|id| ping.stdout.contains(&format!("{id}: True")))
        });
    }

    /// The daemon's log, at level `info`.
    pub fn log(&self, name: &str) -> String {
        fs::read_to_string(self.dir.join(name).join("log")).unwrap()
    }

    /// How often the minion has begun this function, by its own log.
    pub fn runs(&self, id: &str, fun: &str) -> usize {
        self.log(id)
            .matches(&format!("Executing command {fun} with"))
            .count()
    }

    fn control(&self, action: &str, args: &[&str]) {
        let mut command = Command::new(in_checkout("lab/lab"));
        command.arg(action).arg(&self.dir).args(args);
        Output::of(self.group.add(&mut command)).expect(0);
    }
}

impl Builder {
    /// Names other than the default four get no grains of their own.
    pub fn minions(mut self, ids: &[&str]) -> Self {
        self.minions = ids.join(",");
        self
    }

    /// A line of the master's configuration, such as `state_events: True`.
    pub fn master_option(mut self, line: &str) -> Self {
        self.options.push(format!("--set={line}"));
        self
    }

    pub fn minion_option(mut self, line: &str) -> Self {
        self.options.push(format!("--minion-set={line}"));
        self
    }

    pub fn option_for(mut self, id: &str, line: &str) -> Self {
        self.options
            .extend(["--set-for", id, line].map(String::from));
        self
    }

    pub fn start(self) -> Lab {
        // Salt's sockets live in it, and a socket's path has about 100 bytes.
        let dir = TempDir::with_prefix_in("lab", "/tmp").unwrap().keep();
        let group = ProcessGroup::with_script(
            r#"kill -TERM 0; "$1" down "$2"; rm -rf "$2""#,
            &[in_checkout("lab/lab").as_os_str(), dir.as_os_str()],
        );
        let lab = Lab {
            dir,
            port: free_ports(2),
            home: Home::new(),
            group,
        };
        let (release, port) = (release(), lab.port.to_string());
        let mut args = vec![
            "--salt",
            &release,
            "--port",
            &port,
            "--minions",
            &self.minions,
        ];
        args.extend(self.options.iter().map(String::as_str));
        lab.control("up", &args);
        lab
    }
}

/// The Salt release under test.
pub fn release() -> String {
    std::env::var("SALTSCOPE_TEST_SALT").unwrap_or_else(|_| "3007.16".into())
}

/// The `bin` folder of that release, which is installed on first use.
pub fn salt_bin() -> &'static Path {
    static BIN: LazyLock<Output> =
        LazyLock::new(|| Output::of(Command::new(in_checkout("lab/install-salt")).arg(release())));
    Path::new(BIN.expect(0).stdout.trim())
}

/// A Python that can import that release.
pub fn python() -> PathBuf {
    salt_bin().join("python")
}

/// The first of `count` free loopback ports in a row, below those that the system hands out.
pub fn free_ports(count: u16) -> u16 {
    std::iter::repeat_with(|| fastrand::u16(10_000..20_000))
        .find(|&first| {
            (first..first + count).all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        })
        .unwrap()
}
