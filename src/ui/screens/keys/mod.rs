//! The review of a change of keys, and then its outcome.

use std::collections::{BTreeMap, BTreeSet};

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::engine::MinionId;
use crate::engine::activity::overview::Column;
use crate::engine::data::text::counted;
use crate::engine::data::time::Moment;
use crate::engine::keys::{Action as KeyAction, Key, KeyState, Outcome, Plan, Request, keys_of};
use crate::engine::protocol::publish::Call;
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::session::keys::{AwaitMinions, ChangeKeys, PlanKeys};
use crate::ui::widgets::{self, Motion, Reader};
use crate::ui::{Binding, Cx, Screen, View};

pub struct KeysScreen {
    request: Request,
    stage: Stage,
    reader: Reader,
}

enum Stage {
    Planning,
    Ready(Plan),
    Changing,
    /// It waits for the accepted minions to answer.
    Waiting(Vec<(Key, Outcome)>),
    Done(usize),
    Failed(String),
}

#[derive(Clone, Copy)]
pub enum Action {
    Confirm,
}

/// Whether the id has a key that the action would take. To accept a denied key is to replace.
pub fn applies(action: KeyAction, id: &str, view: &View) -> bool {
    view.state.keys.states(id).any(|state| match action {
        KeyAction::Accept | KeyAction::Replace => {
            matches!(state, KeyState::Pending | KeyState::Denied)
        }
        KeyAction::Reject => matches!(state, KeyState::Pending | KeyState::Accepted),
        KeyAction::Delete | KeyAction::Retire => true,
    })
}

/// Opens the review. For a deletion, it first asks which of one minion's two keys is meant.
pub fn review<S: Screen>(action: KeyAction, ids: Vec<MinionId>, cx: &mut Cx<S>) {
    let (keys, mut request) = (&cx.state.keys, Request::new(action, ids.clone()));
    if action == KeyAction::Accept
        && ids
            .iter()
            .all(|id| keys.denied.contains(id) && !keys.pending.contains(id))
    {
        request.action = KeyAction::Replace;
    }
    let open = |request, cx: &mut Cx<S>| {
        cx.push(KeysScreen {
            request,
            stage: Stage::Planning,
            reader: Reader::default(),
        })
    };
    match &ids[..] {
        [id] if action == KeyAction::Delete && keys.states(id).count() > 1 => {
            let mut choices: Vec<_> = keys
                .states(id)
                .map(|it| (format!("only its {it} key"), "", Some(it)))
                .collect();
            choices.reverse();
            choices.push(("all its keys".into(), "", None));
            cx.pick("Delete", choices, move |_, state, cx| {
                open(Request { state, ..request }, cx)
            });
        }
        _ => open(request, cx),
    }
}

pub fn tone(state: KeyState) -> Tone {
    match state {
        KeyState::Accepted => Tone::Good,
        KeyState::Pending | KeyState::Denied => Tone::Warning,
        KeyState::Rejected => Tone::Failed,
    }
}

/// In lines of 16 bytes, which fit 80 columns.
pub fn add_fingerprints(key: &Key, margin: &str, outline: &mut Outline) {
    let add = |outline: &mut Outline, fingerprint: &str| {
        for line in fingerprint.as_bytes().chunks(16 * "ab:".len()) {
            outline.push(margin, &String::from_utf8_lossy(line), Tone::Plain);
        }
    };
    add(
        outline,
        key.fingerprint
            .as_deref()
            .unwrap_or("its fingerprint is not known"),
    );
    if let Some(other) = &key.minion_fingerprint {
        outline.push(
            margin,
            "which the minion's key.finger prints as",
            Tone::Muted,
        );
        add(outline, other);
    }
}

impl Screen for KeysScreen {
    type Action = Action;

    const NAME: &str = "keys";
    const BINDINGS: &[Binding<Action>] = &[Binding::new(
        "confirm",
        &["enter"],
        Action::Confirm,
        "change the listed keys",
    )
    .hint("confirm")
    .may_publish()
    .yielding()];

    fn opened(&mut self, cx: &mut Cx<Self>) {
        cx.run(PlanKeys(self.request.clone()), |screen, plan, cx| {
            screen.stage = match plan {
                Ok(plan) => {
                    screen.reader = Reader::new(reviewed(&plan, cx));
                    Stage::Ready(plan)
                }
                Err(error) => Stage::Failed(error.to_string()),
            };
        });
    }

    fn can(&self, _: Action, _: &View) -> bool {
        matches!(&self.stage, Stage::Ready(plan) if !plan.keys.is_empty())
    }

    fn starts_job(&self, _: Action) -> bool {
        true
    }

    fn act(&mut self, _: Action, cx: &mut Cx<Self>) {
        if let Stage::Ready(plan) = &self.stage {
            let (call, plan) = (Call::new(&format!("key.{}", plan.action), []), plan.clone());
            cx.confirm_run(&call, plan.ids().len(), |screen, cx| {
                screen.stage = Stage::Changing;
                let since = plan.made_at;
                cx.run(
                    ChangeKeys(plan),
                    move |screen, outcomes, cx| match outcomes {
                        Ok(outcomes) => screen.changed(outcomes, since, cx),
                        Err(error) => screen.stage = Stage::Failed(error.to_string()),
                    },
                );
            });
        }
    }

