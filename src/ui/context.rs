//! What a screen can read, and what it can ask for.

use std::any::Any;
use std::marker::PhantomData;

use futures_util::future::BoxFuture;
use ratatui::text::Line;

use super::keymap::Keymap;
use super::overlay::{Choice, Overlay};
use super::screen::AnyScreen;
use super::stack::{Ticket, Tickets};
use super::{Effect, Msg, Screen, Theme};
use crate::config::console::Settings;
use crate::engine::call::functions::{self, Brief};
use crate::engine::data::time::Moment;
use crate::engine::protocol::publish::Call;
use crate::engine::state::MasterState;
use crate::session::{Command, Handle};

/// What a screen reads.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub state: &'a MasterState,
    pub theme: &'a Theme,
    pub settings: &'a Settings,
    pub keymap: &'a Keymap,
    pub now: Moment,
    /// False while an overlay or the filter gets the keys, and so has the cursor.
    pub has_keys: bool,
}

impl View<'_> {
    pub fn only_reads(&self, call: &Call) -> bool {
        match &self.settings.read_only_functions {
            Some(patterns) => {
                let is_listed = |fun| patterns.iter().any(|glob| glob.0.matches(fun));
                call.fun.split(',').all(is_listed)
            }
            None => functions::only_reads(call),
        }
    }

    pub fn needs_count(&self, call: &Call, count: usize) -> bool {
        count > self.settings.confirm_above && !self.only_reads(call)
    }

    /// The key bound to an action such as `target.ping`, for text that says what to press.
    pub fn key(&self, path: &str) -> String {
        let key = self.keymap.named(path).and_then(|entry| entry.keys.first());
        key.map_or_else(|| format!("`{path}` in the palette"), ToString::to_string)
    }
}

/// A [`View`], and the way for the screen `S` to ask for anything beyond its own state. Requests
/// are carried out in order, after the screen's method has returned.
pub struct Cx<'a, S> {
    view: View<'a>,
    tickets: &'a mut Tickets,
    requests: &'a mut Vec<Request>,
    screen: PhantomData<S>,
}

pub(super) enum Request {
    Send(Msg),
    Overlay(Overlay),
    ClearFilter,
    WarnWhenShown(String),
    Push {
        screen: Box<dyn AnyScreen>,
        is_kept: bool,
    },
    /// Calls the kept screen with this name, which `create` makes if there is none.
    Tell {
        name: &'static str,
        create: fn() -> Box<dyn AnyScreen>,
        call: ErasedThen,
    },
    Show(&'static str),
    Close,
    CloseDrafts,
}

/// What the screen `S` does with an answer.
pub trait Then<S, T>: FnOnce(&mut S, T, &mut Cx<S>) + Send + 'static {}
impl<S, T, F: FnOnce(&mut S, T, &mut Cx<S>) + Send + 'static> Then<S, T> for F {}

type ErasedThen = Box<dyn FnOnce(&mut dyn Any, Cx<()>) + Send>;

pub struct Callback {
    pub(super) ticket: Ticket,
    pub(super) call: ErasedThen,
}

/// A command, and what its screen does with the output.
pub trait Task: Any + Send {
    fn run(self: Box<Self>, session: Handle) -> BoxFuture<'static, Msg>;
}

pub struct CommandTask<C: Command> {
    pub command: C,
    pub answer: Box<dyn FnOnce(C::Output) -> Msg + Send>,
}

impl<C: Command> Task for CommandTask<C> {
    fn run(self: Box<Self>, session: Handle) -> BoxFuture<'static, Msg> {
        Box::pin(async move { (self.answer)(self.command.run(session).await) })
    }
}

impl<'a, S> std::ops::Deref for Cx<'a, S> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl<'a> Cx<'a, ()> {
    pub(super) fn new(
        view: View<'a>,
        tickets: &'a mut Tickets,
        requests: &'a mut Vec<Request>,
    ) -> Self {
        Self {
            view,
            tickets,
            requests,
            screen: PhantomData,
        }
    }

    pub(super) fn of<S>(self) -> Cx<'a, S> {
        Cx {
            view: self.view,
            tickets: self.tickets,
            requests: self.requests,
            screen: PhantomData,
        }
    }
}

/// Work.
impl<S: Screen> Cx<'_, S> {
    /// Runs a command. It always runs to its end, but `then` is dropped if the answer is stale.
    pub fn run<C: Command>(&mut self, command: C, then: impl Then<S, C::Output>) {
        let ticket = self.tickets.of_request::<C>();
        let answer = Box::new(move |output| answer(ticket, output, then));
        self.effect(Effect::Run(Box::new(CommandTask { command, answer })));
    }

    /// Runs a command whose result shows in the state.
    pub fn start<C: Command>(&mut self, command: C) {
        self.run(command, |_, _, _| {});
    }

    /// Runs `work` on a worker thread. Slow work can check its ticket, and stop once that is stale.
    pub fn compute<T: Send + 'static, W: FnOnce(&Ticket) -> T + Send + 'static>(
        &mut self,
        work: W,
        then: impl Then<S, T>,
    ) {
        let ticket = self.tickets.of_request::<W>();
        let task = move || answer(ticket.clone(), work(&ticket), then);
        self.effect(Effect::Compute(Box::new(task)));
    }

    /// Makes the answer to this screen's command of type `C` stale.
    pub fn cancel<C: Command>(&mut self) {
        self.tickets.of_request::<C>();
    }

    /// Copies `text`, and says so: `what` is a phrase such as "12 ids".
    pub fn copy(&mut self, what: &str, text: String) {
        let what = what.into();
        self.effect(Effect::Copy { what, text });
    }

    fn effect(&mut self, effect: Effect) {
        self.requests.push(Request::Send(Msg::Perform(effect)));
    }
}

