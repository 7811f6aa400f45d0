//! HTTP to salt-api, and what each way of failing means.

use std::error::Error as _;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};

use super::json;
use crate::engine::data::value::Value;
use crate::engine::data::yaml;
use crate::transport::error::{Failure, plain};
use crate::transport::{ApiRoute, Error, tls};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// Finds out a link that died in silence, as when a laptop sleeps.
const KEEPALIVE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 512 << 20;
const MAX_COMPLAINT_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub struct Http {
    pub url: Url,
    client: Client,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub path: &'static str,
    /// Makes it a POST.
    pub body: Option<&'a Value>,
    pub format: Format,
    /// For the answer to begin, and again for it to end.
    pub deadline: Duration,
}

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Yaml,
}

/// An answer other than success.
#[derive(Debug)]
pub struct Complaint {
    pub status: StatusCode,
    /// The sentence on CherryPy's error page.
    pub text: String,
}

impl Http {
    pub fn new(route: &ApiRoute) -> Result<Self, Error> {
        tls::install_provider();
        // A new connection for each request, no retry and no redirect: a failure to connect then
        // proves that nothing was sent, and credentials go nowhere else.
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
        let client = builder.build().map_err(|fault| {
            Error::config(format!(
                "cannot set up TLS: {}. Name the certificates to trust with --api-ca",
                cause(&fault)
            ))
        })?;
        let mut url = route.url.clone();
        url.set_path(&format!("{}/", route.url.path().trim_end_matches('/')));
        Ok(Self { url, client })
    }

    pub async fn send(
        &self,
        request: Request<'_>,
        token: Option<&SecretString>,
    ) -> Result<Result<Response, Complaint>, Failure> {
        let method = request.body.map_or(Method::GET, |_| Method::POST);
        let accepted = match request.format {
            Format::Json => "application/json",
            Format::Yaml => "application/x-yaml",
        };
        let mut builder = self
            .client
            .request(method, format!("{}{}", self.url, request.path))
            .header(ACCEPT, accepted);
        if let Some(body) = request.body {
            builder = builder.header(CONTENT_TYPE, "application/json").json(body);
        }
        if let Some(Ok(mut header)) =
            token.map(|token| HeaderValue::from_str(token.expose_secret()))
        {
            header.set_sensitive(true);
            builder = builder.header("X-Auth-Token", header);
        }
        let sent = self
            .within(request.deadline + CONNECT_DEADLINE, builder.send())
            .await?;
        let response = sent.map_err(|fault| self.failure(&fault))?;
        let status = response.status();
        if status.is_success() {
            return Ok(Ok(response));
        }
        let page = self
            .body(response, MAX_COMPLAINT_BYTES, CONNECT_DEADLINE)
            .await
            .unwrap_or_default();
        let page = String::from_utf8_lossy(&page);
        let sentence = page
            .split_once("<p>")
            .and_then(|(_, rest)| rest.split_once("</p>"));
        let text = sentence
            .map_or("", |(text, _)| text)
            .chars()
            .take(300)
            .collect();
        Ok(Err(Complaint { status, text }))
    }

    /// The one result in an answer's `return`, if the answer can be read.
    pub async fn result(
        &self,
        response: Response,
        request: Request<'_>,
    ) -> Result<Option<Value>, Failure> {
        let bytes = self
            .body(response, MAX_ANSWER_BYTES, request.deadline)
            .await?;
        let answer = match request.format {
            Format::Json => json::parse(&bytes).ok(),
            Format::Yaml => yaml::load(&String::from_utf8_lossy(&bytes)).ok(),
        };
        Ok(
            match answer.and_then(|mut answer| answer.remove("return")) {
                Some(Value::List(results)) => results.into_iter().next(),
                _ => None,
            },
        )
    }

    /// What a complaint means, where the caller knows no better.
    pub fn explain(&self, Complaint { status, text }: Complaint) -> Failure {
        let url = &self.url;
        let disabled = text
            .strip_prefix("Client disabled: ")
            .and_then(|rest| rest.split('.').next());
        Failure::NotSent(match (status.as_u16(), disabled) {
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
            _ => return Failure::Unanswered(format!("salt-api at {url} answered {status}")),
        })
    }

    async fn body(
        &self,
        mut response: Response,
        limit: usize,
        deadline: Duration,
    ) -> Result<Vec<u8>, Failure> {
        let reading = async {
            let mut bytes = Vec::new();
            while let Some(chunk) = response
                .chunk()
                .await
                .map_err(|fault| self.failure(&fault))?
            {
                bytes.extend(chunk);
                if bytes.len() > limit {
                    let size = limit >> 20;
                    return Err(Failure::Unanswered(format!(
                        "{} answered with over {size} MiB",
                        self.url
                    )));
                }
            }
            Ok(bytes)
        };
        self.within(deadline, reading).await?
    }

    async fn within<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        tokio::time::timeout(deadline, work).await.map_err(|_| {
            Failure::Unanswered(format!(
                "salt-api at {} gave no answer in {} s",
                self.url,
                deadline.as_secs()
            ))
        })
    }

    fn failure(&self, fault: &reqwest::Error) -> Failure {
        let (url, cause) = (&self.url, cause(fault));
        if !fault.is_connect() {
            return Failure::Unanswered(format!(
                "salt-api at {url} broke off without an answer ({cause})"
            ));
        }
        Failure::NotSent(Error::unreachable(
            match cause.strip_prefix("invalid peer certificate: ") {
                Some(why) if why.contains("UnsupportedCertVersion") => format!(
                    "the certificate of {url} is X.509 version 1, which cannot be checked against a CA. Name that very certificate with --api-ca FILE, or give salt-api a version 3 certificate"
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

/// The innermost fault, which the layers above only wrap.
fn cause(fault: &reqwest::Error) -> String {
    let innermost = std::iter::successors(fault.source(), |inner| (*inner).source()).last();
    plain(innermost.unwrap_or(fault))
}
