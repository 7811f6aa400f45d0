//! A job that goes through the fleet a few minions at a time.
