//! Choosing jobs by user, target, function, minion and outcome.

use std::str::FromStr;

use super::{Summary, Tally};
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::job::Status;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub user: Option<Pattern>,
    pub target: Option<Pattern>,
    pub fun: Option<Pattern>,
    /// A whole id, or a glob.
    pub minion: Option<Pattern>,
    pub status: Option<Verdict>,
    /// Each must be found in some column.
    pub words: Vec<Pattern>,
    pub probes: bool,
    /// A job whose time is unknown is in no period.
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

/// Text to find in any letter case, or a glob for the whole if it has `*`, `?` or `[`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: String,
    glob: Option<glob::Pattern>,
}

/// What a job may be picked for. All but `Ok` need only one such minion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    Failed,
    Running,
    Silent,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    #[error("a quote is not closed")]
    OpenQuote,
    #[error("`{}` is not a status: use ok, failed, running or silent", text::line(.0))]
    UnknownStatus(String),
}

impl FromStr for Filter {
    type Err = FilterError;

    /// Words such as `user:bob fun:state.* status:failed nginx`.
    fn from_str(line: &str) -> Result<Self, FilterError> {
        let mut filter = Self::default();
        let words = shlex::split(line).ok_or(FilterError::OpenQuote)?;
        for word in &words {
            let (name, value) = word.split_once(':').unwrap_or_default();
            let pattern = (!value.is_empty()).then(|| value.into());
            match name {
                "user" => filter.user = pattern,
                "target" => filter.target = pattern,
                "fun" => filter.fun = pattern,
                "minion" => filter.minion = pattern,
                "status" => filter.status = pattern.map(|_| value.parse()).transpose()?,
                _ => filter.words.push(word.as_str().into()),
            }
        }
        Ok(filter)
    }
}

impl Filter {
    /// Checks everything but the outcome, which is slow to find out.
    pub fn takes<'a>(&self, job: &Summary, mut ids: impl Iterator<Item = &'a MinionId>) -> bool {
        let allows = |pattern: &Option<Pattern>, text| pattern.iter().all(|it| it.finds(text));
        let columns = [
            job.jid.as_str(),
            &job.started_by,
            &job.target,
            &job.fun,
            &job.args,
        ];
        (self.probes || !job.probe)
            && self
                .since
                .is_none_or(|since| job.time.is_some_and(|time| time >= since))
            && self
                .until
                .is_none_or(|until| job.time.is_some_and(|time| time < until))
            && allows(&self.user, &job.started_by)
            && allows(&self.target, &job.target)
            && allows(&self.fun, &job.fun)
            && (self.words.iter()).all(|word| columns.iter().any(|text| word.finds(text)))
            && (self.minion.is_none() || ids.any(|id| self.takes_minion(id)))
    }

    pub fn takes_minion(&self, id: &str) -> bool {
        self.minion.iter().all(|pattern| pattern.is(id))
    }

    pub fn takes_outcome(&self, tally: &Tally) -> bool {
        let any = |test: fn(Status) -> bool| tally.counts().any(|(status, _)| test(status));
        match self.status {
            None => true,
            Some(Verdict::Ok) => {
                !tally.is_partial
                    && any(|it| it == Status::Ok)
                    && !any(|it| it.is_open() || it.is_failure())
            }
            Some(Verdict::Failed) => any(|it| it == Status::Failed),
            Some(Verdict::Running) => any(|it| it == Status::Running),
            Some(Verdict::Silent) => {
                any(|it| matches!(it, Status::Pending | Status::Unreachable | Status::Lost))
            }
        }
    }
}

impl From<&str> for Pattern {
    fn from(text: &str) -> Self {
        let is_glob = text.contains(['*', '?', '[']);
        Self {
            text: text.to_owned(),
            glob: is_glob.then(|| glob::Pattern::new(text).ok()).flatten(),
        }
    }
}

impl Pattern {
    /// Exactly this text, whatever it holds.
    pub fn literal(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            glob: None,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn finds(&self, text: &str) -> bool {
        match self.glob {
            Some(_) => self.is(text),
            None => text.to_lowercase().contains(&self.text.to_lowercase()),
        }
    }

    fn is(&self, text: &str) -> bool {
        self.text == text || self.glob.as_ref().is_some_and(|glob| glob.matches(text))
    }
}

impl FromStr for Verdict {
    type Err = FilterError;

    fn from_str(name: &str) -> Result<Self, FilterError> {
        match name.to_lowercase().as_str() {
            "ok" => Ok(Self::Ok),
            "failed" => Ok(Self::Failed),
            "running" => Ok(Self::Running),
            "silent" | "pending" => Ok(Self::Silent),
            _ => Err(FilterError::UnknownStatus(name.into())),
        }
    }
}
