//! `saltscope run -b`.
