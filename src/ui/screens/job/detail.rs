//! The pane on the right: a return, a diff, a failed state, or why a minion is silent.

use std::sync::Arc;

use super::listing::{Item, Listing, StateItem};

use crate::engine::data::text::{counted, some_of};
use crate::engine::job::{Job, Row, Status};
use crate::engine::protocol::event::Return;
use crate::engine::results::returns::diff;
use crate::engine::results::returns::fold::size;
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::ui::widgets::Reader;

/// A value larger than this is laid out on a worker thread.
const LIGHT_BYTES: usize = 256 << 10;
const MOST_MESSAGES: usize = 200;
const MOST_NAMES: usize = 12;

#[derive(Default)]
pub struct Detail {
    pub reader: Reader,
    /// The position of the minion that returns are compared with.
    pub base: Option<usize>,
    shown: Shown,
    /// What a worker thread is laying out. One at a time, so holding a key down queues no work.
    pending: Option<Returned>,
}

#[derive(Default)]
enum Shown {
    #[default]
    Words,
    State(StateItem),
    Returned(Returned),
}

#[derive(Clone)]
pub struct Returned {
    ret: Return,
    base: Option<Return>,
}

impl Detail {
    /// Follows the selection. Returns a value that is too large to lay out on this thread.
    pub fn show(&mut self, listing: &Listing, job: &Job) -> Option<Returned> {
        match (listing.selected(), listing.selected_row(job)) {
            (Some(Item::State(state)), _) => {
                if !matches!(&self.shown, Shown::State(shown) if shown == state && shown.minions == state.minions)
                {
                    self.reader = Reader::new(failed_state(state, listing, job));
                    self.shown = Shown::State(state.clone());
                }
            }
            (_, Some(Row { ret: Some(ret), .. })) => {
                let base = self.base.and_then(|base| job.row_at(base)?.ret.as_ref());
                let base = base.filter(|base| base.id != ret.id).cloned();
                return self.show_return(Returned {
                    ret: ret.clone(),
                    base,
                });
            }
            (Some(Item::Minion(_)), Some(row)) => self.say(silence_of_minion(row, job)),
            (_, Some(row)) => self.say(silence(row, None)),
            _ => self.say(Outline::default()),
        }
        None
    }

    /// Takes the worker's result. If the selection has moved since, the next `show` replaces it.
    pub fn laid_out(&mut self, outline: Outline) {
        if let Some(returned) = self.pending.take() {
            (self.reader, self.shown) = (Reader::new(outline), Shown::Returned(returned));
        }
    }

    pub fn is_diff(&self) -> bool {
        matches!(self.shown, Shown::Returned(Returned { base: Some(_), .. }))
    }

    fn show_return(&mut self, wanted: Returned) -> Option<Returned> {
        if matches!(&self.shown, Shown::Returned(shown) if shown.is(&wanted)) {
            return None;
        }
        if wanted.is_light() {
            (self.reader, self.shown) = (Reader::new(wanted.outline()), Shown::Returned(wanted));
            return None;
        }
        let mut words = Outline::default();
        words.push("", "laying out a large return…", Tone::Muted);
        self.say(words);
        if self.pending.is_some() {
            return None;
        }
        self.pending = Some(wanted.clone());
        Some(wanted)
    }

    fn say(&mut self, words: Outline) {
        if !matches!(self.shown, Shown::Words) || **self.reader.outline() != words {
            (self.reader, self.shown) = (Reader::new(words), Shown::Words);
        }
    }
}

impl Returned {
    fn is(&self, other: &Self) -> bool {
        let address = |base: &Option<Return>| base.as_ref().map(|base| Arc::as_ptr(&base.value));
        Arc::ptr_eq(&self.ret.value, &other.ret.value)
            && address(&self.base) == address(&other.base)
    }

    fn is_light(&self) -> bool {
        let returns = self.base.iter().chain([&self.ret]);
        returns.map(|ret| ret.digest.weight).sum::<usize>() <= LIGHT_BYTES
    }

    pub fn outline(&self) -> Outline {
        match &self.base {
            Some(base) => diff::between([&base.id, &self.ret.id], &base.value, &self.ret.value),
            None => Outline::of(&self.ret.value),
        }
    }
}

fn silence_of_minion(row: &Row, job: &Job) -> Outline {
    let mut outline = silence(row, row.explanation());
    let evidence = job.evidence(row);
    if row.cause.is_some() && !evidence.is_empty() {
        outline.section("evidence", Tone::Heading, |outline| {
            for line in &evidence {
                outline.push("- ", line, Tone::Plain);
            }
        });
    }
    outline
}

/// What holds for every minion with this row's cause, unless `explanation` says it more closely.
fn silence(row: &Row, explanation: Option<String>) -> Outline {
    let mut outline = Outline::default();
    let Some(cause) = row.cause else {
        let words = match row.status {
            _ if row.has_returned() => "It returned, but the value is no longer available.",
            Status::Running => "It is running the job.",
            _ if row.silent => "It has not returned, and a probe is still unanswered.",
            _ => "No sign of it yet.",
        };
        outline.push("", words, Tone::Muted);
        return outline;
    };
    let tone = if row.status.is_failure() {
        Tone::Warning
    } else {
        Tone::Plain
    };
    outline.paragraph(explanation.as_deref().unwrap_or(cause.text()), tone);
    outline.push("ran the job: ", row.ran.name(), Tone::Plain);
    outline.section("remedy", Tone::Heading, |outline| {
        outline.paragraph(cause.remedy(), Tone::Plain)
    });
    outline
}

fn failed_state(item: &StateItem, listing: &Listing, job: &Job) -> Outline {
    let mut outline = Outline::default();
    let Some(state) = listing.folds.failed_state(&item.tag, item.is_root) else {
        return outline;
    };
    let how = if state.is_root {
        "failed"
    } else {
        "failed through a requisite"
    };
    let messages = match state.messages.len() {
        1 => "this message".to_owned(),
        count => format!("these {}", counted(count, "message")),
    };
    let sentence = format!(
        "{} {how} on {}, with {messages}",
        state.title,
        counted(state.minions, "minion")
    );
    outline.push("", &sentence, Tone::Heading);
    for (message, groups) in state.messages.iter().take(MOST_MESSAGES) {
        outline.section(&counted(size(groups), "minion"), Tone::Failed, |outline| {
            outline.paragraph(message, Tone::Plain);
            let members = groups.iter().flat_map(|group| &group.members);
            let ids = members
                .filter_map(|position| job.row_at(*position))
                .map(|row| &row.id);
            outline.push("", &some_of(ids, MOST_NAMES), Tone::Muted);
        });
    }
    if state.messages.len() > MOST_MESSAGES {
        let rest = counted(state.messages.len() - MOST_MESSAGES, "rarer message");
        outline.push("", &format!("and {rest}"), Tone::Muted);
    }
    outline
}
