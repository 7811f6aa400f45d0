//! The open screens, and the order in which Esc goes back through them.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use super::screen::AnyScreen;
use super::widgets::Field;

/// Esc goes back through at most this many screens.
const MAX_DEPTH: usize = 32;

pub type ScreenId = u64;

pub struct Stack {
    screens: BTreeMap<ScreenId, OpenScreen>,
    /// Above the root, oldest first. A screen that was visited twice is here twice.
    path: Vec<ScreenId>,
    /// The newest screen that outlives tabs, until it is left or a job is sent, which may be its own.
    unfinished: Option<ScreenId>,
    next_id: ScreenId,
}

pub struct OpenScreen {
    pub screen: Box<dyn AnyScreen>,
    pub filter: Field,
    pub tickets: Tickets,
    /// To show once the screen is on top.
    pub warning: Option<String>,
    /// Whether it stays open after it has left the stack, as a tab does.
    is_kept: bool,
}

/// The one way in which stale answers are dropped. An answer carries a [`Ticket`], and is delivered
/// only while its screen is open and has made no newer request of the same type.
pub struct Tickets {
    screen: Arc<ScreenId>,
    requests: HashMap<TypeId, Arc<ScreenId>>,
}

#[derive(Clone)]
pub struct Ticket(Weak<ScreenId>);

impl Stack {
    const ROOT: ScreenId = 0;

    /// The first tab is the root, which is never left.
    pub fn new(tabs: impl IntoIterator<Item = Box<dyn AnyScreen>>) -> Self {
        let mut stack = Self {
            screens: BTreeMap::new(),
            path: Vec::new(),
            unfinished: None,
            next_id: Self::ROOT,
        };
        for tab in tabs {
            stack.add(tab, true);
        }
        stack
    }

    /// Opens a screen without showing it. A kept one replaces the kept screen of its type.
    pub fn add(&mut self, screen: Box<dyn AnyScreen>, is_kept: bool) -> ScreenId {
        if is_kept && let Some(old) = self.kept(screen.name()).and_then(|id| self.get_mut(id)) {
            old.is_kept = false;
        }
        let id = self.next_id;
        self.next_id += 1;
        if screen.outlives_tabs() {
            self.unfinished = Some(id);
        }
        let tickets = Tickets {
            screen: Arc::new(id),
            requests: HashMap::new(),
        };
        self.screens.insert(
            id,
            OpenScreen {
                screen,
                filter: Field::default(),
                tickets,
                warning: None,
                is_kept,
            },
        );
        id
    }

    pub fn kept(&self, name: &str) -> Option<ScreenId> {
        let mut kept = self.screens.iter().filter(|(_, open)| open.is_kept);
        kept.find_map(|(id, open)| (open.screen.name() == name).then_some(*id))
    }

    /// The screen that the operator gets by choosing this tab.
    pub fn behind_tab(&self, name: &str) -> Option<ScreenId> {
        let is_wanted =
            |id: &ScreenId| *id != self.top_id() && self.screens[id].screen.name() == name;
        self.unfinished
            .filter(is_wanted)
            .or_else(|| self.kept(name))
    }

    pub fn show(&mut self, id: ScreenId) {
        if id == Self::ROOT {
            self.path.clear();
        } else if id != self.top_id() {
            self.path.push(id);
            self.path.drain(..self.path.len().saturating_sub(MAX_DEPTH));
        }
        self.close_unreachable();
    }

    pub fn pop(&mut self) {
        let left = self.path.pop();
        self.unfinished
            .take_if(|id| left == Some(*id) && !self.path.contains(id));
        self.close_unreachable();
    }

    pub fn close_drafts(&mut self) {
        self.unfinished = None;
        self.path.retain(|id| !self.screens[id].screen.is_draft());
        self.path.dedup();
        self.close_unreachable();
    }

    fn close_unreachable(&mut self) {
        self.screens.retain(|id, open| {
            open.is_kept || self.path.contains(id) || self.unfinished == Some(*id)
        });
    }

    pub fn top_id(&self) -> ScreenId {
        self.path.last().copied().unwrap_or(Self::ROOT)
    }

    pub fn top(&self) -> &OpenScreen {
        &self.screens[&self.top_id()]
    }

    pub fn get_mut(&mut self, id: ScreenId) -> Option<&mut OpenScreen> {
        self.screens.get_mut(&id)
    }

    pub fn ids(&self) -> Vec<ScreenId> {
        self.screens.keys().copied().collect()
    }

    /// The names of the screens on the stack, from the top down.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let ids = self.path.iter().rev().chain([&Self::ROOT]);
        ids.map(|id| self.screens[id].screen.name())
    }
}

impl Tickets {
    /// Valid while the screen is open.
    pub fn of_screen(&self) -> Ticket {
        Ticket(Arc::downgrade(&self.screen))
    }

    /// Valid until the screen's next request of this type.
    pub fn of_request<T: Any>(&mut self) -> Ticket {
        let newest = Arc::new(*self.screen);
        let ticket = Ticket(Arc::downgrade(&newest));
        self.requests.insert(TypeId::of::<T>(), newest);
        ticket
    }
}

impl Ticket {
    /// `None` once the answer is no longer wanted.
    pub fn screen(&self) -> Option<ScreenId> {
        self.0.upgrade().map(|id| *id)
    }
}
