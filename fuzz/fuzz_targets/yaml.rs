//! Any text reads as configuration and as a job's arguments, and what comes out can be sent.
#![no_main]

use saltscope::engine::call::args;
use saltscope::engine::data::yaml;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(value) = yaml::load(text) {
        drop((value.to_msgpack(), value.python_repr()));
    }
    let words = args::split(text).unwrap_or_else(|_| vec![text.into()]);
    let secrets = saltscope::engine::call::redact::Secrets::default();
    if let Ok(parsed) = args::parse("test.arg", &words, &[]) {
        drop(parsed.argument_warnings(&secrets));
        drop(
            secrets
                .call(&parsed.call)
                .args
                .iter()
                .map(|it| it.to_msgpack())
                .collect::<Vec<_>>(),
        );
    }
    drop(secrets.typed_line(text));
});
