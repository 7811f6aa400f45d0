//! Files that Salt never uses: hidden ones, and those that nothing names.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::{Linter, Severity};
use crate::engine::fleet::MinionIdx;
use crate::engine::target::pattern::{GLOB_SYNTAX, Glob};
use crate::engine::top::edges::advice_to_write;
use crate::engine::top::{Code, File, FileId, Kind, Problem};

#[expect(clippy::expect_used, reason = "constant patterns")]
static NAMES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        // An item of a list, the value of `sls` or `mods`, or a quoted word.
        r#"(?m)^[^#\n]*?(?:- +(?:\w+: +)??|\b(?:sls|mods): +)([\w./*?-]+)[ \t]*:?[ \t]*(?:#.*)?\r?$"#,
        // A word in a flow list or in quotes, or the start of a name that Jinja completes.
        r#"['"\[,] ?([\w./*?-]+)|- +([\w./-]*)\{\{"#,
    ]
    .map(|it| Regex::new(it).expect("valid"))
});

/// Orchestrations and reactors run without a top file.
#[expect(clippy::expect_used, reason = "a constant pattern")]
static RUNS_ON_MASTER: LazyLock<Regex> = LazyLock::new(|| {
    let step = r"(?m)(?:^|\{)\s*(?:salt\.(?:state|function|runner|wheel|wait_for_event|parallel_runners)|(?:local|runner|wheel|caller)\.\w+\.\w+):";
    Regex::new(step).expect("valid")
});

impl Linter<'_> {
    fn users(&self) -> HashMap<FileId, Vec<&[MinionIdx]>> {
        let mut users = HashMap::<_, Vec<_>>::new();
        for (assignment, minions) in &self.top.groups {
            for given in Kind::BOTH.map(|kind| assignment.of(kind)) {
                for file in given
                    .files
                    .iter()
                    .map(|it| &it.file)
                    .chain(&given.used)
                    .chain(&given.top_files)
                {
                    users.entry(*file).or_default().push(&minions[..]);
                }
            }
        }
        users
    }

    pub(super) fn files(&mut self) {
        let (tree, users) = (&self.top.tree, self.users());
        let mut found = Vec::new();
        // A repository often has the pillar in a folder of the state root.
        let in_pillar = tree.files().filter(|(_, it)| it.kind == Kind::Pillar);
        let in_pillar: HashSet<&str> = in_pillar.map(|(_, it)| &*it.contents.path).collect();
        for kind in Kind::BOTH {
            // Without a top file, every file is unused for that one reason.
            if tree.top_files(kind).next().is_none() {
                let mut files = tree
                    .files()
                    .filter(|(_, it)| it.kind == kind && it.name().is_some());
                if let (Some((_, file)), Kind::Pillar) = (files.next(), kind) {
                    let message = "there is no pillar top file, so no minion gets this or any other pillar file";
                    found.push((
                        Severity::Warning,
                        Problem::new(Code::NoTop, &file.place(1), message),
                        Vec::new(),
                    ));
                }
                continue;
            }
            let mentions = Mentions::new(tree.files().filter(|(_, it)| it.kind == kind));
            let is_open = self.top.groups.iter().any(|(it, _)| it.of(kind).is_open);
            for (id, file) in tree
                .files()
                .filter(|(id, it)| it.kind == kind && !users.contains_key(id))
            {
                let (Some(name), Some(env)) = (file.name(), tree.environment(kind, &file.env))
                else {
                    continue;
                };
                match env.find(&name).filter(|winner| *winner != id) {
                    Some(winner) => {
                        let hurt = users
                            .get(&winner)
                            .into_iter()
                            .flatten()
                            .flat_map(|it| it.iter().copied());
                        let (severity, problem) = hidden(
                            file,
                            tree.file(winner),
                            file.relative == tree.settings.state_top,
                        );
                        found.push((severity, problem, hurt.collect()));
                    }
                    // A later root is usually a library of formulas, of which only some are used.
                    None if file.root > 0
                        || is_special(file, &tree.settings.state_top)
                        || mentions.name(&name, id) => {}
                    None if kind == Kind::States && in_pillar.contains(&*file.contents.path) => {}
                    // A misspelt name means this file.
                    None if self
                        .found
                        .keys()
                        .any(|it| it.fix == Some(advice_to_write(&name))) => {}
                    None => {
                        let problem = Problem::new(
                            Code::DeadFile,
                            &file.place(1),
                            format!(
                                "no top file or include names `{name}`, so no highstate uses it"
                            ),
                        );
                        let fix = "delete it, or if it is applied by hand or by an orchestration, put `# saltscope: ignore` on its first line";
                        found.push((
                            if is_open {
                                Severity::Note
                            } else {
                                Severity::Warning
                            },
                            problem.with_fix(fix.to_owned()),
                            Vec::new(),
                        ));
                    }
                }
            }
        }
        for (severity, problem, minions) in found {
            self.report(severity, problem, minions);
        }
    }
}

