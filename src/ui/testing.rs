//! Drives the console without a terminal or a master, on a fixed clock.

use std::any::Any;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use unicode_width::UnicodeWidthStr;

use super::context::{CommandTask, erase};
use super::key::Key;
use super::screens::target::TargetScreen;
use super::{App, Cx, Effect, Msg, Theme};
use crate::config::console::Settings;
use crate::engine::data::time::Moment;
use crate::engine::protocol::master::{MasterInfo, Release};
use crate::engine::state::MasterState;
use crate::session::Command;

/// 2026-01-02 03:04:05 UTC.
pub const NOW: Moment = Moment(1_767_323_045_000_000);

pub struct Harness {
    pub app: App,
    pub state: MasterState,
    pub now: Moment,
    /// All that the console has asked for, until a test takes them.
    pub effects: Vec<Effect>,
}

impl Default for Harness {
    fn default() -> Self {
        Self::with(Settings::default())
    }
}

impl Harness {
    pub fn with(settings: Settings) -> Self {
        let theme = Theme::built_in(&settings.theme).unwrap();
        let mut state = MasterState::new(MasterInfo {
            name: "salt01".into(),
            user: "root".into(),
            release: Some(Release::new(3007, 16)),
            nodegroups: Some(Default::default()),
            ..MasterInfo::default()
        });
        state.bus_up(NOW);
        state.master_checked(true, NOW);
        Self {
            app: App::new(settings, theme, App::keymap()),
            state,
            now: NOW,
            effects: Vec::new(),
        }
    }

    pub fn send(&mut self, msg: Msg) -> &mut Self {
        self.effects
            .extend(self.app.update(msg, &self.state, self.now));
        self.wait(0)
    }

    /// Makes a request as the Target screen, such as opening another screen.
    pub fn ask(
        &mut self,
        request: impl FnOnce(&mut Cx<TargetScreen>) + Send + 'static,
    ) -> &mut Self {
        let call = erase(|_, cx| request(cx));
        self.app
            .with_screen(0, (&self.state, self.now), |screen, cx| call(screen, cx));
        self.wait(0)
    }

    /// Removes the commands of this type that have been requested, oldest first.
    pub fn take<C: Command>(&mut self) -> Vec<CommandTask<C>> {
        let is_wanted = |effect: &mut Effect| matches!(effect, Effect::Run(task) if (&**task as &dyn Any).is::<CommandTask<C>>());
        let downcast = |effect| match effect {
            Effect::Run(task) => (task as Box<dyn Any>).downcast().ok().map(|task| *task),
            _ => None,
        };
        self.effects
            .extract_if(.., is_wanted)
            .filter_map(downcast)
            .collect()
    }

    /// Answers each requested command of this type, in place of the session.
    pub fn answer<C: Command>(
        &mut self,
        mut output: impl FnMut(C, &MasterState) -> C::Output,
    ) -> &mut Self {
        for task in self.take::<C>() {
            let output = output(task.command, &self.state);
            self.send((task.answer)(output));
        }
        self
    }

    /// Does all the work that would run on worker threads.
    pub fn compute(&mut self) -> &mut Self {
        self.wait(0);
        while let Some(at) = self
            .effects
            .iter()
            .position(|it| matches!(it, Effect::Compute(_)))
        {
            if let Effect::Compute(work) = self.effects.remove(at) {
                self.send(work());
            }
        }
        self
    }

    pub fn copied(&mut self) -> String {
        let last = self
            .compute()
            .effects
            .iter()
            .rev()
            .find_map(|effect| match effect {
                Effect::Copy { text, .. } => Some(text.clone()),
                _ => None,
            });
        self.effects.clear();
        last.unwrap()
    }

    /// Presses keys named as in the table of actions, such as `down down ctrl-p enter`.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.split_whitespace() {
            let Key { code, control, alt } = key.parse().unwrap();
            let mut modifiers = KeyModifiers::NONE;
            modifiers.set(KeyModifiers::CONTROL, control);
            modifiers.set(KeyModifiers::ALT, alt);
            self.send(Msg::Input(Event::Key(KeyEvent::new(code, modifiers))));
        }
        self
    }

    /// Presses a key after a pause, as one must to start a job.
    pub fn decide(&mut self, key: &str) -> &mut Self {
        self.wait(3000).press(key)
    }

    pub fn wait(&mut self, milliseconds: u64) -> &mut Self {
        self.now = self.now + Duration::from_millis(milliseconds);
        self.effects.extend(self.app.observe(&self.state, self.now));
        self
    }

    pub fn type_in(&mut self, text: &str) -> &mut Self {
        for char in text.chars() {
            self.send(Msg::Input(Event::Key(KeyCode::Char(char).into())));
        }
        self
    }

    /// The screen as text, for a snapshot.
    pub fn screen(&mut self, width: u16, height: u16) -> String {
        self.effects.extend(self.app.observe(&self.state, self.now));
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let frame = terminal
            .draw(|frame| self.app.draw(frame, &self.state, self.now))
            .unwrap();
        let rows = frame.buffer.content.chunks(width.into()).map(|cells| {
            let mut row = String::new();
            let mut covered = 0;
            for cell in cells {
                if covered == 0 {
                    row += cell.symbol();
                    covered = cell.symbol().width().max(1);
                }
                covered -= 1;
            }
            row.trim_end().to_owned()
        });
        rows.collect::<Vec<_>>().join("\n")
    }

    /// Asserts that `text` is on an 80x24 screen.
    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        let screen = self.screen(80, 24);
        assert!(screen.contains(text), "no `{text}` in\n{screen}");
        self
    }

    #[track_caller]
    pub fn sees_no(&mut self, text: &str) -> &mut Self {
        let screen = self.screen(80, 24);
        assert!(!screen.contains(text), "`{text}` in\n{screen}");
        self
    }

    /// Draws at every awkward size, any of which would panic a careless view.
    pub fn survives_any_size(&mut self) -> &mut Self {
        for width in [1, 2, 3, 5, 9, 17, 33, 49, 50, 60, 150] {
            for height in [1, 2, 3, 5, 6, 7, 9, 14, 40] {
                self.screen(width, height);
            }
        }
        self
    }
}
