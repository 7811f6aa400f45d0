//! salt-api over TLS beside the local route, and logins on both.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use saltscope::engine::protocol::event::EventKind;
use saltscope::transport::{ApiRoute, BusMessage, LocalRoute, Login, Master, Options, Route};
use serde_json::json;

use super::{LOGINS, PASSWORD, behaviours, json, keys, says, statuses, teams};
use crate::harness::{Fixture, Group};
use crate::lab::{Lab, free_ports, release};
use crate::support::pty::Console;
use crate::support::transport::{job, next};
use crate::support::{Child, Output, Saltscope, in_checkout, wait_until};

pub fn groups() -> Vec<Group> {
    vec![
        group!(api;
                behaviours::a_target_is_previewed,
                behaviours::a_job_is_run_triaged_and_listed,
                behaviours::returns_are_printed_as_they_come,
                behaviours::a_rollout_halts_on_a_failure,
                behaviours::salts_command_line_is_taken,
                the_local_route_knows_the_release_and_the_sudo_user,
                each_refusal_has_its_own_message,
                pillar_is_fetched_only_when_asked,
                the_console_opens_from_a_pepperrc_and_a_prompt,
                a_login_on_the_local_route_gives_only_its_grants,
                a_login_to_salt_api_gives_only_its_grants,
                a_local_login_sees_only_its_own_events_and_renews_its_token,
                an_api_login_sees_only_its_own_events_and_renews_its_token,
                bytes_arrive_through_salt_api,
        a_batch_is_listed_with_the_minions_that_it_ran_on,
        top_files_need_a_checkout,
                a_broken_stream_is_backfilled,
                disabled_api_clients_are_named,
                a_stopped_master_is_named,
            ),
        group!(api_for_keys;
            keys::highstates_are_read_on_both_routes,
            keys::exactly_the_named_keys_are_changed,
            keys::the_acl_and_read_only_mode_change_no_key,
            keys::one_that_answers_is_neither_replaced_nor_retired,
            keys::a_rebuilt_host_gets_its_new_key_and_answers,
        ),
        group!(api;
            teams::a_runner_has_an_honest_exit_code,
            teams::a_held_rollout_is_taken_over_through_salt_api,
        ),
        group!(api_with_grants_for_everyone;
            a_proxy_that_buffers_makes_no_minion_unreachable,
            a_named_user_gains_nothing_from_the_grants_of_everyone,
            a_version_1_certificate_is_trusted_by_name,
        )
        .needs_root(),
    ]
}

/// A lab, and salt-api in front of it.
pub struct Api {
    process: Option<Child>,
    port: u16,
    pub lab: Lab,
}

impl Fixture for Api {
    fn reset(&mut self) {
        self.lab.reset();
    }
}

impl Api {
    fn new(lab: Lab) -> Self {
        let mut api = Self {
            process: None,
            port: free_ports(1),
            lab,
        };
        api.start(&[]);
        api
    }

