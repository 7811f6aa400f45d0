//! A runner's result, and an orchestration's tree.

use std::collections::HashSet;

use super::{Layout, Style, data, text as job_text};
use crate::cli::Exit;
use crate::cli::format::Format;
use crate::cli::output::{self, Out, Stream};
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::job::{Job, Status};
use crate::engine::orchestration::tree::{Line, Tree};
use crate::engine::results::returns::outline::Outline;
use crate::engine::results::returns::runner::result;
use crate::engine::results::triage::Triage;
use crate::engine::state::MasterState;
use crate::session::now;

const WIDEST_NAME: usize = 40;

/// Reports each step as it begins, and each failure as it shows.
#[derive(Default)]
pub struct Progress {
    begun: usize,
    failures: HashSet<String>,
}

impl Progress {
    pub fn report(&mut self, tree: &Tree) {
        if tree.has_ended() {
            return;
        }
        for (place, branch) in tree
            .steps
            .iter()
            .enumerate()
            .skip(self.begun.saturating_sub(1))
        {
            if place == self.begun {
                self.begun += 1;
                output::say(format!("step {}: {}", branch.step.name, branch.what()));
            }
            for line in branch.failures() {
                if self.failures.insert(line.clone()) {
                    output::say(line);
                }
            }
        }
    }
}

/// For `saltscope runner`: Salt's outputters get what the function returned, as from `salt-run`.
pub fn runner(out: &Out, style: &Style, job: &Job, state: &MasterState) -> anyhow::Result<Exit> {
    out.begin_results();
    let ret = job.rows().find_map(|row| row.ret.as_ref());
    let value = ret.and_then(|it| result(&it.value)).unwrap_or(&Value::Nil);
    if value.is_trimmed() {
        output::warn(
            "Salt trimmed the return (max_event_size), and the job cache did not give it whole",
        );
    }
    let steps = state.tree(job.jid());
    if let (Some(cause), None) = (job.rows().find_map(|row| row.cause), &steps) {
        output::warn(format!("{} {}", cause.text(), cause.remedy()));
    }
    match (&style.layout, &steps) {
        (Layout::Text, Some(steps)) => tree(out, job, steps),
        (Layout::Text, None) if ret.is_none() => {}
        (Layout::Text, None) if let Some(words) = value.as_str() => out.lines(text::lines(words)),
        (Layout::Text, None) => out.escaped(Stream::Results, Outline::of(value).indented("")),
        (Layout::Salt(output), _) => output.print_runner(out, value),
        (Layout::Data(Format::Returns), _) => out.json(value)?,
        (Layout::Data(format), _) => {
            data::ending(out, *format, job, &Triage::of(job, &state.fleet), state)?
        }
    }
    if !matches!(style.layout, Layout::Text) {
        output::warn_all(steps.iter().flat_map(Tree::failures));
    }
    Ok(match job.count(Status::Unknown) {
        0 => job.outcome().into(),
        _ => Exit::Unsettled,
    })
}

pub fn tree(out: &Out, job: &Job, tree: &Tree) {
    let lines = tree.lines(now());
    let indent = |line: &Line| if line.minion.is_some() { "  " } else { "" };
    let widths = lines
        .iter()
        .map(|it| indent(it).len() + text::width(&it.name));
    let width = widths.max().unwrap_or(0).min(WIDEST_NAME);
    for line in &lines {
        let name = text::padded(&format!("{}{}", indent(line), line.name), width) + "  ";
        let time = if line.time.is_empty() {
            String::new()
        } else {
            format!(" ({})", line.time)
        };
        match line.status {
            Some(status) => {
                let gap = " ".repeat(
                    Status::Unreachable
                        .name()
                        .len()
                        .saturating_sub(status.name().len()),
                );
                let after = format!("{gap}  {}{time}", line.detail);
                out.coloured(
                    &name,
                    status.name(),
                    job_text::colour(status),
                    after.trim_end(),
                );
            }
            None => out.line(format!("  {}", line.detail)),
        }
    }
    out.lines((!lines.is_empty()).then_some(""));
    out.lines(tree.failures());
    out.lines(tree.caveats().iter().map(|it| format!("note: {it}")));
    let status = job.rows().next().map_or(Status::Unknown, |it| it.status);
    let status = if status == Status::Pending {
        "no end in the job cache"
    } else {
        status.name()
    };
    out.line(format!(
        "{status}; {} (orchestration {})",
        tree.counts(),
        job.jid()
    ));
}
