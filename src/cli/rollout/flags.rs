//! The flags of a rollout.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;

use crate::cli::Exit;
use crate::cli::print::PrintArgs;
use crate::cli::timeout::TimeoutArg;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;
use crate::engine::rollout::{Amount, SafeBatch, Settings, Step, settings};
use crate::session::rollout::ResumeRollout;

#[derive(clap::Args)]
#[command(next_help_heading = "Rollout")]
pub struct BatchArgs {
    /// Run on this many at a time
    #[arg(short = 'b', long, visible_alias = "batch-size", value_name = "N|N%", value_parser = Amount::window)]
    batch: Option<Amount>,

    /// Wait this long before a freed slot goes to the next minion
    #[arg(long, value_name = "SECONDS", value_parser = settings::seconds)]
    batch_wait: Option<Duration>,

    /// This many must succeed before the rest start
    #[arg(long, value_name = "N")]
    canary: Option<usize>,

    /// Take the canaries from this compound target: all that take part, or as many as --canary says
    #[arg(long, value_name = "TARGET", value_parser = NonEmptyStringValueParser::new())]
    pub(super) canary_on: Option<String>,

    /// Stop after the canaries, with exit 75; `saltscope resume` goes on
    #[arg(long)]
    hold: bool,

    /// Start no more once more than this many have failed or gone silent
    #[arg(long, value_name = "N|N%")]
    max_failures: Option<Amount>,

    /// The same as --max-failures 0
    #[arg(long, conflicts_with = "max_failures")]
    failhard: bool,

    /// Run on only this many, drawn at random from those that answer
    #[arg(long, value_name = "N", value_parser = settings::subset)]
    pub(super) subset: Option<usize>,
    /// Never take more than half of the minions that share a value of this grain
    #[arg(long, value_name = "GRAIN")]
    spread: Option<String>,

    /// Hold each slot until this passes on the minion, such as 'service.status nginx'
    #[arg(long, value_name = "CALL", value_parser = settings::check)]
    check: Option<Call>,

    /// What the check must return, as for ret@: 'status:200', '*ready*'
    #[arg(long, value_name = "PATTERN", requires = "check", value_parser = NonEmptyStringValueParser::new())]
    check_returns: Option<String>,

    /// Check a minion only once it has started again; the default check is test.ping. Implied for
    /// a reboot in batches
    #[arg(long)]
    expect_restart: bool,

    /// How long a minion has to come back and pass the check [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = settings::seconds)]
    check_deadline: Option<Duration>,

    /// Do not wait for a minion to come back from a reboot
    #[arg(long, conflicts_with = "expect_restart")]
    no_expect_restart: bool,

    /// Run in batches if this many or more are targeted; 0 for no limit [default: the master's]
    #[arg(long, value_name = "N")]
    batch_safe_limit: Option<usize>,

    /// The window for that [default: the master's, or 8]
    #[arg(long, value_name = "N|N%", value_parser = Amount::window)]
    batch_safe_size: Option<Amount>,

    /// Start even if a live rollout may change the same minions
    #[arg(long)]
    pub(super) allow_overlap: bool,

    /// As in `salt`, `--failhard` and `--batch-wait` do nothing unless the job goes in batches.
    #[arg(skip)]
    is_like_salt: bool,
}

impl BatchArgs {
    pub fn is_wanted(&self) -> bool {
        self.batch.is_some() || self.settings() != Settings::default()
    }

    pub fn has_window(&self) -> bool {
        self.batch.is_some()
    }

