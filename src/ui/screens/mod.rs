//! The screens, and the routing of messages to them.

use super::screen::AnyScreen;
use super::{Cx, Effect, Msg, Screen};

pub mod browse;
pub mod call;
pub mod events;
pub mod grains;
pub mod job;
pub mod jobs;
pub mod review;
pub mod rollout;
pub mod target;

macro_rules! screens {
    ($($place:ident => $module:ident::$screen:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Place {
            $($place,)*
        }

        pub enum ScreenMsg {
            $($place(Box<$module::Msg>),)*
        }

        pub enum ScreenEffect {
            $($place(Box<$module::Effect>),)*
        }

        #[derive(Default)]
        pub(super) struct Screens {
            $($module: $module::$screen,)*
        }

        impl Place {
            pub const ALL: &[Self] = &[$(Self::$place),*];
        }

        impl ScreenMsg {
            pub(super) fn place(&self) -> Place {
                match self {
                    $(Self::$place(_) => Place::$place,)*
                }
            }
        }

        impl Screens {
            pub fn get(&self, place: Place) -> &dyn AnyScreen {
                match place {
                    $(Place::$place => &self.$module,)*
                }
            }

            pub fn get_mut(&mut self, place: Place) -> &mut dyn AnyScreen {
                match place {
                    $(Place::$place => &mut self.$module,)*
                }
            }

            pub fn deliver(&mut self, msg: ScreenMsg, cx: &mut Cx) {
                match msg {
                    $(ScreenMsg::$place(msg) => self.$module.update(*msg, cx),)*
                }
            }
        }

        $(
            impl From<$module::Msg> for Msg {
                fn from(msg: $module::Msg) -> Self {
                    Self::Screen(ScreenMsg::$place(Box::new(msg)))
                }
            }

            impl From<$module::Effect> for Effect {
                fn from(effect: $module::Effect) -> Self {
                    Self::Screen(ScreenEffect::$place(Box::new(effect)))
                }
            }
        )*
    };
}

screens! {
    Target => target::TargetScreen,
    Browse => browse::BrowseScreen,
    Call => call::CallScreen,
    Review => review::ReviewScreen,
    Job => job::JobScreen,
    Grains => grains::GrainsScreen,
    Jobs => jobs::JobsScreen,
    Rollout => rollout::RolloutScreen,
    Events => events::EventsScreen,
}

impl Place {
    /// The screens that the header lists, each with its title and the action that shows it.
    pub(super) const TABS: [(Self, &str, &str); 5] = [
        (Self::Target, "Target", "global.target"),
        (Self::Job, "Job", "global.job"),
        (Self::Jobs, "Jobs", "global.jobs"),
        (Self::Rollout, "Rollout", "global.rollout"),
        (Self::Events, "Events", "global.events"),
    ];

    pub(super) fn is_tab(self) -> bool {
        Self::TABS.iter().any(|(tab, ..)| *tab == self)
    }
}

impl Msg {
    /// The same message, but one that also shows its screen.
    pub fn open(msg: impl Into<Self>) -> Self {
        match msg.into() {
            Self::Screen(msg) => Self::Open(msg),
            other => other,
        }
    }
}
