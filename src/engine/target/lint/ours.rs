//! Mistakes in saltscope's own terms.

use super::{Finding, Linter, Subject, did_you_mean, error, nearest, warning};
use crate::engine::activity::Reading;
use crate::engine::target::condition::{Condition, EXAMPLES, Past};
use crate::engine::target::facts::{LAST, job_named, statuses};
use crate::engine::target::term::{COLON, TermKind};
use crate::engine::top::Kind;

impl Linter<'_, '_> {
    pub(super) fn invalid_sls(&self, subject: Subject) -> Option<Finding> {
        let top = &self.evaluator.facts.top;
        match (&top.tree, &top.assignments) {
            _ if subject.term.pattern.is_empty() => {
                error("give the name of an SLS, or a glob of names", None)
            }
            (Some(Err(why)), _) => error(why.to_string(), None),
            (_, None) => error("the top files are still being read", None),
            _ => None,
        }
    }

    pub(super) fn unknown_sls(&self, subject: Subject, kind: Kind) -> Option<Finding> {
        let (top, name) = (
            self.evaluator.facts.top.assignments.as_ref()?,
            &subject.term.pattern,
        );
        if !subject.hits.truth.yes.is_empty() || !top.select(kind, name).is_empty() {
            return None;
        }
        let meant = nearest(name.trim_end_matches(".sls"), top.tree.names(kind));
        let advice = did_you_mean(meant).map_or(String::new(), |it| format!("; {it}"));
        let message = format!(
            "`{}` names no {} SLS in the roots{advice}",
            subject.label(),
            kind.noun()
        );
        warning(message, meant.map(|it| subject.rewritten(it)))
    }
    fn invalid_condition(&self, subject: Subject) -> Option<Finding> {
        let typed = subject.term.pattern.as_str();
        let meant = match (Condition::read(typed), typed) {
            (Some(Condition::Past(_)), _) => {
                let activity = self.evaluator.facts.activity.as_ref();
                return match activity.map(|it| &it.activity.reading) {
                    Some(Reading::Done) => None,
                    Some(Reading::Incomplete(why)) => {
                        warning(format!("this may be out of date: {why}"), None)
                    }
                    _ => error("the job cache is still being read", None),
                };
            }
            (Some(_), _) => return None,
            (None, "down") => Some("unreachable"),
            (None, "failed") => Some("failing"),
            (None, _) => nearest(typed, EXAMPLES),
        };
        let message = "`is@` takes `up`, `unreachable`, `drifted`, `failing`, or `absent` with an age, as in `absent:30d`";
        error(message, meant.map(|it| subject.rewritten(it)))
    }

    pub(super) fn invalid_of_ours(&self, subject: Subject) -> Option<Finding> {
        let term = subject.term;
        if term.kind == TermKind::Is {
            return self.invalid_condition(subject);
        }
        let Some(job) = job_named(term) else {
            let rest = term
                .pattern
                .split_once(COLON)
                .map_or(term.pattern.as_str(), |(_, rest)| rest);
            let edit = (!rest.is_empty()).then(|| subject.rewritten(format!("{LAST}:{rest}")));
            return error(
                "start with a job: its jid or `last`; `saltscope jobs` lists them",
                edit,
            );
        };
        match (
            term.kind,
            term.pattern.split_once(COLON).map(|(_, rest)| rest),
        ) {
            (TermKind::Return, None) => {
                return error(
                    "`ret@` takes a job and a pattern, as in `ret@last:true`",
                    subject.rewritten(format!("{job}:*")),
                );
            }
            (TermKind::Job, status)
                if !status.is_some_and(|it| statuses().any(|known| known == it)) =>
            {
                let meant = nearest(status.unwrap_or("ok"), statuses());
                let message = format!(
                    "`job@` takes a job and one of {}",
                    Vec::from_iter(statuses()).join(", ")
                );
                return error(
                    message,
                    meant.map(|status| subject.rewritten(format!("{job}:{status}"))),
                );
            }
            _ => {}
        }
        match self.evaluator.facts.jobs.get(job) {
            Some(Ok(_)) => None,
            Some(Err(why)) => error(why.to_string(), None),
            None => error("the job is still being read", None),
        }
    }
}

pub(super) fn selects_nobody(subject: Subject) -> Option<Finding> {
    let truth = &subject.hits.truth;
    let knows_nobody = truth.yes.is_empty() && (!&truth.maybe).is_empty();
    match subject.term.kind {
        _ if !truth.yes.is_empty() => None,
        TermKind::Is if knows_nobody && Past::read(&subject.term.pattern).is_some() => warning(
            format!(
                "nothing is known of any minion that could answer `{}`",
                subject.label()
            ),
            None,
        ),
        TermKind::Is if knows_nobody => {
            warning("no minion has been pinged yet, so `is@` has no data", None)
        }
        TermKind::Return if knows_nobody => warning(
            "no minion returned `ok` in that job, so it has no values",
            None,
        ),
        // Excluding failed or unreachable minions is a valid precaution even if there are none.
        TermKind::Is | TermKind::Job if subject.negated => None,
        _ => warning(subject.nobody(), None),
    }
}