    fn must_stay(&self) -> bool {
        matches!(self.stage, Stage::Changing)
    }

    fn on_motion(&mut self, motion: Motion, _: &mut Cx<Self>) {
        self.reader.on_motion(motion);
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        let (theme, action) = (view.theme, self.request.action);
        let (title, advice) = match &self.stage {
            Stage::Failed(why) => {
                return widgets::empty(frame, area, &format!("Cannot {action}"), why, theme);
            }
            Stage::Planning if action.needs_silence() => (
                "Reading the keys".into(),
                "The minions are pinged first. Any that answers keeps its key.",
            ),
            Stage::Planning => ("Reading the keys".into(), ""),
            Stage::Ready(plan) if plan.keys.is_empty() => {
                (format!("There is no key to {action}"), "")
            }
            Stage::Ready(plan) => (
                format!("Confirm to {action} {}", counted(plan.keys.len(), "key")),
                advice(action),
            ),
            Stage::Changing => ("Changing the keys".into(), ""),
            Stage::Waiting(_) => ("Waiting for an answer".into(), "You need not stay."),
            Stage::Done(count) => (
                format!("{} {}", counted(*count, "key"), action.past_tense()),
                "",
            ),
        };
        let mut heading = vec![Line::from(Span::styled(title, theme.title))];
        heading.extend(widgets::wrap(
            advice,
            area.width.saturating_sub(2),
            theme.muted,
        ));
        let rest = widgets::heading(frame, area, heading);
        let inside = widgets::pane(frame, rest, "", true, theme);
        self.reader.draw(frame, inside, theme, true);
    }
}

impl KeysScreen {
    fn changed(&mut self, outcomes: Vec<(Key, Outcome)>, since: Moment, cx: &mut Cx<Self>) {
        let done = outcomes
            .iter()
            .filter(|(_, outcome)| *outcome == Outcome::Done);
        let (count, ids): (_, BTreeSet<_>) = (
            done.clone().count(),
            done.map(|(key, _)| key.id.clone()).collect(),
        );
        self.show(&outcomes, &BTreeMap::new());
        if self.request.action.result() != Some(KeyState::Accepted) || ids.is_empty() {
            return self.stage = Stage::Done(count);
        }
        self.stage = Stage::Waiting(outcomes);
        cx.run(
            AwaitMinions {
                ids: ids.clone(),
                since,
            },
            move |screen, answering, cx| match (
                std::mem::replace(&mut screen.stage, Stage::Done(count)),
                answering,
            ) {
                (Stage::Waiting(outcomes), Ok(answering)) => {
                    screen.show(
                        &outcomes,
                        &ids.iter().map(|id| (id, answering.contains(id))).collect(),
                    );
                }
                (_, Err(error)) => cx.warn(error),
                _ => {}
            },
        );
    }

    fn show(&mut self, outcomes: &[(Key, Outcome)], answers: &BTreeMap<&MinionId, bool>) {
        let mut outline = Outline::default();
        let tone = |is_good| if is_good { Tone::Good } else { Tone::Warning };
        for (key, outcome) in outcomes {
            outline.section(&key.id, Tone::Heading, |outline| {
                let text = format!("{} key {}", key.state, outcome.explain(self.request.action));
                outline.push("", &text, tone(*outcome == Outcome::Done));
                if let Some(&answers) = answers.get(&key.id) {
                    outline.push("", AwaitMinions::explain(answers), tone(answers));
                }
            });
        }
        self.reader = Reader::new(outline);
    }
}

fn advice(action: KeyAction) -> &'static str {
    match action {
        KeyAction::Accept | KeyAction::Replace => {
            "Anyone can send a key with any id. Compare the fingerprint with `salt-call --local key.finger` on the host."
        }
        KeyAction::Reject => "A rejected minion cannot ask again until its key is deleted.",
        KeyAction::Delete | KeyAction::Retire => {
            "The master also drops their cached data. A minion that still runs asks again, as pending."
        }
    }
}

fn reviewed(plan: &Plan, view: &View) -> Outline {
    let (mut outline, overview) = (Outline::default(), view.state.overview(view.now));
    let add = |outline: &mut Outline, key: &Key, fate: &str| {
        outline.push(
            "",
            &format!("the {} key {fate}", key.state),
            tone(key.state),
        );
        add_fingerprints(key, "  ", outline);
    };
    for (id, refusal) in &plan.refused {
        outline.push(
            &format!("{id} is left out: "),
            &refusal.explain(plan.action),
            Tone::Warning,
        );
    }
    for id in plan.ids() {
        outline.section(&id, Tone::Heading, |outline| {
            for key in keys_of(&plan.keys, &id) {
                add(
                    outline,
                    key,
                    &format!("will be {}", plan.action.past_tense()),
                );
            }
            for key in keys_of(&plan.others, &id) {
                add(outline, key, plan.fate_of_others());
            }
            if plan.action.needs_silence() {
                outline.push(
                    "last heard: ",
                    &overview.row(&id).cell(Column::Heard),
                    Tone::Muted,
                );
            }
        });
    }
    outline
}
