//! Who runs a job: the preview, completed by the minions' own answers, as a target that binds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::roll_call::{Answer, Latecomers, Questions, RollCall, Undecided};
use crate::engine::MinionId;
use crate::engine::fleet::{Fleet, MinionIdx, MinionSet};
use crate::engine::job::{Audience, Cause, Ran, Row};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{Absence, Keys, MasterInfo};
use crate::engine::protocol::publish::{Call, TargetKind, WireTarget};
use crate::engine::target::{self, Preview, Verdict};

/// Up to this many minions that the cache rules out are asked by id as well. Their answers end the
/// roll call sooner than a pause would.
const MOST_RULED_OUT_ASKED: usize = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// List those that match now or by the cache, and let each of them refuse.
    #[default]
    Bound,
    /// List only those that answer that they match, and send a plain list.
    Listed,
    /// The same, and wait also for those that the cache rules out.
    AskAll,
    /// Send the plain expression, as `salt` does.
    Broadcast,
}

#[derive(Clone, Debug)]
pub struct Recipients {
    /// In a list's own order, otherwise by id.
    pub run: Vec<MinionId>,
    /// Those that were candidates and will not be sent the job, each with its cause.
    pub left_out: Vec<Row>,
    /// Those of `run` that have just said that they match, and are not asked again by `target`.
    pub confirmed: BTreeSet<MinionId>,
    /// Those of `run` that the master's cache rules out.
    pub stale: BTreeSet<MinionId>,
    /// Those of `run` that answered although the preview did not know them: their keys are newer
    /// than it, or they are behind a syndic.
    pub new_keys: BTreeSet<MinionId>,
    pub latecomers: Option<Latecomers>,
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

/// What the preview and the roll call together say of one minion.
enum Place {
    Runs,
    Undecided(Undecided),
    LeftOut(Box<Row>),
    RuledOut,
}

impl Recipients {
    /// Exactly these minions, with no question asked.
    pub fn of(minions: Vec<MinionId>) -> Self {
        let target = WireTarget::list(&minions);
        Self {
            typed: target.to_string(),
            target,
            run: minions,
            left_out: Vec::new(),
            confirmed: BTreeSet::new(),
            stale: BTreeSet::new(),
            new_keys: BTreeSet::new(),
            latecomers: None,
            question: None,
            mode: Mode::Listed,
            holds_for: None,
            asked: None,
        }
    }

    /// What to ask before the review, if anything.
    pub fn questions(preview: &Preview, mode: Mode, master: &MasterInfo) -> Option<Questions> {
        let ids = |set: &MinionSet| BTreeSet::from_iter(preview.ids(set));
        let sends_list = matches!(mode, Mode::Listed | Mode::AskAll);
        let Some(question) = preview.question() else {
            return (sends_list && !preview.matching.is_empty()).then(|| Questions {
                awaited: ids(&preview.matching),
                ask_now: ids(&preview.matching),
                ..Questions::default()
            });
        };
        let askable = preview.all_askable();
        let unknown = &preview.unknown & &askable;
        let mut ruled_out = &(&preview.may_match_today() & &preview.not_matching) & &askable;
        if mode == Mode::Broadcast {
            ruled_out = preview.fleet().nobody();
        }
        let mut awaited = unknown.clone();
        if sends_list {
            awaited = &awaited | &preview.matching;
        }
        if mode == Mode::AskAll {
            awaited = &awaited | &ruled_out;
        }
        if awaited.is_empty() && ruled_out.is_empty() {
            return None;
        }
        // Under an ACL, one forbidden minion would refuse the whole question.
        let is_cheap = ruled_out.len() <= MOST_RULED_OUT_ASKED && !master.restricted;
        let ask_now = if mode == Mode::AskAll || is_cheap {
            &unknown | &ruled_out
        } else {
            unknown
        };
        Some(Questions {
            expressions: preview.ping_targets(),
            question: Some(question),
            trusted: ids(&(&preview.matching - &awaited)),
            awaited: ids(&awaited),
            ask_if_slow: ids(&preview.matching),
            ask_if_no_ping: ids(&(&ruled_out - &ask_now)),
            ask_now: ids(&ask_now),
        })
    }

    /// `None` where no target can bind in this mode; [`Mode::Listed`] always can.
    pub fn draw(
        preview: &Preview,
        mode: Mode,
        roll_call: Option<&RollCall>,
        keys: &Keys,
    ) -> Option<Self> {
        let fleet = preview.fleet();
        let (mut run, mut left_out, mut undecided) = (Vec::new(), Vec::new(), BTreeMap::new());
        for minion in fleet.minions() {
            let id = fleet.id(minion).clone();
            match place(preview, minion, mode, roll_call) {
                Place::Runs => run.push(id),
                Place::Undecided(causes) => drop(undecided.insert(id, causes)),
                Place::LeftOut(row) => left_out.push(*row),
                Place::RuledOut => {}
            }
        }
        let answered = roll_call.into_iter().flat_map(RollCall::matching);
        let new_keys = BTreeSet::from_iter(answered.filter(|id| fleet.find(id).is_none()).cloned());
        run.extend(new_keys.iter().cloned());
        let order: indexmap::IndexSet<_> = preview.order().into_iter().collect();
        run.sort_by_cached_key(|id| (order.get_index_of(id).unwrap_or(usize::MAX), id.clone()));
        let mut missing = preview.missing();
        missing.retain(|id| !new_keys.contains(id));
        left_out.extend(missing.into_iter().map(|id| keyless(id, keys)));

        let is_in =
            |set: &MinionSet, id: &MinionId| fleet.find(id).is_some_and(|it| set.contains(it));
        let said_yes = |id: &MinionId| roll_call.is_some_and(|it| it.answer(id) == Answer::Yes);
        // The master publishes only what it expects somebody to match.
        let expected = &preview.matching & &preview.master_expects;
        let (confirmed, conditional): (Vec<_>, Vec<_>) = run
            .iter()
            .cloned()
            .partition(|id| said_yes(id) && !(mode == Mode::Bound && is_in(&expected, id)));
        let target = match mode {
            Mode::Broadcast => preview.broadcast(),
            Mode::Bound if !run.is_empty() => preview.bind(&conditional, &confirmed)?,
            _ => WireTarget::list(&run),
        };
        let is_pattern =
            mode == Mode::Bound && !preview.has_question() && target.kind != TargetKind::List;
        let stale = run.iter().filter(|id| is_in(&preview.not_matching, id));
        Some(Self {
            stale: stale.cloned().collect(),
            new_keys,
            run,
            left_out,
            confirmed: confirmed.into_iter().collect(),
            latecomers: match mode {
                Mode::Broadcast => None,
                _ => roll_call.map(|roll_call| Latecomers::of(roll_call, undecided)),
            },
            target,
            question: preview.question(),
            holds_for: is_pattern.then(|| fleet.clone()),
            typed: preview.target().text.clone(),
            mode,
            asked: roll_call.and_then(|it| it.first_jid.clone()),
        })
    }

