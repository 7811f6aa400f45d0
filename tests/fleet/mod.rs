//! `saltscope fleet` and `saltscope keys` on the simulated master. Real Salt's side is in `salt/`.

mod drift;
mod keys;
