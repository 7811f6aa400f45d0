//! A target for use outside saltscope: in a shell, or in the master's configuration.

use super::program::{Origin, Program};
use super::term::COLON;
use super::{Preview, Target, TargetKind, list};
use crate::engine::call::args::spell;
use crate::engine::data::text::is_active;
use crate::engine::protocol::publish::TargetBody;

impl Target {
    /// The flags and the text as `salt` and `saltscope` take them, quoted for a shell.
    pub fn arguments(&self) -> String {
        let flag = match self.kind {
            TargetKind::Glob => "",
            TargetKind::Pcre => "-E ",
            TargetKind::List => "-L ",
            TargetKind::Grain => "-G ",
            TargetKind::GrainPcre => "-P ",
            TargetKind::Pillar => "-I ",
            TargetKind::PillarPcre => "-J ",
            TargetKind::PillarExact => "--type pillar_exact ",
            TargetKind::Ipcidr => "-S ",
            TargetKind::Nodegroup => "-N ",
            TargetKind::Compound => "-C ",
        };
        let delimiter = match self.delimiter.as_str() {
            COLON => String::new(),
            other => format!("--delimiter={} ", shell_word(other)),
        };
        let guard = if self.text.starts_with('-') {
            "-- "
        } else {
            ""
        };
        format!("{delimiter}{flag}{guard}{}", shell_word(&self.text))
    }
}

impl Preview {
    /// The `salt` command for this target, and for the `words` of a function and its arguments.
    pub fn salt_command(&self, words: &[String]) -> String {
        let target = self.for_salt().arguments();
        let words = words.iter().map(|word| shell_word(word));
        let parts: Vec<_> = ["salt".into(), target].into_iter().chain(words).collect();
        parts.join(" ")
    }

    /// The target as a nodegroup for the master's configuration. saltscope's own terms become the
    /// ids that they select now.
    pub fn as_nodegroup(&self, name: &str) -> String {
        // Salt adds no parentheses to a group, and reads some single words as lists or regexes.
        let words = format!("( {} )", self.as_compound());
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let caveat = match self.compound() {
            Some(TargetBody::Text(_)) => "",
            _ => "# No nodegroup can express this target, so these are the ids that match now.\n",
        };
        format!(
            "{caveat}nodegroups:\n  {}: {}\n",
            quoted(name),
            quoted(&words)
        )
    }

    /// [`Self::expanded`], with saltscope's own terms replaced by the ids that they select.
    pub fn in_salt_syntax(&self) -> String {
        if self.is_valid() && self.program.has(|kind| kind.is_ours()) {
            self.as_compound()
        } else {
            self.expanded.clone()
        }
    }

    fn for_salt(&self) -> Target {
        let is_ours = match self.target.kind {
            TargetKind::List => list::exact_ids(&self.target.text).is_some(),
            kind => kind == TargetKind::PillarExact,
        };
        if is_ours || needs_saltscope(&self.program) {
            Target::compound(self.as_compound())
        } else {
            self.target.clone()
        }
    }

    /// One line in Salt's own syntax. If none has the same meaning, the ids that match now.
    pub fn as_compound(&self) -> String {
        match self.compound() {
            Some(TargetBody::Text(text)) => text,
            _ => Target::for_ids(&self.ids(&self.matching), &self.fleet).text,
        }
    }
}

fn needs_saltscope(program: &Program) -> bool {
    let mut origins = program.words.iter().map(|word| word.origin);
    program.has(|kind| kind.is_ours()) || origins.any(|it| it == Origin::Saved)
}

/// Control characters are escaped in `$'...'`, or a terminal would interpret them on paste.
fn shell_word(text: &str) -> String {
    if text.contains(is_active) {
        format!("$'{}'", text.as_bytes().escape_ascii())
    } else {
        spell::shell_word(text)
    }
}
