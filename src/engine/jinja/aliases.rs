//! What a change through an unknown value may have changed.
//!
//! `by_role[unknown]` is unknown, but it is still one of the lists in `by_role`. Such operands are
//! kept here, and they become unknown only if the template goes on to change an unknown value.

use std::cell::Cell;
use std::rc::Rc;

use super::Change;
use super::object::{Eval, Object};
use super::renderer::Renderer;
use crate::engine::data::value::Unknown;

#[derive(Default)]
pub(super) struct Aliases {
    /// The operands so far of the expressions that are being evaluated, innermost last.
    operands: Vec<Object>,
    /// What an unknown value may be, or be a part of.
    hidden: Vec<Object>,
}

impl Aliases {
    /// Returns the position to give to [`Self::end`].
    pub fn begin(&self) -> usize {
        self.operands.len()
    }

    pub fn end(&mut self, start: usize) {
        self.operands.truncate(start);
    }

    pub fn add_operand(&mut self, object: &Object) {
        if can_change(object) {
            self.operands.push(object.clone());
        }
    }

    /// The operands since `start` have made an unknown value.
    pub fn hide_operands(&mut self, start: usize) {
        self.hidden.extend(self.operands.drain(start..));
    }

    pub fn hide(&mut self, object: &Object) {
        if can_change(object) {
            self.hidden.push(object.clone());
        }
    }

    pub fn may_hide_a_macro(&self) -> bool {
        let is_macro = |it: &Object| matches!(it, Object::Macro(_) | Object::Module(_));
        self.hidden.iter().any(is_macro)
    }
}

/// Whether it can be changed, hold something that can, or run code.
fn can_change(object: &Object) -> bool {
    use Object::*;
    match object {
        Method(object, _) => can_change(object),
        List(_) | Dict(_) | Tuple(_) | View(..) | Generator(_) | Namespace(_) => true,
        Macro(_) | Module(_) => true,
        _ => false,
    }
}

impl Renderer<'_, '_> {
    /// The object has changed in a way that is not known.
    pub(super) fn forget(&mut self, object: &Object, unknown: &Unknown) -> Eval<()> {
        match object {
            Object::Data(side) => {
                let change = Change::of_all(*side, unknown);
                self.shared.push((Rc::new(Cell::new(true)), change));
            }
            Object::Unknown(_) => {
                for hidden in std::mem::take(&mut self.aliases.hidden) {
                    self.forget(&hidden, unknown)?;
                }
            }
            Object::List(_) | Object::Dict(_) => self.losses += usize::from(object.truth().is_ok()),
            _ => {}
        }
        object.forget(unknown)
    }

    /// Code that cannot be seen has run, with all the variables in its reach.
    pub(super) fn forget_variables(&mut self, unknown: &Unknown) -> Eval<()> {
        let variables = self.chain().flat_map(|scope| &scope.variables);
        let values = variables.map(|it| &it.value).filter(|it| can_change(it));
        for value in values.cloned().collect::<Vec<_>>() {
            self.forget(&value, unknown)?;
        }
        Ok(())
    }
}
