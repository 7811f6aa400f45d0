//! Where a grain's value comes from, and whether the master's copy is stale.
