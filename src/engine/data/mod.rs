//! Values, text and time, as Salt and Python treat them.

pub mod fuzzy;
pub mod text;
pub mod time;
pub mod value;
pub mod yaml;
