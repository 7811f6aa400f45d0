//! The tests after `is`.

use minijinja::machinery::ast::BinOpKind;

use super::arguments::Arguments;
use super::object::{Eval, Object, Stop};
use super::operators::{arithmetic, compare, contains, equal};
use super::renderer::Renderer;
use super::{format, strings};

impl Renderer<'_, '_> {
    pub(super) fn test(&mut self, name: &str, value: &Object, arguments: &Arguments) -> Eval<bool> {
        if name == "match" {
            return self.regex_test(value, arguments);
        }
        if let Ok([other]) = arguments.exactly() {
            return against(name, value, other);
        }
        arguments.exactly::<0>()?;
        let is_undefined = matches!(value, Object::Undefined(_) | Object::Blank);
        match (name, value) {
            (_, Object::Unknown(_)) => value.unsupported(),
            ("defined" | "undefined", Object::Salt(_)) => Err(Stop::Unsupported),
            ("defined", _) => Ok(!is_undefined),
            ("undefined", _) => Ok(is_undefined),
            ("odd" | "even", Object::Int(number)) => Ok((number % 2 == 0) == (name == "even")),
            ("lower" | "upper", _) => {
                strings::without_arguments(&format::to_str(value)?, &format!("is{name}"))?.truth()
            }
            _ => of_type(name, value),
        }
    }
}

fn of_type(name: &str, value: &Object) -> Eval<bool> {
    use Object::*;
    let is_modelled = matches!(
        value,
        Undefined(_) | View(..) | Range(_) | Generator(_) | Macro(_)
    );
    if value.type_name().is_none() && !is_modelled {
        return Err(Stop::Unsupported);
    }
    let is_sequence = matches!(value, Str(_) | List(_) | Tuple(_) | Dict(_) | Range(_));
    Ok(match name {
        "none" => matches!(value, None),
        "string" => matches!(value, Str(_)),
        "mapping" => matches!(value, Dict(_)),
        "list" => matches!(value, List(_)),
        "number" => value.as_float().is_some(),
        "integer" => matches!(value, Int(_)),
        "float" => matches!(value, Float(_)),
        "boolean" => matches!(value, Bool(_)),
        "true" => matches!(value, Bool(true)),
        "false" => matches!(value, Bool(false)),
        "callable" => matches!(value, Macro(_) | Undefined(_)),
        "sequence" => is_sequence,
        "iterable" => is_sequence || matches!(value.defined()?, View(..) | Generator(_)),
        _ => return Err(Stop::Unsupported),
    })
}

fn against(name: &str, value: &Object, other: &Object) -> Eval<bool> {
    Ok(match name {
        "eq" | "equalto" | "==" => equal(value, other)?,
        "ne" | "!=" => !equal(value, other)?,
        "lt" | "lessthan" | "<" => compare(value, other)?.is_lt(),
        "le" | "<=" => compare(value, other)?.is_le(),
        "gt" | "greaterthan" | ">" => compare(value, other)?.is_gt(),
        "ge" | ">=" => compare(value, other)?.is_ge(),
        "in" => contains(other, value)?,
        "divisibleby" => equal(&arithmetic(&BinOpKind::Rem, value, other)?, &Object::Int(0))?,
        "sameas" => match (value, other) {
            (Object::Unknown(_), _) => return value.unsupported(),
            (_, Object::None) => matches!(value, Object::None),
            (_, Object::Bool(truth)) => matches!(value, Object::Bool(it) if it == truth),
            _ => return Err(Stop::Unsupported),
        },
        _ => return Err(Stop::Unsupported),
    })
}
