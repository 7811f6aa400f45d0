//! Fetches and remembers what functions a minion has.
