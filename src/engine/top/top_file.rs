//! Reads one rendered top file into entries, in the dialect of states or of pillar.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::item::{Document, Item};
use super::memo::Summary;
use super::{Code, File, Kind, Problem};
use crate::engine::call::redact;
use crate::engine::data::value::{Place, Unknown, Value};
use crate::engine::jinja::{Content, Datum, Failure, Node};
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::{Target, nearest};

/// Salt has these too, but they need a library, a cache or a module.
const OTHER_MATCH_TYPES: [&str; 6] = [
    "range",
    "data",
    "cache",
    "compound_pillar_exact",
    "resource",
    "managing_minion",
];

#[derive(Default)]
pub struct TopFile {
    /// Equal for equal files.
    pub fingerprint: u64,
    pub includes: Vec<Item>,
    pub sections: Vec<Section>,
    /// Each may hide any entry.
    pub unknown: Vec<(Unknown, Place)>,
}

pub struct Section {
    pub env: Arc<str>,
    pub place: Place,
    pub entries: Vec<Arc<Entry>>,
    /// It fails the top file if it is used.
    pub fault: Option<Problem>,
}

/// A target, with the names under it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub place: Place,
    pub env: Arc<str>,
    /// The environment whose top file has it.
    pub(super) top_env: Arc<str>,
    pub(super) target: Arc<str>,
    /// The target without what may be a secret.
    pub shown_target: Arc<str>,
    /// The target may hold a pillar value, so it is shown as the file has it, with its Jinja.
    pub is_private: bool,
    /// `Ok(None)` if it can match no minion.
    pub kind: Result<Option<TargetKind>, Unknown>,
    pub items: Vec<Item>,
    /// Why it may not be in the file.
    pub doubt: Option<Unknown>,
    pub(super) order: i128,
    pub(super) ignores_missing: bool,
    /// The identity of its `match` item.
    pub(super) match_item: Option<usize>,
    /// What the last map in its list makes of it alone. `merge_all` keeps no other map.
    pub(super) last_map: Option<Arc<Entry>>,
    /// It fails the top file for every minion, or for those that it matches.
    pub(super) fault: Option<Problem>,
    pub(super) fault_if_matched: Option<Problem>,
    /// Mistakes that Salt ignores.
    pub(super) remarks: Vec<Problem>,
    pub(super) target_fingerprint: u64,
    fingerprint: u64,
}

impl Entry {
    /// The target as an operator would type it.
    pub fn typed_target(&self) -> Option<Target> {
        Some(Target::new(self.kind.clone().ok()??, &*self.target))
    }
    /// Call it after any change.
    pub(super) fn sealed(mut self) -> Arc<Self> {
        let faults = (&self.fault, &self.fault_if_matched, &self.remarks);
        let options = (
            self.order,
            self.ignores_missing,
            self.match_item.is_some(),
            &self.kind,
        );
        self.fingerprint = Datum::fingerprint_of((
            &self.place,
            &self.env,
            &self.top_env,
            self.target_fingerprint,
            &self.items,
            &self.doubt,
            faults,
            options,
        ));
        self.into()
    }

