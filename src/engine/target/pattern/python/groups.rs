//! Everything that starts with `(`.

use super::{Flags, Parsed, Parser, Piece, RegexError, either, invalid};

/// Each level can become two in the translation, and `fancy-regex` stops at 64.
const MAX_DEPTH: usize = 28;
const BAD_FLAGS: &str = "`(?` is not followed by a flag or a kind of group that Python knows";

impl Parser<'_> {
    /// `None` for a comment or global flags, which leave nothing to repeat.
    pub(super) fn group(&mut self) -> Parsed<Option<Piece>> {
        if self.eat("?#") {
            return if self.skip_comment(')')? {
                Ok(None)
            } else {
                invalid("a comment is never closed")
            };
        }
        Ok(Some(if !self.eat("?") {
            self.capture()?
        } else if self.eat("P<") {
            let name = self.until('>')?;
            if !is_identifier(name) || self.number_of(name).is_ok() {
                return invalid("a group's name is malformed or used twice");
            }
            self.names.push((name, self.groups.len() + 1));
            self.capture()?
        } else if self.eat("P=") {
            let name = self.until(')')?;
            self.backreference(self.number_of(name)?)?
        } else if self.eat(":") {
            self.body()?.wrapped("(?:")
        } else if self.eat(">") {
            self.needs_311 = true;
            self.body()?.wrapped("(?>")
        } else if self.eat("(") {
            self.conditional()?
        } else if let Some(sign) = ["=", "!"].into_iter().find(|sign| self.eat(sign)) {
            Piece::atom(format!("(?{sign}{})", self.body()?.text), (0, 0))
        } else if let Some(sign) = ["<=", "<!"].into_iter().find(|sign| self.eat(sign)) {
            Piece::atom(format!("(?{sign}{})", self.lookbehind()?.text), (0, 0))
        } else {
            return self.flagged();
        }))
    }

    pub(super) fn backreference(&self, number: usize) -> Parsed<Piece> {
        let flag = if self.flags.ignore_case { "i" } else { "" };
        Ok(Piece::atom(
            format!(r"(?{flag}:\{number})"),
            self.closed_group(number)?,
        ))
    }

    fn closed_group(&self, number: usize) -> Parsed<(u64, u64)> {
        let usable = self.groups_before_lookbehind.unwrap_or(self.groups.len());
        let width = self.groups[..usable].get(number - 1).copied().flatten();
        width.ok_or(RegexError::Invalid(
            "it refers to a group that is not closed before that point",
        ))
    }

    fn number_of(&self, name: &str) -> Parsed<usize> {
        match self.names.iter().find(|(known, _)| *known == name) {
            Some(&(_, number)) => Ok(number),
            None => invalid("it refers to a name that no earlier group has"),
        }
    }

    fn capture(&mut self) -> Parsed<Piece> {
        let at = self.groups.len();
        self.groups.push(None);
        let body = self.body()?;
        self.groups[at] = Some(body.width);
        Ok(body.wrapped("("))
    }

    fn lookbehind(&mut self) -> Parsed<Piece> {
        let outer = self.groups_before_lookbehind;
        self.groups_before_lookbehind
            .get_or_insert(self.groups.len());
        let body = self.body()?;
        self.groups_before_lookbehind = outer;
        if body.width.0 == body.width.1 {
            Ok(body)
        } else {
            invalid("a lookbehind must match a fixed number of characters")
        }
    }

    fn conditional(&mut self) -> Parsed<Piece> {
        let name = self.until(')')?;
        let number = match name.trim().parse() {
            Ok(number @ 1..) => number,
            _ => self.number_of(name)?,
        };
        if self.groups_before_lookbehind.is_some() {
            self.closed_group(number)?;
        }
        self.highest_condition = self.highest_condition.max(number);
        self.enclosed(|parser| {
            let then = parser.sequence()?;
            let otherwise = parser.eat("|").then(|| parser.sequence()).transpose()?;
            let otherwise = otherwise.unwrap_or_default();
            let text = format!("(?({number})(?:{})|(?:{}))", then.text, otherwise.text);
            Ok(Piece::atom(text, either(then.width, otherwise.width)))
        })
    }

    fn flagged(&mut self) -> Parsed<Option<Piece>> {
        let end = self
            .rest
            .find([')', ':'])
            .ok_or(RegexError::Invalid(BAD_FLAGS))?;
        let (letters, after) = self.rest.split_at(end);
        let (on, off) = letters.split_once('-').unwrap_or((letters, ""));
        self.rest = &after[1..];
        let is_global = after.starts_with(')');
        let is_known = !letters.is_empty()
            && !letters.ends_with('-')
            && on.chars().all(|it| "aimstux".contains(it))
            && off
                .chars()
                .all(|it| "imsx".contains(it) && !on.contains(it))
            && if is_global {
                off.is_empty()
            } else {
                !on.contains('t')
            };
        if !is_known {
            return invalid(BAD_FLAGS);
        }
        if on.contains('t') {
            return Err(RegexError::Unsupported(
                "saltscope does not support the flag `(?t)`",
            ));
        }
        let outer = self.flags;
        let mut flags = if is_global { self.global } else { outer };
        if !is_global && on.contains(['a', 'u']) {
            (flags.ascii, flags.unicode) = (false, false);
        }
        for letter in on.chars().chain(off.chars()) {
            *flags.named(letter) = on.contains(letter);
        }
        if flags.ascii && flags.unicode {
            return invalid("the flags `a` and `u` exclude each other");
        }
        if is_global {
            self.late_flags |= self.begun;
            self.global = flags;
            return Ok(None);
        }
        self.flags = flags;
        let body = self.body()?;
        self.flags = outer;
        Ok(Some(body.wrapped("(?:")))
    }

    fn body(&mut self) -> Parsed<Piece> {
        self.enclosed(Self::alternatives)
    }

    fn enclosed(&mut self, read: impl FnOnce(&mut Self) -> Parsed<Piece>) -> Parsed<Piece> {
        if self.depth == MAX_DEPTH {
            return Err(RegexError::Unsupported(
                "the regex nests its groups too deeply",
            ));
        }
        self.begun = true;
        self.depth += 1;
        let body = read(self)?;
        self.depth -= 1;
        if self.eat(")") {
            Ok(body)
        } else {
            invalid("a `(` is never closed")
        }
    }
}

impl Flags {
    fn named(&mut self, letter: char) -> &mut bool {
        match letter {
            'i' => &mut self.ignore_case,
            'm' => &mut self.multiline,
            's' => &mut self.dot_all,
            'x' => &mut self.verbose,
            'a' => &mut self.ascii,
            _ => &mut self.unicode,
        }
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|char: char| !char.is_numeric())
        && name
            .chars()
            .all(|char| char == '_' || char.is_alphanumeric())
}
