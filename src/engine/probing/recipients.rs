//! Decides which minions run a job, from the preview and the minions' own answers, and builds a
//! target that no other minion matches.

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

/// If at most this many minions do not match by the cache, they are also asked by id. Their answers
/// end the roll call sooner than a timeout would.
const MAX_NOT_MATCHING_ASKED: usize = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// List the minions that match now or by the cache. Each also checks the expression itself.
    #[default]
    Bound,
    /// List only those that answer that they match, and send a plain list.
    Listed,
    /// Like `Listed`, but also wait for the minions that do not match by the cache.
    AskAll,
    /// Send the plain expression, as `salt` does.
    Broadcast,
}

#[derive(Clone, Debug)]
pub struct Recipients {
    /// The minions that get the job: in the typed order for a list, otherwise sorted by id.
    pub run: Vec<MinionId>,
    /// Candidates that will not get the job, each with its cause.
    pub left_out: Vec<Row>,
    /// Minions in `run` that just confirmed that they match, so `target` does not test them again.
    pub confirmed: BTreeSet<MinionId>,
    /// Minions in `run` that do not match by the master's cache.
    pub stale: BTreeSet<MinionId>,
    /// Minions in `run` that the preview did not know: their keys are new, or they are behind a
    /// syndic.
    pub new_keys: BTreeSet<MinionId>,
    pub latecomers: Option<Latecomers>,
    pub target: WireTarget,
    /// The `match.*` call that shows why a minion in `run` did not return.
    pub match_call: Option<Call>,
    pub typed: String,
    pub mode: Mode,
    /// Set if `target` is a plain pattern on ids, which equals `run` only for this set of keys.
    pub valid_for_keys: Option<Arc<Fleet>>,
    /// The jid of the roll call's first probe, if there was one.
    pub roll_call_jid: Option<Jid>,
}

/// The decision for one minion, from the preview and the roll call.
enum Decision {
    Runs,
    Undecided(Undecided),
    LeftOut(Box<Row>),
    NotMatching,
}

impl Recipients {
    /// Exactly these minions, without a roll call.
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
            match_call: None,
            mode: Mode::Listed,
            valid_for_keys: None,
            roll_call_jid: None,
        }
    }

    /// What to ask before the review, if anything.
    pub fn questions(preview: &Preview, mode: Mode, master: &MasterInfo) -> Option<Questions> {
        let ids = |set: &MinionSet| BTreeSet::from_iter(preview.ids(set));
        let sends_list = matches!(mode, Mode::Listed | Mode::AskAll);
        let Some(match_call) = preview.match_call() else {
            return (sends_list && !preview.matching.is_empty()).then(|| Questions {
                awaited: ids(&preview.matching),
                ask_now: ids(&preview.matching),
                ..Questions::default()
            });
        };
        let askable = preview.all_askable();
        let unknown = &preview.unknown & &askable;
        let mut not_matching = &(&preview.may_match_today() & &preview.not_matching) & &askable;
        if mode == Mode::Broadcast {
            not_matching = preview.fleet().nobody();
        }
        let mut awaited = unknown.clone();
        if sends_list {
            awaited = &awaited | &preview.matching;
        }
        if mode == Mode::AskAll {
            awaited = &awaited | &not_matching;
        }
        if awaited.is_empty() && not_matching.is_empty() {
            return None;
        }
        // Under an ACL, one forbidden minion makes the master reject the whole publish.
        let is_cheap = not_matching.len() <= MAX_NOT_MATCHING_ASKED && !master.restricted;
        let ask_now = if mode == Mode::AskAll || is_cheap {
            &unknown | &not_matching
        } else {
            unknown
        };
        Some(Questions {
            expressions: preview.ping_targets(),
            match_call: Some(match_call),
            trusted: ids(&(&preview.matching - &awaited)),
            awaited: ids(&awaited),
            ask_if_slow: ids(&preview.matching),
            ask_if_no_ping: ids(&(&not_matching - &ask_now)),
            ask_now: ids(&ask_now),
        })
    }

    /// `None` if no target selects exactly these minions in this mode. Never for [`Mode::Listed`].
    pub fn choose(
        preview: &Preview,
        mode: Mode,
        roll_call: Option<&RollCall>,
        keys: &Keys,
    ) -> Option<Self> {
        let fleet = preview.fleet();
        let (mut run, mut left_out, mut undecided) = (Vec::new(), Vec::new(), BTreeMap::new());
        for minion in fleet.minions() {
            let id = fleet.id(minion).clone();
            match decide(preview, minion, mode, roll_call) {
                Decision::Runs => run.push(id),
                Decision::Undecided(causes) => drop(undecided.insert(id, causes)),
                Decision::LeftOut(row) => left_out.push(*row),
                Decision::NotMatching => {}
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
        // The master publishes a job only if it expects at least one minion to match.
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
        let is_pattern = mode == Mode::Bound
            && !preview.minions_may_disagree()
            && target.kind != TargetKind::List;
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
            match_call: preview.match_call(),
            valid_for_keys: is_pattern.then(|| fleet.clone()),
            typed: preview.target().text.clone(),
            mode,
            roll_call_jid: roll_call.and_then(|it| it.first_jid.clone()),
        })
    }

    /// The listed minions that have not answered yet. They run the job if they say yes in time.
    pub fn undecided(&self) -> impl Iterator<Item = &MinionId> {
        self.latecomers.iter().flat_map(|it| it.undecided.keys())
    }

    /// The number of known minions that could run the job.
    pub fn max_count(&self) -> usize {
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

    /// Removes minions whose key was deleted. Until the master's AES key rotates, such a minion
    /// would still run a job that names it.
    pub fn drop_keyless(&mut self, lacks_key: impl Fn(&MinionId) -> bool, fleet: &Fleet) {
        let gone: Vec<_> = self.run.extract_if(.., |id| lacks_key(id)).collect();
        if gone.is_empty() {
            return;
        }
        self.target = match self.target.kind {
            TargetKind::Compound if self.valid_for_keys.is_none() => {
                target::excluding(&self.target, &gone, fleet)
            }
            _ => WireTarget::list(&self.run),
        };
        let rows = gone.into_iter().map(|id| {
            Row::because(id, Cause::NoSuchMinion)
                .with_note("Its key was deleted after the preview.")
        });
        self.left_out.extend(rows);
    }
}

