//! The state of one rendering: its variables, its output, and the doubt that it is under.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use minijinja::machinery::ast;

use super::aliases::Aliases;
use super::data::{ObjectCache, Route};
use super::imports::{Directory, Module};
use super::object::{Eval, Object, Stop};
use super::output::{self, DOUBT, END_OF_DOUBT, Piece, Rendered, UNKNOWN_VALUE};
use super::privacy::Inputs;
use super::{Change, Context, Failure, Read, Source, Template, fuel};
use crate::engine::data::text::number;
use crate::engine::data::value::{Place, Unknown};
use crate::engine::fleet::Side;

const GLOBALS: [&str; 4] = ["range", "dict", "namespace", "raise"];
/// Variables that Salt or Jinja2 define, and whose values we do not have.
const UNSUPPORTED: [&str; 12] = [
    "odict",
    "cycler",
    "joiner",
    "lipsum",
    "ifelse",
    "show_full_context",
    "proxy",
    "tplpath",
    "renderers",
    "rendered_sls",
    "self",
    "_pillar_rend",
];

/// What a read gave, and whether the template has changed that since.
type Answer = (Option<Object>, Rc<Cell<bool>>);

pub(super) struct Renderer<'t, 'a> {
    pub context: &'a mut dyn Context<'t>,
    pub cache: &'a mut ObjectCache,
    pub source: &'a Source<'a>,
    /// The template and the line that are being run.
    pub template: &'t Template,
    pub line: usize,
    pub depth: usize,

    pub scopes: Vec<Scope<'t>>,
    pub scope: usize,
    pub macros: Vec<Closure<'t>>,
    pub modules: Vec<Module>,
    /// The templates loaded so far, by the name that they were asked for by.
    pub loaded: HashMap<Rc<str>, (&'t Template, Option<usize>)>,
    pub directory: Directory,

    pub reads: HashMap<(Read, Route), Answer>,
    /// Each collection that belongs to the grains or the pillar: whether it has changed, and which.
    pub shared: Vec<(Rc<Cell<bool>>, Change)>,
    pub in_use: HashSet<u64>,
    pub inputs: Inputs,

    /// The innermost unknown condition around the running code, and the first scope made under it.
    pub doubt: Option<(Unknown, usize)>,
    /// How often a variable or a collection has become unknown.
    pub losses: usize,
    pub aliases: Aliases,
    pub unknowns: Vec<Unknown>,
    output: Rendered,
    is_capturing: bool,
}

#[derive(Default)]
pub(super) struct Scope<'t> {
    pub variables: Vec<Variable<'t>>,
    pub parent: Option<usize>,
    /// A macro or a module refers to it, so it must outlive its block.
    pub is_captured: bool,
    /// It is the top level of a file. The scopes around it are that file's context.
    pub is_file: bool,
}

#[derive(Clone)]
pub(super) struct Variable<'t> {
    pub name: &'t str,
    pub value: Object,
    /// A module does not pass on what it imported.
    pub is_imported: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Closure<'t> {
    pub definition: &'t ast::Macro<'t>,
    pub template: &'t Template,
    pub scope: usize,
}

pub fn render<'t>(
    template: &'t Template,
    source: &Source,
    context: &mut dyn Context<'t>,
    cache: &mut ObjectCache,
) -> Result<Rendered, Failure> {
    fuel::refill();
    let directory = Directory::of(source.path, source.sls);
    let mut renderer = Renderer {
        context,
        cache,
        source,
        template,
        line: 1,
        depth: 0,
        scopes: Vec::new(),
        scope: 0,
        macros: Vec::new(),
        modules: Vec::new(),
        loaded: HashMap::default(),
        directory,
        reads: HashMap::default(),
        shared: Vec::new(),
        in_use: HashSet::default(),
        inputs: Inputs::new([source.path, source.sls, source.saltenv].join(" ")),
        doubt: None,
        losses: 0,
        aliases: Aliases::default(),
        unknowns: Vec::new(),
        output: Rendered::default(),
        is_capturing: false,
    };
    renderer.output.files.push(template.file.clone());
    if let Err(stop) = renderer.run_file(template, false) {
        return Err(renderer.failure(stop));
    }
    if template.ends_with_newline {
        renderer.output.text.push('\n');
    }
    Ok(Rendered {
        changes: renderer.changes().cloned().collect(),
        unknowns: renderer.unknowns,
        inputs: renderer.inputs,
        ..renderer.output
    })
}

