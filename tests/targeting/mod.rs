//! Tests of targeting.
