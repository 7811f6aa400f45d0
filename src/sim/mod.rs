//! A simulated master and fleet that speak Salt's wire protocol.
