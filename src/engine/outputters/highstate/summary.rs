//! The counts at the end of a minion's states.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::state::State;
use crate::engine::data::value::Value;
use crate::engine::outputters::page::{Color, Page};
use crate::engine::outputters::{Options, Unsuitable, python};

#[derive(Default)]
pub struct Summary {
    succeeded: u64,
    failed: u64,
    /// States that a dry run would change.
    pending: u64,
    /// The count of each other result, by its repr.
    odd: BTreeMap<String, u64>,
    warnings: u64,
    changed: usize,
    serial_ms: f64,
    longest_parallel_ms: Option<f64>,
}

impl Summary {
    /// `count` is how many states this one stands for.
    pub fn add(&mut self, state: &State, count: u32) -> Result<(), Unsuitable> {
        *self.counter(state.result.ok_or(Unsuitable)?)? += u64::from(count);
        let Some(duration) = milliseconds(state.duration.unwrap_or(&Value::Int(0)))? else {
            return Ok(());
        };
        if !state.is_parallel {
            self.serial_ms += duration;
        } else if self
            .longest_parallel_ms
            .is_none_or(|longest| duration > longest)
        {
            self.longest_parallel_ms = Some(duration);
        }
        Ok(())
    }

    fn counter(&mut self, result: &Value) -> Result<&mut u64, Unsuitable> {
        Ok(match result {
            Value::Bool(true) | Value::Int(1) | Value::Float(1.0) => &mut self.succeeded,
            Value::Bool(false) | Value::Int(0) | Value::Float(0.0) => &mut self.failed,
            Value::Nil => &mut self.pending,
            Value::List(_) | Value::Map(_) => return Err(Unsuitable),
            _ => self.odd.entry(result.python_repr()).or_default(),
        })
    }

    pub fn add_changed(&mut self, count: usize) {
        self.changed += count;
    }

    pub fn add_warning(&mut self) {
        self.warnings += 1;
    }

    pub fn has_changes(&self) -> bool {
        self.changed > 0
    }

    pub fn write(&self, page: &mut Page, minion: &str, options: &Options) {
        let usual = [self.succeeded, self.failed, self.pending];
        let counts = || usual.into_iter().chain(self.odd.values().copied());
        let total: u64 = counts().sum();
        let largest = counts().fold(self.warnings, u64::max);
        let digits = largest
            .checked_ilog10()
            .map_or(0, |power| power as usize + 1);
        let width = "Succeeded: ".len() + digits;
        let row = |page: &mut Page, color, label: &str, value: &dyn Display| {
            let room = width - label.len();
            page.push("\n").color(color).push(label);
            page.format(format_args!("{value:>room$}")).reset();
        };

        page.push("\n")
            .color(Color::Cyan)
            .push("\nSummary for ")
            .text(minion);
        page.format(format_args!("\n{:-<width$}", "")).reset();
        let passed = self.succeeded + self.pending;
        row(page, Color::Green, "Succeeded: ", &passed);
        self.write_change_counts(page);
        let failed_color = if self.failed > 0 {
            Color::Red
        } else {
            Color::Cyan
        };
        row(page, failed_color, "Failed: ", &self.failed);
        if options.state_output_pct && total > 0 {
            let share = |count| {
                Value::Float(python::round(count as f64 / total as f64 * 100.0, 2)).python_repr()
            };
            row(page, Color::Green, "Success %: ", &share(passed));
            row(page, failed_color, "Failure %: ", &share(self.failed));
        }
        if self.warnings > 0 {
            row(page, Color::LightRed, "Warnings: ", &self.warnings);
        }
        page.push("\n").color(Color::Cyan);
        page.format(format_args!("{:-<width$}\nTotal states run: ", ""));
        page.format(format_args!("{total:>0$}", width - 7)).reset();
        if options.state_output_profile {
            self.write_run_time(page, width - 5);
        }
    }

    fn write_change_counts(&self, page: &mut Page) {
        let mut separator = " (";
        for (color, name, count) in [
            (Color::LightYellow, "unchanged", self.pending),
            (Color::Green, "changed", self.changed as u64),
        ] {
            if count > 0 {
                page.push(separator).color(color);
                page.format(format_args!("{name}={count}")).reset();
                separator = ", ";
            }
        }
        if self.pending > 0 || self.changed > 0 {
            page.push(")");
        }
    }

    fn write_run_time(&self, page: &mut Page, width: usize) {
        let total = self.serial_ms + self.longest_parallel_ms.unwrap_or(0.0);
        let (amount, unit) = if total > 999.0 {
            (total / 1000.0, "s")
        } else {
            (total, "ms")
        };
        // Python writes NaN in lower case.
        let amount = format!("{amount:.3}").to_lowercase();
        page.push("\n").color(Color::Cyan);
        page.format(format_args!("Total run time: {amount:>width$} {unit}"))
            .reset();
    }
}

/// `None` for text that is no number, which Salt leaves out of the total.
fn milliseconds(duration: &Value) -> Result<Option<f64>, Unsuitable> {
    match duration {
        Value::Str(text) => {
            let number = text.split(" ms").next().unwrap_or(text);
            Ok(number.trim().parse().ok())
        }
        Value::Bool(truth) => Ok(Some(f64::from(*truth))),
        _ => duration.as_f64().map(Some).ok_or(Unsuitable),
    }
}
