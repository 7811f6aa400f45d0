//! An external auth token, which is renewed when the master rejects it.

use std::time::{Duration, Instant};

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use crate::engine::data::value::Value;
use crate::transport::error::RequestError;
use crate::transport::{Error, ErrorKind, Login};

/// The wait before a refused password is tried again, so that retries cannot lock the account.
const LOGIN_RETRY_DELAY: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct Token {
    login: Login,
    state: Mutex<State>,
}

#[derive(Debug)]
enum State {
    Missing,
    Valid(SecretString),
    Refused(Instant, Error),
}

impl Token {
    pub fn new(login: Login) -> Self {
        Self {
            login,
            state: Mutex::new(State::Missing),
        }
    }

    /// The fields of a request for a token.
    pub fn credentials(&self) -> [(&'static str, Value); 3] {
        [
            ("eauth", self.login.eauth.as_str().into()),
            ("username", self.login.username.as_str().into()),
            ("password", self.login.password.expose_secret().into()),
        ]
    }

    pub fn refusal(&self) -> Error {
        let (eauth, username) = (&self.login.eauth, &self.login.username);
        Error::not_permitted(format!(
            "the master refused the login of {username} with {eauth}. Check the password, --username and --eauth, and that `external_auth` lists this user"
        ))
    }

    /// Stores the token from the answer to a login.
    pub async fn store(&self, granted: &Value) -> Result<(), Error> {
        *self.state.lock().await = State::Valid(self.token_in(granted)?);
        Ok(())
    }

    /// Sends a request with the token. If the token has expired, the master did nothing with the
    /// request, so it is safe to log in and send it once more.
    pub async fn send<T, L, S>(
        &self,
        log_in: impl Fn() -> L,
        send: impl Fn(SecretString) -> S,
        is_expired: impl Fn(&T) -> bool,
    ) -> Result<T, RequestError>
    where
        L: Future<Output = Result<Value, Error>>,
        S: Future<Output = Result<T, RequestError>>,
    {
        let token = self.current(log_in()).await?;
        let reply = send(token.clone()).await?;
        if !is_expired(&reply) {
            return Ok(reply);
        }
        tracing::debug!("the token was refused; logging in again");
        self.expire(&token).await;
        send(self.current(log_in()).await?).await
    }

    /// Returns the token. Awaits `log_in` only if there is none.
    async fn current(
        &self,
        log_in: impl Future<Output = Result<Value, Error>>,
    ) -> Result<SecretString, Error> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Valid(token) => return Ok(token.clone()),
            State::Refused(at, error) if at.elapsed() < LOGIN_RETRY_DELAY => {
                return Err(error.clone());
            }
            _ => {}
        }
        let token = log_in.await.and_then(|granted| self.token_in(&granted));
        *state = match &token {
            Ok(token) => State::Valid(token.clone()),
            Err(error) if error.kind() == ErrorKind::NotPermitted => {
                State::Refused(Instant::now(), error.clone())
            }
            Err(_) => State::Missing,
        };
        token
    }

    /// Forgets `refused`, unless another request has replaced it meanwhile.
    async fn expire(&self, refused: &SecretString) {
        let mut state = self.state.lock().await;
        if matches!(&*state, State::Valid(current) if current.expose_secret() == refused.expose_secret())
        {
            *state = State::Missing;
        }
    }

    fn token_in(&self, granted: &Value) -> Result<SecretString, Error> {
        Ok(granted.text("token").ok_or_else(|| self.refusal())?.into())
    }
}
