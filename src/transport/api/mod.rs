//! A master reached through salt-api's rest_cherrypy.

mod events;
mod http;
pub mod json;
mod turns;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::StatusCode;
use tokio::time::{Instant, sleep_until, timeout};

use super::access::{Access, Grants, Token};
use super::bus::Sink;
use super::call::{self, Client, MasterCall};
use super::error::RequestError;
use super::gate::Permit;
use super::wire::{self, PublishReply};
use super::{ApiRoute, Error, lock};
use crate::engine::data::value::Value;
use crate::engine::protocol::master::MasterInfo;
use crate::engine::protocol::publish::Publish;
use http::{Format, Http, HttpError, HttpResult, Request};
use turns::Turns;

const DEADLINE: Duration = Duration::from_secs(20);
const FIRST_LINE_TIMEOUT: Duration = Duration::from_secs(3);
/// A buffering proxy sends nothing, not even headers, until there are enough events.
const STREAM_DEADLINE: Duration = Duration::from_hours(24);
/// The minimum time between two fetches of a job that JSON cannot encode. Such an answer crosses
/// the bus and ends the event stream, and the reconnect fetches the job again.
const NON_JSON_REFETCH_DELAY: Duration = Duration::from_secs(5);
const LONGEST_RUNNER: Duration = Duration::from_hours(24);
const NOT_JSON: &str = "salt-api takes JSON, which cannot encode bytes, an infinite number or a key that is not text. Put that argument in quotes";

#[derive(Debug)]
pub struct Api {
    http: Http,
    token: Token,
    turns: Turns,
    /// The jobs that JSON cannot encode, each with the time or the error of its last fetch.
    non_json_jobs: Mutex<HashMap<String, Result<Instant, Error>>>,
}

impl Api {
    pub async fn open(route: ApiRoute) -> Result<(Self, Access, MasterInfo), Error> {
        let api = Self {
            http: Http::new(&route)?,
            token: Token::new(route.login),
            turns: Turns::default(),
            non_json_jobs: Mutex::default(),
        };
        let granted = api.log_in().await?;
        api.token.store(&granted).await?;
        let grants = Grants::of_api(granted.get("perms").unwrap_or(&Value::Nil));
        let access = Access::with_token(granted.text("user"), grants);
        let info = MasterInfo {
            name: api.http.url.host_str().unwrap_or_default().into(),
            identity: api.http.url.to_string(),
            joins_words: true,
            stream_may_lag: true,
            ..MasterInfo::default()
        };
        Ok((api, access, info))
    }

    /// Checks that salt-api answers. Its master may still be down.
    pub async fn ping(&self) -> Result<(), Error> {
        let answer = self.http.send(request("", None), None).await?;
        answer.map_err(|error| self.http.explain(error))?;
        Ok(())
    }

    /// The stream ends when the token expires, and at any event that JSON cannot encode.
    pub async fn listen(
        &self,
        sink: &mut Sink,
        deliver: impl Fn(&mut Sink, String, Value),
    ) -> Result<(), Error> {
        // salt-api sends its first line when it has connected to the bus.
        let open = async {
            let request = Request {
                deadline: STREAM_DEADLINE,
                ..request("events", None)
            };
            let opened = self.send_with_token(request).await?;
            let mut stream = opened.map_err(|error| self.http.explain(error))?;
            let first = stream.chunk().await.ok().flatten();
            Ok::<_, Error>((stream, first))
        };
        let mut open = pin!(open);
        let (mut stream, mut next) = match timeout(FIRST_LINE_TIMEOUT, &mut open).await {
            Ok(opened) => opened.inspect(|(_, first)| {
                if first.is_some() {
                    sink.connected();
                }
            })?,
            // A buffering proxy delays even the headers.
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
            return Ok(());
        }
        Err(Error::unreachable(format!(
            "{self} closes its event stream immediately. Check that its master is running, and see salt-api's log"
        )))
    }

    pub async fn publish(
        &self,
        publish: Permit<'_, Publish>,
        options: Vec<(&str, Value)>,
    ) -> Result<PublishReply, RequestError> {
        let mut values = publish.call.args.iter().chain([&publish.call.options]);
        if !values.all(json::can_encode) {
            return Err(Error::config(NOT_JSON).into());
        }
        let mut fields = wire::job_fields(&publish);
        fields.push(("client", "local_async".into()));
        fields.extend(options);
        let body = Value::list([Value::map(fields)]);
        let request = Request {
            deadline: wire::publish_deadline(&publish, None),
            ..request("", Some(&body))
        };
        match self
            .turns
            .start_alone(self.send_with_token(request))
            .await?
        {
            Ok(response) => match self.http.result(response, request).await? {
                Some(Value::Map(nothing)) if nothing.is_empty() => Ok(PublishReply::NoMatch),
                Some(reply) => wire::parse_publish_reply(&reply),
                None => Err(self.unexpected_answer()),
            },
            Err(error) if is_forbidden(&error) => Ok(PublishReply::Forbidden),
            Err(error) => Err(self.http.explain(error)),
        }
    }

