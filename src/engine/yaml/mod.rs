//! YAML as Salt reads it.
