//! Backslashes and character classes.

use super::{Class, Parsed, Parser, Piece, RegexError, invalid};

const UNCLOSED_CLASS: RegexError = RegexError::Invalid("a `[` is never closed");

enum Member {
    Character(u32),
    Category(String),
}

impl Parser<'_> {
    pub(super) fn escape(&mut self) -> Parsed<Piece> {
        let letter = self.escaped()?;
        let word = self.category('w');
        let (before, after) = (format!("(?<={word})"), format!("(?={word})"));
        let (not_before, not_after) = (format!("(?<!{word})"), format!("(?!{word})"));
        Ok(match letter {
            'A' => Piece::anchor(r"\A"),
            'Z' => Piece::anchor(r"\z"),
            'b' | 'B' if self.plain => Piece::anchor(format!(r"\{letter}")),
            'b' => Piece::anchor(format!("(?:{before}{not_after}|{not_before}{after})")),
            'B' => Piece::anchor(format!(
                r"(?:{before}{after}|{not_before}{not_after}(?!\A\z))"
            )),
            '1'..='9' if !self.is_octal_triple(letter) => {
                let first = letter as usize - '0' as usize;
                let number = match self.digits(10, 1) {
                    (second, 1) => first * 10 + second as usize,
                    _ => first,
                };
                self.backreference(number)?
            }
            _ => match self.member_after_backslash(letter)? {
                Member::Character(code) => self.character(code),
                Member::Category(class) => Piece::atom(class, (1, 1)),
            },
        })
    }

    pub(super) fn class(&mut self) -> Parsed<Piece> {
        let negated = self.eat("^");
        let mut class = Class {
            negated,
            ..Class::default()
        };
        loop {
            let low = self.member()?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            match (low, is_range.then(|| self.member()).transpose()?) {
                (Member::Character(code), None) => class.ranges.push((code, code)),
                (Member::Category(nested), None) => class.nested.push(nested),
                (Member::Character(low), Some(Member::Character(high))) if low <= high => {
                    class.ranges.push((low, high));
                }
                _ => return invalid("a range in `[...]` must run from a character to a later one"),
            }
            if self.eat("]") {
                return Ok(self.one_of(class));
            }
        }
    }

    fn member(&mut self) -> Parsed<Member> {
        match self.take().ok_or(UNCLOSED_CLASS)? {
            '\\' => self
                .escaped()
                .and_then(|letter| self.member_after_backslash(letter)),
            char => Ok(Member::Character(char.into())),
        }
    }

    fn member_after_backslash(&mut self, letter: char) -> Parsed<Member> {
        Ok(Member::Character(match letter {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' => {
                return Ok(Member::Category(self.category(letter)));
            }
            'a' => 0x07,
            'b' => 0x08,
            't' => 0x09,
            'n' => 0x0a,
            'v' => 0x0b,
            'f' => 0x0c,
            'r' => 0x0d,
            'x' => self.hexadecimal(2)?,
            'u' => self.hexadecimal(4)?,
            'U' => self.hexadecimal(8)?,
            'N' if self.rest.starts_with('{') => {
                return Err(RegexError::Unsupported(
                    r"saltscope does not know the names in `\N{...}`",
                ));
            }
            '0'..='7' => {
                let (rest, count) = self.digits(8, 2);
                match (u32::from(letter) - u32::from('0')) << (3 * count) | rest {
                    code @ ..=0o377 => code,
                    _ => return invalid(r"an octal escape is above `\377`"),
                }
            }
            _ if letter.is_ascii_alphanumeric() => {
                return invalid("Python has no such backslash escape");
            }
            _ => letter.into(),
        }))
    }

    fn category(&self, letter: char) -> String {
        let members = match (letter.to_ascii_lowercase(), self.plain || self.flags.ascii) {
            ('d', true) => "0-9",
            ('d', false) => r"\p{Nd}",
            ('s', true) => r"\x09-\x0d\x20",
            ('s', false) => r"\s\x1c-\x1f",
            (_, true) => "0-9A-Za-z_",
            (_, false) => r"\p{L}\p{N}_",
        };
        format!(
            "[{}{members}]",
            if letter.is_uppercase() { "^" } else { "" }
        )
    }

    fn is_octal_triple(&self, first: char) -> bool {
        first.is_digit(8)
            && self
                .rest
                .chars()
                .take(2)
                .filter(|it| it.is_digit(8))
                .count()
                == 2
    }

    fn hexadecimal(&mut self, length: usize) -> Parsed<u32> {
        match self.digits(16, length) {
            (code @ ..=0x10_ffff, count) if count == length => Ok(code),
            _ => invalid("a hexadecimal escape is incomplete or out of range"),
        }
    }

    /// The value of up to `most` digits, and how many there were.
    fn digits(&mut self, radix: u32, most: usize) -> (u32, usize) {
        let digits = self
            .rest
            .chars()
            .take(most)
            .map_while(|it| it.to_digit(radix));
        let (value, count) = digits.fold((0, 0), |(sum, count), it| (sum * radix + it, count + 1));
        self.rest = &self.rest[count..];
        (value, count)
    }
}
