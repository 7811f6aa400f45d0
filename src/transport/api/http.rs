//! HTTP requests to salt-api, and the error message for each kind of failure.

use std::error::Error as _;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};

use super::json;
use crate::engine::data::value::Value;
use crate::engine::data::yaml;
use crate::transport::error::{RequestError, error_text};
use crate::transport::{ApiRoute, Error, tls};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Detects a connection that died without being closed, for example while a laptop slept.
const KEEPALIVE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 512 << 20;
const MAX_ERROR_PAGE_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Http {
    pub url: Url,
    client: Client,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub path: &'static str,
    /// A request with a body is a POST.
    pub body: Option<&'a Value>,
    pub format: Format,
    /// Applies once to the headers of the answer, and again to its body.
    pub deadline: Duration,
}

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Yaml,
}

/// An answer whose status is not 2xx.
#[derive(Debug)]
pub struct HttpError {
    pub status: StatusCode,
    /// The sentence on CherryPy's error page.
    pub text: String,
}

pub type HttpResult = Result<Response, HttpError>;

impl Http {
    pub fn new(route: &ApiRoute) -> Result<Self, Error> {
        tls::install_provider();
        // Use a new connection for each request, with no retry and no redirect. A failure to
        // connect then proves that nothing was sent, and credentials never go to another server.
        let mut builder = Client::builder()
            .pool_max_idle_per_host(0)
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_DEADLINE)
            .tcp_keepalive(KEEPALIVE)
            .tcp_keepalive_interval(KEEPALIVE)
            .user_agent(concat!("saltscope/", env!("CARGO_PKG_VERSION")));
        if ApiRoute::is_loopback(&route.url) {
            builder = builder.no_proxy();
        }
        if let Some(ca) = &route.ca {
            builder = builder.tls_backend_preconfigured(tls::trusting(ca)?);
        }
        let client = builder.build().map_err(|error| {
            Error::config(format!(
                "cannot set up TLS: {}. Name the certificates to trust with --api-ca",
                cause(&error)
            ))
        })?;
        let mut url = route.url.clone();
        url.set_path(&format!("{}/", route.url.path().trim_end_matches('/')));
        Ok(Self { url, client })
    }

    pub async fn send(
        &self,
        request: Request<'_>,
        token: Option<SecretString>,
    ) -> Result<HttpResult, RequestError> {
        let method = request.body.map_or(Method::GET, |_| Method::POST);
        let accepted = match request.format {
            Format::Json => "application/json",
            Format::Yaml => "application/x-yaml",
        };
        let url = format!("{}{}", self.url, request.path);
        let mut builder = self.client.request(method, url).header(ACCEPT, accepted);
        if let Some(body) = request.body {
            builder = builder.header(CONTENT_TYPE, "application/json").json(body);
        }
        if let Some(Ok(mut header)) =
            token.map(|token| HeaderValue::from_str(token.expose_secret()))
        {
            header.set_sensitive(true);
            builder = builder.header("X-Auth-Token", header);
        }
        let deadline = request.deadline + CONNECT_DEADLINE;
        let sent = self.with_timeout(deadline, builder.send()).await?;
        let response = sent.map_err(|error| self.failure(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(Ok(response));
        }
        let page = self.body(response, MAX_ERROR_PAGE_BYTES, CONNECT_DEADLINE);
        let page = page.await.unwrap_or_default();
        let page = String::from_utf8_lossy(&page);
        let (_, rest) = page.split_once("<p>").unwrap_or_default();
        let (sentence, _) = rest.split_once("</p>").unwrap_or_default();
        let text = sentence.chars().take(300).collect();
        Ok(Err(HttpError { status, text }))
    }

    /// The single result in an answer's `return` list. `None` if the answer cannot be parsed.
    pub async fn result(
        &self,
        response: Response,
        request: Request<'_>,
    ) -> Result<Option<Value>, RequestError> {
        let bytes = self
            .body(response, MAX_ANSWER_BYTES, request.deadline)
            .await?;
        let answer = match request.format {
            Format::Json => json::parse(&bytes).ok(),
            Format::Yaml => yaml::load(&String::from_utf8_lossy(&bytes)).ok(),
        };
        match answer.and_then(|mut answer| answer.remove("return")) {
            Some(Value::List(results)) => Ok(results.into_iter().next()),
            _ => Ok(None),
        }
    }

    /// The general message for an HTTP error. Callers handle their special cases first.
    pub fn explain(&self, error: HttpError) -> RequestError {
        let (url, HttpError { status, text }) = (&self.url, &error);
        RequestError::NotSent(match (status.as_u16(), error.disabled_client()) {
            (400, Some(client)) => Error::not_permitted(format!(
                "salt-api at {url} has its {client} client disabled. Set `netapi_enable_clients: [local_async, runner, wheel]` on the master, and restart salt-api"
            )),
            (401 | 403, _) => Error::not_permitted(format!(
                "salt-api at {url} refused access ({status}). Check `external_auth` and `api_acl` on the master"
            )),
            (413, _) => Error::config(format!(
                "the request is too large for salt-api at {url}. Use smaller batches, or raise `rest_cherrypy: max_request_body_size`"
            )),
            (300..500, _) => Error::config(format!(
                "{url} answered {status}. {text} Check that --api is the address of salt-api's rest_cherrypy"
            )),
            (503, _) if text.contains("not available") => Error::unreachable(format!(
                "salt-api at {url} is up, but its master is not. Check that salt-master is running there"
            )),
            _ => return RequestError::Unanswered(format!("salt-api at {url} answered {status}")),
        })
    }

    async fn body(
        &self,
        mut response: Response,
        limit: usize,
        deadline: Duration,
    ) -> Result<Vec<u8>, RequestError> {
        let reading = async {
            let mut bytes = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(|it| self.failure(&it))? {
                bytes.extend(chunk);
                if bytes.len() > limit {
                    let cause = format!("{} answered with over {} MiB", self.url, limit >> 20);
                    return Err(RequestError::Unanswered(cause));
                }
            }
            Ok(bytes)
        };
        self.with_timeout(deadline, reading).await?
    }

    async fn with_timeout<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, RequestError> {
        let (url, seconds) = (&self.url, deadline.as_secs());
        let too_late = |_| format!("salt-api at {url} did not answer within {seconds} s");
        let done = tokio::time::timeout(deadline, work).await;
        done.map_err(too_late).map_err(RequestError::Unanswered)
    }

    fn failure(&self, error: &reqwest::Error) -> RequestError {
        let (url, cause) = (&self.url, cause(error));
        if !error.is_connect() {
            return RequestError::Unanswered(format!(
                "salt-api at {url} closed the connection without an answer ({cause})"
            ));
        }
        RequestError::NotSent(Error::unreachable(
            match cause.strip_prefix("invalid peer certificate: ") {
                Some(why) if why.contains("UnsupportedCertVersion") => format!(
                    "the certificate of {url} is X.509 version 1, which cannot be checked against a CA. Name the certificate itself with --api-ca FILE, or give salt-api a version 3 certificate"
                ),
                Some(why) => format!(
                    "the certificate of {url} is not trusted ({why}). Name the CA that signed it, or the certificate itself, with --api-ca FILE"
                ),
                None if cause.contains("corrupt message") => {
                    format!("{url} does not speak TLS. Give salt-api a certificate, or use http://")
                }
                None => format!(
                    "cannot reach salt-api at {url}: {cause}. Check the address, and that salt-api is running"
                ),
            },
        ))
    }
}

/// The text of the innermost error. The outer errors only wrap it.
fn cause(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(error.source(), |inner| (*inner).source()).last();
    error_text(innermost.unwrap_or(error))
}

impl HttpError {
    pub fn disabled_client(&self) -> Option<&str> {
        self.text
            .strip_prefix("Client disabled: ")?
            .split('.')
            .next()
    }
}
