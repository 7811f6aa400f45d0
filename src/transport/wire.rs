//! What the master's replies mean, and what must be taken out of its events.

use std::time::Duration;

use super::Error;
use super::error::Failure;
use crate::engine::MinionId;
use crate::engine::call::redact::{MASK, Secrets};
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Event;
use crate::engine::protocol::publish::{Accepted, Publish, TargetBody};

const PUBLISH_DEADLINE: Duration = Duration::from_secs(15);
const DEADLINE_PER_ID: Duration = Duration::from_millis(3);
const MAX_EXCERPT_CHARS: usize = 300;
/// The fields in which Salt carries a caller's credentials.
const CREDENTIALS: [&str; 4] = ["key", "token", "tok", "password"];

/// The master's answer to a publish.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Accepted(Accepted),
    NoMatch,
    /// By an ACL or the blacklist.
    Forbidden,
}

/// An event without anyone's credentials. A job's own arguments stay, so that it can be run again.
pub fn event(tag: String, mut data: Value) -> Event {
    let of_the_master = ["salt/run/", "salt/wheel/"]
        .iter()
        .any(|start| tag.starts_with(start));
    if of_the_master {
        data = Secrets::default().value(&data);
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

/// Enough time for the master to check each listed id before it answers.
pub fn publish_deadline(publish: &Publish, configured: Option<Duration>) -> Duration {
    let names = |text: &String| text.split(',').count();
    let listed = match &publish.target.body {
        TargetBody::Words(words) => words.iter().map(names).sum(),
        TargetBody::Text(text) => names(text),
    };
    let listed = u32::try_from(listed).unwrap_or(u32::MAX);
    configured.unwrap_or(PUBLISH_DEADLINE) + DEADLINE_PER_ID * listed
}

/// Reads the reply to a publish whose credentials were taken.
pub fn verdict(reply: &Value) -> Result<Verdict, Failure> {
    let load = reply.get("load").unwrap_or(reply);
    if load.text("jid").is_some() {
        return Ok(Verdict::Accepted(Accepted {
            minions: ids(load, "minions"),
        }));
    }
    if load.get("jid") == Some(&Value::Nil) && load.get("minions").is_some() {
        return Ok(Verdict::NoMatch);
    }
    let refusal = match (load.get("error"), load.as_str()) {
        // 3008 says this of any exception, even one after a worker has taken the request.
        (Some(error), _) if error.as_str() != Some("Internal routing error") => excerpt(error),
        (_, Some("bad load")) => "bad load".into(),
        _ if load.get("cluster_retry").is_some() => "its cluster is not ready".into(),
        // An exception may have come after the job went out.
        _ => {
            return Err(Failure::Unanswered(format!(
                "the master failed while publishing ({})",
                excerpt(load)
            )));
        }
    };
    let message =
        format!("the master refused the job, so nothing ran: {refusal}. See the master's log");
    Err(Error::config(message).into())
}

/// The gist of a complaint, which in a traceback is the last line.
pub fn excerpt(complaint: &Value) -> String {
    let complaint = Secrets::default().value(complaint.get("message").unwrap_or(complaint));
    let text = complaint.python_str();
    let last = text.trim().lines().last().unwrap_or_default();
    last.chars().take(MAX_EXCERPT_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::protocol::publish::{Call, Purpose, TargetKind, WireTarget};

    #[test]
    fn the_ids_inside_a_compound_lengthen_the_deadline() {
        let words = vec![format!("L@{}", ["web"; 10_000].join(","))];
        let publish = Publish {
            jid: "20200102030405000001".parse().unwrap(),
            target: WireTarget::new(TargetKind::Compound, TargetBody::Words(words)),
            call: Call::default(),
            purpose: Purpose::Job,
        };
        assert_eq!(publish_deadline(&publish, None), Duration::from_secs(45));
    }

    #[test]
    fn a_routing_error_leaves_the_fate_unknown() {
        let reply = Value::map([
            ("error", "Internal routing error".into()),
            ("success", false.into()),
        ]);
        assert!(matches!(verdict(&reply), Err(Failure::Unanswered(_))));
    }

    #[test]
    fn a_reply_need_not_be_a_map() {
        assert!(matches!(
            verdict(&"bad load".into()),
            Err(Failure::NotSent(_))
        ));
        assert!(matches!(
            verdict(&"Some exception".into()),
            Err(Failure::Unanswered(_))
        ));
    }
}
