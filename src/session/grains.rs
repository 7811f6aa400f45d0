//! Asks minions where their grains come from.
