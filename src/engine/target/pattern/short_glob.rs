//! A glob of up to 64 characters as bit masks, for ASCII text. That is nearly every case.
//!
//! What stands before the first star and after the last has a fixed place in the text, so most
//! texts fail within a byte or two. The rest is searched for with one bit for each character.

use super::glob::Part;

pub struct ShortGlob {
    /// For each byte, the characters of the glob that accept it. Stars are not counted.
    accepts: [u64; 128],
    /// The characters that a star follows.
    before_star: u64,
    length: usize,
    /// How many come before the first star, and after the last. `None` if there is no star.
    ends: Option<(usize, usize)>,
}

impl ShortGlob {
    pub(super) fn new(parts: impl IntoIterator<Item = Part>) -> Option<Self> {
        let (mut accepts, mut before_star) = ([0; 128], 0);
        let (mut length, mut stars) = (0, None);
        for part in parts {
            let Part::One(class) = part else {
                before_star |= 1_u64.unbounded_shl((length as u32).wrapping_sub(1));
                stars = Some((stars.map_or(length, |(first, _)| first), length));
                continue;
            };
            let bit = 1_u64.checked_shl(length as u32)?;
            for (code, mask) in (0..).zip(&mut accepts) {
                *mask |= if class.holds(code) == class.negated {
                    0
                } else {
                    bit
                };
            }
            length += 1;
        }
        Some(Self {
            accepts,
            before_star,
            length,
            ends: stars.map(|(first, last)| (first, length - last)),
        })
    }

    /// As if each text were lower-cased first.
    pub fn lowering(mut self) -> Self {
        let lower = usize::from(b'a')..=usize::from(b'z');
        self.accepts.copy_within(lower, b'A'.into());
        self
    }

    /// `None` if the text is not ASCII, unless its first or last byte rules it out.
    #[inline(always)]
    pub fn matches(&self, text: &[u8]) -> Option<bool> {
        let (head, tail) = self.ends.unwrap_or((self.length, self.length));
        let rules_out = |byte: Option<&u8>, at: usize| {
            let accepting = byte.and_then(|it| self.accepts.get(usize::from(*it)));
            accepting.is_some_and(|it| it >> at & 1 == 0)
        };
        if (head > 0 && rules_out(text.first(), 0))
            || (tail > 0 && rules_out(text.last(), self.length - 1))
        {
            return Some(false);
        }
        text.is_ascii().then(|| self.matches_ascii(text))
    }

    #[inline(always)]
    fn matches_ascii(&self, text: &[u8]) -> bool {
        let accepting = |byte: &u8| self.accepts[usize::from(byte & 0x7f)];
        let fits = |(at, byte): (usize, &u8)| accepting(byte) >> at & 1 == 1;
        let Some((head, tail)) = self.ends else {
            return text.len() == self.length && text.iter().enumerate().all(fits);
        };
        if text.len() < self.length {
            return false;
        }
        let (start, rest) = text.split_at(head);
        let (middle, end) = rest.split_at(rest.len() - tail);
        let past_middle = self.length - tail;
        if !(past_middle..self.length).zip(end).all(fits) || !start.iter().enumerate().all(fits) {
            return false;
        }
        // A bit of `reached` says that the glob has matched up to that character.
        let mut reached = 0;
        head == past_middle
            || middle.iter().any(|byte| {
                reached = (reached << 1 | 1 << head) & accepting(byte) | reached & self.before_star;
                reached & 1 << (past_middle - 1) != 0
            })
    }
}