    /// `options` are those of `lab/api`.
    fn start(&mut self, options: &[&str]) {
        let port = self.port;
        let mut command = Command::new(in_checkout("lab/api"));
        command
            .arg(self.lab.dir())
            .arg(port.to_string())
            .args(options);
        let mut process = Child::spawn(command);
        wait_until("salt-api listens", || {
            assert!(process.is_running(), "{}", process.stderr());
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        self.process = Some(process);
    }

    fn stop(&mut self) {
        self.process = None;
    }

    fn restart_on_a_new_port(&mut self, options: &[&str]) {
        self.stop();
        self.port = free_ports(1);
        self.start(options);
    }

    /// Checks the local route and then salt-api, each with every right.
    pub fn on_both_routes(&self, check: impl Fn(super::Route)) {
        check(&|| self.lab.saltscope(&[]));
        check(&|| self.user("admin"));
        self.assert_no_password_is_stored();
    }

    #[track_caller]
    fn assert_no_password_is_stored(&self) {
        let mut search = Command::new("grep");
        search
            .args(["-rl", PASSWORD])
            .arg(self.lab.dir().join("master/cache"))
            .arg(self.lab.home().path());
        assert_eq!(Output::of(&mut search).expect(1).stdout, "");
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

    pub fn user(&self, user: &str) -> Saltscope {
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

fn api_for_keys() -> Api {
    // Without this, a minion whose key is denied exits.
    let lab = Lab::builder()
        .minions(&["web1", "db1"])
        .minion_option("rejected_retry: True");
    Api::new(lab.master_option(LOGINS).start())
}

fn api() -> Api {
    Api::new(
        Lab::builder()
            .minions(&["web1", "db1"])
            .master_option(LOGINS)
            .start(),
    )
}

fn the_local_route_knows_the_release_and_the_sudo_user(api: &Api) {
    let lab = &api.lab;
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
}

fn a_login_on_the_local_route_gives_only_its_grants(api: &Api) {
    let lab = &api.lab;
    let eauth = || {
        let flags = ["--eauth", "sharedsecret", "--username", "webby"];
        lab.saltscope(&flags).env("SALTSCOPE_PASSWORD", PASSWORD)
    };
    grants_hold(&eauth);
    says(
        &eauth()
            .env("SALTSCOPE_PASSWORD", "wrong")
            .args(&["match", "*"])
            .run(),
        77,
        "refused the login",
    );
    api.assert_no_password_is_stored();
}

fn a_login_to_salt_api_gives_only_its_grants(api: &Api) {
    grants_hold(&|| api.user("webby"));
    api.assert_no_password_is_stored();
}

fn a_local_login_sees_only_its_own_events_and_renews_its_token(api: &Api) {
    let local = Route::Local(LocalRoute {
        config_dir: api.lab.conf(),
        login: Some(login("webby")),
        ..LocalRoute::default()
    });
    check_events_and_token(&api.lab, local);
}

fn an_api_login_sees_only_its_own_events_and_renews_its_token(api: &Api) {
    check_events_and_token(&api.lab, api.route("webby"));
}

fn disabled_api_clients_are_named(api: &mut Api) {
    api.restart_on_a_new_port(&["--set", "netapi_enable_clients: []"]);
    says(
        &api.user("admin").args(&["run", "*", "test.ping"]).run(),
        77,
        "netapi_enable_clients",
    );
}

fn a_stopped_master_is_named(api: &Api) {
    api.lab.stop("master");
    says(
        &api.lab.saltscope(&["run", "*", "test.ping"]).run(),
        69,
        "Check that salt-master is running",
    );
}

/// Its logins include `'*'`, with all rights. web2 is down.
fn api_with_grants_for_everyone() -> Api {
    let logins = format!("{LOGINS}\n    '*': ['.*', '@runner']");
    let lab = Lab::builder()
        .minions(&["web1"])
        .master_option(&logins)
        .start();
    lab.add_dead_minion("web2");
    Api::new(lab)
}

fn a_proxy_that_buffers_makes_no_minion_unreachable(api: &Api) {
    let (lab, port) = (&api.lab, free_ports(1));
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

fn a_named_user_gains_nothing_from_the_grants_of_everyone(api: &Api) {
    check_events_and_token(&api.lab, api.route("webby"));
    let job = json(
        &|| api.user("webby"),
        &["run", "-C", "web1 and G@os:Rocky", "test.ping"],
        0,
    );
    assert_eq!(statuses(&job), "web1 ok");
}

fn a_version_1_certificate_is_trusted_by_name(api: &mut Api) {
    let script = "openssl req -new -newkey rsa:2048 -nodes -subj /CN=lab -keyout api.key -out api.csr && openssl x509 -req -in api.csr -signkey api.key -out api.pem";
    let folder = api.lab.dir().join("api");
    Output::of(Command::new("sh").args(["-c", script]).current_dir(folder)).expect(0);
    api.restart_on_a_new_port(&[]);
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
    api.assert_no_password_is_stored();
    // `-c` wins over the file, so this needs no password.
    api.lab.json_run("run web1 test.ping").run().expect(0);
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

/// The stream leaves out the jobs of others, and an expired token is replaced.
#[tokio::main]
async fn check_events_and_token(lab: &Lab, route: Route) {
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

fn bytes_arrive_through_salt_api(api: &Api) {
    let bytes = json(
        &|| api.user("admin"),
        &["run", "web1", "hashutil.base64_b64decode", "//4="],
        0,
    );
    assert_eq!(bytes["minions"]["web1"]["return"], r"b'\xff\xfe'");
}

fn a_batch_is_listed_with_the_minions_that_it_ran_on(api: &Api) {
    let batch = ["-L", "db1,web1", "-b", "1", "test.arg", "waves"];
    api.lab.salt("salt", &batch).expect(0);
    let listed = json(&|| api.user("admin"), &["jobs", "waves"], 0);
    let jobs = listed["jobs"].as_array().unwrap().iter();
    let mut targets: Vec<_> = jobs.map(|it| it["target"].as_str().unwrap()).collect();
    targets.sort_unstable();
    assert_eq!(targets.join(", "), "db1, web1");
}

fn top_files_need_a_checkout(api: &Api) {
    let top = || api.user("admin").args(&["top", "show", "--out", "json"]);
    top()
        .run()
        .complains(78, "cannot be read over salt-api; give a checkout");
    api.lab.write("checkout/top.sls", "base: {'G@os:*': [a]}");
    api.lab.write("checkout/a.sls", "");
    let checkout = api.lab.dir().join("checkout");
    let shown = top()
        .args(&["--states", checkout.to_str().unwrap()])
        .run()
        .expect(0)
        .json();
    assert_eq!(shown["minions"]["web1"]["states"], json!({"base": ["a"]}));
}

fn a_broken_stream_is_backfilled(api: &mut Api) {
    let script = format!(
        "cd {}; touch begun; until rm gate; do sleep 0.1; done",
        api.lab.dir().display()
    );
    let run = api
        .user("admin")
        .args(&["run", "web1", "cmd.run", &script, "--out", "json"])
        .spawn();
    wait_until("the job runs", || api.lab.dir().join("begun").exists());
    api.stop();
    api.lab.write("gate", "");
    wait_until("the job ends", || !api.lab.dir().join("gate").exists());
    api.start(&[]);
    assert_eq!(statuses(&run.finish().expect(0).json()), "web1 ok");
    api.assert_no_password_is_stored();
}
