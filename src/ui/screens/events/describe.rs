//! An event in words and in full, with its secrets masked.

use crate::engine::call::functions::Brief;
use crate::engine::call::redact;
use crate::engine::call::redact::Secrets;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::{AuthVerdict, Event, EventKind};
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::engine::state::EventLog;

/// A few words to go beside the tag. They come from no return, and from no argument that may be a secret.
pub fn gist(event: &Event) -> (String, Tone) {
    let fun = event.data.text("fun").unwrap_or_default();
    match &event.kind {
        EventKind::Published(load) => {
            let minions = text::counted(load.minions.len(), "minion");
            (
                format!("{} to {minions}", Brief::of(&load.call)),
                Tone::Plain,
            )
        }
        EventKind::Returned(ret) if ret.retcode == 0 => (format!("ok {fun}"), Tone::Good),
        EventKind::Returned(_) => (format!("failed {fun}"), Tone::Failed),
        EventKind::Progress { done, total, .. } => (format!("{done} of {total}"), Tone::Muted),
        EventKind::Auth { id, verdict } => match verdict {
            AuthVerdict::Accepted => (format!("{id} signed in"), Tone::Plain),
            AuthVerdict::Denied => (format!("{id} denied"), Tone::Failed),
            AuthVerdict::NotAccepted => (format!("{id} not accepted"), Tone::Changed),
        },
        EventKind::KeyChanged(id) => (id.to_string(), Tone::Changed),
        _ if event.tag == EventLog::GAP => {
            let why = event.data.text("saltscope").unwrap_or_default();
            (why.to_owned(), Tone::Failed)
        }
        _ => match event.data.get("minions").and_then(Value::as_list) {
            Some(minions) if fun.is_empty() => (
                format!("expects {}", text::counted(minions.len(), "minion")),
                Tone::Muted,
            ),
            _ => (fun.to_owned(), Tone::Muted),
        },
    }
}

pub fn outline(event: &Event, secrets: &Secrets) -> Outline {
    let mut outline = Outline::default();
    outline.field("tag", &event.tag.as_str().into());
    outline.contents(&masked(event, secrets));
    outline
}

pub fn json(event: &Event, secrets: &Secrets) -> String {
    let whole = Value::map([
        ("tag", event.tag.as_str().into()),
        ("data", masked(event, secrets)),
    ]);
    text::pretty_json(&whole).unwrap_or_default()
}

fn masked(event: &Event, secrets: &Secrets) -> Value {
    let mut data = event.data.clone();
    let returned = match &event.kind {
        EventKind::Returned(ret) => Some((*ret.value).clone()),
        _ => data.remove("return"),
    };
    // A pillar's secrets go by any name.
    let gives_pillar = |fun: &str| fun.starts_with("pillar.") || fun.contains(".pillar");
    let funs = data.get("fun").into_iter().chain(
        data.get("fun")
            .and_then(Value::as_list)
            .into_iter()
            .flatten(),
    );
    let is_pillar = funs
        .filter_map(Value::as_str)
        .any(|fun| gives_pillar(fun.trim_start_matches("runner.")));
    if let (Value::Map(entries), Some(value)) = (&mut data, returned) {
        let value = if is_pillar {
            redact::MASK.into()
        } else {
            value
        };
        entries.push(("return".into(), value));
    }
    secrets.value(&data)
}
