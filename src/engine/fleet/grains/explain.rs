//! An inspection in words, for the console and the plain command alike.

use super::{Grain, Inspection, Source};
use crate::engine::data::value::Value;
use crate::engine::results::returns::headline;
use crate::engine::results::returns::outline::{Outline, Tone};

impl Inspection {
    /// Those that need a look first, then those that somebody set, then Salt's own.
    pub fn in_order(&self) -> Vec<(&String, &Grain)> {
        let mut grains: Vec<_> = self.grains.iter().collect();
        grains.sort_by_key(|(name, grain)| (!self.is_troubled(name), grain.source == Source::Core));
        grains
    }

    pub fn is_troubled(&self, name: &str) -> bool {
        let is_stale = self
            .grains
            .get(name)
            .is_some_and(|grain| grain.stale == Some(true));
        is_stale || self.traps.iter().any(|trap| trap.names(name))
    }
}

impl Grain {
    /// The live value in a line, and the cached one if that differs.
    pub fn gist(&self) -> String {
        let shown = |value: &Option<Value>| value.as_ref().map_or("(none)".into(), headline);
        match (self.stale, &self.on_disk) {
            (Some(true), _) => format!(
                "stale: {}, cached {}",
                shown(&self.value),
                shown(&self.cached)
            ),
            (_, Some(_)) => format!(
                "not loaded: {}, on disk {}",
                shown(&self.value),
                shown(&self.on_disk)
            ),
            _ => shown(&self.value),
        }
    }

    /// Its copies, its source, and the values that the source hides.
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
        let described = |source: Source, path: &Option<String>, inferred| {
            source.describe(path.as_deref()) + if inferred { " (inferred)" } else { "" }
        };
        outline.push(
            "source: ",
            &described(self.source, &self.path, self.inferred),
            Tone::Plain,
        );
        if self.source == Source::Unknown && self.value.is_some() {
            let why = "No file that was read names it. It may have been removed since the grains were \
                       loaded, or a module may compute its name.";
            outline.push("", why, Tone::Muted);
        }
        for hidden in &self.shadowed {
            outline.push(
                "hides: ",
                &described(hidden.source, &hidden.path, hidden.inferred),
                Tone::Plain,
            );
            outline.nest(|outline| {
                hidden
                    .value
                    .iter()
                    .for_each(|value| outline.contents(value))
            });
        }
        outline
    }
}
