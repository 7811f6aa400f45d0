//! Returns, arguments and grains.

mod arguments;
mod grains;
