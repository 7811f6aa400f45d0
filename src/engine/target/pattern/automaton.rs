//! A regex as a table that reads each byte once, for scans of many short texts.
//!
//! It answers only for printable ASCII, and only for patterns with no backtracking. That is nearly
//! every case. The general matcher takes the rest.

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

const MAX_NFA_BYTES: usize = 1 << 18;
const PRINTABLE: std::ops::RangeInclusive<u8> = b' '..=b'~';

pub struct Automaton {
    dfa: DFA,
    cache: Cache,
    start: LazyStateID,
}

impl Automaton {
    /// `regex` is in the `regex` crate's syntax, and is anchored at the start.
    pub(super) fn new(regex: &str) -> Option<Self> {
        // A full cache is an error, since clearing it would invalidate `start`.
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .minimum_cache_clear_count(Some(0));
        let unprintable = (0..=u8::MAX).filter(|byte| !PRINTABLE.contains(byte));
        let dfa = DFA::builder()
            .configure(unprintable.fold(config, |config, byte| config.quit(byte, true)))
            .thompson(thompson::Config::new().nfa_size_limit(Some(MAX_NFA_BYTES)))
            .build(regex)
            .ok()?;
        let mut cache = dfa.create_cache();
        let start = dfa
            .start_state(&mut cache, &start::Config::new().anchored(Anchored::Yes))
            .ok()?;
        Some(Self { dfa, cache, start })
    }

    /// `None` if the general matcher must decide. What follows a decision is not read, and cannot change it.
    #[inline]
    pub fn matches(&mut self, text: impl ExactSizeIterator<Item = u8>) -> Option<bool> {
        if text.len() == 0 {
            return None;
        }
        let mut state = self.start;
        for byte in text {
            state = self.dfa.next_state(&mut self.cache, state, byte).ok()?;
            if state.is_tagged() {
                return (!state.is_quit()).then(|| state.is_match());
            }
        }
        Some(
            self.dfa
                .next_eoi_state(&mut self.cache, state)
                .ok()?
                .is_match(),
        )
    }
}