fn hidden(file: &File, winner: &File, is_top: bool) -> (Severity, Problem) {
    // Overriding a later root's file is what several roots are for.
    let is_override = file.relative == winner.relative && !is_top;
    let message = format!(
        "{} hides this file, so Salt never reads it",
        winner.contents.path
    );
    let problem = Problem::new(Code::HiddenSls, &file.place(1), message);
    if is_override {
        (Severity::Note, problem)
    } else {
        (
            Severity::Warning,
            problem.with_fix("merge the two, or delete one".to_owned()),
        )
    }
}

fn is_special(file: &File, top: &str) -> bool {
    let is_tooling = file
        .relative
        .split('/')
        .any(|part| part.starts_with(['_', '.']) || matches!(part, "test" | "tests"));
    is_tooling
        || file.relative == top
        || RUNS_ON_MASTER.is_match(file.contents.text().unwrap_or_default())
}

/// Every word that may name an SLS, also where Jinja leaves it out for today's minions.
struct Mentions {
    /// With dots for slashes, each with the files that have it.
    words: HashMap<String, HashSet<FileId>>,
    globs: Vec<Glob>,
}

impl Mentions {
    fn new<'f>(files: impl Iterator<Item = (FileId, &'f File)>) -> Self {
        let (mut words, mut globs) = (HashMap::<String, HashSet<FileId>>::new(), HashSet::new());
        for (id, file) in files.filter(|(_, it)| {
            [".sls", ".jinja", ".yaml", ".yml"]
                .iter()
                .any(|end| it.relative.ends_with(end))
        }) {
            let text = file.contents.text().unwrap_or_default();
            let folder = file
                .relative
                .rsplit_once('/')
                .map_or("", |(folder, _)| folder)
                .replace('/', ".");
            for found in NAMES.iter().flat_map(|it| it.captures_iter(text)) {
                let Some((word, is_start)) = found
                    .get(1)
                    .map(|it| (it, false))
                    .or(found.get(2).map(|it| (it, true)))
                else {
                    continue;
                };
                let mut word = word
                    .as_str()
                    .trim_end_matches(".sls")
                    .trim_end_matches("/init")
                    .replace('/', ".");
                if let Some(rest) = word.strip_prefix('.').filter(|it| !it.starts_with('.')) {
                    word = format!("{folder}.{rest}").trim_start_matches('.').into();
                }
                // A name that is all Jinja or all wildcard would excuse every file.
                if (is_start || word.contains(GLOB_SYNTAX))
                    && word.contains('.')
                    && word.starts_with(char::is_alphanumeric)
                {
                    globs.insert(if is_start { word + "*" } else { word });
                } else {
                    words
                        .entry(word.trim_start_matches('.').into())
                        .or_default()
                        .insert(id);
                }
            }
        }
        Self {
            words,
            globs: globs.iter().map(|it| Glob::new(it)).collect(),
        }
    }

    fn name(&self, name: &str, id: FileId) -> bool {
        let is_by_another = self
            .words
            .get(name)
            .is_some_and(|files| files.iter().any(|it| *it != id));
        is_by_another || self.globs.iter().any(|it| it.matches(name) == Ok(true))
    }
}
