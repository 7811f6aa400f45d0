//! Returns, arranged for reading.
