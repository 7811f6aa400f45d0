//! Writes characters and classes in Rust's regex syntax, escaped so that no dialect differs.

pub const NEVER: &str = r"[^\x00-\x{10ffff}]";

const SURROGATES: std::ops::RangeInclusive<u32> = 0xd800..=0xdfff;
/// Python folds the Turkish dotted and dotless i together with the plain ones. Unicode does not.
const LETTERS_I: [u32; 4] = [0x49, 0x69, 0x130, 0x131];

pub fn literal(code: u32) -> String {
    match char::from_u32(code) {
        Some(char) if char.is_ascii_alphanumeric() => char.into(),
        Some(_) => format!(r"\x{{{code:x}}}"),
        None => NEVER.into(),
    }
}

#[derive(Default)]
pub struct Class {
    pub negated: bool,
    pub ranges: Vec<(u32, u32)>,
    /// Whole classes, already written.
    pub nested: Vec<String>,
}

impl Class {
    pub fn written(&self) -> String {
        let mut body = self.nested.concat();
        for &(low, high) in &self.ranges {
            let clamp = |code, to| if SURROGATES.contains(&code) { to } else { code };
            let (low, high) = (clamp(low, 0xe000), clamp(high, 0xd7ff));
            if low <= high {
                body.push_str(&format!("{}-{}", literal(low), literal(high)));
            }
        }
        let body = if body.is_empty() { NEVER } else { &body };
        format!("[{}{body}]", if self.negated { "^" } else { "" })
    }

    pub fn ignoring_case(mut self) -> String {
        if LETTERS_I.iter().any(|&code| self.holds(code)) {
            self.ranges.extend(LETTERS_I.map(|code| (code, code)));
        }
        format!("(?i:{})", self.written())
    }

    pub fn ignoring_ascii_case(mut self) -> String {
        for (lower, upper) in (0x61..=0x7a).zip(0x41..) {
            if self.holds(lower) || self.holds(upper) {
                self.ranges.extend([(lower, lower), (upper, upper)]);
            }
        }
        self.written()
    }

    /// Whether one of its ranges has the character, whether or not it is negated.
    pub fn holds(&self, code: u32) -> bool {
        (self.ranges.iter()).any(|&(low, high)| (low..=high).contains(&code))
    }
}
