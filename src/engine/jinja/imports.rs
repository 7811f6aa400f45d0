//! `import`, `from` and `include`, with Salt's rules for relative paths.

use std::rc::Rc;

use minijinja::machinery::ast::{self, Expr, Spanned};

use super::object::{Eval, Object, Stop, raise};
use super::renderer::{Renderer, Scope, Variable};
use super::{Read, Template};
use crate::engine::data::value::Unknown;
use crate::engine::fleet::Side;

pub(super) struct Module {
    scope: usize,
    /// What it printed.
    pub text: Object,
}

/// `tplfile`, `tpldir` and `tpldot`. Salt sets them anew for each file that it loads.
pub(super) struct Directory {
    file: String,
    folder: String,
}

impl Directory {
    pub fn of(path: &str, sls: &str) -> Self {
        let file = if sls.is_empty() {
            path.rsplit('/').next().unwrap_or(path)
        } else {
            path
        };
        Self {
            file: file.into(),
            folder: Self::folder_of(path, sls).into(),
        }
    }

    pub fn folder_of<'p>(path: &'p str, sls: &str) -> &'p str {
        if sls.is_empty() { "" } else { parent(path) }
    }

    pub fn scope<'t>(&self) -> Scope<'t> {
        let folder = if self.folder.is_empty() {
            "."
        } else {
            &self.folder
        };
        let variables = [
            ("tplfile", self.file.as_str().into()),
            ("tpldir", folder.into()),
            ("tpldot", self.folder.replace('/', ".").into()),
        ];
        let variable = |(name, value)| Variable {
            name,
            value,
            is_imported: true,
        };
        Scope {
            variables: variables.map(variable).into(),
            ..Scope::default()
        }
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// `path` without `.` and `..`. `None` if it leaves the root.
fn normalized(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// The paths that the file at `path` imports by a literal name. It is not rendered.
pub fn named_imports<'t>(text: &'t str, path: &'t str) -> impl Iterator<Item = String> + 't {
    text.split("{%").skip(1).filter_map(move |tag| {
        let (word, rest) = tag.trim_start_matches(['-', '+', ' ']).split_once(' ')?;
        let is_import = matches!(word, "from" | "include") || word.starts_with("import");
        let name = rest
            .trim_start()
            .strip_prefix(['\'', '"'])?
            .split(['\'', '"'])
            .next()?;
        let folder = if name.starts_with('.') {
            parent(path)
        } else {
            ""
        };
        is_import.then(|| normalized(&format!("{folder}/{name}")))?
    })
}

impl<'t> Renderer<'t, '_> {
    pub(super) fn import(&mut self, import: &'t Spanned<ast::Import<'t>>) -> Eval<()> {
        let Expr::Var(name) = &import.name else {
            return Err(Stop::Unsupported);
        };
        let value = self.module(
            &import.expr,
            self.template.says_context(import.span(), "with"),
        )?;
        self.define(Variable {
            name: name.id,
            value,
            is_imported: true,
        });
        Ok(())
    }

    pub(super) fn import_names(&mut self, import: &'t Spanned<ast::FromImport<'t>>) -> Eval<()> {
        let module = self.module(
            &import.expr,
            self.template.says_context(import.span(), "with"),
        )?;
        for (name, alias) in &import.names {
            let (Expr::Var(name), Expr::Var(alias)) = (name, alias.as_ref().unwrap_or(name)) else {
                return Err(Stop::Unsupported);
            };
            let value = match module {
                Object::Module(number) => self
                    .exported(number, name.id)
                    .unwrap_or(Object::undefined(name.id)),
                _ => module.clone(),
            };
            self.define(Variable {
                name: alias.id,
                value,
                is_imported: true,
            });
        }
        Ok(())
    }

    pub(super) fn exported(&self, module: usize, name: &str) -> Option<Object> {
        let mut variables = self.scopes[self.modules[module].scope].variables.iter();
        let found =
            variables.find(|it| it.name == name && !it.is_imported && !name.starts_with('_'));
        found.map(|it| it.value.clone())
    }

    pub(super) fn include(&mut self, include: &'t Spanned<ast::Include<'t>>) -> Eval<()> {
        let name = self.eval(&include.name)?;
        let found = self.find(&name);
        let has_context = !self.template.says_context(include.span(), "without");
        match self.known(found)? {
            Ok(Some(template)) => self.run_file(template, has_context).map(drop),
            Ok(None) if include.ignore_missing => Ok(()),
            Ok(None) => self.missing(&name),
            Err(unknown) => {
                self.unseen(&unknown, has_context)?;
                self.print_unknown(&unknown)
            }
        }
    }

    /// A module, or an unknown.
    fn module(&mut self, name: &'t Expr<'t>, has_context: bool) -> Eval {
        let name = self.eval(name)?;
        let found = self.find(&name);
        let template = match self.known(found)? {
            Ok(Some(template)) => template,
            Ok(None) => return self.missing(&name),
            Err(unknown) => return self.unseen(&unknown, has_context),
        };
        // Without the context, Jinja2 runs a module only once.
        let is_shared = !has_context && self.doubt.is_none();
        if let Some((_, Some(number))) = self.loaded.get(name.as_str()?)
            && !has_context
        {
            return Ok(Object::Module(*number));
        }
        let mut scope = 0;
        let text = self.capture(|it| it.run_file(template, has_context).map(|own| scope = own));
        let text = match text {
            Err(Stop::Failed(ref failure))
                if let super::Failure::Unknown(unknown) = &**failure
                    && !failure.is_over_limit() =>
            {
                return self.unseen(unknown, has_context);
            }
            text => text?,
        };
        self.modules.push(Module { scope, text });
        let number = self.modules.len() - 1;
        if is_shared {
            self.loaded
                .insert(name.as_str()?.into(), (template, Some(number)));
        }
        Ok(Object::Module(number))
    }

    /// Returns the file's own scope.
    pub(super) fn run_file(&mut self, template: &'t Template, has_context: bool) -> Eval<usize> {
        let mut outer = self.directory.scope();
        if has_context {
            outer.variables = self.chain().flat_map(|it| it.variables.clone()).collect();
        }
        super::fuel::burn(outer.variables.len())?;
        outer.is_captured = true;
        self.scopes.push(outer);
        let before = (std::mem::replace(&mut self.template, template), self.line);
        let result = self.scoped(Some(self.scopes.len() - 1), |it| {
            let scope = &mut it.scopes[it.scope];
            (scope.is_captured, scope.is_file) = (true, true);
            it.statement(template.root()?).map(|_| it.scope)
        });
        (self.template, self.line) = before;
        result
    }

    fn find(&mut self, name: &Object) -> Eval<Option<&'t Template>> {
        let name = name.as_str()?;
        if let Some((template, _)) = self.loaded.get(name) {
            return Ok(Some(template));
        }
        let is_relative = matches!(name.split('/').next(), Some("." | ".."));
        // Salt may find these on the disk, outside the roots.
        if name.starts_with('/') || (!is_relative && name.contains("..")) {
            return Err(Stop::Unsupported);
        }
        let folder = if is_relative {
            &self.directory.folder
        } else {
            ""
        };
        let Some(path) = normalized(&format!("{folder}/{name}")) else {
            return Ok(None);
        };
        self.directory.file = name.into();
        if !is_relative {
            self.directory.folder = parent(name).into();
        }
        let template = self.context.template(&path);
        self.loaded
            .extend(template.map(|it| (Rc::from(name), (it, None))));
        Ok(template)
    }

    /// The result of a template that cannot be followed.
    fn unseen(&mut self, unknown: &Unknown, has_context: bool) -> Eval {
        if has_context {
            self.forget_variables(unknown)?;
        }
        Ok(unknown.clone().into())
    }

    /// A name that may come from the pillar is not repeated, since it may be a secret.
    fn missing<T>(&self, name: &Object) -> Eval<T> {
        let name = name.as_str()?;
        let mut reads = self.reads.keys();
        if reads.any(|(read, _)| matches!(read, Read::Path(Side::Pillar, _)))
            && !self.template.has(name)
        {
            return raise("the template that is named here is not in the roots");
        }
        raise(format!("the template `{name}` is not in the roots"))
    }
}
