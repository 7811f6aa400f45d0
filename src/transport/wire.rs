//! What the master's replies mean, and what must be taken out of its events.

use crate::engine::MinionId;
use crate::engine::event::Event;
use crate::engine::publish::{Accepted, Publish, PublishError};
use crate::engine::redact::{self, MASK};
use crate::engine::text;
use crate::engine::value::Value;

/// The fields in which Salt carries a caller's credentials.
const CREDENTIALS: [&str; 4] = ["key", "token", "tok", "password"];

/// An event without anyone's credentials. A job's own arguments stay, so that it can be run again.
pub fn event(tag: String, mut data: Value) -> Event {
    let of_the_master = ["salt/run/", "salt/wheel/"]
        .iter()
        .any(|start| tag.starts_with(start));
    if of_the_master {
        data = redact::masked(&data);
    }
    mask_credentials(&mut data);
    Event::new(tag, data)
}

fn mask_credentials(load: &mut Value) {
    let Value::Map(entries) = load else {
        return;
    };
    for (name, value) in entries {
        match name.as_str() {
            Some("kwargs" | "load") => mask_credentials(value),
            Some(name) if CREDENTIALS.contains(&name) => *value = MASK.into(),
            _ => {}
        }
    }
}

pub fn ids(data: &Value, key: &str) -> Vec<MinionId> {
    data.texts(key).map(Into::into).collect()
}

/// The name of the error that a reply holds, such as `AuthorizationError`.
pub fn error_name(reply: &Value) -> Option<&str> {
    reply.get("error")?.text("name")
}

/// Reads the reply to a publish whose credentials were taken.
pub fn accepted(reply: &Value) -> Result<Accepted, PublishError> {
    let load = reply.get("load").unwrap_or(reply);
    if load.text("jid").is_some() {
        return Ok(Accepted {
            minions: ids(load, "minions"),
            missing: ids(load, "missing"),
        });
    }
    if load.get("jid") == Some(&Value::Nil) && load.get("minions").is_some() {
        return Err(PublishError::NoMatch);
    }
    if load.get("cluster_retry").is_some() {
        return Err(PublishError::Rejected(
            "the master's cluster is not ready, so nothing ran. Try again in a moment".into(),
        ));
    }
    let said = |answer: &Value| text::line(&redact::masked(answer).python_str()).into_owned();
    match load
        .get("error")
        .or(Some(load).filter(|load| load.as_str() == Some("bad load")))
    {
        Some(error) => Err(PublishError::Rejected(format!(
            "the master refused the job, so nothing ran: {}. See the master's log",
            said(error)
        ))),
        // An exception may have come after the job went out.
        None => Err(PublishError::FateUnknown(format!(
            "the master failed while publishing, so the job may or may not run: {}. See the master's log",
            said(load)
        ))),
    }
}

pub fn fate_unknown(publish: &Publish, cause: &str) -> PublishError {
    PublishError::FateUnknown(format!(
        "{cause}, so job {jid} may or may not run. Do not send it again before `saltscope triage {jid}` settles it",
        jid = publish.jid
    ))
}

/// Salt does not say which part of a job an ACL forbids, so this names both.
pub fn refused(publish: &Publish, user: &str, setting: &str) -> PublishError {
    let target: String = publish.target.to_string().chars().take(200).collect();
    let message = format!(
        "{user} may not run {} on {target}, so nothing ran. Narrow the target, or ask for a grant in the master's `{setting}`",
        publish.call.fun
    );
    PublishError::NotPermitted(text::line(&message).into_owned())
}
