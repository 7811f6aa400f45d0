//! Python's arithmetic, comparisons, `in`, indexing and slicing.

use std::cmp::Ordering;

use minijinja::machinery::ast::BinOpKind;

use super::object::Object::{self, Bool, Dict, Float, Int, List, Range, Str, Tuple};
use super::object::{Eval, Stop, View, raise};
use super::{format, fuel};

pub fn arithmetic(operator: &BinOpKind, left: &Object, right: &Object) -> Eval {
    use BinOpKind::{Add, Mul, Rem};
    if let (Rem, Str(_)) = (operator, left) {
        return format::percent(left.as_str()?, right).map(Into::into);
    }
    match (operator, left.defined()?, right.defined()?) {
        (_, Int(_) | Bool(_), Int(_) | Bool(_)) => whole(operator, left.as_int()?, right.as_int()?),
        _ if let (Some(left), Some(right)) = (left.as_float(), right.as_float()) => {
            fractional(operator, left, right)
        }
        (Add, Str(_), Str(_)) => Ok([left.as_str()?, right.as_str()?].concat().into()),
        (Add, List(_), List(_)) => Ok(Object::list([left.items()?, right.items()?].concat())),
        (Add, Tuple(_), Tuple(_)) => Ok(Tuple([left.items()?, right.items()?].concat().into())),
        (Mul, Str(_) | List(_) | Tuple(_), Int(_) | Bool(_)) => repeat(left, right.as_int()?),
        (Mul, Int(_) | Bool(_), Str(_) | List(_) | Tuple(_)) => repeat(right, left.as_int()?),
        _ => mismatch("this operator", left, right),
    }
}

fn mismatch<T>(what: &str, left: &Object, right: &Object) -> Eval<T> {
    let (left, right) = (left.type_name().zip(right.type_name())).ok_or(Stop::Unsupported)?;
    raise(format!("{what} cannot take {left} and {right}"))
}

fn whole(operator: &BinOpKind, left: i128, right: i128) -> Eval {
    use BinOpKind::*;
    let floor = || {
        let is_rounded_up = left.checked_rem(right)? != 0 && (left < 0) != (right < 0);
        Some(left / right - i128::from(is_rounded_up))
    };
    let result = match operator {
        Div | FloorDiv | Rem if right == 0 => return raise("division by zero"),
        Add => left.checked_add(right),
        Sub => left.checked_sub(right),
        Mul => left.checked_mul(right),
        FloorDiv => floor(),
        Rem => floor().and_then(|times| left.checked_sub(times.checked_mul(right)?)),
        Pow => u32::try_from(right)
            .ok()
            .and_then(|it| left.checked_pow(it)),
        _ => return fractional(operator, left as f64, right as f64),
    };
    result.map(Int).ok_or(Stop::Unsupported)
}

fn fractional(operator: &BinOpKind, left: f64, right: f64) -> Eval {
    use BinOpKind::*;
    Ok(Float(match operator {
        Div | FloorDiv | Rem if right == 0.0 => return raise("division by zero"),
        Add => left + right,
        Sub => left - right,
        Mul => left * right,
        Div => left / right,
        _ => return Err(Stop::Unsupported),
    }))
}

fn repeat(sequence: &Object, times: i128) -> Eval {
    let times = usize::try_from(times.max(0)).map_err(|_| Stop::OverLimit)?;
    if let Str(text) = sequence {
        fuel::burn_text(text.len().saturating_mul(times))?;
        return Ok(text.repeat(times).into());
    }
    let items = sequence.items()?;
    // Whether the copies are one object depends on what Jinja2 has folded into a constant.
    if items.iter().any(|it| matches!(it, List(_) | Dict(_))) {
        return Err(Stop::Unsupported);
    }
    let length = items.len().saturating_mul(times);
    fuel::burn(length)?;
    Ok(same_kind(sequence, items.into_iter().cycle().take(length)))
}

fn same_kind(model: &Object, items: impl Iterator<Item = Object>) -> Object {
    match model {
        Tuple(_) => Tuple(items.collect()),
        _ => Object::list(items),
    }
}

pub fn negative(operand: &Object) -> Eval {
    match operand {
        Float(number) => Ok(Float(-number)),
        Int(_) | Bool(_) => whole(&BinOpKind::Sub, 0, operand.as_int()?),
        _ => operand.wrong_type("cannot be negated"),
    }
}

pub fn equal(left: &Object, right: &Object) -> Eval<bool> {
    equal_at(left, right, 0)
}

fn equal_at(left: &Object, right: &Object, depth: usize) -> Eval<bool> {
    let depth = fuel::descend(depth)?;
    let all_equal = |pairs: Vec<(Object, Object)>| -> Eval<bool> {
        let differs = |(left, right): &(Object, Object)| Ok(!equal_at(left, right, depth)?);
        any(&pairs, differs).map(|differs| !differs)
    };
    match (left.defined()?, right.defined()?) {
        (Str(_), Str(right)) => Ok(left.as_str()? == &**right),
        (Int(left), Int(right)) => Ok(left == right),
        _ if let (Some(left), Some(right)) = (left.as_float(), right.as_float()) => {
            Ok(left == right)
        }
        (List(_), List(_)) | (Tuple(_), Tuple(_)) | (Dict(_), Dict(_))
            if left.len()? != right.len()? =>
        {
            Ok(false)
        }
        (List(_), List(_)) | (Tuple(_), Tuple(_)) => {
            all_equal(left.items()?.into_iter().zip(right.items()?).collect())
        }
        (Dict(left), Dict(right)) => {
            let mut pairs = Vec::new();
            for (key, value) in left.get()?.pairs()? {
                let Some(other) = right.get()?.get(&key)? else {
                    return Ok(false);
                };
                pairs.push((value, other));
            }
            all_equal(pairs)
        }
        _ => (left.type_name().and(right.type_name()))
            .map(|_| false)
            .ok_or(Stop::Unsupported),
    }
}

