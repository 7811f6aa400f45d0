//! Random state runs: realistic ones, and ones with fields that are missing or of the wrong type.

use fastrand::Rng;
use saltscope::engine::data::value::Value;

use super::values::{self, one_in, pick, pick_json, text, unique};

const MINIONS: &str = "web1¦web2¦db1.example.com¦é界¦1¦true¦a: b¦hub_master";
const ODD_MINIONS: &str = "data¦return¦retcode¦x_master¦a\x1b[2Jb¦a\nb¦";
const FUNCTIONS: &str =
    "file.managed¦file.managed¦file.absent¦pkg.installed¦cmd.run¦postgres_database.present";
const IDS: &str = "motd¦motd¦nginx¦/etc/hosts¦reload é¦two (2)";
const FIELDS: &str =
    "result¦comment¦changes¦name¦start_time¦duration¦__run_num__¦__id__¦__sls__¦warnings";
const ODD_FIELDS: &str =
    r#"null¦true¦false¦0¦1¦2¦1.0¦""¦"x"¦"True"¦"12.5 ms"¦" 3 "¦[]¦["a", 1]¦{}¦{"a": 1}"#;

pub fn by_minion(rng: &mut Rng, mut returned: impl FnMut(&mut Rng) -> Value) -> Value {
    let count = if rng.bool() { 1 } else { rng.usize(..4) };
    unique((0..count).map(|_| {
        let from = if one_in(rng, 20) {
            ODD_MINIONS
        } else {
            MINIONS
        };
        (pick(rng, from).into(), returned(rng))
    }))
}

pub fn run(rng: &mut Rng) -> Value {
    wrapped_run(rng, 2)
}

fn wrapped_run(rng: &mut Rng, depth: usize) -> Value {
    let run = by_minion(rng, |rng| returned(rng, depth));
    match rng.u8(..30) {
        0 => Value::map([("return", run)]),
        1 => Value::map([("data", run), ("outputter", "highstate".into())]),
        2 => Value::map([("hub_master", returned(rng, depth)), ("retcode", 1.into())]),
        3 => {
            let inner = if one_in(rng, 4) {
                run
            } else {
                Value::map([("data", run)])
            };
            let job = [
                ("jid", "1".into()),
                ("fun", "a.b".into()),
                ("return", inner),
            ];
            Value::map([("hub_master", Value::map(job))])
        }
        _ => run,
    }
}

fn returned(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(..30) {
        0 => "Minion did not return. [No response]\nRun jobs.lookup_jid.".into(),
        1 => Value::list((0..rng.usize(..3)).map(|_| text(rng))),
        2 => values::value(rng, 2),
        _ => states(rng, depth),
    }
}

fn states(rng: &mut Rng, depth: usize) -> Value {
    let count = if depth == 2 && one_in(rng, 12) {
        rng.i64(10..30)
    } else {
        rng.i64(0..5)
    };
    let is_malformed = one_in(rng, 5);
    let mut order: Vec<_> = (0..count).collect();
    rng.shuffle(&mut order);
    unique(order.into_iter().map(|run_number| {
        let (mut key, mut fields) = state(rng, run_number, depth);
        if is_malformed && one_in(rng, 3) {
            damage(rng, &mut key, &mut fields);
        }
        (key, Value::map(fields))
    }))
}

fn state(rng: &mut Rng, run_number: i64, depth: usize) -> (Value, Vec<(&'static str, Value)>) {
    let (module, function) = pick(rng, FUNCTIONS).split_once('.').unwrap();
    let id = pick(rng, IDS);
    let (name, changes) = match rng.u8(..30) {
        0 if depth > 0 => {
            let name = pick(rng, "state.orch¦state.orchestrate¦state.sls");
            (name.to_owned(), wrapped_run(rng, depth - 1))
        }
        1..3 if depth > 0 => {
            let returns = by_minion(rng, |rng| returned(rng, depth - 1));
            (
                id.to_owned(),
                Value::map([("out", "highstate".into()), ("ret", returns)]),
            )
        }
        3..8 => (text(rng), values::map(rng, 2)),
        8..14 => (
            format!("/srv/{run_number}"),
            Value::map([("diff", text(rng).into())]),
        ),
        14..20 => (format!("/srv/{run_number}"), Value::map([])),
        _ => (id.to_owned(), Value::map([])),
    };
    let key = format!("{module}_|-{id}_|-{name}_|-{function}");
    let comment = match rng.u8(..12) {
        0 => Value::list((0..rng.usize(..3)).map(|_| text(rng))),
        1..6 => text(rng).into(),
        _ => "File is in the correct state".into(),
    };
    let longest = rng.choice([10_000, 600_000, 90_000_000]).unwrap();
    let mut fields = vec![
        ("name", name.into()),
        ("changes", changes),
        ("result", pick_json(rng, "true¦true¦true¦true¦false¦null")),
        ("comment", comment),
        ("__sls__", pick_json(rng, r#""web"¦"web"¦"web"¦"db"¦null"#)),
        ("__run_num__", run_number.into()),
        (
            "start_time",
            format!("10:00:{:02}.123456", rng.u8(..60)).into(),
        ),
        ("duration", (f64::from(rng.u32(..longest)) / 1000.0).into()),
        ("__id__", id.into()),
    ];
    if one_in(rng, 8) {
        fields.push((
            "warnings",
            Value::list((0..rng.usize(..3)).map(|_| text(rng))),
        ));
    }
    if one_in(rng, 10) {
        fields.push(("__parallel__", true.into()));
    }
    if one_in(rng, 20) {
        fields.push(("data", values::value(rng, 1)));
    }
    (key.into(), fields)
}

fn damage(rng: &mut Rng, key: &mut Value, fields: &mut Vec<(&'static str, Value)>) {
    if one_in(rng, 8) {
        *key = pick_json(
            rng,
            r#""changes"¦"a"¦"a_|-b_|-c"¦"a_|-b_|-c_|-d_|-e"¦"_|-_|-_|-"¦7"#,
        );
        return;
    }
    for _ in 0..rng.usize(1..3) {
        let field = pick(rng, FIELDS);
        fields.retain(|&(name, _)| name != field);
        if rng.bool() {
            fields.push((field, pick_json(rng, ODD_FIELDS)));
        }
    }
}