impl<'t> Renderer<'t, '_> {
    pub fn failure(&self, stop: Stop) -> Failure {
        match stop {
            Stop::Failed(failure) => *failure,
            Stop::Raise(message) => Failure::Error(self.place(), format!("Jinja fails: {message}")),
            Stop::Unknown(unknown) => Failure::Unknown(unknown),
            Stop::Unsupported => {
                Failure::Unknown(self.unknown_here("saltscope cannot evaluate this statement"))
            }
            Stop::OverLimit => Failure::Unknown(self.unknown_here(&Failure::over_limit())),
        }
    }

    fn place(&self) -> Place {
        Place::new(&self.template.file, self.line)
    }

    pub fn unknown_here(&self, message: &str) -> Unknown {
        Unknown::new(self.place(), message)
    }

    /// Splits off the stops that only make a result unknown.
    pub fn known<T>(&self, result: Eval<T>) -> Eval<Result<T, Unknown>> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Stop::Unknown(unknown)) => Ok(Err(unknown)),
            Err(Stop::Unsupported) => Ok(Err(
                self.unknown_here("saltscope cannot evaluate this expression")
            )),
            Err(stop) => Err(stop),
        }
    }

    pub fn chain(&self) -> impl Iterator<Item = &Scope<'t>> {
        let first = self.scopes.get(self.scope);
        std::iter::successors(first, |scope| self.scopes.get(scope.parent?))
    }

    pub fn variable(&mut self, name: &str) -> Eval {
        for (depth, scope) in self.chain().enumerate() {
            if let Some(variable) = scope.variables.iter().find(|it| it.name == name) {
                return Ok(variable.value.clone());
            }
            // A later `set` at the top level may hide the context from the blocks before it.
            if scope.is_file && depth > 0 && self.template.sets_at_top_level(name) {
                return Err(Stop::Unsupported);
            }
        }
        if let Some(value) = self.source.variables.get(name) {
            return Object::from_value(value, &None);
        }
        let folder = |separator| {
            Directory::folder_of(self.source.path, self.source.sls)
                .replace('/', separator)
                .into()
        };
        Ok(match name {
            "grains" => Object::Data(Side::Grains),
            "pillar" => Object::Data(Side::Pillar),
            "salt" => Object::Salt("".into()),
            "opts" => Object::Opts,
            "saltenv" => self.source.saltenv.into(),
            "sls" => self.source.sls.into(),
            "slspath" => folder("/"),
            "slsdotpath" => folder("."),
            "slscolonpath" => folder(":"),
            "sls_path" => folder("_"),
            _ if let Some(global) = GLOBALS.into_iter().find(|it| *it == name) => {
                Object::Global(global)
            }
            _ if UNSUPPORTED.contains(&name) => return Err(Stop::Unsupported),
            _ => Object::undefined(name),
        })
    }

    pub fn set(&mut self, name: &'t str, value: Object) {
        self.define(Variable {
            name,
            value,
            is_imported: false,
        });
    }

    pub fn define(&mut self, mut variable: Variable<'t>) {
        let variables = &mut self.scopes[self.scope].variables;
        let old = variables.iter().position(|it| it.name == variable.name);
        if let Some((doubt, first_scope)) = &self.doubt
            && self.scope < *first_scope
        {
            self.aliases.hide(&variable.value);
            if let Some(at) = old {
                self.aliases.hide(&variables[at].value);
            }
            variable.value = doubt.clone().into();
        }
        match old {
            Some(at) => variables[at] = variable,
            None => variables.push(variable),
        }
    }

    /// Runs `work` in a new scope inside `parent`.
    pub fn scoped<T>(
        &mut self,
        parent: Option<usize>,
        work: impl FnOnce(&mut Self) -> Eval<T>,
    ) -> Eval<T> {
        let outer = std::mem::replace(&mut self.scope, self.scopes.len());
        self.scopes.push(Scope {
            parent,
            ..Scope::default()
        });
        let result = work(self);
        if self.scope + 1 == self.scopes.len() {
            self.scopes.pop_if(|scope| !scope.is_captured);
        }
        self.scope = outer;
        result
    }

    /// Runs code that Salt may or may not run. An error there may not happen either, so it is only
    /// noted.
    pub fn in_doubt<T>(
        &mut self,
        doubt: &Unknown,
        work: impl FnOnce(&mut Self) -> Eval<T>,
    ) -> Eval<Option<T>> {
        let outer = self.doubt.replace((doubt.clone(), self.scopes.len()));
        self.mark(DOUBT, doubt)?;
        let result = match work(self) {
            Err(stop @ (Stop::Raise(_) | Stop::Failed(_))) => match self.failure(stop) {
                failure @ Failure::Error(..) => {
                    self.output.possible_failure.get_or_insert(failure);
                    Ok(None)
                }
                failure => Err(failure.into()),
            },
            result => result.map(Some),
        };
        self.output.text.push(END_OF_DOUBT);
        self.doubt = outer;
        result
    }

    /// The text that `work` prints, in place of printing it.
    pub fn capture(&mut self, work: impl FnOnce(&mut Self) -> Eval<()>) -> Eval {
        let outer = std::mem::take(&mut self.output.text);
        let was_capturing = std::mem::replace(&mut self.is_capturing, true);
        let result = work(self);
        self.is_capturing = was_capturing;
        let text = std::mem::replace(&mut self.output.text, outer);
        result?;
        Ok(if output::has_markers(&text) {
            Object::Markup(text.into())
        } else {
            text.into()
        })
    }

    pub fn print(&mut self, text: &str, is_literal: bool) -> Eval<()> {
        fuel::burn_text(text.len())?;
        let output = &mut self.output;
        if !self.is_capturing {
            let known = output.files.iter().position(|it| *it == self.template.file);
            let file = known.unwrap_or(output.files.len());
            output
                .files
                .extend(known.is_none().then(|| self.template.file.clone()));
            output.pieces.push(Piece {
                offset: output.text.len(),
                file,
                line: self.line,
                is_literal,
            });
        }
        output.text.push_str(text);
        Ok(())
    }

    pub fn print_unknown(&mut self, unknown: &Unknown) -> Eval<()> {
        self.mark(UNKNOWN_VALUE, unknown)
    }

    fn mark(&mut self, opening: char, unknown: &Unknown) -> Eval<()> {
        self.unknowns.push(Unknown {
            may_be_absent: false,
            ..unknown.clone()
        });
        self.print(&output::marker(opening, self.unknowns.len() - 1), false)
    }
}

impl Failure {
    fn over_limit() -> String {
        format!(
            "the template takes over {} steps, or nests over {} deep, so saltscope gave up",
            number(fuel::MAX_STEPS),
            fuel::MAX_DEPTH
        )
    }

    pub fn is_over_limit(&self) -> bool {
        matches!(self, Self::Unknown(it) if *it.message == Self::over_limit())
    }
}