/// Python's `any`. One true item decides it, even after an unknown one.
pub fn any<T>(items: &[T], test: impl Fn(&T) -> Eval<bool>) -> Eval<bool> {
    let mut answer = Ok(false);
    for item in items {
        match test(item) {
            Ok(false) => {}
            Err(stop @ (Stop::Unknown(_) | Stop::Unsupported)) => answer = answer.and(Err(stop)),
            Err(stop) => return answer.and(Err(stop)),
            Ok(true) => return Ok(true),
        }
    }
    answer
}

pub fn compare(left: &Object, right: &Object) -> Eval<Ordering> {
    compare_at(left, right, 0)
}

fn compare_at(left: &Object, right: &Object, depth: usize) -> Eval<Ordering> {
    let depth = fuel::descend(depth)?;
    match (left.defined()?, right.defined()?) {
        (Str(_), Str(right)) => Ok(left.as_str()?.cmp(right)),
        (Int(left), Int(right)) => Ok(left.cmp(right)),
        _ if let (Some(left), Some(right)) = (left.as_float(), right.as_float()) => {
            left.partial_cmp(&right).ok_or(Stop::Unsupported)
        }
        (List(_), List(_)) | (Tuple(_), Tuple(_)) => {
            let (left, right) = (left.items()?, right.items()?);
            for (left, right) in left.iter().zip(&right) {
                if !equal_at(left, right, depth)? {
                    return compare_at(left, right, depth);
                }
            }
            Ok(left.len().cmp(&right.len()))
        }
        _ => mismatch("a comparison", left, right),
    }
}

pub fn contains(container: &Object, wanted: &Object) -> Eval<bool> {
    match (container, wanted) {
        (Str(_), Str(part)) => Ok(container.as_str()?.contains(&**part)),
        (Str(_), _) => wanted.wrong_type("cannot be searched for in a string"),
        (Dict(dict) | Object::View(dict, View::Keys), _) => match dict.get()?.get(wanted)? {
            Some(value) => value
                .absence()
                .map_or(Ok(true), |it| Err(Stop::Unknown(it))),
            None => Ok(false),
        },
        (Object::Generator(items), _) => {
            let mut items = items.try_borrow_mut().map_err(|_| Stop::Unsupported)?;
            while let Some(item) = items.front() {
                let is_found = equal(&item.clone()?, wanted)?;
                items.pop_front();
                if is_found {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        _ => any(&container.items()?, |item| equal(item, wanted)),
    }
}

/// `container[key]`. `None` where Python raises an error that Jinja2 turns into an undefined.
pub fn item(container: &Object, key: &Object) -> Eval<Option<Object>> {
    let at = |length: usize| -> Eval<Option<usize>> {
        let index = key.as_int()?;
        let index = if index < 0 {
            index + length as i128
        } else {
            index
        };
        Ok(usize::try_from(index).ok())
    };
    Ok(match (container.defined()?, key) {
        (_, Object::Unknown(_)) => return key.unsupported(),
        (Dict(_), List(_) | Dict(_)) => None,
        (Dict(dict), _) => dict.get()?.get(key)?,
        (List(items), Int(_) | Bool(_)) => {
            let items = items.get()?;
            at(items.len())?.and_then(|at| items.get(at).cloned())
        }
        (Tuple(items) | Range(items), Int(_) | Bool(_)) => {
            at(items.len())?.and_then(|at| items.get(at).cloned())
        }
        (Str(text), Int(_) | Bool(_)) => {
            let char = at(container.len()?)?.and_then(|at| text.chars().nth(at));
            char.map(|it| it.to_string().into())
        }
        (Object::View(..) | Object::Generator(_), Int(_)) => None,
        _ if container.type_name().and(key.type_name()).is_some() => None,
        _ => return Err(Stop::Unsupported),
    })
}

pub fn slice(sequence: &Object, bounds: [Option<Object>; 3]) -> Eval {
    if !matches!(sequence, Str(_) | List(_) | Tuple(_)) {
        return sequence.wrong_type("cannot be sliced");
    }
    let [start, stop, step] = bounds.map(|bound| match bound {
        None | Some(Object::None) => Ok(None),
        Some(bound) => bound.as_int().map(Some),
    });
    let (items, step) = (sequence.items()?, step?.unwrap_or(1));
    if step == 0 {
        return raise("a slice's step cannot be zero");
    }
    let length = items.len() as i128;
    let (low, high) = if step > 0 {
        (0, length)
    } else {
        (-1, length - 1)
    };
    let clamp = |at: i128| (if at < 0 { at + length } else { at }).clamp(low, high);
    let (first, end) = if step > 0 { (low, high) } else { (high, low) };
    let (first, end) = (start?.map_or(first, clamp), stop?.map_or(end, clamp));
    let chosen = std::iter::successors(Some(first), |at| at.checked_add(step))
        .take_while(|at| if step > 0 { *at < end } else { *at > end })
        .filter_map(|at| items.get(at as usize).cloned());
    match sequence {
        Str(_) => chosen
            .map(|it| format::to_str(&it))
            .collect::<Eval<String>>()
            .map(Into::into),
        _ => Ok(same_kind(sequence, chosen)),
    }
}
