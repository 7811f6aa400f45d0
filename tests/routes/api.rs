//! salt-api over TLS beside the local route, and logins on both.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use saltscope::engine::protocol::event::EventKind;
use saltscope::transport::{ApiRoute, BusMessage, LocalRoute, Login, Master, Options, Route};
use serde_json::json;

use super::{LOGINS, PASSWORD, behaviours, json, says, statuses};
use crate::support::pty::Console;
use crate::support::{Child, Lab, Output, Saltscope, free_ports, in_checkout, release, wait_until};
use crate::transport::{job, next};

struct Api<'a> {
    lab: &'a Lab,
    port: u16,
    _process: Child,
}

impl<'a> Api<'a> {
    fn start(lab: &'a Lab, port: u16, options: &[&str]) -> Self {
        let mut command = Command::new(in_checkout("lab/api"));
        command.arg(lab.dir()).arg(port.to_string()).args(options);
        let mut process = Child::spawn(command);
        wait_until("salt-api listens", || {
            assert!(process.is_running(), "{}", process.stderr());
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self {
            lab,
            port,
            _process: process,
        }
    }

    fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    fn file(&self, name: &str) -> String {
        format!("{}/api/{name}", self.lab.dir().display())
    }

    fn untrusting(&self, user: &str) -> Saltscope {
        let flags = [
            "--api",
            &self.url(),
            "--eauth",
            "sharedsecret",
            "--username",
            user,
        ];
        self.lab
            .home()
            .saltscope(&flags)
            .env("SALTSCOPE_PASSWORD", PASSWORD)
    }

    fn user(&self, user: &str) -> Saltscope {
        self.untrusting(user)
            .args(&["--api-ca", &self.file("ca.pem")])
    }

    fn route(&self, user: &str) -> Route {
        Route::Api(ApiRoute {
            url: self.url().parse().unwrap(),
            ca: saltscope::transport::Certificates::read(self.file("ca.pem").as_ref()).ok(),
            login: login(user),
        })
    }
}

fn login(user: &str) -> Login {
    Login {
        eauth: "sharedsecret".into(),
        username: user.into(),
        password: PASSWORD.into(),
    }
}

#[test]
fn the_local_route_and_salt_api_behave_alike() {
    let lab = Lab::builder()
        .minions(&["web1", "db1"])
        .master_option(LOGINS)
        .start();
    let api = Api::start(&lab, free_ports(1), &[]);
    behaviours::all(&lab, &|| lab.saltscope(&[]));
    behaviours::all(&lab, &|| api.user("admin"));
    says(
        &lab.saltscope(&["doctor"]).run(),
        0,
        &format!("{}, from /", release()),
    );
    let sudo = json(
        &|| lab.saltscope(&[]).env("SUDO_USER", "ann"),
        &["run", "web1", "test.ping"],
        0,
    );
    assert_eq!(sudo["user"] == "sudo_ann", nix::unistd::geteuid().is_root());

    each_refusal_has_its_own_message(&api);
    pillar_is_fetched_only_when_asked(&api);
    the_console_opens_from_a_pepperrc_and_a_prompt(&api);
    let eauth = || {
        let flags = ["--eauth", "sharedsecret", "--username", "webby"];
        lab.saltscope(&flags).env("SALTSCOPE_PASSWORD", PASSWORD)
    };
    grants_hold(&eauth);
    grants_hold(&|| api.user("webby"));
    says(
        &eauth()
            .env("SALTSCOPE_PASSWORD", "wrong")
            .args(&["match", "*"])
            .run(),
        77,
        "refused the login",
    );
    let local = Route::Local(LocalRoute {
        config_dir: lab.conf(),
        login: Some(login("webby")),
        ..LocalRoute::default()
    });
    for route in [local, api.route("webby")] {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(the_stream_is_filtered_and_tokens_are_renewed(&lab, route));
    }
    a_broken_stream_is_backfilled(api);

    let mut search = Command::new("grep");
    search
        .args(["-rl", PASSWORD])
        .arg(lab.dir().join("master/cache"))
        .arg(lab.home().path());
    assert_eq!(Output::of(&mut search).expect(1).stdout, "");

    let api = Api::start(&lab, free_ports(1), &["--set", "netapi_enable_clients: []"]);
    says(
        &api.user("admin").args(&["run", "*", "test.ping"]).run(),
        77,
        "netapi_enable_clients",
    );
    lab.stop("master");
    says(
        &lab.saltscope(&["run", "*", "test.ping"]).run(),
        69,
        "Check that salt-master is running",
    );
}

/// The setups here differ from the lab's in one setting each.
#[cfg(feature = "system-tests")]
#[test]
fn salt_api_as_people_set_it_up() {
    let logins = format!("{LOGINS}\n    '*': ['.*', '@runner']");
    let lab = Lab::builder()
        .minions(&["web1"])
        .master_option(&logins)
        .start();
    lab.add_dead_minion("web2");
    let api = Api::start(&lab, free_ports(1), &[]);
    a_proxy_that_buffers_makes_no_minion_unreachable(&api);
    a_named_user_gains_nothing_from_the_grants_of_everyone(&api);
    drop(api);
    a_version_1_certificate_is_trusted_by_name(&lab);
}

#[cfg(feature = "system-tests")]
fn a_proxy_that_buffers_makes_no_minion_unreachable(api: &Api) {
    let (lab, port) = (api.lab, free_ports(1));
    let server = format!(
        "listen 127.0.0.1:{port}; location / {{ proxy_pass {}; }}",
        api.url()
    );
    lab.write("nginx.conf", &format!(
"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; server {{ {server} }} }}"
));
    let mut nginx = Command::new("/usr/sbin/nginx");
    nginx
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
        .arg(lab.dir());
    let _nginx = Child::spawn(nginx);
    wait_until("nginx listens", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });

    let url = format!("http://127.0.0.1:{port}");
    let proxied = || {
        let flags = [
            "--api",
            &url,
            "--eauth",
            "sharedsecret",
            "--username",
            "admin",
        ];
        lab.home()
            .saltscope(&flags)
            .env("SALTSCOPE_PASSWORD", PASSWORD)
    };
    for flags in [&[][..], &["-b", "1"]] {
        let job = json(
            &proxied,
            &[&["run", "web*", "test.true", "-t", "4"], flags].concat(),
            1,
        );
        assert_eq!(statuses(&job), "web1 ok, web2 unreachable");
    }
    says(&proxied().args(&["doctor"]).run(), 0, "proxy_buffering off");
}

#[cfg(feature = "system-tests")]
fn a_named_user_gains_nothing_from_the_grants_of_everyone(api: &Api) {
    let (lab, runtime) = (api.lab, tokio::runtime::Runtime::new().unwrap());
    runtime.block_on(the_stream_is_filtered_and_tokens_are_renewed(
        lab,
        api.route("webby"),
    ));
    let job = json(
        &|| api.user("webby"),
        &["run", "-C", "web1 and G@os:Rocky", "test.ping"],
        0,
    );
    assert_eq!(statuses(&job), "web1 ok");
}

#[cfg(feature = "system-tests")]
fn a_version_1_certificate_is_trusted_by_name(lab: &Lab) {
    let script = "openssl req -new -newkey rsa:2048 -nodes -subj /CN=lab -keyout api.key -out api.csr && openssl x509 -req -in api.csr -signkey api.key -out api.pem";
    let folder = lab.dir().join("api");
    Output::of(Command::new("sh").args(["-c", script]).current_dir(folder)).expect(0);
    let api = Api::start(lab, free_ports(1), &[]);
    let pinned = api
        .untrusting("webby")
        .args(&["--api-ca", &api.file("api.pem")]);
    says(&pinned.args(&["match", "*"]).run(), 0, "web1");
    says(
        &api.user("webby").args(&["match", "*"]).run(),
        69,
        "is X.509 version 1",
    );
}

fn each_refusal_has_its_own_message(api: &Api) {
    let preview = |command: Saltscope| command.args(&["match", "*"]).run();
    says(
        &preview(api.user("admin").env("SALTSCOPE_PASSWORD", "wrong")),
        77,
        "refused the login of admin",
    );
    says(&preview(api.untrusting("admin")), 69, "is not trusted");
    says(
        &preview(
            api.untrusting("admin")
                .args(&["--api-ca", &api.file("master")]),
        ),
        78,
        "holds no certificate",
    );
    says(
        &preview(
            api.untrusting("webby")
                .args(&["--api-ca", &api.file("api.pem")]),
        ),
        0,
        "db1",
    );
    says(
        &api.user("webby")
            .args(&["run", "web1", "test.arg", ".inf"])
            .run(),
        78,
        "takes JSON",
    );
}

fn pillar_is_fetched_only_when_asked(api: &Api) {
    let admin = || api.user("admin");
    let unasked = json(&admin, &["match", "-I", "tier:frontend"], 2);
    assert_eq!(unasked["unknown"], json!(["db1", "web1"]));
    let mut search = Command::new("grep");
    Output::of(
        search
            .args(["-rl", "cache.pillar"])
            .arg(api.lab.dir().join("master/cache/jobs")),
    )
    .expect(1);
    let asked = json(
        &admin,
        &[
            "match",
            "-I",
            "tier:frontend",
            "--fetch-pillar",
            "--read-only",
        ],
        0,
    );
    assert_eq!(
        [&asked["matching"], &asked["not_matching"]],
        [&json!(["web1"]), &json!(["db1"])]
    );
}

fn the_console_opens_from_a_pepperrc_and_a_prompt(api: &Api) {
    let (url, ca) = (api.url(), api.file("ca.pem"));
    let pepperrc = format!(
        "[main]\nSALTAPI_URL={url}\nSALTAPI_USER=admin\nSALTAPI_EAUTH=sharedsecret\nSALTAPI_CA_BUNDLE={ca}\n"
    );
    fs::write(api.lab.home().path().join(".pepperrc"), pepperrc).unwrap();
    let mut console = Console::start(api.lab.home(), &["G@os:Rocky"]);
    console
        .wait_for("Password of admin")
        .send(&format!("{PASSWORD}\r"));
    console
        .wait_for("1 match")
        .wait_for_row(&["web1", "up"])
        .wait_for(&release());
}

/// For a user who is granted `test.*` and `match.*` on `web*`.
pub fn grants_hold(user: super::Route) {
    let job = json(user, &["run", "-C", "web* and G@os:Rocky", "test.ping"], 0);
    assert_eq!(statuses(&job), "web1 ok");
    says(
        &user().args(&["run", "web1", "cmd.run", "true"]).run(),
        77,
        "may not run cmd.run",
    );
    says(
        &user().args(&["run", "*", "test.ping"]).run(),
        77,
        "may not run test.ping on db1",
    );
    assert_eq!(
        json(user, &["match", "*", "--ping"], 0)["unreachable"],
        json!([])
    );
}

async fn the_stream_is_filtered_and_tokens_are_renewed(lab: &Lab, route: Route) {
    let master = Master::open(Options::new(route)).await.unwrap();
    let mut bus = master.subscribe();
    assert!(matches!(next(&mut bus).await, BusMessage::Up));
    let roots = json(
        &|| lab.saltscope(&[]),
        &["run", "web1", "test.echo", "private"],
        0,
    );
    let own = job("web1", "test.ping");
    master.publish(&own).await.unwrap();
    loop {
        if let BusMessage::Event(event) = next(&mut bus).await {
            assert!(
                !event.tag.contains(roots["jid"].as_str().unwrap()),
                "{}",
                event.tag
            );
            if matches!(&event.kind, EventKind::Returned(found) if found.jid == own.jid) {
                break;
            }
        }
    }

    for token in fs::read_dir(lab.dir().join("master/cache/tokens")).unwrap() {
        fs::remove_file(token.unwrap().path()).unwrap();
    }
    master.publish(&job("web1", "test.ping")).await.unwrap();
}

fn a_broken_stream_is_backfilled(api: Api) {
    let bytes = json(
        &|| api.user("admin"),
        &["run", "web1", "hashutil.base64_b64decode", "//4="],
        0,
    );
    assert_eq!(bytes["minions"]["web1"]["return"], r"b'\xff\xfe'");

    let (lab, port) = (api.lab, api.port);
    let script = format!(
        "cd {}; touch begun; until rm gate; do sleep 0.1; done",
        lab.dir().display()
    );
    let run = api
        .user("admin")
        .args(&["run", "web1", "cmd.run", &script, "--out", "json"])
        .spawn();
    wait_until("the job runs", || lab.dir().join("begun").exists());
    drop(api);
    lab.write("gate", "");
    wait_until("the job ends", || !lab.dir().join("gate").exists());
    let _restarted = Api::start(lab, port, &[]);
    assert_eq!(statuses(&run.finish().expect(0).json()), "web1 ok");
}
