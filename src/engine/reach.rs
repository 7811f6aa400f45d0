//! Which minions answer.
