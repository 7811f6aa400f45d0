//! The plan of a rollout, computed from its settings and its minions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::settings::restarts_minion;
use super::{Amount, Check, Claim, LiveRollout, Overlap, Settings};
use crate::engine::MinionId;
use crate::engine::call::functions::Brief;
use crate::engine::call::redact::{self, Secrets};
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::job::{Cause, Flag, Status};
use crate::engine::probing::recipients::Recipients;
use crate::engine::probing::roll_call::Latecomers;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PING};
use crate::engine::target::Preview;

/// The result of the roll call that starts every rollout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Participants {
    pub confirmed: Vec<MinionId>,
    /// The operator listed them in this order.
    pub is_ordered: bool,
    pub left_out: BTreeMap<MinionId, Cause>,
    pub stale: BTreeSet<MinionId>,
    pub latecomers: Option<Latecomers>,
    pub live: Vec<LiveRollout>,
    /// Those on which a dry run of the same job has just failed.
    pub failed_dry_run: BTreeSet<MinionId>,
    /// The roll call's jid. See [`Plan::witness`].
    pub witness: Option<Jid>,
}

impl Participants {
    pub fn new(preview: &Preview, recipients: Recipients, live: Vec<LiveRollout>) -> Self {
        Self {
            live,
            failed_dry_run: BTreeSet::new(),
            confirmed: recipients.run,
            is_ordered: !preview.order().is_empty(),
            left_out: recipients
                .left_out
                .into_iter()
                .filter_map(|row| Some((row.id, row.cause?)))
                .collect(),
            stale: recipients.stale,
            latecomers: recipients.latecomers,
            witness: recipients.roll_call_jid,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: Jid,
    /// As typed, for people to read.
    pub target: String,
    #[serde(with = "exact_call")]
    pub call: Call,
    pub order: Vec<MinionId>,
    pub left_out: BTreeMap<MinionId, Cause>,
    /// Minions in `order` that do not match by the master's cache.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub stale: BTreeSet<MinionId>,
    /// Minions that may still join. Until then, and after a crash, they are in `left_out`.
    #[serde(skip)]
    pub latecomers: Option<Latecomers>,
    pub window: usize,
    pub wait: Duration,
    pub canary: usize,
    /// The canaries are the first of `order`, and not just any that succeed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_chosen_canaries: bool,
    /// After the canaries, wait for the operator.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hold: bool,
    /// Those that were put last, because they failed the dry run.
    #[serde(skip)]
    pub put_last: Vec<MinionId>,
    /// Other accounts are told of it, and so may take it over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
    /// By which this account took the rollout over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    /// How many failures are tolerated.
    pub budget: Option<usize>,
    /// The percentages behind `window` and `budget`, which grow as minions join.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window_share: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_share: Option<f64>,
    pub spread: Option<Spread>,
    pub check: Option<Check>,
    /// A job older than every wave. While the job cache has it, a missing wave was never sent.
    pub witness: Option<Jid>,
    /// The secrets in its calls were masked, so the calls must never be sent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    #[serde(skip)]
    pub overlaps: Vec<Overlap>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub grain: String,
    /// Minions by the grain's value. Minions without the grain are under the empty string.
    pub groups: BTreeMap<String, Vec<MinionId>>,
}

impl Plan {
    pub fn of_preview(
        id: Jid,
        preview: &Preview,
        call: Call,
        participants: Participants,
        settings: &Settings,
    ) -> Self {
        let fleet = preview.fleet();
        let grain = |id: &str, path: &str| fleet.grain(fleet.find(id)?, path);
        Self::new(
            id,
            redact::target(&preview.target().text),
            call,
            participants,
            settings,
            grain,
        )
    }

    /// For a rollout that is known only by its waves. `targeted` is the job that has its target.
    pub(super) fn of_waves(first: &Load, targeted: &Load, order: Vec<MinionId>) -> Self {
        let settings = Settings {
            window: Amount::Count(first.minions.len()),
            ..Settings::default()
        };
        let published = || Some(redact::target(&targeted.target.as_ref()?.to_string()));
        let target = targeted
            .typed_target
            .clone()
            .or_else(published)
            .unwrap_or_default();
        let participants = Participants {
            confirmed: order,
            ..Participants::default()
        };
        Self::new(
            first.jid.clone(),
            target,
            first.call.clone(),
            participants,
            &settings,
            |_, _| None,
        )
    }

    /// `grain` gives a minion's value of a grain. The same `id` always picks the same subset.
    pub(super) fn new(
        id: Jid,
        target: String,
        call: Call,
        participants: Participants,
        settings: &Settings,
        grain: impl Fn(&str, &str) -> Option<Value>,
    ) -> Self {
        let Participants {
            confirmed: mut order,
            mut left_out,
            mut stale,
            mut latecomers,
            ..
        } = participants;
        let undecided = latecomers.iter().flat_map(|it| &it.undecided);
        left_out.extend(undecided.map(|(id, causes)| (id.clone(), causes.if_silent)));
        let mut most = order.len() + latecomers.as_ref().map_or(0, |it| it.undecided.len());
        if let Some(size) = settings.subset.filter(|size| *size < most) {
            // Only as many may join as the subset has room for. The rest are not waited for.
            let room = size.saturating_sub(order.len());
            let undecided = latecomers.as_mut().map(|it| &mut it.undecided);
            let spare =
                undecided.and_then(|all| Some(all.split_off(&all.keys().nth(room)?.clone())));
            left_out.extend(
                spare
                    .into_iter()
                    .flatten()
                    .map(|(id, _)| (id, Cause::Skipped)),
            );
            most = size;
            if room == 0 {
                latecomers = None;
            }
        }
        let canaries = chosen_canaries(&order, settings, &participants.failed_dry_run);
        if let Some(size) = settings.subset.filter(|size| *size <= order.len()) {
            order.retain(|id| !canaries.contains(id));
            order = sample(
                order,
                size - canaries.len(),
                id.time().unwrap_or_default().0,
            );
            order.extend(canaries.iter().cloned());
            // The subset is full, so drop the others. A name without a key is still reported.
            left_out.retain(|_, cause| cause.status() == Status::NoKey);
        }
        if order.len() < most && latecomers.is_none() {
            most = order.len();
            stale.retain(|id| order.contains(id));
        }
        let spread =
            (settings.spread.as_ref()).map(|path| Spread::new(path, &order, |id| grain(id, path)));
        if let Some(spread) = &spread
            && !participants.is_ordered
        {
            order = spread.interleaved();
        }
        let goes_last = |id: &MinionId| {
            !participants.is_ordered
                && participants.failed_dry_run.contains(id)
                && !canaries.contains(id)
        };
        order.sort_by_key(|id| (!canaries.contains(id), goes_last(id)));
        let put_last = order.iter().filter(|id| goes_last(id)).cloned().collect();
        let implied = settings.expect_restart.then(|| Call::new(PING, []));
        let check = settings.check.clone().or(implied).map(|check| Check {
            call: check,
            returns: settings.check_returns.clone(),
            deadline: settings.check_deadline,
            restart: settings.expect_restart,
        });
        let mut plan = Self {
            erased: false,
            window_share: settings.window.share(),
            budget_share: settings.budget.and_then(Amount::share),
            overlaps: Vec::new(),
            window: settings.window.of(order.len()).max(1),
            wait: settings.wait,
            canary: match settings.canaries {
                Some(_) => canaries.len(),
                None => settings.canary.max(settings.hold.into()).min(most),
            },
            has_chosen_canaries: settings.canaries.is_some(),
            hold: settings.hold,
            put_last,
            is_shared: true,
            claim: None,
            stale,
            latecomers,
            budget: settings.budget.map(|budget| budget.of(order.len())),
            witness: participants.witness,
            id,
            target,
            call,
            order,
            left_out,
            spread,
            check,
        };
        plan.overlaps = plan.overlaps_with(&participants.live);
        plan
    }

    /// A copy with the secrets in its calls masked. `None` if they had no secrets.
    pub fn without_secrets(&self, secrets: &Secrets) -> Option<Self> {
        let mut plan = self.clone();
        plan.call = secrets.call(&self.call);
        if let Some(check) = &mut plan.check {
            check.call = secrets.call(&check.call);
            check.returns = check.returns.as_deref().map(redact::target);
        }
        let is_same = (&plan.call, &plan.check) == (&self.call, &self.check);
        (!is_same).then_some(Self {
            erased: true,
            ..plan
        })
    }

    pub fn left_out_by_cause(&self) -> BTreeMap<Cause, Vec<&MinionId>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (id, cause) in &self.left_out {
            let is_undecided = self
                .latecomers
                .iter()
                .any(|it| it.undecided.contains_key(id));
            let cause = if is_undecided { Cause::Asking } else { *cause };
            groups.entry(cause).or_default().push(id);
        }
        groups
    }

    /// What the operator should know before it starts.
    pub fn warnings(&self) -> Vec<String> {
        let left_out = self.left_out_by_cause().into_iter();
        let mut warnings: Vec<_> = left_out
            .map(|(cause, ids)| format!("{}: {}", text::some_of(ids, 3), cause.brief()))
            .collect();
        warnings.extend(self.overlaps.iter().map(Overlap::to_string));
        if !self.put_last.is_empty() {
            let ids = text::some_of(&self.put_last, 3);
            warnings.push(format!("{ids}: failed the dry run, and so put last"));
        }
        if !self.stale.is_empty() {
            let ids = text::some_of(&self.stale, 3);
            warnings.push(format!("{ids}: {}", Flag::Stale));
        }
        if let Some(spread) = self
            .spread
            .as_ref()
            .filter(|spread| !spread.ungrouped().is_empty())
        {
            let (ungrouped, grain) = (
                text::some_of(spread.ungrouped(), 3),
                text::line(&spread.grain),
            );
            warnings.push(format!(
                "{ungrouped}: no cached grain {grain}, so they count as one group"
            ));
        }
        if self.check.is_none() && restarts_minion(&self.call) {
            warnings.push("without a health check, the next minion starts before this one is back from its restart".into());
        }
        warnings
    }

    /// The settings as text, such as `10 at a time`.
    pub fn terms(&self, window: usize) -> Vec<String> {
        let window = text::number(window.min(self.order.len()));
        let mut terms = vec![format!("{window} at a time")];
        if self.has_chosen_canaries && self.canary > 0 {
            terms.push(format!(
                "{} first",
                text::some_of(self.order.iter().take(self.canary), 3)
            ));
        } else if self.canary > 0 {
            terms.push(format!("a canary of {}", text::number(self.canary)));
        }
        terms.extend(self.hold.then(|| "then a hold".into()));
        if !self.wait.is_zero() {
            terms.push(format!("{} s between minions", self.wait.as_secs_f64()));
        }
        terms.push(match self.budget {
            None => "no limit on failures".into(),
            Some(0) => "halts at the first failure".into(),
            Some(budget) => format!("halts after more than {}", text::counted(budget, "failure")),
        });
        if let Some(Spread { grain, groups }) = &self.spread {
            let groups = text::counted(groups.len(), "group");
            terms.push(format!("spread by {} over {groups}", text::line(grain)));
        }
        if let Some(check) = &self.check {
            let when = if check.restart {
                " after a restart"
            } else {
                ""
            };
            let pattern = check.returns.as_deref().map(redact::target);
            let returning = pattern.map_or(String::new(), |it| format!(" for {}", text::line(&it)));
            let call = Brief::of(&check.call);
            terms.push(format!("checked with {call}{returning}{when}"));
        }
        terms
    }
}

/// Those of the operator's choice that take part. Any that failed the dry run is taken last.
fn chosen_canaries(
    order: &[MinionId],
    settings: &Settings,
    failed: &BTreeSet<MinionId>,
) -> BTreeSet<MinionId> {
    let is_chosen = |id: &&MinionId| {
        settings
            .canaries
            .as_ref()
            .is_some_and(|it| it.contains(*id))
    };
    let mut chosen: Vec<_> = order.iter().filter(is_chosen).collect();
    chosen.sort_by_key(|id| failed.contains(*id));
    let limits = [Some(settings.canary).filter(|it| *it > 0), settings.subset];
    let most = limits.into_iter().flatten().min().unwrap_or(usize::MAX);
    chosen.into_iter().take(most).cloned().collect()
}

/// A random sample of `size` ids, in their original order.
fn sample(ids: Vec<MinionId>, size: usize, seed: u64) -> Vec<MinionId> {
    let mut drawn =
        fastrand::Rng::with_seed(seed).choose_multiple(ids.into_iter().enumerate(), size);
    drawn.sort_unstable_by_key(|(place, _)| *place);
    drawn.into_iter().map(|(_, id)| id).collect()
}

impl Spread {
    fn new(grain: &str, ids: &[MinionId], value: impl Fn(&str) -> Option<Value>) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for id in ids {
            let name = value(id).map(|value| value.python_str().into_owned());
            groups
                .entry(name.unwrap_or_default())
                .or_default()
                .push(id.clone());
        }
        Self {
            grain: grain.to_owned(),
            groups,
        }
    }

