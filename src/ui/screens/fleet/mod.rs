//! A row for each key, under the counts that need attention. Looking publishes nothing.

mod listing;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeSet;

use ratatui::Frame;
use ratatui::layout::Rect;
use strum::VariantArray;

pub use self::listing::Basis;
use self::listing::Listing;
use super::drift::DriftScreen;
use super::keys;
use super::minion::MinionScreen;
use super::review::{Draft, ReviewScreen};
use crate::engine::MinionId;
use crate::engine::activity::Reading;
use crate::engine::activity::export::Document;
use crate::engine::activity::overview::{ABSENT_AFTER, Column, Concern};
use crate::engine::data::text::{self, counted, number};
use crate::engine::keys::Action as KeyAction;
use crate::engine::target::{Diagnostic, Target};
use crate::session::activity::ReadActivity;
use crate::session::target::{OpenJobsOf, PingFleet};
use crate::session::top::WantTop;
use crate::ui::widgets::{List, Motion};
use crate::ui::{Binding, Cx, Screen, View};

#[derive(Default)]
pub struct FleetScreen {
    /// A compound target. Empty for all.
    typed: String,
    only: Option<Concern>,
    sort: Option<Column>,
    basis: Option<Basis>,
    is_listing: bool,
    /// Of the last valid target. Its ids are in `list`.
    listing: Option<Listing>,
    diagnostic: Option<Diagnostic>,
    list: List<MinionId>,
    marked: BTreeSet<MinionId>,
}

#[derive(Clone, Copy)]
pub enum Action {
    Open,
    Only(Concern),
    ByState,
    DryRun,
    Target,
    Mark,
    Sort,
    Export,
    Copy,
    Ping,
    Reload,
    Key(KeyAction),
}

pub fn review_dry_run(target: Target, cx: &mut Cx<impl Screen>) {
    cx.push(ReviewScreen::new(Draft::new(
        target,
        "state.apply test=True",
    )));
}

/// Why highstates may be missing.
pub fn reading_note(view: &View) -> Option<String> {
    match &view.state.activity.reading {
        Reading::Done => None,
        Reading::Incomplete(why) => Some(format!("this may be out of date: {why}")),
        Reading::UnderWay(read, all @ 1..) => Some(format!(
            "reading the job cache: {} of {}",
            number(*read),
            counted(*all, "job")
        )),
        _ => Some("reading the job cache".into()),
    }
}

impl Screen for FleetScreen {
    type Action = Action;

