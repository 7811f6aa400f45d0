//! `saltscope match`.
