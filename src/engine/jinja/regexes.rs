//! Salt's regex filters, and its test `match`.

use std::rc::Rc;

use fancy_regex::{Captures, Regex};

use super::arguments::{Arguments, flag, required};
use super::fuel;
use super::object::{Eval, Object, Stop};
use super::renderer::Renderer;
use crate::engine::protocol::master::Release;
use crate::engine::target::pattern;

/// A search costs about as much as this many steps, and compiling a regex a hundred times more.
const SEARCH_STEPS: usize = 20;

impl Renderer<'_, '_> {
    pub(super) fn regex_test(&mut self, input: &Object, arguments: &Arguments) -> Eval<bool> {
        let regex = self.regex(arguments.bind(["rgx", "ignorecase", "multiline"])?)?;
        let found = search(&regex, input.as_str()?, 0)?;
        Ok(found.is_some_and(|it| whole(&it).start == 0))
    }

    pub(super) fn regex_filter(
        &mut self,
        name: &str,
        input: &Object,
        arguments: &Arguments,
    ) -> Eval {
        let text = input.as_str()?;
        if name == "regex_replace" {
            let [source, new, ignores_case, multiline] =
                arguments.bind(["rgx", "val", "ignorecase", "multiline"])?;
            let regex = self.regex([source, ignores_case, multiline])?;
            return replace(&regex, text, required(new)?.as_str()?).map(Into::into);
        }
        let regex = self.regex(arguments.bind(["rgx", "ignorecase", "multiline"])?)?;
        let found = search(&regex, text, 0)?;
        let Some(found) = found.filter(|it| name == "regex_search" || whole(it).start == 0) else {
            return Ok(Object::None);
        };
        let skipped = usize::from(found.len() > 1 || !self.returns_whole_match()?);
        let groups = found.iter().skip(skipped);
        let group =
            |it: Option<fancy_regex::Match>| it.map_or(Object::None, |it| it.as_str().into());
        Ok(Object::Tuple(groups.map(group).collect()))
    }

    /// With no group in the regex, older releases return an empty tuple, which is false.
    fn returns_whole_match(&mut self) -> Eval<bool> {
        match self.release()? {
            release if release <= Release::new(3006, 29) => Ok(false),
            release if release.major == 3007 && release.minor >= 16 => Ok(true),
            release if release >= Release::new(3008, 4) => Ok(true),
            _ => Err(Stop::Unsupported),
        }
    }

    fn regex(
        &mut self,
        [source, ignores_case, multiline]: [Option<&Object>; 3],
    ) -> Eval<Rc<Regex>> {
        let mut source = required(source)?.as_str()?.to_owned();
        for (argument, inline) in [(ignores_case, "(?i)"), (multiline, "(?m)")] {
            if flag(argument, false)? {
                source.insert_str(0, inline);
            }
        }
        if !self.cache.regexes.contains_key(&source) {
            fuel::burn(100 * SEARCH_STEPS)?;
        }
        let compiled = self.cache.regexes.entry(source);
        let compiled = compiled.or_insert_with_key(|source| pattern::searcher(source).map(Rc::new));
        compiled.clone().ok_or(Stop::Unsupported)
    }
}

fn search<'t>(regex: &Regex, text: &'t str, from: usize) -> Eval<Option<Captures<'t, str>>> {
    fuel::burn(SEARCH_STEPS)?;
    regex
        .captures_from_pos(text, from)
        .map_err(|_| Stop::OverLimit)
}

fn whole(found: &Captures<str>) -> std::ops::Range<usize> {
    found.get(0).map_or(0..0, |it| it.range())
}

fn replace(regex: &Regex, text: &str, new: &str) -> Eval<String> {
    let (mut out, mut done) = (String::new(), 0);
    while let Some(found) = search(regex, text, done)? {
        let range = whole(&found);
        out.push_str(&text[done..range.start]);
        expand(&found, new, &mut out)?;
        done = range.end;
        if range.is_empty() && done == text.len() {
            break;
        }
        // Python would now try again here for a longer match, which this engine cannot do.
        if range.is_empty() {
            return Err(Stop::Unsupported);
        }
    }
    Ok(out + &text[done..])
}

fn expand(found: &Captures<str>, new: &str, out: &mut String) -> Eval<()> {
    let mut chars = new.chars().peekable();
    while let Some(char) = chars.next() {
        match (char, chars.next_if(|_| char == '\\')) {
            ('\\', Some('\\')) => out.push('\\'),
            ('\\', Some('n')) => out.push('\n'),
            ('\\', Some(digit @ '1'..='9')) if !chars.peek().is_some_and(char::is_ascii_digit) => {
                let group = found.iter().nth(digit as usize - '0' as usize);
                out.extend(group.ok_or(Stop::Unsupported)?.map(|it| it.as_str()));
            }
            ('\\', _) => return Err(Stop::Unsupported),
            _ => out.push(char),
        }
    }
    fuel::burn_text(out.len())
}
