//! A glob of up to 64 characters as bit masks, for ASCII text. That is nearly every case.
//!
//! What stands before the first star and after the last has a fixed place in the text, so most
//! texts fail within a byte or two. The rest is searched for with one bit for each character.

use super::glob::Part;

pub struct ShortGlob {
    /// For each byte, the characters of the glob that accept it: none unless it is ASCII.
    accepts: [u64; 256],
    /// The characters that a star follows.
    before_star: u64,
    /// Stars are not counted, here or in the bits.
    length: usize,
    /// How many come before the first star, and after the last. `None` if there is no star.
    ends: Option<(usize, usize)>,
}

impl ShortGlob {
    pub(super) fn new(parts: impl IntoIterator<Item = Part>) -> Option<Self> {
        let (mut accepts, mut before_star) = ([0; 256], 0);
        let (mut length, mut stars) = (0, None);
        for part in parts {
            let Part::One(class) = part else {
                before_star |= 1_u64.unbounded_shl((length as u32).wrapping_sub(1));
                stars = Some((stars.map_or(length, |(first, _)| first), length));
                continue;
            };
            let bit = 1_u64.checked_shl(length as u32)?;
            for (code, mask) in (0..128).zip(&mut accepts) {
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

    /// `None` if the answer depends on a character that is not ASCII.
    #[inline(always)]
    pub fn matches(&self, text: &[u8]) -> Option<bool> {
        if text.len() < self.length {
            return Some(false);
        }
        let (head, tail) = self.ends.unwrap_or((self.length, 0));
        let (start, rest) = text.split_at(head);
        let (middle, end) = rest.split_at(rest.len() - tail);
        let past_middle = self.length - tail;

        let accepting = |byte: u8| self.accepts[usize::from(byte)];
        let misfits = |&(at, &byte): &(usize, &u8)| accepting(byte) >> at & 1 == 0;
        let in_end = (past_middle..self.length)
            .rev()
            .zip(end.iter().rev())
            .find(misfits);
        if let Some((_, byte)) = in_end.or_else(|| start.iter().enumerate().find(misfits)) {
            return byte.is_ascii().then_some(false);
        }
        if head == past_middle {
            return Some(self.ends.is_some() || middle.is_empty());
        }
        // A bit of `reached` says that the glob has matched up to that character.
        let step = |reached: u64, &byte: &u8| {
            (reached << 1 | 1 << head) & accepting(byte) | reached & self.before_star
        };
        // Four bytes at a time unrolls the loop.
        let (chunks, rest) = middle.as_chunks::<4>();
        let reached = chunks
            .iter()
            .fold(0, |reached, it| it.iter().fold(reached, step));
        let is_found = rest.iter().fold(reached, step) >> (past_middle - 1) & 1 == 1;
        (is_found || middle.is_ascii()).then_some(is_found)
    }
}