    pub(super) fn doubted(&self, doubt: &Unknown) -> Arc<Self> {
        Self {
            doubt: Some(doubt.clone()),
            ..self.clone()
        }
        .sealed()
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Eq for Entry {}

impl Hash for Entry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

fn malformed(node: &Node, message: impl Into<String>) -> Problem {
    Problem::new(Code::MalformedTop, &node.place, message)
}

impl Summary for TopFile {
    fn read(document: Document) -> Result<Self, Failure> {
        let Document { rendered, file, .. } = document;
        let root = rendered.yaml(document.source())?;
        let mut top = Self {
            fingerprint: Datum::fingerprint_of((&file.contents.path, &file.env, rendered)),
            ..Self::default()
        };
        let sections = match &root.content {
            Content::Map(sections) => &sections[..],
            Content::Unknown(unknown) => return Err(Failure::Unknown(unknown.clone())),
            _ if !root.to_value().is_truthy() => &[],
            _ => {
                return Err(Failure::Error(
                    root.place,
                    "a top file must be a map of environments".into(),
                ));
            }
        };
        for (key, body) in sections {
            match (&key.content, &body.content) {
                (Content::Unknown(unknown), _) | (_, Content::Unknown(unknown)) => {
                    top.unknown.push((unknown.clone(), key.place.clone()))
                }
                (_, Content::List(names)) if key.text() == Some("include") => {
                    let names = names
                        .iter()
                        .map(|it| document.item(it, &file.env).ok_or(&it.place));
                    let not_text = |place: &Place| {
                        Failure::Error(place.clone(), "`include` takes only names".into())
                    };
                    top.includes
                        .extend(names.collect::<Result<Vec<_>, _>>().map_err(not_text)?);
                }
                (_, Content::Scalar(Value::Nil))
                    if key.text() == Some("include") && key.doubt.is_none() =>
                {
                    return Err(Failure::Error(
                        key.place.clone(),
                        "`include` has no list".into(),
                    ));
                }
                _ if key.text() == Some("include") => {
                    top.unknown.push((
                        Unknown::new(key.place.clone(), "`include` is not a list"),
                        key.place.clone(),
                    ));
                }
                _ => {
                    let section = section(key, body, document, &mut top.unknown);
                    top.sections.push(section);
                }
            }
        }
        Ok(top)
    }
}

fn section(
    key: &Node,
    body: &Node,
    document: Document,
    unknown: &mut Vec<(Unknown, Place)>,
) -> Section {
    let Document { file, tree, .. } = document;
    let env = document.environment(&key.to_value().python_str());
    let mut section = Section {
        env: env.clone(),
        place: key.place.clone(),
        entries: Vec::new(),
        fault: None,
    };
    match &body.content {
        Content::Map(entries) => {
            for (target, list) in entries {
                match &target.content {
                    Content::Unknown(cause) if matches!(list.content, Content::Scalar(_)) => {
                        unknown.push((cause.clone(), target.place.clone()))
                    }
                    _ => {
                        let reader = |last_map| Reader {
                            document,
                            entry: Entry {
                                last_map,
                                ..blank_entry(target, &env, document)
                            },
                        };
                        let joins = tree.settings.top_file_merging_strategy == "merge_all";
                        let alone = joins.then(|| only_last_map(list)).flatten();
                        let last_map = alone.map(|list| reader(None).read(target, &list));
                        section.entries.push(reader(last_map).read(target, list));
                    }
                }
            }
            if file.kind == Kind::States
                && !entries.is_empty()
                && key.text().is_none_or(str::is_empty)
            {
                section.fault = Some(malformed(
                    key,
                    "an environment's name must be a word; quote it",
                ));
            }
        }
        _ if key.doubt.is_some() => {}
        Content::List(items) if items.is_empty() => {}
        _ => {
            // It may be a target that is not indented.
            let env = private_key(key, document).unwrap_or(&env);
            section.fault = Some(malformed(
                key,
                format!("the environment `{env}` must hold a map of targets"),
            ))
        }
    }
    section
}

fn only_last_map(list: &Node) -> Option<Node> {
    let Content::List(items) = &list.content else {
        return None;
    };
    let map = items
        .iter()
        .rfind(|it| matches!(it.content, Content::Map(_)))?;
    Some(Node {
        content: Content::List(vec![map.clone()]),
        ..list.clone()
    })
}

fn blank_entry(target: &Node, env: &Arc<str>, document: Document) -> Entry {
    let file = document.file;
    let text: Arc<str> = match &target.content {
        Content::Unknown(unknown) => format!("(unknown: {})", unknown.place).into(),
        _ => target.to_value().python_str().into(),
    };
    let private = private_key(target, document);
    Entry {
        place: target.place.clone(),
        env: env.clone(),
        top_env: file.env.clone(),
        target_fingerprint: Datum::fingerprint_of((file.kind, &text)),
        shown_target: redact::target(private.unwrap_or(&text)).into(),
        is_private: private.is_some(),
        target: text,
        kind: Ok(Some(TargetKind::Compound)),
        items: Vec::new(),
        doubt: target.doubt.clone(),
        order: 0,
        ignores_missing: false,
        match_item: None,
        last_map: None,
        fault: None,
        fault_if_matched: None,
        remarks: Vec::new(),
        fingerprint: 0,
    }
}

/// What to show in place of a key that may hold a pillar value.
fn private_key<'f>(key: &Node, document: Document<'f>) -> Option<&'f str> {
    let text = key.scalar()?.python_str();
    let is_private = document.rendered.may_quote_pillar(&text, document.source());
    is_private.then(|| as_written(&key.place, document.file).unwrap_or(redact::MASK))
}

