//! `saltscope jobs`.
