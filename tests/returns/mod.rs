//! Returns, arguments and grains.

mod arguments;
mod console;
mod grains;