fn decide(
    preview: &Preview,
    minion: MinionIdx,
    mode: Mode,
    roll_call: Option<&RollCall>,
) -> Decision {
    let (id, verdict) = (preview.fleet().id(minion), preview.verdict(minion));
    let answer = roll_call.map_or(Answer::Silent, |it| it.answer(id));
    let causes = match verdict {
        Verdict::NoMatch if answer == Answer::Yes && mode != Mode::Broadcast => {
            return Decision::Runs;
        }
        Verdict::NoMatch => return Decision::NotMatching,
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
    let cannot_ask = |why: String| because(Cause::CannotAsk).with_note(why);
    let failure = roll_call.and_then(|it| it.failure.as_ref());
    let row = match (answer, roll_call) {
        (Answer::Yes, _) => return Decision::Runs,
        (Answer::No, _) => return Decision::LeftOut(because(causes.if_no).into()),
        (Answer::Keyless, _) => return Decision::LeftOut(because(Cause::NoSuchMinion).into()),
        _ if trusts_cache => return Decision::Runs,
        (Answer::Unreadable, _) => cannot_ask("It answered the match check with an error.".into()),
        _ if verdict == Verdict::Unknown && !preview.askable(minion) => {
            cannot_ask(preview.unknown_because(minion))
        }
        (_, Some(roll_call)) if roll_call.is_waiting_for(id) && mode != Mode::Broadcast => {
            return Decision::Undecided(causes);
        }
        (_, Some(roll_call)) if roll_call.was_asked(id) => because(causes.if_silent),
        _ => cannot_ask(match failure {
            Some(refusal) => format!("The match check was refused: {refusal}"),
            None => preview.unknown_because(minion),
        }),
    };
    if mode == Mode::Broadcast {
        let mut row = row.with_note("A broadcast may still reach it.");
        row.ran = Ran::Unknown;
        return Decision::LeftOut(row.into());
    }
    Decision::LeftOut(row.into())
}

fn keyless(id: MinionId, keys: &Keys) -> Row {
    if keys.is_unaccepted(&id) {
        Row::because(id, Cause::KeyNotAccepted)
    } else {
        Row::because(id, Cause::NoSuchMinion)
    }
}
