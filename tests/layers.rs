//! Each top-level module of `src/` uses only what its rule allows. Test code is exempt.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, UseTree};

use crate::support::in_checkout;

struct Rule {
    module: &'static str,
    /// Our other modules, or parts of them, that it may use.
    may_use: &'static [&'static str],
    /// Other paths that it may not use.
    banned: &'static [&'static [&'static str]],
}

#[rustfmt::skip]
const RULES: &[Rule] = &[
    Rule { module: "engine", may_use: &[], banned: &[IO, CLOCK, ASYNC, DRAWING, TERMINAL] },
    Rule { module: "transport", may_use: &["engine", "signals"], banned: &[DRAWING, TERMINAL] },
    Rule { module: "store", may_use: &["engine"], banned: &[DRAWING, TERMINAL] },
    Rule { module: "session", may_use: &["engine", "store", "transport"], banned: &[DRAWING, TERMINAL] },
    Rule { module: "ui", may_use: &["config::console", "engine", "session"], banned: &[IO, CLOCK, ASYNC, RUNNING_SESSION] },
    Rule { module: "console", may_use: &["config", "engine", "session", "signals", "store", "transport", "ui"], banned: &[] },
    Rule { module: "cli", may_use: &["config", "console", "engine", "session", "signals", "sim", "store", "transport"], banned: &[] },
    Rule { module: "config", may_use: &["engine", "transport"], banned: &[DRAWING, TERMINAL] },
    Rule { module: "sim", may_use: &["engine"], banned: &[DRAWING, TERMINAL] },
    Rule { module: "signals", may_use: &[], banned: &[DRAWING, TERMINAL] },
    Rule { module: "lib", may_use: &["cli"], banned: &[] },
    Rule { module: "main", may_use: &[], banned: &[] },
];

#[rustfmt::skip]
const IO: &[&str] = &[
    "std::env", "std::fs", "std::net", "std::os", "std::process", "std::thread",
    "std::io::stderr", "std::io::stdin", "std::io::stdout", "dbg!", "eprint!", "eprintln!", "print!", "println!",
    "crossterm::event::poll", "crossterm::event::read", "crossterm::terminal",
    "etcetera", "glob::glob", "glob::glob_with", "nix", "reqwest", "rpassword", "tempfile", "zeromq",
];
/// The parts of `std::net` that are only values.
#[rustfmt::skip]
const ADDRESSES: &[&str] = &["std::net::IpAddr", "std::net::Ipv4Addr", "std::net::Ipv6Addr"];
#[rustfmt::skip]
const CLOCK: &[&str] = &["std::time::Instant", "std::time::SystemTime", "std::time::UNIX_EPOCH", "jiff::Timestamp::now", "jiff::ZonedDateTime::now"];
const ASYNC: &[&str] = &["tokio", "tokio_rustls", "tokio_tungstenite", "tokio_util"];
/// Screens make the session's commands. Only the console runs them.
#[rustfmt::skip]
const RUNNING_SESSION: &[&str] = &["crate::session::Session", "crate::session::now", "crate::session::until"];
const DRAWING: &[&str] = &["ratatui"];
const TERMINAL: &[&str] = &["crossterm"];

