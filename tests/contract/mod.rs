//! What scripts and stored files rely on. A snapshot here may gain lines, and never lose or change one.

mod interface;
mod stored;