    /// Reads the flags as `salt` does, with defaults from the master's settings.
    pub fn like_salt(&mut self, settings: &Value) -> anyhow::Result<()> {
        let setting = |name| {
            settings
                .get(name)
                .filter(|it| it.is_truthy())
                .map(Value::python_str)
        };
        let bad = |name: &'static str| {
            move |error| Exit::Config.because(format!("the master's `{name}` setting: {error}"))
        };
        let batch = setting("batch").map(|text| Amount::window(&text));
        let wait = setting("batch_wait").map(|text| settings::seconds(&text));
        self.batch = self.batch.or(batch.transpose().map_err(bad("batch"))?);
        self.batch_wait = self
            .batch_wait
            .or(wait.transpose().map_err(bad("batch_wait"))?);
        let subset = setting("subset").map(|text| settings::subset(&text));
        self.subset = self.subset.or(subset.transpose().map_err(bad("subset"))?);
        self.batch.take_if(|window| *window == Amount::Count(0));
        self.subset.take_if(|size| *size == 0);
        self.failhard |= setting("failhard").is_some();
        self.is_like_salt = true;
        Ok(())
    }

    /// Sets the window that `batch_safe_limit` asks for on this many minions, and says so.
    pub fn apply_safe_limit(&mut self, master: SafeBatch, minions: usize) -> Option<String> {
        if self.batch.is_some() {
            return None;
        }
        let safe = SafeBatch {
            limit: self.batch_safe_limit.unwrap_or(master.limit),
            size: self.batch_safe_size.unwrap_or(master.size),
        };
        let window = safe.window_for(minions)?;
        self.batch = Some(window);
        Some(format!(
            "{minions} minions reach the batch_safe_limit of {}, so the job goes in batches of {window}",
            safe.limit
        ))
    }

    pub fn check_flags(&self, call: &Call) -> anyhow::Result<()> {
        let settings = self.settings_for(call);
        if self.check_deadline.is_some() && settings.check.is_none() && !settings.expect_restart {
            return Err(Exit::Usage.because("--check-deadline needs --check or --expect-restart"));
        }
        Ok(())
    }

    pub fn needs_grains(&self) -> bool {
        self.spread.is_some()
    }

    pub(super) fn settings_for(&self, call: &Call) -> Settings {
        let mut settings = self.settings();
        let is_staggered = self.batch.is_some()
            || self.canary.is_some()
            || self.canary_on.is_some()
            || self.hold
            || self.spread.is_some()
            || self.check.is_some();
        settings.expect_restart |=
            is_staggered && settings::restarts_minion(call) && !self.no_expect_restart;
        settings
    }

    fn settings(&self) -> Settings {
        let default = Settings::default();
        let is_paced = self.batch.is_some() || !self.is_like_salt;
        Settings {
            window: self.batch.unwrap_or(default.window),
            wait: match self.batch_wait {
                Some(wait) if is_paced => wait,
                _ => default.wait,
            },
            canary: self.canary.unwrap_or(default.canary),
            canaries: self.canary_on.as_ref().map(|_| BTreeSet::new()),
            hold: self.hold,
            subset: self.subset,
            budget: self
                .max_failures
                .or((self.failhard && is_paced).then_some(Amount::Count(0))),
            spread: self.spread.clone(),
            check: self.check.clone(),
            check_returns: self.check_returns.clone(),
            check_deadline: self.check_deadline.unwrap_or(default.check_deadline),
            expect_restart: self.expect_restart,
        }
    }
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// The rollout's id, yours or a colleague's, or `last` [default: your unfinished one]
    pub(super) rollout: Option<String>,

    /// A new window
    #[arg(short = 'b', long, visible_alias = "batch-size", value_name = "N|N%", value_parser = Amount::window)]
    batch: Option<Amount>,

    /// Go on although the budget is spent or the canary failed; a silent minion still keeps its slot
    #[arg(long)]
    accept_failures: bool,

    /// Settle those in flight, start no more, and close the rollout
    #[arg(long, conflicts_with_all = ["batch", "accept_failures"])]
    pub(super) abort: bool,

    /// Go on even if a live rollout may change the same minions
    #[arg(long)]
    allow_overlap: bool,

    /// Do not ask before taking over a colleague's rollout, or resuming one older than the job cache
    #[arg(long, short)]
    pub(super) yes: bool,

    #[command(flatten)]
    pub(super) timeout: TimeoutArg,

    #[command(flatten)]
    pub(super) print: PrintArgs,
}

impl ResumeArgs {
    pub(super) fn command(&self, id: Jid) -> ResumeRollout {
        let accept = self.accept_failures.then_some(Step::Accept);
        let abort = self.abort.then_some(Step::Abort);
        ResumeRollout {
            id,
            allow_overlap: self.allow_overlap || self.abort,
            is_surely_ours: self.yes,
            window: self.batch,
            steps: accept.into_iter().chain(abort).collect(),
        }
    }
}
