//! The arguments of a call, and how they bind to parameters.

use std::rc::Rc;

use super::object::{Eval, Object, Stop};

#[derive(Clone, Debug, Default)]
pub struct Arguments {
    pub positional: Vec<Object>,
    pub named: Vec<(Rc<str>, Object)>,
}

impl Arguments {
    /// The value of each of these parameters. An argument that fits none is not supported.
    pub fn bind<const N: usize>(&self, names: [&str; N]) -> Eval<[Option<&Object>; N]> {
        if self.positional.len() > N {
            return Err(Stop::Unsupported);
        }
        let mut bound: [_; N] = std::array::from_fn(|at| self.positional.get(at));
        for (name, value) in &self.named {
            let at = names.iter().position(|it| *it == &**name);
            match at.map(|at| &mut bound[at]) {
                Some(slot @ None) => *slot = Some(value),
                _ => return Err(Stop::Unsupported),
            }
        }
        Ok(bound)
    }

    /// Exactly this many positional arguments.
    pub fn exactly<const N: usize>(&self) -> Eval<&[Object; N]> {
        match self.positional[..].try_into() {
            Ok(all) if self.named.is_empty() => Ok(all),
            _ => Err(Stop::Unsupported),
        }
    }

    pub fn take_named(&mut self, wanted: &str) -> Option<Object> {
        let at = self.named.iter().position(|(name, _)| &**name == wanted)?;
        Some(self.named.remove(at).1)
    }

    pub fn take_first(&mut self) -> Option<Object> {
        (!self.positional.is_empty()).then(|| self.positional.remove(0))
    }

    pub fn values(&self) -> impl Iterator<Item = &Object> {
        let named = self.named.iter().map(|(_, value)| value);
        self.positional.iter().chain(named)
    }
}

pub fn required(argument: Option<&Object>) -> Eval<&Object> {
    argument.ok_or(Stop::Unsupported)
}

pub fn flag(argument: Option<&Object>, default: bool) -> Eval<bool> {
    argument.map_or(Ok(default), Object::truth)
}

/// Leaves out an argument that is `None`.
pub fn given(argument: Option<&Object>) -> Option<&Object> {
    argument.filter(|it| !matches!(it, Object::None))
}