/// The key on this line of the file. `None` if the line is in an imported file, or has more.
fn as_written<'f>(place: &Place, file: &'f File) -> Option<&'f str> {
    let text = file.contents.text().ok()?;
    let line = text.lines().nth(place.line.checked_sub(1)?)?;
    let key = line.trim().strip_suffix(':')?;
    let unquoted = |quote| key.strip_prefix(quote)?.strip_suffix(quote);
    (place.file == file.contents.path).then(|| unquoted('\'').or(unquoted('"')).unwrap_or(key))
}

struct Reader<'a> {
    document: Document<'a>,
    entry: Entry,
}

impl Reader<'_> {
    fn read(mut self, target: &Node, list: &Node) -> Arc<Entry> {
        let is_pillar = self.document.file.kind == Kind::Pillar;
        match &list.content {
            Content::List(items) => {
                for item in items {
                    self.item(item);
                }
            }
            Content::Unknown(_) => self.item(list),
            Content::Map(entries) if is_pillar => {
                for (key, _) in entries {
                    self.item(key);
                }
            }
            Content::Scalar(Value::Str(name)) if is_pillar => {
                let problem = malformed(
                    list,
                    "the names must be a list; Salt takes each letter here for an SLS",
                );
                let problem = problem.with_fix(self.advice_to_list(name));
                self.entry.remarks.push(problem);
                for letter in name.chars() {
                    self.item(&Node {
                        content: Content::Scalar(letter.to_string().into()),
                        ..list.clone()
                    });
                }
                if self.document.masked(name).is_some() {
                    for letter in &mut self.entry.items {
                        letter.masked_name = Some(redact::MASK.into());
                    }
                }
            }
            _ => {
                let fix = list
                    .text()
                    .map_or("add `- NAME` under it, or remove it".into(), |it| {
                        self.advice_to_list(it)
                    });
                self.entry.fault =
                    Some(malformed(target, "the entry has no list of names").with_fix(fix));
            }
        }
        match (&target.content, &self.entry.kind) {
            (Content::Unknown(unknown), _) => self.entry.kind = Err(unknown.clone()),
            (Content::Scalar(Value::Str(_)), _) => {}
            (_, Ok(Some(TargetKind::Compound | TargetKind::Glob))) => {
                self.entry.kind = Ok(None);
                let problem = Problem::new(
                    Code::InvalidTarget,
                    &target.place,
                    "YAML does not read this target as text, so it matches no minion",
                );
                self.entry
                    .remarks
                    .push(problem.with_fix("quote it".to_owned()));
            }
            _ => {
                self.entry.kind = Err(Unknown::new(target.place.clone(), "the target is not text"))
            }
        }
        self.entry.sealed()
    }

    fn advice_to_list(&self, name: &str) -> String {
        let name = self.document.shown(name);
        format!("write `- {name}` on the next line")
    }

    /// `env` is given for `env: name`.
    fn add_name(&mut self, node: &Node, env: Option<&str>) {
        let item = self.document.item(node, env.unwrap_or(&self.entry.env));
        let is_in_map = env.is_some();
        self.entry
            .items
            .extend(item.map(|it| Item { is_in_map, ..it }));
    }

    fn item(&mut self, node: &Node) {
        let is_state = self.document.file.kind == Kind::States;
        match (&node.content, node.text()) {
            (_, Some("")) if is_state => self.fail(node, malformed(node, "an SLS name is empty")),
            (_, Some(name)) if is_state && name.contains("subfilter") => {
                self.fail_if_matched(node, "Salt cannot take a name that contains `subfilter`");
            }
            (Content::Map(options), _) => self.options(node, options),
            (Content::Scalar(value), None) if is_state => {
                let what = if *value == Value::Nil {
                    "an item of the list is empty"
                } else {
                    "YAML does not read this name as text; quote it"
                };
                self.fail_if_matched(node, what);
            }
            (Content::Scalar(_) | Content::List(_), None) => {
                self.entry.remarks.push(Problem::new(
                    Code::IgnoredOption,
                    &node.place,
                    "this item is not a name, so Salt ignores it",
                ));
            }
            _ => self.add_name(node, None),
        }
    }

    fn options(&mut self, node: &Node, options: &[(Node, Node)]) {
        let is_state = self.document.file.kind == Kind::States;
        for (at, (key, value)) in options.iter().enumerate() {
            let (name, plain) = (key.text().unwrap_or_default(), value.to_value());
            let shown = self.document.shown(name);
            let doubt = key.doubt.clone().or(key.to_value().as_unknown());

            let is_env =
                is_state && at + 1 == options.len() && self.document.tree.is_available(name);
            match name {
                _ if is_env => self.add_name(value, Some(name)),
                _ if let Some(unknown) = doubt.or(plain.as_unknown()) => {
                    self.entry.kind = Err(unknown)
                }
                _ if is_state && !plain.is_truthy() => {
                    self.fail(
                        key,
                        malformed(
                            key,
                            format!(
                                "a state top cannot have `{shown}` with an empty or false value"
                            ),
                        )
                        .with_fix("remove the line".to_owned()),
                    );
                }
                "match" => self.match_type(node, &plain),
                "subfilter" if is_state => {
                    self.fail_if_matched(key, "`subfilter` makes Salt raise an error")
                }
                "order" if !is_state => match plain {
                    Value::Bool(truth) => self.entry.order = truth.into(),
                    Value::Int(order) => self.entry.order = order,
                    Value::Float(order) => self.entry.order = order as i128,
                    Value::Str(order) => self.entry.order = order.trim().parse().unwrap_or(0),
                    _ => self.fail(key, malformed(key, "`order` must be a number")),
                },
                "ignore_missing" if !is_state => self.entry.ignores_missing |= plain.is_truthy(),
                _ if is_state
                    && self.document.tree.incomplete(Kind::States).is_some()
                    && !matches!(name, "order" | "ignore_missing")
                    && nearest(name, ["match"]).is_none() =>
                {
                    self.add_name(value, Some(name));
                }
                _ => {
                    let message = format!(
                        "`{shown}` does nothing in a {} top",
                        self.document.file.kind.noun()
                    );
                    let fix = nearest(name, ["match"])
                        .map_or("remove the line".into(), |it| format!("write `{it}`"));
                    self.entry
                        .remarks
                        .push(Problem::new(Code::IgnoredOption, &key.place, message).with_fix(fix));
                }
            }
        }
    }

    fn match_type(&mut self, node: &Node, name: &Value) {
        let name = name.python_str();
        self.entry.match_item = Some(node.identity);
        match name.parse() {
            _ if self.entry.kind.is_err() => {}
            Ok(kind) => self.entry.kind = Ok(Some(kind)),
            Err(_)
                if OTHER_MATCH_TYPES.contains(&&*name)
                    || self
                        .document
                        .tree
                        .at(Kind::States, "base", &format!("_matchers/{name}_match.py"))
                        .is_some() =>
            {
                self.entry.kind = Err(Unknown::new(
                    node.place.clone(),
                    format!("saltscope cannot evaluate `match: {name}`"),
                ));
            }
            Err(_) => {
                let meant = nearest(&name, TargetKind::ALL.map(TargetKind::name));
                let problem = Problem::new(
                    Code::InvalidTarget,
                    &node.place,
                    format!("Salt has no match type `{}`", self.document.shown(&name)),
                );
                self.fail(
                    node,
                    problem.with_fix(meant.map(|it| format!("write `match: {it}`"))),
                );
            }
        }
    }

    fn fail(&mut self, node: &Node, problem: Problem) {
        match &node.doubt {
            Some(doubt) => self.entry.kind = Err(doubt.clone()),
            None => self.entry.fault = Some(problem),
        }
    }

    fn fail_if_matched(&mut self, node: &Node, message: &str) {
        match &node.doubt {
            Some(doubt) => self.entry.kind = Err(doubt.clone()),
            None => self.entry.fault_if_matched = Some(malformed(node, message)),
        }
    }
}
