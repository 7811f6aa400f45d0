//! Formats an inspection, for both the console and the plain command.

use super::{Grain, Inspection, Source};
use crate::engine::data::value::Value;
use crate::engine::results::returns::headline;
use crate::engine::results::returns::outline::{Outline, Tone};

/// Whether a grain is a map or a long list, as `cpu_flags` is. Lists of grains show those last.
pub fn is_bulky(value: &Value) -> bool {
    const LONG_LIST: usize = 8;
    value.as_map().is_some() || value.as_list().is_some_and(|it| it.len() > LONG_LIST)
}

impl Inspection {
    /// Grains with problems first, then custom grains, then Salt's core grains.
    pub fn in_order(&self) -> Vec<(&String, &Grain)> {
        let mut grains: Vec<_> = self.grains.iter().collect();
        grains.sort_by_key(|(name, grain)| {
            let is_bulky = grain.value.as_ref().is_some_and(is_bulky);
            (
                !self.has_problem(name),
                grain.source == Source::Core,
                is_bulky,
            )
        });
        grains
    }

    pub fn has_problem(&self, name: &str) -> bool {
        let is_stale = self
            .grains
            .get(name)
            .is_some_and(|grain| grain.stale == Some(true));
        is_stale || self.traps.iter().any(|trap| trap.names(name))
    }
}

impl Grain {
    /// The live value on one line, and the cached value if it differs.
    pub fn summary(&self) -> String {
        let shown = |value: &Option<Value>| value.as_ref().map_or("(none)".into(), headline);
        let live = shown(&self.value);
        match (self.stale, &self.on_disk) {
            (Some(true), _) => format!("stale: {live}, cached {}", shown(&self.cached)),
            (_, Some(_)) => format!("not loaded: {live}, on disk {}", shown(&self.on_disk)),
            _ => live,
        }
    }

    /// The grain's copies, its source, and the values that the source overrides.
    pub fn outline(&self) -> Outline {
        let mut outline = Outline::default();
        let mut copy = |label: &str, value: &Option<Value>| match value {
            Some(value) => outline.field(label, value),
            None => outline.push(&format!("{label}: "), "no such grain", Tone::Muted),
        };
        if self.on_disk.is_some() {
            copy("on disk", &self.on_disk);
        }
        copy("live", &self.value);
        match self.stale {
            Some(true) => copy("cached (stale)", &self.cached),
            Some(false) => copy("cached", &self.cached),
            None => outline.push("cached: ", "unknown", Tone::Muted),
        }
        let source = describe(self.source, &self.path, self.inferred);
        outline.push("source: ", &source, Tone::Plain);
        if self.source == Source::Unknown && self.value.is_some() {
            let why = "None of the files that were read sets it. It may have been removed after the grains \
             were loaded, or a module may compute its name.";
            outline.push("", why, Tone::Muted);
        }
        for hidden in &self.shadowed {
            let source = describe(hidden.source, &hidden.path, hidden.inferred);
            outline.push("hides: ", &source, Tone::Plain);
            if let Some(value) = &hidden.value {
                outline.nest(|outline| outline.contents(value));
            }
        }
        outline
    }
}

fn describe(source: Source, path: &Option<String>, inferred: bool) -> String {
    source.describe(path.as_deref()) + if inferred { " (inferred)" } else { "" }
}
