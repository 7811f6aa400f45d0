//! Findings about the fleet's keys, data and nodegroups.
