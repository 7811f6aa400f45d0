//! Every socket and file that touches Salt.
