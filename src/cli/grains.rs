//! `saltscope grains`.