#[test]
fn each_module_follows_its_rule() {
    let found = check_folder(&in_checkout("src"));
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn each_rule_has_a_module() {
    for Rule { module, .. } in RULES {
        let path = in_checkout("src").join(module);
        assert!(
            path.is_dir() || path.with_extension("rs").is_file(),
            "{module}"
        );
    }
}

#[test]
fn every_form_of_import_is_seen() {
    for (code, path) in [
        ("use crate::{engine::x, ui};", "crate::ui"),
        ("use crate::{store::{self as s}};", "crate::store"),
        ("use super::super::super::ui::App;", "crate::ui::App"),
        (
            "mod inner { use super::super::super::super::ui; }",
            "crate::ui",
        ),
        (
            "use crate as root; type T = root::ui::App;",
            "crate::ui::App",
        ),
        ("use crate::*;", "crate::*"),
        ("fn f() { crate::session::now(); }", "crate::session::now"),
        ("fn f() { format!(\"{}\", crate::ui::X); }", "crate::ui::X"),
        ("macro_rules! m { () => { $crate::ui::X } }", "crate::ui::X"),
        ("use std::{fmt, net::TcpStream};", "std::net::TcpStream"),
        ("use std::*;", "std::*"),
        (
            "use std::net; fn f(_: net::UdpSocket) {}",
            "std::net::UdpSocket",
        ),
        ("fn f() { ::std::fs::read(\"x\"); }", "std::fs::read"),
        (
            "use std::time; fn f() { time::Instant::now(); }",
            "std::time::Instant::now",
        ),
        (
            "use jiff::Timestamp as T; fn f() { T::now(); }",
            "jiff::Timestamp::now",
        ),
        ("fn f() { println!(); }", "println!"),
        ("#[tokio::main] async fn f() {}", "tokio::main"),
        ("extern crate ratatui as r;", "ratatui"),
        ("#[cfg(not(test))] use crate::ui;", "crate::ui"),
        ("#[cfg(test)] mod tests {} use crate::ui;", "crate::ui"),
    ] {
        let expected = format!("engine/job/row.rs uses {path}");
        let found = check_engine_file(code);
        assert!(found.contains(&expected), "{code}: {found:?}");
    }
}

#[test]
fn allowed_imports_and_test_code_pass() {
    for code in [
        "use super::super::fleet::Fleet; use super::*;",
        "use std::{net::IpAddr, time::Duration}; use tracing::debug;",
        "/// See crate::ui.\nconst TEXT: &str = \"std::fs\";",
        "#[cfg(test)] mod tests { use std::fs; }",
        "#[cfg(test)] mod tests;",
        "impl T { #[cfg(test)] fn f() { std::fs::read(\"x\"); } }",
    ] {
        assert_eq!(check_engine_file(code), [""; 0], "{code}");
    }
}

#[test]
fn a_rule_can_allow_only_part_of_a_module() {
    let code = "use crate::{config::{console::Settings, connection}, session::{Command, Session}};";
    assert_eq!(
        check_files(&[("ui.rs", code)]),
        [
            "ui.rs uses crate::config::connection",
            "ui.rs uses crate::session::Session"
        ]
    );
}

#[test]
fn a_folder_or_file_without_a_rule_fails() {
    let found = check_files(&[("extra/mod.rs", ""), ("util.rs", "")]);
    assert_eq!(found, ["extra has no rule", "util has no rule"]);
}

fn check_engine_file(code: &str) -> Vec<String> {
    check_files(&[
        ("engine/mod.rs", "mod job;"),
        ("engine/job/mod.rs", "mod row;"),
        ("engine/job/row.rs", code),
    ])
}

fn check_files(files: &[(&str, &str)]) -> Vec<String> {
    let src = tempfile::tempdir().unwrap();
    for (name, code) in files {
        crate::support::transport::write(&src.path().join(name), code);
    }
    check_folder(src.path())
}

/// One line for each thing that breaks a rule.
fn check_folder(src: &Path) -> Vec<String> {
    let mut found = BTreeSet::new();
    for entry in fs::read_dir(src).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        match RULES.iter().find(|rule| rule.module == name) {
            Some(rule) => check_module(src, rule, name, &mut found),
            None => drop(found.insert(format!("{name} has no rule"))),
        }
    }
    Vec::from_iter(found)
}

/// Checks the file of a module such as `engine::job`, and those of its submodules.
fn check_module(src: &Path, rule: &Rule, module: &str, found: &mut BTreeSet<String>) {
    let stem = module.replace("::", "/");
    let names = [format!("{stem}.rs"), format!("{stem}/mod.rs")];
    let name = names
        .iter()
        .find(|name| src.join(name).exists())
        .expect(&stem);
    let file = syn::parse_file(&fs::read_to_string(src.join(name)).unwrap()).expect(name);

    let is_crate_root = ["lib", "main"].contains(&module);
    let mut paths = Paths {
        module: if is_crate_root {
            "crate".into()
        } else {
            format!("crate::{module}")
        },
        ..Paths::default()
    };
    paths.visit_file(&file);
    for path in paths.resolved() {
        if !rule.allows(&path) {
            found.insert(format!("{name} uses {path}"));
        }
    }
    // The submodules of a crate root have rules of their own.
    if !is_crate_root {
        for submodule in &paths.submodules {
            check_module(src, rule, &submodule["crate::".len()..], found);
        }
    }
}

impl Rule {
    fn allows(&self, path: &str) -> bool {
        if let Some(ours) = path.strip_prefix("crate::")
            && !is_within(ours, self.module)
            && !self.may_use.iter().any(|it| is_within(ours, it))
        {
            return false;
        }
        let brings_in = |banned: &str| {
            is_within(path, banned)
                || path
                    .strip_suffix('*')
                    .is_some_and(|parent| banned.starts_with(parent))
        };
        ADDRESSES.iter().any(|it| is_within(path, it))
            || !self.banned.concat().into_iter().any(brings_in)
    }
}

fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// The paths that one file mentions outside its test code.
#[derive(Default)]
struct Paths {
    /// The module being visited, such as `crate::engine::job`.
    module: String,
    mentioned: Vec<String>,
    /// Each name that the file imports, and the path that it stands for.
    imports: Vec<(String, String)>,
    /// Those that are in files of their own.
    submodules: Vec<String>,
}

impl Paths {
    /// Every path, with imported names replaced by what they stand for.
    fn resolved(&self) -> Vec<String> {
        let mut all = self.mentioned.clone();
        for path in &self.mentioned {
            for (name, meaning) in &self.imports {
                if is_within(path, name) && path != name {
                    all.push(format!("{meaning}{}", &path[name.len()..]));
                }
            }
        }
        all
    }

    /// Notes a path, and gives it with `self` and `super` resolved.
    fn mention(&mut self, segments: &[String]) -> String {
        let mut path = Vec::new();
        if ["self", "super"].contains(&segments[0].as_str()) {
            path.extend(self.module.split("::"));
        }
        for segment in segments {
            match segment.as_str() {
                "self" => {}
                "super" => drop(path.pop()),
                name => path.push(name),
            }
        }
        let path = path.join("::");
        self.mentioned.push(path.clone());
        path
    }

    fn import(&mut self, mut segments: Vec<String>, tree: &UseTree) {
        let (last, rename) = match tree {
            UseTree::Path(path) => {
                segments.push(path.ident.to_string());
                return self.import(segments, &path.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.import(segments.clone(), tree);
                }
                return;
            }
            UseTree::Glob(_) => ("*".into(), None),
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(it) => (it.ident.to_string(), Some(it.rename.to_string())),
        };
        segments.push(last);
        let path = self.mention(&segments);
        let name = rename.unwrap_or_else(|| path.rsplit("::").next().unwrap().into());
        self.imports.push((name, path));
    }

    /// The arguments of a macro or an attribute are only tokens, so look for `a::b` among them.
    fn scan(&mut self, tokens: TokenStream) {
        let mut paths: Vec<Vec<String>> = Vec::new();
        let mut after_colons = false;
        for token in tokens {
            let was_after_colons = std::mem::take(&mut after_colons);
            match (token, paths.last_mut()) {
                (TokenTree::Ident(name), Some(path)) if was_after_colons => {
                    path.push(name.to_string())
                }
                (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
                (TokenTree::Punct(mark), _) if mark.as_char() == ':' => {
                    after_colons = was_after_colons || mark.spacing() == Spacing::Joint;
                }
                (token, _) => {
                    paths.push(Vec::new());
                    if let TokenTree::Group(group) = token {
                        self.scan(group.stream());
                    }
                }
            }
        }
        for path in paths.iter().filter(|path| path.len() > 1) {
            self.mention(path);
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item(&mut self, item: &syn::Item) {
        let attributes = match item {
            syn::Item::Const(it) => &it.attrs[..],
            syn::Item::Fn(it) => &it.attrs,
            syn::Item::Impl(it) => &it.attrs,
            syn::Item::Mod(it) => &it.attrs,
            syn::Item::Use(it) => &it.attrs,
            _ => &[],
        };
        if !is_test_only(attributes) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_test_only(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let inner = format!("{}::{}", self.module, item.ident);
        if item.content.is_none() {
            self.submodules.push(inner.clone());
        }
        self.imports.push((item.ident.to_string(), inner.clone()));
        let outer = std::mem::replace(&mut self.module, inner);
        visit::visit_item_mod(self, item);
        self.module = outer;
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Vec::new(), &item.tree);
    }

    fn visit_item_extern_crate(&mut self, item: &syn::ItemExternCrate) {
        self.mention(&[item.ident.to_string()]);
    }

    /// `pub(crate)` and `pub(in ..)` use nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a local one, or was seen where it was imported.
        if path.segments.len() > 1 {
            self.mention(&Vec::from_iter(
                path.segments.iter().map(|it| it.ident.to_string()),
            ));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let name = &call.path.segments.last().unwrap().ident;
        self.mention(&[format!("{name}!")]);
        visit::visit_macro(self, call);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan(tokens.clone());
    }
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        let list = attribute.meta.require_list();
        list.is_ok_and(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
    })
}
