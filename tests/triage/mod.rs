//! Every cause of a missing return: on a real master where it can be staged, else simulated.

mod real;
mod simulated;
