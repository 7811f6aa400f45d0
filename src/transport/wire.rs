//! The parts of Salt's protocol that both routes share: requests, replies and event masking.

use std::time::Duration;

use super::Error;
use super::error::RequestError;
use crate::engine::MinionId;
use crate::engine::call::redact::{MASK, Secrets};
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Event;
use crate::engine::protocol::publish::{Accepted, Publish, TYPED_KEY, TargetBody};

const PUBLISH_DEADLINE: Duration = Duration::from_secs(15);
const DEADLINE_PER_ID: Duration = Duration::from_millis(3);
const MAX_EXCERPT_CHARS: usize = 300;
/// The fields in which Salt carries a caller's credentials.
const CREDENTIALS: [&str; 4] = ["key", "token", "tok", "password"];

/// The master's answer to a publish.
#[derive(Debug, PartialEq, strum::IntoStaticStr)]
pub enum PublishReply {
    Accepted(Accepted),
    NoMatch,
    /// An ACL or the blacklist forbids the job.
    Forbidden,
}

/// Builds an event with all credentials masked. A job's arguments stay, so that it can be rerun.
pub fn event(tag: String, mut data: Value) -> Event {
    if tag.starts_with("salt/run/") || tag.starts_with("salt/wheel/") {
        // A runner's return is a job's like any other, and is masked where events are shown.
        let returned = tag
            .starts_with("salt/run/")
            .then(|| data.remove("return"))
            .flatten();
        data = Secrets::default().value(&data);
        if let (Value::Map(entries), Some(value)) = (&mut data, returned) {
            entries.push(("return".into(), value));
        }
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

/// Splits the tag of an event that a syndic relayed into the syndic's id and the original tag.
pub fn relayed_tag(tag: &str) -> Option<(&str, &str)> {
    tag.strip_prefix("syndic/")?.split_once('/')
}

/// The fields of a publish request that are the same on both routes.
pub fn job_fields(publish: &Publish) -> Vec<(&'static str, Value)> {
    vec![
        ("jid", publish.jid.as_str().into()),
        ("tgt", publish.target.value()),
        ("tgt_type", publish.target.kind.name().into()),
        ("fun", publish.call.fun_value()),
        ("arg", Value::List(publish.call.args.clone())),
    ]
}

/// The publish options, by Salt's names. `marks_purpose` adds ours to the operator's metadata.
pub fn job_options(publish: &Publish, marks_purpose: bool) -> Vec<(&str, Value)> {
    let given = publish.call.options.as_map().unwrap_or_default().iter();
    let mut options: Vec<_> = given
        .filter_map(|(name, value)| Some((name.as_str()?, value.clone())))
        .collect();
    let typed: Vec<_> = options
        .extract_if(.., |(name, _)| *name == TYPED_KEY)
        .collect();
    if marks_purpose {
        let theirs = options
            .extract_if(.., |(name, _)| *name == "metadata")
            .next();
        let mut metadata = theirs.map_or_else(
            || publish.purpose.metadata(),
            |(_, it)| publish.purpose.metadata_with(&it),
        );
        if let Value::Map(entries) = &mut metadata {
            entries.extend(typed.into_iter().map(|(name, text)| (name.into(), text)));
        }
        options.push(("metadata", metadata));
    }
    options.push(("delimiter", publish.target.delimiter.as_str().into()));
    options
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

/// Interprets the reply to a publish that passed authentication.
pub fn parse_publish_reply(reply: &Value) -> Result<PublishReply, RequestError> {
    let load = reply.get("load").unwrap_or(reply);
    if load.text("jid").is_some() {
        let minions = ids(load, "minions");
        return Ok(PublishReply::Accepted(Accepted { minions }));
    }
    if load.get("jid") == Some(&Value::Nil) && load.get("minions").is_some() {
        return Ok(PublishReply::NoMatch);
    }
    let refusal = match (load.get("error"), load.as_str()) {
        // 3008 sends this error for any exception, even after a worker has received the request.
        (Some(error), _) if error.as_str() != Some("Internal routing error") => excerpt(error),
        (_, Some("bad load")) => "bad load".into(),
        _ if load.get("cluster_retry").is_some() => "its cluster is not ready".into(),
        // An exception may have happened after the job was sent.
        _ => {
            let cause = format!("the master failed while publishing ({})", excerpt(load));
            return Err(RequestError::Unanswered(cause));
        }
    };
    let message =
        format!("the master refused the job, so nothing ran: {refusal}. See the master's log");
    Err(Error::config(message).into())
}

/// A short form of an error from Salt. For a traceback, this is the last line.
pub fn excerpt(error: &Value) -> String {
    let error = Secrets::default().value(error.get("message").unwrap_or(error));
    let text = error.python_str();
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
        assert!(matches!(
            parse_publish_reply(&reply),
            Err(RequestError::Unanswered(_))
        ));
    }

    #[test]
    fn a_reply_need_not_be_a_map() {
        let error = |reply: &str| parse_publish_reply(&reply.into()).unwrap_err();
        assert!(matches!(error("bad load"), RequestError::NotSent(_)));
        assert!(matches!(
            error("Some exception"),
            RequestError::Unanswered(_)
        ));
    }
}
