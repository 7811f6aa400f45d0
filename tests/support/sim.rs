//! A simulated master for tests.