    /// How many minions of a group of this size may run at once.
    pub fn limit(size: usize) -> usize {
        (size / 2).max(1)
    }

    /// The minions that have no value for the grain.
    pub fn ungrouped(&self) -> &[MinionId] {
        self.groups.get("").map_or(&[], Vec::as_slice)
    }

    /// Spreads each group's members evenly over the whole order.
    fn interleaved(&self) -> Vec<MinionId> {
        let mut placed = Vec::new();
        for group in self.groups.values() {
            let place = |rank: usize| (rank as f64 + 0.5) / group.len() as f64;
            placed.extend(group.iter().enumerate().map(|(rank, id)| (place(rank), id)));
        }
        placed.sort_by(|(left, _), (right, _)| left.total_cmp(right));
        placed.into_iter().map(|(_, id)| id.clone()).collect()
    }
}

/// Arguments are stored as msgpack: JSON would turn a numeric key or an infinity into text.
pub(super) mod exact_call {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Call, Value};

    #[derive(Serialize, Deserialize)]
    struct Stored {
        fun: String,
        args: Vec<u8>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        options: Option<Vec<u8>>,
    }

    pub fn serialize<S: Serializer>(call: &Call, out: S) -> Result<S::Ok, S::Error> {
        let args = Value::List(call.args.clone()).to_msgpack();
        Stored {
            fun: call.fun.clone(),
            args,
            options: call.options.is_truthy().then(|| call.options.to_msgpack()),
        }
        .serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Call, D::Error> {
        let Stored { fun, args, options } = Stored::deserialize(input)?;
        let options = options
            .map(|packed| Value::from_msgpack(&packed))
            .transpose();
        let options = options.map_err(D::Error::custom)?.unwrap_or_default();
        match Value::from_msgpack(&args) {
            Ok(Value::List(args)) => Ok(Call { fun, args, options }),
            _ => Err(D::Error::custom("the arguments are not a msgpack array")),
        }
    }
}