    /// The listed minions that have not answered yet. They run the job if they say yes in time.
    pub fn undecided(&self) -> impl Iterator<Item = &MinionId> {
        self.latecomers.iter().flat_map(|it| it.undecided.keys())
    }

    /// How many of the minions that are known could run it.
    pub fn may_run(&self) -> usize {
        let unsure = self.left_out.iter().filter(|row| row.ran == Ran::Unknown);
        self.run.len() + self.undecided().count() + unsure.count()
    }

    pub fn audience(&self) -> Audience {
        if self.mode == Mode::Broadcast {
            Audience::Broadcast
        } else {
            Audience::Reviewed
        }
    }

    /// Takes out those whose key has gone. Until the master's AES key changes, such a minion would
    /// still run a job that names it.
    pub fn drop_keyless(&mut self, lacks_key: impl Fn(&MinionId) -> bool, fleet: &Fleet) {
        let gone: Vec<_> = self.run.extract_if(.., |id| lacks_key(id)).collect();
        if gone.is_empty() {
            return;
        }
        self.target = match self.target.kind {
            TargetKind::Compound if self.holds_for.is_none() => {
                target::excluding(&self.target, &gone, fleet)
            }
            _ => WireTarget::list(&self.run),
        };
        let rows = gone.into_iter().map(|id| {
            Row::because(id, Cause::NoSuchMinion).noting("Its key was deleted after the preview.")
        });
        self.left_out.extend(rows);
    }
}

fn place(preview: &Preview, minion: MinionIdx, mode: Mode, roll_call: Option<&RollCall>) -> Place {
    let (id, verdict) = (preview.fleet().id(minion), preview.verdict(minion));
    let answer = roll_call.map_or(Answer::Silent, |it| it.answer(id));
    let causes = match verdict {
        Verdict::NoMatch if answer == Answer::Yes && mode != Mode::Broadcast => return Place::Runs,
        Verdict::NoMatch => return Place::RuledOut,
        Verdict::Match => Undecided {
            if_no: Cause::StaleCache,
            if_silent: Cause::UnreachableAtStart,
        },
        Verdict::Unknown => Undecided {
            if_no: match preview.fleet().grains(minion) {
                Err(Absence::Uncached) => Cause::Uncached,
                _ => Cause::SaysNo,
            },
            if_silent: Cause::NoDataNoAnswer,
        },
    };
    let trusts_cache = verdict == Verdict::Match && matches!(mode, Mode::Bound | Mode::Broadcast);
    let because = |cause| Row::because(id.clone(), cause);
    let cannot_ask = |why: String| because(Cause::CannotAsk).noting(why);
    let failure = roll_call.and_then(|it| it.failure.as_ref());
    let row = match (answer, roll_call) {
        (Answer::Yes, _) => return Place::Runs,
        (Answer::No, _) => return Place::LeftOut(because(causes.if_no).into()),
        (Answer::Keyless, _) => return Place::LeftOut(because(Cause::NoSuchMinion).into()),
        _ if trusts_cache => return Place::Runs,
        (Answer::Garbled, _) => cannot_ask("It answered the question with an error.".into()),
        _ if verdict == Verdict::Unknown && !preview.askable(minion) => {
            cannot_ask(preview.unknown_because(minion))
        }
        (_, Some(roll_call)) if roll_call.is_waiting_for(id) && mode != Mode::Broadcast => {
            return Place::Undecided(causes);
        }
        (_, Some(roll_call)) if roll_call.was_asked(id) => because(causes.if_silent),
        _ => cannot_ask(match failure {
            Some(refusal) => format!("The question was refused: {refusal}"),
            None => preview.unknown_because(minion),
        }),
    };
    if mode == Mode::Broadcast {
        return Place::LeftOut(
            Row {
                ran: Ran::Unknown,
                ..row.noting("A broadcast may reach it all the same.")
            }
            .into(),
        );
    }
    Place::LeftOut(row.into())
}

fn keyless(id: MinionId, keys: &Keys) -> Row {
    if keys.is_unaccepted(&id) {
        Row::because(id, Cause::KeyNotAccepted)
    } else {
        Row::because(id, Cause::NoSuchMinion)
    }
}
