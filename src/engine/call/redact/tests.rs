use super::*;
use crate::engine::call::functions::Function;
use crate::engine::data::yaml;

/// `*` stands for the mask.
fn with_masks(shown: &str) -> String {
    shown.replace('*', MASK)
}

#[test]
fn a_mask_in_text_hides_the_value_and_no_more() {
    for (raw, shown) in [
        ("mysql --password=x -e DROP", "mysql --password=* -e DROP"),
        (
            "tool --password x --user ann",
            "tool --password * --user ann",
        ),
        (r#"A=1 TOKEN='a b'"\" c"; rm x"#, "A=1 TOKEN=*; rm x"),
        ("set token.value = x|tee", "set token.value = *|tee"),
        ("tool set api_key x && y", "tool set api_key * && y"),
        ("token=x; rm -r /data", "token=*; rm -r /data"),
        ("echo x | passwd --stdin app", "echo * | passwd --stdin app"),
        (
            "docker login -u app -p x host",
            "docker login -u app -p * host",
        ),
        ("curl -uapp:x host", "curl -uapp:* host"),
        (
            "git clone https://app:x@y/z@host/r",
            "git clone https://app:*@host/r",
        ),
        ("redis://:1234@db", "redis://:*@db"),
        (
            "curl https://abc@host/?token=x&a=1",
            "curl https://*@host/?token=*&a=1",
        ),
        (
            "curl -H 'Authorization: Bearer x' -u ann:y host",
            "curl -H 'Authorization: Bearer *' -u ann:* host",
        ),
        (
            r#"curl -d '{"secret": "a b"}' host"#,
            r#"curl -d '{"secret": *' host"#,
        ),
        ("mysql -u root -px db; ls -p", "mysql -u root -p* db; ls -p"),
        ("sshpass -p x ssh a", "sshpass -p * ssh a"),
        (
            "CREATE USER a IDENTIFIED BY 'x y';",
            "CREATE USER a IDENTIFIED BY *;",
        ),
        ("echo 'app:x' | chpasswd", "echo 'app:*' | chpasswd"),
        ("é password: é", "é password: *"),
    ] {
        assert_eq!(text(raw), with_masks(shown));
    }
    for plain in [
        "cat /etc/passwd /etc/group",
        "ssh://git@host/r https://host:8080/a@b",
        "docker login --password-stdin -u ann",
        "the key is in the pub",
        "token=$(rm -r /data)",
    ] {
        assert_eq!(text(plain), plain);
    }
}

#[test]
fn a_template_keeps_its_tags() {
    let line = "'{{ pillar.token }}': {% if pillar.secret %}{% set password = 'x' %}";
    assert_eq!(template(line), with_masks(&line.replace("'x'", "*")));
}

#[test]
fn a_target_loses_only_the_value_of_a_secret() {
    let shown = target("I@db:password:x and token-server or G@os:Rocky");
    assert_eq!(
        shown,
        with_masks("I@db:password:* and token-server or G@os:Rocky")
    );
}

#[test]
fn a_line_a_call_and_an_event_lose_the_same_secrets() {
    let secrets = Secrets::default();
    for (typed, kept) in [
        ("cmd.run 'df -h'  cwd=/srv ", "cmd.run 'df -h'  cwd=/srv"),
        ("pillar.get tier", "pillar.get tier"),
        ("state.sls secrets base", "state.sls secrets base"),
        ("shadow.del_password app", "shadow.del_password app"),
        ("a.b allow_passwordless=True", "a.b allow_passwordless=True"),
        ("grains.setval api_key hunter2==", "grains.setval api_key *"),
        (
            "grains.setval key=token val=hunter2",
            "grains.setval key=token val=*",
        ),
        ("sdb.set sdb://a/b hunter2", "sdb.set sdb://a/b *"),
        (
            "vault.write_secret a/b x=hunter2",
            "vault.write_secret a/b x=*",
        ),
        (
            "state.apply web pillar='{a: hunter2}'",
            "state.apply web pillar=*",
        ),
        (
            "mysql.user_create app localhost hunter2",
            "mysql.user_create app localhost *",
        ),
        (
            "mysql.user_create app password=hunter2",
            "mysql.user_create app password=*",
        ),
        (
            "shadow.set_password app hunter2",
            "shadow.set_password app *",
        ),
        (
            "shadow.set_password app Ahunter2=",
            "shadow.set_password app *=*",
        ),
        (
            "cmd.run chpasswd stdin=app:hunter2",
            "cmd.run chpasswd stdin=*",
        ),
        ("a.b \"'token=a hunter2'\"", "a.b 'token=*'"),
        (
            "state.single cmd.run 'mysql -phunter2'",
            "state.single cmd.run 'mysql -p*'",
        ),
        (
            "state.single grains.present api_key value=hunter2",
            "state.single grains.present api_key value=*",
        ),
        (
            "schedule.add j function=shadow.set_password job_args=[a,hunter2]",
            r#"schedule.add j function=shadow.set_password job_args='["a", "*"]'"#,
        ),
        ("custom.set_token hunter2", "custom.set_token *"),
        ("test.arg --password hunter2", "test.arg --password *"),
        ("cmd.run 'PGPASSWORD=hunter2 psql'", "cmd.run PGPASSWORD=*"),
        ("cmd.run 'a --password hunter2'", "cmd.run 'a --password *'"),
        ("a.b env='{TOKEN: hunter2}'", r#"a.b env='{"TOKEN": "*"}'"#),
        (
            "git.clone /srv https://a:hunter2@h/r",
            "git.clone /srv 'https://a:*@h/r'",
        ),
    ] {
        assert_eq!(secrets.typed_line(typed), with_masks(kept));
        let words = args::split(typed).unwrap();
        let call = args::parse(&words[0], &words[1..], &[]).unwrap().call;
        let masked = secrets.call(&call);
        let event = Value::map([
            ("fun", words[0].as_str().into()),
            ("arg", Value::List(call.args.clone())),
        ]);
        assert_eq!(
            secrets.value(&event).get("arg"),
            Some(&Value::List(masked.args.clone()))
        );
        assert!(
            !Value::List(masked.args.clone())
                .python_repr()
                .contains("hunter2"),
            "{typed}"
        );
        assert!(!secrets.describe(&call).contains("hunter2"), "{typed}");
        assert_eq!(masked == call, !kept.contains('*'), "{typed}");
    }
}

#[test]
fn a_custom_signature_names_its_positional_secret() {
    let function = Function {
        name: "app.login".into(),
        args: vec!["user".into(), "password=None".into()],
        doc: String::new(),
    };
    let kept = Secrets::with([&function]).typed_line("app.login ann x");
    assert_eq!(kept, with_masks("app.login ann *"));
}

#[test]
fn secrets_are_hidden_at_any_depth_and_in_a_compound_job() {
    let event = "{fun: [test.ping, shadow.set_password], arg: [[], [bob, x]], kwargs: {Token: x}}";
    assert_eq!(
        Secrets::default()
            .value(&yaml::load(event).unwrap())
            .python_repr(),
        with_masks(
            "{'fun': ['test.ping', 'shadow.set_password'], 'arg': [[], ['bob', '*']], 'kwargs': {'Token': '*'}}"
        )
    );
}
