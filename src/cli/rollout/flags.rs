//! The flags of a rollout.

use std::time::Duration;

use crate::cli::patience::Patience;
use crate::engine::publish::Call;
use crate::engine::rollout::{Amount, Settings, Step, plan};

#[derive(clap::Args)]
#[command(next_help_heading = "Rollout", group = clap::ArgGroup::new("gated").multiple(true))]
pub struct BatchArgs {
    /// Run on this many at a time
    #[arg(short = 'b', long, visible_alias = "batch-size", value_name = "N|N%", value_parser = Amount::window)]
    batch: Option<Amount>,

    /// Let each freed slot rest before the next minion takes it
    #[arg(long, value_name = "SECONDS", value_parser = plan::seconds)]
    batch_wait: Option<Duration>,

    /// This many must succeed before the rest start
    #[arg(long, value_name = "N")]
    canary: Option<usize>,

    /// Start no more once more than this many have failed or gone silent
    #[arg(long, value_name = "N|N%")]
    max_failures: Option<Amount>,

    /// The same as --max-failures 0
    #[arg(long, conflicts_with = "max_failures")]
    failhard: bool,

    /// Run on only this many, drawn at random from those that answer
    #[arg(long, value_name = "N", value_parser = plan::subset)]
    subset: Option<usize>,

    /// Never take more than half of the minions that share a value of this grain
    #[arg(long, value_name = "GRAIN")]
    spread: Option<String>,

    /// Hold each slot until this passes on the minion, such as 'service.status nginx'
    #[arg(long, value_name = "CALL", value_parser = plan::check, group = "gated")]
    check: Option<Call>,

    /// Check a minion only once it has started again; the default check is test.ping
    #[arg(long, group = "gated")]
    expect_restart: bool,

    /// How long a minion has to come back and pass the check [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = plan::seconds, requires = "gated")]
    check_deadline: Option<Duration>,
}

impl BatchArgs {
    pub fn is_wanted(&self) -> bool {
        self.batch.is_some() || self.settings() != Settings::default()
    }

    pub fn needs_grains(&self) -> bool {
        self.spread.is_some()
    }

    pub fn wants_more_than(&self, minions: usize) -> bool {
        self.subset.is_some_and(|size| size > minions)
    }

    pub(super) fn settings(&self) -> Settings {
        let default = Settings::default();
        Settings {
            window: self.batch.unwrap_or(default.window),
            wait: self.batch_wait.unwrap_or(default.wait),
            canary: self.canary.unwrap_or(default.canary),
            subset: self.subset,
            budget: self
                .max_failures
                .or(self.failhard.then_some(Amount::Count(0))),
            spread: self.spread.clone(),
            check: self.check.clone(),
            check_deadline: self.check_deadline.unwrap_or(default.check_deadline),
            expect_restart: self.expect_restart,
        }
    }
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// The rollout's id, or `last` [default: your unfinished one]
    pub(super) rollout: Option<String>,

    /// A new window
    #[arg(short = 'b', long, visible_alias = "batch-size", value_name = "N|N%", value_parser = Amount::window)]
    batch: Option<Amount>,

    /// Go on although the budget is spent or the canary failed; a silent minion still keeps its slot
    #[arg(long)]
    accept_failures: bool,

    /// Settle those in flight, start no more, and close the rollout
    #[arg(long, conflicts_with_all = ["batch", "accept_failures"])]
    abort: bool,

    #[command(flatten)]
    pub(super) patience: Patience,
}

impl ResumeArgs {
    pub(super) fn steps(&self, minions: usize) -> impl Iterator<Item = Step> + use<> {
        let window = self.batch.map(|window| Step::Window {
            size: window.of(minions),
        });
        [
            window,
            self.accept_failures.then_some(Step::Accept),
            self.abort.then_some(Step::Abort),
        ]
        .into_iter()
        .flatten()
    }
}
