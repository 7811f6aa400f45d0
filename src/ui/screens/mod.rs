//! The screens, a folder for each.

use super::Screen;
use super::keymap::BoundAction;
use super::screen::AnyScreen;

pub mod browse;
pub mod call;
pub mod drift;
pub mod events;
pub mod fleet;
pub mod grains;
pub mod job;
pub mod jobs;
pub mod keys;
pub mod minion;
pub mod orchestration;
pub mod plan;
pub mod review;
pub mod rollout;
pub mod runner;
pub mod target;
pub mod top;

/// Every screen's actions. The plan shares its table with the rollout screen.
pub fn actions() -> impl Iterator<Item = BoundAction> {
    fn of<S: Screen>() -> Vec<BoundAction> {
        BoundAction::all_of(S::NAME, S::BINDINGS)
    }
    let tables = [
        of::<target::TargetScreen>(),
        of::<browse::BrowseScreen>(),
        of::<call::CallScreen>(),
        of::<review::ReviewScreen>(),
        of::<job::JobScreen>(),
        of::<grains::GrainsScreen>(),
        of::<jobs::JobsScreen>(),
        of::<rollout::RolloutScreen>(),
        of::<events::EventsScreen>(),
        of::<top::TopScreen>(),
        of::<fleet::FleetScreen>(),
        of::<drift::DriftScreen>(),
        of::<minion::MinionScreen>(),
        of::<keys::KeysScreen>(),
        of::<orchestration::OrchestrationScreen>(),
        of::<runner::RunnerScreen>(),
    ];
    tables.into_iter().flatten()
}

/// A screen that the header lists. The global action with its name shows it.
#[derive(Clone, Copy)]
pub(super) struct Tab {
    pub name: &'static str,
    pub title: &'static str,
    pub create: fn() -> Box<dyn AnyScreen>,
}

pub(super) const TABS: [Tab; 7] = [
    tab::<target::TargetScreen>("Target"),
    tab::<job::JobScreen>("Returns"),
    tab::<jobs::JobsScreen>("Jobs"),
    tab::<rollout::RolloutScreen>("Rollout"),
    tab::<events::EventsScreen>("Events"),
    tab::<top::TopScreen>("Top"),
    tab::<fleet::FleetScreen>("Fleet"),
];

const fn tab<S: Screen + Default>(title: &'static str) -> Tab {
    Tab {
        name: S::NAME,
        title,
        create: || Box::new(S::default()),
    }
}
