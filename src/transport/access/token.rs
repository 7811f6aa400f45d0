//! An external-auth token, renewed when the master stops taking it.

use std::time::{Duration, Instant};

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use crate::engine::data::value::Value;
use crate::transport::{Error, ErrorKind, Login};

/// A refused password is not tried again sooner, so that retries cannot lock the account.
const REFUSAL_STANDS: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct Token {
    login: Login,
    state: Mutex<State>,
}

#[derive(Debug)]
enum State {
    Needed,
    Held(SecretString),
    Refused(Instant, Error),
}

impl Token {
    pub fn new(login: Login) -> Self {
        Self {
            login,
            state: Mutex::new(State::Needed),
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
        let Login {
            eauth, username, ..
        } = &self.login;
        Error::not_permitted(format!(
            "the master refused the login of {username} with {eauth}. Check the password, --username and --eauth, and that `external_auth` lists this user"
        ))
    }

    /// Keeps the token in the answer to a login.
    pub async fn hold(&self, granted: &Value) -> Result<(), Error> {
        *self.state.lock().await = State::Held(self.token_in(granted)?);
        Ok(())
    }

    /// The token, awaiting `log_in` only if there is none.
    pub async fn current(
        &self,
        log_in: impl Future<Output = Result<Value, Error>>,
    ) -> Result<SecretString, Error> {
        let mut state = self.state.lock().await;
        match &*state {
            State::Held(token) => return Ok(token.clone()),
            State::Refused(at, error) if at.elapsed() < REFUSAL_STANDS => return Err(error.clone()),
            _ => {}
        }
        let token = log_in.await.and_then(|granted| self.token_in(&granted));
        *state = match &token {
            Ok(token) => State::Held(token.clone()),
            Err(error) if error.kind() == ErrorKind::NotPermitted => {
                State::Refused(Instant::now(), error.clone())
            }
            Err(_) => State::Needed,
        };
        token
    }

    /// Forgets `refused`, unless another request has replaced it meanwhile.
    pub async fn expire(&self, refused: &SecretString) {
        let mut state = self.state.lock().await;
        if matches!(&*state, State::Held(held) if held.expose_secret() == refused.expose_secret()) {
            *state = State::Needed;
        }
    }

    fn token_in(&self, granted: &Value) -> Result<SecretString, Error> {
        granted
            .text("token")
            .map(Into::into)
            .ok_or_else(|| self.refusal())
    }
}
