//! A master reached through salt-api's rest_cherrypy.

mod events;
mod http;
pub mod json;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::{Response, StatusCode};
use tokio::time::{Instant, sleep_until, timeout};

use super::access::{Access, Grants, Token};
use super::bus::Sink;
use super::error::Failure;
use super::query::{self, Query};
use super::wire::{self, Verdict};
use super::{ApiRoute, Error, lock};
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::MasterInfo;
use crate::engine::protocol::publish::Publish;
use http::{Complaint, Format, Http, Request};

const DEADLINE: Duration = Duration::from_secs(20);
const FIRST_LINE_LAG: Duration = Duration::from_secs(3);
/// Behind a proxy that buffers, a quiet stream shows nothing for as long as it is quiet.
const STREAM_DEADLINE: Duration = Duration::from_hours(24);
/// The answer about a job that JSON cannot hold crosses the bus, and so ends the event stream, after
/// which the job is wanted again. This keeps that from spinning.
const SPOILED_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Api {
    http: Http,
    token: Token,
    /// The jobs that JSON could not hold, and when each was last fetched or why it cannot be.
    spoiled: Mutex<HashMap<Jid, Result<Instant, Error>>>,
}

impl Api {
    pub async fn open(route: ApiRoute) -> Result<(Self, Access, MasterInfo), Error> {
        let api = Self {
            http: Http::new(&route)?,
            token: Token::new(route.login),
            spoiled: Mutex::default(),
        };
        let granted = api.log_in().await?;
        api.token.hold(&granted).await?;
        let grants = Grants::of_api(granted.get("perms").unwrap_or(&Value::Nil));
        let access = Access::new(
            granted.text("user").unwrap_or_default().into(),
            Some(grants),
        );
        let info = MasterInfo {
            name: api.http.url.host_str().unwrap_or_default().into(),
            identity: api.http.url.to_string(),
            joins_words: true,
            stream_may_lag: true,
            ..MasterInfo::default()
        };
        Ok((api, access, info))
    }

    /// Whether salt-api itself answers.
    pub async fn ping(&self) -> Result<(), Error> {
        let answer = self.http.send(request("", None), None).await?;
        answer.map_err(|complaint| self.http.explain(complaint))?;
        Ok(())
    }

    /// The stream ends when the token expires, and at any event that JSON cannot hold.
    pub async fn listen(
        &self,
        sink: &mut Sink,
        deliver: impl Fn(&mut Sink, String, Value),
    ) -> Result<(), Error> {
        // salt-api sends its first line once it is on the bus.
        let open = async {
            let request = Request {
                deadline: STREAM_DEADLINE,
                ..request("events", None)
            };
            let opened = self.authorized(request).await?;
            let mut stream = opened.map_err(|complaint| self.http.explain(complaint))?;
            let first = stream.chunk().await.ok().flatten();
            Ok::<_, Error>((stream, first))
        };
        let mut open = pin!(open);
        let (mut stream, mut next) = match timeout(FIRST_LINE_LAG, &mut open).await {
            Ok(opened) => opened.inspect(|(_, first)| {
                if first.is_some() {
                    sink.connected();
                }
            })?,
            // A proxy that buffers holds back even the headers.
            Err(_) => {
                self.ping().await?;
                sink.connected();
                sink.delayed();
                open.await?
            }
        };
        let (mut lines, begun) = (events::Lines::default(), next.is_some());
        while let Some(chunk) = next {
            for event in lines.feed(&chunk) {
                match event {
                    Ok((tag, data)) => deliver(sink, tag, data),
                    Err(reason) => sink.skipped(reason),
                }
            }
            next = stream.chunk().await.ok().flatten();
        }
        if begun {
            Ok(())
        } else {
            Err(Error::unreachable(format!(
                "{self} ends its event stream at once. Check that its master is running, and see salt-api's log"
            )))
        }
    }

    pub async fn publish(
        &self,
        publish: &Publish,
        metadata: Option<Value>,
    ) -> Result<Verdict, Failure> {
        if !publish.call.args.iter().all(json::holds) {
            return Err(Failure::NotSent(Error::config(
                "salt-api takes JSON, which cannot hold an argument with bytes, an infinite number or a key that is not text. Quote it",
            )));
        }
        let fields = [
            ("client", "local_async".into()),
            ("jid", publish.jid.as_str().into()),
            ("tgt", publish.target.value()),
            ("tgt_type", publish.target.kind.name().into()),
            ("fun", publish.call.fun.as_str().into()),
            ("arg", Value::List(publish.call.args.clone())),
            ("delimiter", publish.target.delimiter.as_str().into()),
        ];
        let metadata = metadata.map(|metadata| ("metadata", metadata));
        let body = Value::list([Value::map(fields.into_iter().chain(metadata))]);
        let request = Request {
            deadline: wire::publish_deadline(publish, None),
            ..request("", Some(&body))
        };
        match self.authorized(request).await? {
            Ok(response) => match self.http.result(response, request).await? {
                Some(Value::Map(nothing)) if nothing.is_empty() => Ok(Verdict::NoMatch),
                Some(reply) => wire::verdict(&reply),
                None => Err(self.not_salt()),
            },
            Err(complaint) if is_forbidden(&complaint) => Ok(Verdict::Forbidden),
            Err(complaint) => Err(self.http.explain(complaint)),
        }
    }

