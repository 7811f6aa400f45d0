//! `saltscope target flags`.
