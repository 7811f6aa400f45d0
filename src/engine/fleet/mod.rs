//! An index of the minions and their cached data.
