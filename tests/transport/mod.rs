//! The transport by itself: on captured bytes, on files, and against sockets that misbehave.

mod bus;
mod captures;
mod configuration;
mod doctor;
mod publishing;
