//! A top file, with whom each entry matches and the findings in place.

mod rows;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

use self::rows::{Row, Subject};
use super::review::{Draft, ReviewScreen};
use crate::engine::call::args::spell;
use crate::engine::data::text::counted;
use crate::engine::target::Target;
use crate::engine::top::lint::{self, Finding};
use crate::engine::top::{Assignments, Kind};
use crate::session::top::WantTop;
use crate::ui::widgets::{List, Motion};
use crate::ui::{Binding, Cx, Screen, View};

#[derive(Default)]
pub struct TopScreen {
    top: Option<Arc<Assignments>>,
    /// They follow the counts by a moment. Until then these are of the version before.
    findings: Option<(Arc<Assignments>, Vec<Finding>)>,
    /// The path of the file on show. `None` for the first.
    file: Option<Arc<str>>,
    rows: List<Row>,
    /// What the selected row stands for.
    subject: Option<Subject>,
    filter: String,
    has_asked: bool,
}

#[derive(Clone, Copy)]
pub enum Action {
    Target,
    DryRun,
    NextFile,
    NextFinding,
    PickSls,
    Copy,
}

impl Screen for TopScreen {
    type Action = Action;

    const NAME: &str = "top_files";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("target", &["enter"], Action::Target, "take the minions of this entry, SLS or finding as the target").hint("target").yielding(),
        Binding::new("test", &["t"], Action::DryRun, "review a dry run on those minions").hint("dry run").may_publish().yielding(),
        Binding::new("next_finding", &["n"], Action::NextFinding, "go to the next finding").hint("next finding").yielding(),
        Binding::new("next_file", &["tab"], Action::NextFile, "show the next top file").hint("next file").yielding(),
        Binding::new("sls", &["s"], Action::PickSls, "choose any SLS, and target those that get it").hint("find SLS").yielding(),
        Binding::new("copy", &["y"], Action::Copy, "copy the ids of those minions").yielding(),
    ];

    fn observe(&mut self, cx: &mut Cx<Self>) {
        if !std::mem::replace(&mut self.has_asked, true) {
            cx.start(WantTop);
        }
        let newest = &cx.state.top.assignments;
        if newest.as_ref().map(Arc::as_ptr) == self.top.as_ref().map(Arc::as_ptr) {
            return;
        }
        // Freeing a large result would delay the frame.
        let old = std::mem::replace(&mut self.top, newest.clone());
        cx.compute(move |_| drop(old), |_, (), _| {});
        self.relist();
        if let Some(top) = self.top.clone() {
            let work = move |_: &_| (lint::lint(&top), top);
            cx.compute(work, |screen, (findings, top), _| {
                screen.findings = Some((top, findings));
                screen.relist();
            });
        }
    }

    fn can(&self, action: Action, _: &View) -> bool {
        let subject = self.subject.as_ref();
        match action {
            Action::Target => subject.is_some_and(|it| it.target.is_some()),
            Action::DryRun | Action::Copy => subject.is_some_and(|it| !it.minions.is_empty()),
            Action::NextFile => self.files().len() > 1,
            Action::NextFinding => !self.findings().is_empty(),
            Action::PickSls => self.top.is_some(),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let target = self.subject.as_ref().and_then(|it| it.target.clone());
        match (action, &self.subject) {
            (Action::Target, _) if let Some(target) = target => cx.set_target(target),
            (Action::DryRun, Some(subject)) if let Some(target) = target => {
                let sls = subject.state.as_ref().map_or(String::new(), |(env, name)| {
                    let env = if &**env == "base" {
                        String::new()
                    } else {
                        format!(" {}", spell::shell_word(&format!("saltenv={env}")))
                    };
                    format!(" {}{env}", spell::shell_word(&format!("mods={name}")))
                });
                let mut draft = Draft::new(target, &format!("state.apply{sls} test=True"));
                if self.top.as_ref().is_some_and(|top| top.tree.is_checkout) {
                    draft.warnings.push(
                        "the minions run the master's deployed tree, not this checkout".into(),
                    );
                }
                cx.push(ReviewScreen::new(draft));
            }
            (Action::Copy, Some(subject)) => cx.copy(
                &counted(subject.minions.len(), "id"),
                subject.minions.join("\n"),
            ),
            (Action::NextFile, _) => self.next_file(),
            (Action::NextFinding, _) => self.next_finding(),
            (Action::PickSls, _) => {
                let tree = self.top.iter().map(|top| &top.tree);
                let names = tree.flat_map(|tree| {
                    Kind::BOTH
                        .into_iter()
                        .flat_map(|kind| tree.names(kind).into_iter().map(move |name| (kind, name)))
                });
                let choices = names.filter_map(|(kind, name)| {
                    Some((name, kind.noun(), rows::sls_target(kind, name)?))
                });
                cx.pick("SLS files", choices, |_, target: Target, cx| {
                    cx.set_target(target)
                });
            }
            _ => {}
        }
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        self.rows.on_motion(motion);
        self.describe();
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("text in a line or a finding")
    }

    fn filter(&mut self, text: &str, _: &mut Cx<Self>) {
        self.filter = text.to_lowercase();
        self.relist();
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        view::draw(self, frame, area, view);
    }
}

impl TopScreen {
    fn findings(&self) -> &[Finding] {
        self.findings.as_ref().map_or(&[], |(_, findings)| findings)
    }

    fn files(&self) -> Vec<(Kind, Arc<str>)> {
        self.top.as_deref().map(rows::top_files).unwrap_or_default()
    }

    /// The file on show, and its position among them all.
    fn shown_file(&self) -> Option<(usize, Kind, Arc<str>)> {
        let mut files = self.files();
        let at = files
            .iter()
            .position(|(_, path)| Some(path) == self.file.as_ref())
            .unwrap_or(0);
        (at < files.len())
            .then(|| files.swap_remove(at))
            .map(|(kind, path)| (at, kind, path))
    }

    fn relist(&mut self) {
        let mut rows = match (&self.top, self.shown_file()) {
            (Some(top), Some((_, kind, path))) => rows::of_file(top, kind, &path, self.findings()),
            _ => Vec::new(),
        };
        rows.retain(|row| row.text().to_lowercase().contains(&self.filter));
        self.rows.set(rows);
        self.describe();
    }

    fn describe(&mut self) {
        self.subject = match (self.rows.selected(), &self.top, &self.findings) {
            (Some(Row::Finding { finding, .. }), _, Some((top, _))) => {
                Some(Subject::of_finding(top, finding))
            }
            (Some(Row::Line { place, .. }), Some(top), _) => Subject::of_line(top, place),
            _ => None,
        };
    }

    fn next_file(&mut self) {
        let (files, at) = (self.files(), self.shown_file().map_or(0, |(at, ..)| at));
        self.file = files
            .iter()
            .cycle()
            .nth(at + 1)
            .map(|(_, path)| path.clone());
        self.rows.reset(Vec::new());
        self.relist();
    }

    fn next_finding(&mut self) {
        let mut from = self.rows.position() + 1;
        for _ in 0..=self.files().len() {
            let mut rows = self.rows.rows().iter().enumerate().skip(from);
            if let Some((at, _)) = rows.find(|(_, row)| matches!(row, Row::Finding { .. })) {
                self.rows.select(at);
                return self.describe();
            }
            self.next_file();
            from = 0;
        }
    }
}
