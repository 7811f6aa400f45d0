//! Salt's target expressions: who matches, and why.
