//! One state's result, read in one pass. A field may be missing or of any type.

use crate::engine::data::value::Value;
use crate::engine::outputters::page::Color;
use crate::engine::outputters::{StateOutput, Unsuitable};

/// Joins the module, ID, name and function in a state's key.
pub const SEPARATOR: &str = "_|-";

pub struct State<'a> {
    pub key: &'a Value,
    pub whole: &'a Value,
    pub result: Option<&'a Value>,
    pub run_number: Option<&'a Value>,
    pub comment: Option<&'a Value>,
    pub data: Option<&'a Value>,
    pub changes: Option<&'a Value>,
    pub start_time: Option<&'a Value>,
    pub duration: Option<&'a Value>,
    pub is_parallel: bool,
    name: Option<&'a Value>,
    warnings: Option<&'a Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Failed,
    /// A dry run found something to change.
    Differs,
    Other,
}

pub enum Changes<'a> {
    Nothing,
    Data(&'a Value),
    /// Not a map.
    Invalid(&'a Value),
    /// A whole run, from a runner or a module call.
    Run(&'a Value),
    /// The returns of the minions that an orchestration step targeted.
    Minions(&'a [(Value, Value)]),
}

/// The parts of a state's key.
pub struct Label<'a> {
    pub module: &'a str,
    pub id: Option<&'a str>,
    pub name: Option<&'a str>,
    /// The fourth part. That is not the function if the ID or the name holds a separator.
    pub function: Option<&'a str>,
    pub last: &'a str,
}

impl<'a> State<'a> {
    pub fn read(key: &'a Value, whole: &'a Value) -> Self {
        let mut state = Self {
            key,
            whole,
            result: None,
            run_number: None,
            comment: None,
            data: None,
            changes: None,
            start_time: None,
            duration: None,
            is_parallel: false,
            name: None,
            warnings: None,
        };
        for (field, value) in whole.as_map().unwrap_or_default() {
            match field.as_str().unwrap_or_default() {
                "result" => state.result = Some(value),
                "__run_num__" => state.run_number = Some(value),
                "comment" => state.comment = Some(value),
                "data" => state.data = Some(value),
                "changes" => state.changes = Some(value),
                "start_time" => state.start_time = Some(value),
                "duration" => state.duration = Some(value),
                "__parallel__" => state.is_parallel = true,
                "name" => state.name = Some(value),
                "warnings" => state.warnings = Some(value),
                _ => {}
            }
        }
        state
    }

    pub fn lacks_run_number(&self) -> bool {
        self.run_number.is_none()
            && self.whole.as_map().is_some_and(|fields| !fields.is_empty())
            && self.key.as_str() != Some("changes")
    }

    pub fn outcome(&self) -> Outcome {
        match self.result {
            Some(Value::Bool(false)) => Outcome::Failed,
            Some(Value::Nil) => Outcome::Differs,
            _ => Outcome::Other,
        }
    }

    pub fn is_truthy(&self) -> bool {
        self.result.is_some_and(Value::is_truthy)
    }

    pub fn changes(&self) -> Result<Changes<'a>, Unsuitable> {
        let changes = self.changes.ok_or(Unsuitable)?;
        let name = self.name.and_then(Value::as_str);
        if matches!(name, Some("state.orch" | "state.orchestrate" | "state.sls")) {
            return Ok(Changes::Run(changes));
        }
        Ok(match changes.get("ret") {
            _ if !changes.is_truthy() => Changes::Nothing,
            _ if changes.as_map().is_none() => Changes::Invalid(changes),
            None | Some(Value::Nil) => Changes::Data(changes),
            Some(minions) if changes.text("out") == Some("highstate") => {
                Changes::Minions(minions.as_map().ok_or(Unsuitable)?)
            }
            Some(_) => Changes::Data(changes),
        })
    }

    pub fn label(&self, output: StateOutput) -> Result<Label<'a>, Unsuitable> {
        let mut parts = key_parts(self.key.as_str().ok_or(Unsuitable)?);
        let module = parts.next().unwrap_or_default();
        let (id, mut name, function) = (parts.next(), parts.next(), parts.next());
        if output.by_id {
            name = name.and(id);
        }
        let last = parts.last().or(function).or(name).unwrap_or(module);
        Ok(Label {
            module,
            id,
            name,
            function,
            last,
        })
    }

    /// The warnings, one to a line. Salt takes a lone string for a list of its characters.
    pub fn warnings(&self) -> Result<Option<String>, Unsuitable> {
        let lines: Option<Vec<&str>> = match self.warnings {
            None => return Ok(None),
            Some(Value::List(items)) => items.iter().map(Value::as_str).collect(),
            Some(Value::Map(entries)) => entries.iter().map(|(key, _)| key.as_str()).collect(),
            Some(Value::Str(text)) => Some(text.split_inclusive(|_| true).collect()),
            Some(Value::Bin(bytes)) if bytes.is_empty() => Some(Vec::new()),
            Some(_) => None,
        };
        Ok(Some(lines.ok_or(Unsuitable)?.join("\n")))
    }
}

impl Outcome {
    pub fn color(self) -> Option<Color> {
        match self {
            Self::Failed => Some(Color::Red),
            Self::Differs => Some(Color::LightYellow),
            Self::Other => None,
        }
    }
}

/// `key.split(SEPARATOR)`, without the cost of setting up a substring search for each key.
pub fn key_parts(key: &str) -> impl Iterator<Item = &str> {
    let bytes = key.as_bytes();
    let bars = memchr::memchr_iter(b'|', bytes).filter_map(|bar| bar.checked_sub(1));
    let ends = bars.filter(|&at| bytes[at..].starts_with(SEPARATOR.as_bytes()));
    let mut start = 0;
    ends.chain([key.len()]).map(move |end| {
        let part = &key[start..end];
        start = end + SEPARATOR.len();
        part
    })
}
