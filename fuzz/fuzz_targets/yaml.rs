//! Any text reads as configuration and as a job's arguments, and what comes out can be sent.
#![no_main]

use saltscope::engine::{args, yaml};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(value) = yaml::load(text) {
        drop((value.to_msgpack(), value.python_repr()));
    }
    let words = args::split(text).unwrap_or_else(|_| vec![text.into()]);
    for argument in args::parse("test.arg", &words, &[])
        .into_iter()
        .flat_map(|parsed| parsed.arguments)
    {
        drop((
            argument.value.to_msgpack(),
            argument.surprise.map(|surprise| surprise.to_string()),
        ));
    }
});
