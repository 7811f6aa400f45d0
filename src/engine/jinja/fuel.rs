//! The limit on the work of one rendering. It is per thread, so that any operation can use it.

use std::cell::Cell;

use super::object::{Eval, Stop};

/// A step is one expression, one item of a collection, or this many bytes of text.
pub const MAX_STEPS: usize = 1_000_000;
const BYTES_PER_STEP: usize = 16;
/// How deep values, expressions, macro calls and imports may nest.
pub const MAX_DEPTH: usize = 200;

thread_local! {
    static LEFT: Cell<usize> = const { Cell::new(0) };
}

pub fn refill() {
    LEFT.set(MAX_STEPS);
}

pub fn burn(steps: usize) -> Eval<()> {
    let left = LEFT.get().checked_sub(steps);
    LEFT.set(left.unwrap_or(0));
    left.map(drop).ok_or(Stop::OverLimit)
}

pub fn burn_text(bytes: usize) -> Eval<()> {
    burn(bytes / BYTES_PER_STEP + 1)
}

/// One step, and one level deeper.
pub fn descend(depth: usize) -> Eval<usize> {
    burn(1)?;
    (depth < MAX_DEPTH)
        .then_some(depth + 1)
        .ok_or(Stop::OverLimit)
}
