//! A job's arguments, read as the `salt` command reads them.
