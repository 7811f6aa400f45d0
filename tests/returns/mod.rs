//! Returns, arguments and grains.

mod arguments;
