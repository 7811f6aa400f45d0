//! What is known of Salt's functions.