    const NAME: &str = "fleet";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("open", &["enter"], Action::Open, "open this minion's page").hint("open").yielding(),
        Binding::new("accept", &["A"], Action::Key(KeyAction::Accept), "review accepting this or the marked keys; a denied one replaces the old").hint("accept").may_publish().yielding(),
        Binding::new("retire", &["X"], Action::Key(KeyAction::Retire), "review deleting the keys of the listed minions that are absent").hint("retire absent").may_publish().yielding(),
        Binding::new("by_state", &["tab"], Action::ByState, "list the states that failed or would change on the listed minions").hint("by state").yielding(),
        Binding::new("test", &["t"], Action::DryRun, "review a dry run of the highstate on the marked or listed minions").hint("dry run").may_publish().yielding(),
        Binding::new("sort", &["s"], Action::Sort, "sort by a column").hint("sort").yielding(),
        Binding::new("mark", &["space"], Action::Mark, "mark or unmark this minion").hint("mark").yielding(),
        Binding::new("export", &["e"], Action::Export, "export the list as JSON or CSV").hint("export").yielding(),
        Binding::new("failing", &["f"], Action::Only(Concern::Failing), "list only those whose highstate failed, or all again").yielding(),
        Binding::new("drifted", &["d"], Action::Only(Concern::Drifted), "list only those with changes pending").yielding(),
        Binding::new("absent", &["a"], Action::Only(Concern::Absent), "list only those not heard for 30 days").yielding(),
        Binding::new("unreachable", &["u"], Action::Only(Concern::Unreachable), "list only those that did not answer").yielding(),
        Binding::new("key_waiting", &["w"], Action::Only(Concern::KeyWaiting), "list only those with a pending or denied key").yielding(),
        Binding::new("wrong_version", &["v"], Action::Only(Concern::WrongVersion), "list only those whose saltversion grain is contradicted").yielding(),
        Binding::new("no_highstate", &["n"], Action::Only(Concern::NoHighstate), "list only those with no known highstate").yielding(),
        Binding::new("target", &["T"], Action::Target, "make the marked or listed minions the target").yielding(),
        Binding::new("copy", &["y"], Action::Copy, "copy the marked or listed ids").yielding(),
        Binding::new("reject", &["R"], Action::Key(KeyAction::Reject), "review rejecting this or the marked keys").may_publish().yielding(),
        Binding::new("delete", &["D"], Action::Key(KeyAction::Delete), "review deleting this or the marked keys").may_publish().yielding(),
        Binding::new("ping", &["ctrl-p"], Action::Ping, "ping every minion").may_publish().yielding(),
        Binding::new("reload", &["r"], Action::Reload, "read the job cache again").yielding(),
    ];

    fn observe(&mut self, cx: &mut Cx<Self>) {
        if self.basis.is_none() {
            cx.start(ReadActivity::Once);
        }
        // A listing under way may finish first, or none would while the job cache is read.
        if !self.is_listing && self.basis != Some(Basis::of(cx)) {
            self.relist(cx);
        }
    }

    fn can(&self, action: Action, view: &View) -> bool {
        let is_accepted = |id: &MinionId| view.state.keys.accepted.contains(id);
        match action {
            Action::Only(_) | Action::Sort | Action::Reload => true,
            Action::Ping => !view.state.is_pinging(),
            Action::DryRun | Action::Target | Action::ByState => {
                self.marked_or_listed().any(is_accepted)
            }
            Action::Key(KeyAction::Retire) => {
                self.only == Some(Concern::Absent) && !self.list.is_empty()
            }
            Action::Key(action) => self
                .marked_or_current()
                .any(|id| keys::applies(action, id, view)),
            Action::Open | Action::Mark | Action::Export | Action::Copy => !self.list.is_empty(),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        let (state, current) = (cx.state, self.list.selected().cloned().unwrap_or_default());
        let accepted = || {
            Vec::from_iter(
                self.marked_or_listed()
                    .filter(|id| state.keys.accepted.contains(*id))
                    .cloned(),
            )
        };
        match action {
            Action::Open => cx.push(MinionScreen::new(current)),
            Action::Only(concern) => {
                self.only = (self.only != Some(concern)).then_some(concern);
                self.start_over(cx);
            }
            Action::ByState => cx.push(DriftScreen::new(accepted())),
            Action::DryRun => review_dry_run(Target::for_ids(&accepted(), &state.fleet), cx),
            Action::Target => cx.set_target(Target::for_ids(&accepted(), &state.fleet)),
            Action::Mark => {
                if !self.marked.remove(&current) {
                    self.marked.insert(current);
                }
                self.list.on_motion(Motion::Down);
            }
            Action::Sort => {
                let choices = Column::VARIANTS
                    .iter()
                    .map(|it| (it.heading().to_lowercase(), "", *it));
                cx.pick(
                    "Sort by, with the worst or the oldest first",
                    choices,
                    |screen, column, cx| {
                        screen.sort = Some(column);
                        screen.list.reset(Vec::new());
                        screen.relist(cx);
                    },
                );
            }
            Action::Export => cx.pick(
                "Export the list as",
                ["json", "csv"].map(|it| (it.to_uppercase(), "", it)),
                Self::export,
            ),
            Action::Copy => {
                let lines: Vec<_> = self
                    .marked_or_listed()
                    .map(|id| text::line(id) + "\n")
                    .collect();
                cx.copy(&counted(lines.len(), "id"), lines.concat());
            }
            Action::Ping => cx.start(PingFleet::Now),
            Action::Reload => cx.start(ReadActivity::Again),
            Action::Key(KeyAction::Retire) if let Some(note) = reading_note(cx) => {
                cx.warn(format!("It is not known who is absent: {note}."))
            }
            Action::Key(KeyAction::Retire) => {
                let mut ids = accepted();
                ids.retain(|id| {
                    state
                        .overview(cx.now)
                        .row(id)
                        .has(Concern::Absent, ABSENT_AFTER)
                });
                keys::review(KeyAction::Retire, ids, cx);
            }
            Action::Key(action) => {
                keys::review(action, self.marked_or_current().cloned().collect(), cx)
            }
        }
    }

    fn back(&mut self, cx: &mut Cx<Self>) -> bool {
        let was_narrowed = self.only.take().is_some();
        if was_narrowed {
            self.start_over(cx);
        }
        was_narrowed
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        self.list.on_motion(motion);
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("a compound target, such as web* and G@env:prod")
    }

    fn filter(&mut self, text: &str, cx: &mut Cx<Self>) {
        self.typed = text.trim().into();
        self.relist(cx);
    }

    fn ticks(&self, _: &View) -> bool {
        true
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        view::draw(self, frame, area, view);
    }
}