    pub async fn query(&self, query: Query<'_>, user: &str) -> Result<Value, Error> {
        let jid = match query {
            Query::Job(jid) => Some(jid),
            _ => None,
        };
        match jid.and_then(|jid| lock(&self.spoiled).get(jid).cloned()) {
            Some(last) => sleep_until(last? + SPOILED_PAUSE).await,
            None => {
                if let Some(answer) = self.query_as(Format::Json, query, user).await? {
                    return Ok(answer);
                }
            }
        }
        // One value that JSON cannot hold spoils a whole answer; YAML holds more.
        let answer = self.query_as(Format::Yaml, query, user).await?;
        let answer = answer
            .ok_or_else(|| query.failed("its answer holds a value that salt-api cannot carry"));
        if let Some(jid) = jid {
            let outcome = answer
                .as_ref()
                .map(|_| Instant::now())
                .map_err(Clone::clone);
            lock(&self.spoiled).insert(jid.clone(), outcome);
        }
        answer
    }

    /// `None` if the answer cannot be had in this format.
    async fn query_as(
        &self,
        format: Format,
        query: Query<'_>,
        user: &str,
    ) -> Result<Option<Value>, Error> {
        let mut call = vec![
            ("client", query.client().into()),
            ("fun", query.fun().into()),
        ];
        if query.client() == "runner" {
            call.extend(query.arguments());
            call.push(("full_return", true.into()));
        }
        let body = Value::list([Value::map(call)]);
        let request = Request {
            format,
            deadline: query::DEADLINE,
            ..request("", Some(&body))
        };
        let event = match self.authorized(request).await? {
            Ok(response) => self.http.result(response, request).await?,
            Err(complaint) if complaint.text.contains("serialize") => None,
            Err(complaint) if is_forbidden(&complaint) => return Err(query.not_granted(user)),
            Err(complaint) => return Err(self.http.explain(complaint).into()),
        };
        event
            .map(|mut event| query.answer(event.remove("data").unwrap_or_default()))
            .transpose()
    }

    /// Nothing is done for a request with an expired token, so it is safe to send again.
    async fn authorized(
        &self,
        request: Request<'_>,
    ) -> Result<Result<Response, Complaint>, Failure> {
        let mut renewed = false;
        loop {
            let token = self.token.current(self.log_in()).await?;
            match self.http.send(request, Some(&token)).await? {
                Err(complaint)
                    if complaint.status == StatusCode::UNAUTHORIZED
                        && !is_forbidden(&complaint)
                        && !renewed =>
                {
                    self.token.expire(&token).await;
                    renewed = true;
                }
                answer => return Ok(answer),
            }
        }
    }

    fn not_salt(&self) -> Failure {
        Failure::Unanswered(format!(
            "{} gave an answer that is not salt-api's",
            self.http.url
        ))
    }

    async fn log_in(&self) -> Result<Value, Error> {
        let body = Value::map(self.token.credentials());
        let request = request("login", Some(&body));
        match self.http.send(request, None).await? {
            Ok(response) => {
                let granted = self.http.result(response, request).await?;
                Ok(granted.ok_or_else(|| self.not_salt())?)
            }
            Err(complaint) if complaint.status == StatusCode::UNAUTHORIZED => {
                Err(self.token.refusal())
            }
            Err(complaint) => Err(self.http.explain(complaint).into()),
        }
    }
}

impl std::fmt::Display for Api {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "salt-api at {}", self.http.url)
    }
}

fn request<'a>(path: &'static str, body: Option<&'a Value>) -> Request<'a> {
    Request {
        path,
        body,
        format: Format::Json,
        deadline: DEADLINE,
    }
}

/// salt-api answers 401 for a bad token and for a missing grant alike; only the words differ.
fn is_forbidden(complaint: &Complaint) -> bool {
    let of_a_grant = ["Authorization error", "occurred for user"];
    complaint.status == StatusCode::UNAUTHORIZED
        && of_a_grant
            .iter()
            .any(|words| complaint.text.contains(words))
}
