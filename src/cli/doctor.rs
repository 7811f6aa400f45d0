//! `saltscope doctor`.