/// Other screens.
impl<S: Screen> Cx<'_, S> {
    /// Opens a screen on top of this one. Esc closes it.
    pub fn push(&mut self, screen: impl Screen) {
        self.requests.push(Request::Push {
            screen: Box::new(screen),
            is_kept: false,
        });
    }

    /// As [`Cx::push`], and from now on the screen's tab shows this instance.
    pub fn push_tab(&mut self, screen: impl Screen) {
        self.requests.push(Request::Push {
            screen: Box::new(screen),
            is_kept: true,
        });
    }

    /// Calls the one screen of type `T` that keeps its state between visits, without showing it.
    pub fn tell<T: Screen + Default>(
        &mut self,
        call: impl FnOnce(&mut T, &mut Cx<T>) + Send + 'static,
    ) {
        let create = || Box::new(T::default()) as _;
        self.requests.push(Request::Tell {
            name: T::NAME,
            create,
            call: erase(call),
        });
    }

    /// As [`Cx::tell`], and puts that screen on top.
    pub fn show<T: Screen + Default>(
        &mut self,
        call: impl FnOnce(&mut T, &mut Cx<T>) + Send + 'static,
    ) {
        self.tell(call);
        self.requests.push(Request::Show(T::NAME));
    }

    /// Leaves the screen on top.
    pub fn close(&mut self) {
        self.requests.push(Request::Close);
    }

    /// Leaves every screen that prepares a job.
    pub fn close_drafts(&mut self) {
        self.requests.push(Request::CloseDrafts);
    }

    pub fn clear_filter(&mut self) {
        self.requests.push(Request::ClearFilter);
    }
}

/// Questions and messages for the operator.
impl<S: Screen> Cx<'_, S> {
    pub fn prompt(&mut self, title: &str, initial: &str, then: impl Then<S, String>) {
        let ticket = self.tickets.of_screen();
        self.overlay(Overlay::prompt(title, initial, |text| {
            answer(ticket, text, then)
        }));
    }

    /// Calls `yes` if the operator presses y.
    pub fn confirm(
        &mut self,
        title: &str,
        text: &str,
        yes: impl FnOnce(&mut S, &mut Cx<S>) + Send + 'static,
    ) {
        self.overlay(Overlay::confirm(title, text, self.callback(yes)));
    }

    /// Calls `yes` once the operator has typed `count`, or at once if the run is small or only reads.
    pub fn confirm_run(
        &mut self,
        call: &Call,
        count: usize,
        yes: impl FnOnce(&mut S, &mut Cx<S>) + Send + 'static,
    ) {
        let yes = self.callback(yes);
        if self.needs_count(call, count) {
            self.overlay(Overlay::count(&Brief::of(call), count, yes));
        } else {
            self.requests.push(Request::Send(yes));
        }
    }

    /// Offers choices, each a label that is searched, a detail, and the value that `then` gets.
    pub fn pick<T: Send + 'static>(
        &mut self,
        title: &str,
        choices: impl IntoIterator<Item = (impl Into<String>, impl Into<String>, T)>,
        then: impl Then<S, T> + Clone,
    ) {
        let choice = |(label, detail, value)| {
            Choice::new(
                label,
                detail,
                answer(self.tickets.of_screen(), value, then.clone()),
            )
        };
        self.overlay(Overlay::pick(
            title,
            choices.into_iter().map(choice).collect(),
        ));
    }

    /// Asks where to save, proposing `name`. The file is private, and never replaces another.
    pub fn save(&mut self, name: &str, bytes: Vec<u8>) {
        self.overlay(Overlay::save(name, bytes.into()));
    }

    pub fn page(&mut self, title: &str, lines: Vec<Line<'static>>) {
        self.overlay(Overlay::page(title, lines));
    }

    /// A toast that goes away by itself.
    pub fn notice(&mut self, text: impl Into<String>) {
        self.requests.push(Request::Send(Msg::Notice(text.into())));
    }

    /// A toast that stays until the next key.
    pub fn warn(&mut self, text: impl ToString) {
        self.requests
            .push(Request::Send(Msg::Warn(text.to_string())));
    }

    /// As [`Cx::warn`], but not before this screen is on top: elsewhere it would make no sense.
    pub fn warn_when_shown(&mut self, text: impl ToString) {
        self.requests.push(Request::WarnWhenShown(text.to_string()));
    }

    fn overlay(&mut self, overlay: Overlay) {
        self.requests.push(Request::Overlay(overlay));
    }

    fn callback(&self, call: impl FnOnce(&mut S, &mut Cx<S>) + Send + 'static) -> Msg {
        answer(self.tickets.of_screen(), (), |screen, (), cx| {
            call(screen, cx)
        })
    }
}

fn answer<S: Screen, T: Send + 'static>(ticket: Ticket, value: T, then: impl Then<S, T>) -> Msg {
    let call = erase(|screen, cx| then(screen, value, cx));
    Msg::Callback(Callback { ticket, call })
}

pub(super) fn erase<S: Screen>(
    call: impl FnOnce(&mut S, &mut Cx<S>) + Send + 'static,
) -> ErasedThen {
    Box::new(|screen, cx| {
        // The ticket or the name that led here belongs to a screen of this type.
        if let Some(screen) = screen.downcast_mut() {
            call(screen, &mut cx.of());
        }
    })
}