impl FleetScreen {
    fn marked_or_listed(&self) -> impl Iterator<Item = &MinionId> {
        let listed = if self.marked.is_empty() {
            self.list.rows()
        } else {
            &[]
        };
        self.marked.iter().chain(listed)
    }

    fn marked_or_current(&self) -> impl Iterator<Item = &MinionId> {
        let current = if self.marked.is_empty() {
            self.list.selected()
        } else {
            None
        };
        self.marked.iter().chain(current)
    }

    /// The old rows go at once, so that no key acts on them.
    fn start_over(&mut self, cx: &mut Cx<Self>) {
        self.list.reset(Vec::new());
        self.marked.clear();
        self.relist(cx);
    }

    fn relist(&mut self, cx: &mut Cx<Self>) {
        let target = Target::compound(if self.typed.is_empty() {
            "*"
        } else {
            &self.typed
        });
        let needs = target.needs(&cx.state.saved);
        if !needs.jobs.is_empty() {
            cx.start(OpenJobsOf(target.clone()));
        }
        if needs.top {
            cx.start(WantTop);
        }
        (self.is_listing, self.basis) = (true, Some(Basis::of(cx)));
        let (query, snapshot, only, sort) = (
            cx.state.query(target),
            cx.state.snapshot(),
            self.only,
            self.sort.unwrap_or(Column::Id),
        );
        cx.compute(
            move |_| listing::list(&query, &snapshot, only, sort),
            |screen, (listing, diagnostic), _| {
                (screen.is_listing, screen.diagnostic) = (false, diagnostic);
                if let Some(mut listing) = listing {
                    screen.list.set(std::mem::take(&mut listing.ids));
                    if !screen.marked.is_empty() {
                        screen.marked = screen
                            .list
                            .rows()
                            .iter()
                            .filter(|id| screen.marked.contains(*id))
                            .cloned()
                            .collect();
                    }
                    screen.listing = Some(listing);
                }
            },
        );
    }

    fn export(&mut self, extension: &'static str, cx: &mut Cx<Self>) {
        let (snapshot, ids) = (cx.state.snapshot(), self.list.rows().to_vec());
        let render = move |_: &_| {
            let document = Document::new(snapshot.overview(), &ids);
            match extension {
                "csv" => document.csv().map_err(|it| it.to_string()),
                _ => text::pretty_json(&document)
                    .map(String::into_bytes)
                    .map_err(|it| it.to_string()),
            }
        };
        cx.compute(render, move |_, bytes, cx| match bytes {
            Ok(bytes) => cx.save(&format!("fleet.{extension}"), bytes),
            Err(error) => cx.warn(error),
        });
    }
}