    pub async fn call(&self, call: Permit<'_, MasterCall>, user: &str) -> Result<Value, Error> {
        let jid = call.jid();
        match jid.and_then(|jid| lock(&self.non_json_jobs).get(jid).cloned()) {
            Some(last) => sleep_until(last? + NON_JSON_REFETCH_DELAY).await,
            None => {
                if let Some(answer) = self.call_as(Format::Json, &call, user).await? {
                    return Ok(answer);
                }
                if !call.only_reads() {
                    return Err(call.failed(
                        "salt-api could not encode its answer, so it may have taken effect",
                    ));
                }
            }
        }
        // One value that JSON cannot encode fails the whole answer. YAML can encode more values.
        tracing::debug!(fun = %call.fun, jid, "asking for the answer as YAML");
        let answer = self.call_as(Format::Yaml, &call, user).await?;
        let answer =
            answer.ok_or_else(|| call.failed("its answer has a value that salt-api cannot encode"));
        if let Some(jid) = jid {
            let outcome = answer.as_ref().map(|_| Instant::now());
            lock(&self.non_json_jobs).insert(jid.into(), outcome.map_err(Clone::clone));
        }
        answer
    }

    /// Starts a runner, and returns a reply that has its jid. Where salt-api has only the client
    /// that waits, that is when the runner has ended.
    pub async fn start(
        &self,
        call: &Permit<'_, MasterCall>,
        user: &str,
    ) -> Result<Value, RequestError> {
        let waits = [
            ("full_return", true.into()),
            ("timeout", Value::Int(LONGEST_RUNNER.as_secs().into())),
        ];
        let mut refusal = self.unexpected_answer();
        for (client, options, deadline) in [
            ("runner_async", &[][..], call::DEADLINE),
            ("runner", &waits, LONGEST_RUNNER),
        ] {
            let fields = [("client", client.into()), ("fun", (*call.fun).into())].into_iter();
            let body = Value::list([Value::map(
                fields.chain(call.arguments()).chain(options.to_vec()),
            )]);
            if !json::can_encode(&body) {
                return Err(Error::config(NOT_JSON).into());
            }
            let request = Request {
                deadline,
                ..request("", Some(&body))
            };
            match self
                .turns
                .start_alone(self.send_with_token(request))
                .await?
            {
                Ok(response) => {
                    let mut reply = self
                        .http
                        .result(response, request)
                        .await?
                        .ok_or_else(|| self.unexpected_answer())?;
                    return Ok(reply.remove("data").unwrap_or(reply));
                }
                Err(error) if error.status == StatusCode::INTERNAL_SERVER_ERROR => {
                    let cause = format!(
                        "{self} answered 500, as it does for an unknown function or a missing argument, and for other faults"
                    );
                    return Err(RequestError::Unanswered(cause));
                }
                Err(error) if error.disabled_client().is_some() => {
                    refusal = self.http.explain(error)
                }
                Err(error) if is_forbidden(&error) => return Err(call.not_granted(user).into()),
                Err(error) => return Err(self.http.explain(error)),
            }
        }
        Err(refusal)
    }

    /// Returns `None` if salt-api cannot encode the answer in this format.
    async fn call_as(
        &self,
        format: Format,
        call: &MasterCall,
        user: &str,
    ) -> Result<Option<Value>, Error> {
        let client = call.client.to_string();
        let mut fields = vec![("client", client.into()), ("fun", (*call.fun).into())];
        fields.extend(call.arguments());
        if call.client == Client::Runner {
            fields.push(("full_return", true.into()));
        }
        let body = Value::list([Value::map(fields)]);
        let request = Request {
            format,
            deadline: call::DEADLINE,
            ..request("", Some(&body))
        };
        let sent = self.send_with_token(request);
        let mut answer = if call.only_reads() {
            self.turns.start_with_others(sent).await?
        } else {
            self.turns.start_alone(sent).await?
        };
        // It may have started together with another request. See `Turns`.
        if call.only_reads() && answer.as_ref().is_err_and(is_unexplained) {
            answer = self
                .turns
                .start_alone(self.send_with_token(request))
                .await?;
        }
        let event = match answer {
            Ok(response) => self.http.result(response, request).await?,
            Err(error) if error.text.contains("serialize") => None,
            Err(error) if is_forbidden(&error) => return Err(call.not_granted(user)),
            Err(error) => return Err(self.http.explain(error).into()),
        };
        let data = event.map(|mut event| event.remove("data").unwrap_or_default());
        data.map(|data| call.answer(data)).transpose()
    }

    async fn send_with_token(&self, request: Request<'_>) -> Result<HttpResult, RequestError> {
        let send = |token| self.http.send(request, Some(token));
        self.token.send(|| self.log_in(), send, is_expired).await
    }

    fn unexpected_answer(&self) -> RequestError {
        let url = &self.http.url;
        RequestError::Unanswered(format!("{url} gave an answer that is not from salt-api"))
    }

    async fn log_in(&self) -> Result<Value, Error> {
        let body = Value::map(self.token.credentials());
        let request = request("login", Some(&body));
        match self.http.send(request, None).await? {
            Ok(response) => {
                let granted = self.http.result(response, request).await?;
                Ok(granted.ok_or_else(|| self.unexpected_answer())?)
            }
            Err(error) if error.status == StatusCode::UNAUTHORIZED => Err(self.token.refusal()),
            Err(error) => Err(self.http.explain(error).into()),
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

/// salt-api answers 401 both for a bad token and for a missing grant. Only the text differs.
fn is_forbidden(error: &HttpError) -> bool {
    let HttpError { status, text } = error;
    *status == StatusCode::UNAUTHORIZED
        && (text.contains("Authorization error") || text.contains("occurred for user"))
}

fn is_unexplained(error: &HttpError) -> bool {
    error.status == StatusCode::INTERNAL_SERVER_ERROR && !error.text.contains("serialize")
}

fn is_expired(answer: &HttpResult) -> bool {
    matches!(answer, Err(error) if error.status == StatusCode::UNAUTHORIZED && !is_forbidden(error))
}
