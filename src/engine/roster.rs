//! Who runs a job: the preview, completed by the minions' own answers, as a target that binds.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::MinionId;
use super::fleet::{Fleet, MinionIdx};
use super::gather::Answers;
use super::jid::Jid;
use super::job::{Audience, Cause, Ran, Row};
use super::master::{Absence, Keys};
use super::publish::{Call, TargetKind, WireTarget};
use super::target::{Preview, Verdict};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Trust the cache for whom to list, ask the unknown, and let each listed minion refuse.
    #[default]
    Bound,
    /// Ask all that may match, and send a plain list.
    Listed,
    /// Ask every minion, even those that the cache rules out, and send a plain list.
    AskAll,
    /// Send the plain expression, as `salt` does.
    Broadcast,
}

#[derive(Clone, Debug)]
pub struct Roster {
    /// In a list's own order, otherwise by id.
    pub run: Vec<MinionId>,
    /// Those that were candidates and will not be sent the job, each with its cause.
    pub left_out: Vec<Row>,
    /// Those of `run` that have just said that they match.
    pub confirmed: BTreeSet<MinionId>,
    pub target: WireTarget,
    /// The `match.*` call that tells why one of `run` stayed silent.
    pub question: Option<Call>,
    pub typed: String,
    pub mode: Mode,
    /// Set where `target` is a bare pattern on ids, which binds only while these are the keys.
    pub holds_for: Option<Arc<Fleet>>,
    /// The probe that asked them, if one did.
    pub asked: Option<Jid>,
}

/// What came of asking: the answers, or why the question was refused.
pub type Asked<'a> = Result<&'a Answers, &'a str>;

impl Roster {
    /// Exactly these minions, with no question asked.
    pub fn of(minions: Vec<MinionId>) -> Self {
        let target = WireTarget::list(&minions);
        Self {
            typed: target.to_string(),
            target,
            run: minions,
            left_out: Vec::new(),
            confirmed: BTreeSet::new(),
            question: None,
            mode: Mode::Listed,
            holds_for: None,
            asked: None,
        }
    }

    /// Whom to ask before the review.
    pub fn to_ask(preview: &Preview, mode: Mode) -> BTreeSet<MinionId> {
        let fleet = preview.fleet();
        let is_asked = whom_to_ask(preview, mode);
        let asked = fleet.minions().filter(|&minion| is_asked(minion));
        asked.map(|minion| fleet.id(minion).clone()).collect()
    }

    /// `None` where no target can bind in this mode; [`Mode::Listed`] always can.
    pub fn draw(preview: &Preview, mode: Mode, asked: Asked, keys: &Keys) -> Option<Self> {
        let fleet = preview.fleet();
        let (question, is_asked) = (preview.question(), whom_to_ask(preview, mode));
        let (mut cached, mut confirmed, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        for minion in fleet.minions() {
            let id = fleet.id(minion);
            let verdict = preview.verdict(minion);
            let answer = match asked.ok().filter(|_| is_asked(minion)) {
                None => Answer::NotAsked,
                Some(answers) => Answer::read(answers, id, question.as_ref()),
            };
            let cause = match (verdict, answer) {
                (_, Answer::Yes) => {
                    confirmed.push(id.clone());
                    continue;
                }
                (Verdict::Match, Answer::NotAsked) => {
                    cached.push(id.clone());
                    continue;
                }
                (Verdict::NoMatch, _) => continue,
                (Verdict::Match, Answer::No) => Cause::StaleCache,
                (Verdict::Match, Answer::Silent) => Cause::UnreachableAtStart,
                (Verdict::Unknown, Answer::No)
                    if fleet.grains(minion) == Err(Absence::Uncached) =>
                {
                    Cause::Uncached
                }
                (Verdict::Unknown, Answer::No) => Cause::SaysNo,
                (Verdict::Unknown, Answer::Silent) => Cause::NoDataNoAnswer,
                (_, Answer::Garbled) | (Verdict::Unknown, Answer::NotAsked) => Cause::CannotAsk,
            };
            let mut row = Row::because(id.clone(), cause);
            if cause == Cause::CannotAsk {
                row.note = Some(match (answer, asked) {
                    (Answer::Garbled, _) => "It answered the question with an error.".into(),
                    (_, Err(refusal)) if preview.askable(minion) => {
                        format!("The question was refused: {refusal}")
                    }
                    _ => preview.unknown_because(minion),
                });
            }
            if mode == Mode::Broadcast && matches!(cause, Cause::CannotAsk | Cause::NoDataNoAnswer)
            {
                row = Row {
                    ran: Ran::Unknown,
                    ..row.noting("A broadcast may reach it all the same.")
                };
            }
            left_out.push(row);
        }
        left_out.extend(preview.missing().into_iter().map(|id| keyless(id, keys)));

        let mut run: Vec<_> = cached.iter().chain(&confirmed).cloned().collect();
        let order: indexmap::IndexSet<_> = preview.order().into_iter().collect();
        run.sort_by_cached_key(|id| (order.get_index_of(id).unwrap_or(usize::MAX), id.clone()));
        let target = match mode {
            Mode::Broadcast => preview.broadcast(),
            Mode::Bound if !run.is_empty() => preview.bind(&cached, &confirmed)?,
            _ => WireTarget::list(&run),
        };
        let is_pattern =
            mode == Mode::Bound && !preview.has_question() && target.kind != TargetKind::List;
        let confirmed = confirmed.into_iter().collect();
        Some(Self {
            run,
            left_out,
            confirmed,
            target,
            question,
            holds_for: is_pattern.then(|| fleet.clone()),
            typed: preview.target().text.clone(),
            mode,
            asked: asked.ok().and_then(|answers| answers.jid.clone()),
        })
    }

    /// How many of the minions that are known could run it.
    pub fn may_run(&self) -> usize {
        let unsure = self.left_out.iter().filter(|row| row.ran == Ran::Unknown);
        self.run.len() + unsure.count()
    }

    pub fn audience(&self) -> Audience {
        if self.mode == Mode::Broadcast {
            Audience::Broadcast
        } else {
            Audience::Reviewed
        }
    }
}

#[derive(Clone, Copy)]
enum Answer {
    Yes,
    No,
    Garbled,
    Silent,
    NotAsked,
}

impl Answer {
    /// With no `question`, the target is on ids alone and any answer will do.
    fn read(answers: &Answers, id: &str, question: Option<&Call>) -> Self {
        let Some(answer) = answers.returns.get(id) else {
            return Self::Silent;
        };
        match question.map_or(Some(true), |_| answer.value.as_bool()) {
            Some(true) => Self::Yes,
            Some(false) => Self::No,
            None => Self::Garbled,
        }
    }
}

/// Where there is no question to put, a ping goes out, and an answer to that makes nobody match.
fn whom_to_ask(preview: &Preview, mode: Mode) -> impl Fn(MinionIdx) -> bool {
    let can_ask = preview.question().is_some();
    move |minion| match preview.verdict(minion) {
        Verdict::Match => matches!(mode, Mode::Listed | Mode::AskAll),
        Verdict::Unknown => can_ask && preview.askable(minion),
        Verdict::NoMatch => mode == Mode::AskAll && can_ask && preview.askable(minion),
    }
}

fn keyless(id: MinionId, keys: &Keys) -> Row {
    let is_known = keys.is_unaccepted(&id);
    Row::because(
        id,
        if is_known {
            Cause::KeyNotAccepted
        } else {
            Cause::NoSuchMinion
        },
    )
}
