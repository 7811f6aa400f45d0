//! What an unquoted word means to Salt: YAML 1.1, except that `0755` is decimal and dates are text.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;

use crate::engine::data::value::Value;

#[expect(clippy::expect_used, reason = "a constant pattern")]
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)^(?:
        (?<whole> [-+]? (?: 0 | 0[0-7_]+ | 0b[01_]+ | 0x[0-9a-fA-F_]+
                          | [1-9][0-9_]* (?: :[0-5]?[0-9] )* ) )
        | (?: [-+]?[0-9][0-9_]* \.[0-9_]* | \.[0-9][0-9_]* ) (?: [eE][-+][0-9]+ )?
        | [-+]?[0-9][0-9_]* (?: :[0-5]?[0-9] )+ \.[0-9_]*
        | [-+]? \.(?: inf | Inf | INF )
        | \.(?: nan | NaN | NAN )
    )$";
    Regex::new(pattern).expect("valid")
});

/// The value of an unquoted scalar, or `None` where Salt's loader raises.
pub fn plain(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Nil),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true.into()),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(false.into())
        }
        "=" | "<<" => None,
        _ if !text.starts_with(|char| matches!(char, '0'..='9' | '-' | '+' | '.')) => {
            Some(text.into())
        }
        _ => match NUMBER.captures(text) {
            Some(number) if number.name("whole").is_some() => integer(text),
            Some(_) => float(text),
            None => Some(text.into()),
        },
    }
}

/// The value of a scalar tagged `!!tag`.
pub fn tagged(tag: &str, text: &str) -> Option<Value> {
    match tag {
        "str" | "timestamp" | "python/unicode" => Some(text.into()),
        "null" => Some(Value::Nil),
        "bool" => plain(&text.to_lowercase()).filter(|value| value.as_bool().is_some()),
        "int" => integer(text),
        "float" => float(text),
        "binary" => {
            let encoded: String = text.split_whitespace().collect();
            BASE64_STANDARD.decode(encoded).ok().map(Value::Bin)
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Value> {
    // Salt strips leading zeros before it reads the sign, so only `-0755` stays octal.
    let unpadded = match text.trim_start_matches('0') {
        _ if text.starts_with("0b") || text.starts_with("0x") => text,
        "" if !text.is_empty() => "0",
        rest => rest,
    };
    let bare = unpadded.replace('_', "");
    let (negative, digits) = sign(&bare);
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0b", rest)) => (2, rest),
        Some(("0x", rest)) => (16, rest),
        _ if digits.starts_with('0') => (8, digits),
        _ => (10, digits),
    };
    let places: Vec<_> = digits.split(':').collect();
    let is_number = |place: &&str| !place.is_empty() && place.chars().all(|c| c.is_digit(radix));
    if !places.iter().all(is_number) {
        return None;
    }
    let size = places.iter().try_fold(0_i128, |sum, place| {
        sum.checked_mul(60)?
            .checked_add(i128::from_str_radix(place, radix).ok()?)
    });
    Some(match size {
        Some(size) => Value::Int(if negative { -size } else { size }),
        // Far too long for msgpack, so Salt sends it as text too.
        None => bare.trim_start_matches('+').into(),
    })
}

fn float(text: &str) -> Option<Value> {
    let bare = text.replace('_', "").to_lowercase();
    let (negative, digits) = sign(&bare);
    let size = match digits {
        ".inf" => f64::INFINITY,
        ".nan" => f64::NAN,
        _ => {
            let mut weighted = digits.rsplit(':').zip(0..);
            weighted.try_fold(0.0, |sum, (place, power)| {
                Some(sum + place.parse::<f64>().ok()? * 60_f64.powi(power))
            })?
        }
    };
    Some(Value::Float(if negative { -size } else { size }))
}

fn sign(text: &str) -> (bool, &str) {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    (text.starts_with('-'), digits)
}
