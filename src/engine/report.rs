//! A job's outcome as JSON, CSV or Markdown.
