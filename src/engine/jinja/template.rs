//! Parses a template with minijinja, after rewriting what only Salt and Jinja2 accept.

use std::ops::Range;
use std::sync::Arc;

use minijinja::machinery::{self, Span, Token, ast};
use minijinja::syntax::SyntaxConfig;

use super::Failure;
use crate::engine::call::redact;
use crate::engine::data::value::{Place, Unknown};

/// `{% do X %}` becomes a call of this name, because minijinja takes only a call there.
const DO: &str = "__do__";
/// minijinja recurses once for each operator of an expression, and for each `elif`.
const MAX_CHAIN: usize = 1000;
/// Parts of minijinja's messages for text that Jinja2 refuses too.
const SURE_ERRORS: [&str; 10] = [
    "expected assignment operator",
    "unexpected end of",
    "unknown statement",
    "unexpected `}`",
    "unexpected `)`",
    "unexpected `]`",
    "unexpected `=`",
    "unexpected identifier",
    "unexpected string",
    "non-keyword arg",
];

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Whitespace {
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
}

pub struct Template {
    pub file: Arc<str>,
    /// Jinja2 drops the last line break, and Salt puts it back.
    pub(super) ends_with_newline: bool,
    /// Whether the text uses a part of `loop` that needs other items than the current one.
    pub(super) looks_around_loop: bool,
    /// Whether the text uses `varargs` or `kwargs`, without which a macro refuses extra arguments.
    pub(super) takes_extra_arguments: bool,
    /// Whether some word of the text suggests a secret.
    pub(super) names_a_secret: bool,
    parsed: Result<Parsed, Failure>,
}

type Root<'a> = ast::Stmt<'a>;

self_cell::self_cell!(
    struct Parsed {
        owner: String,
        #[covariant]
        dependent: Root,
    }
);

impl Template {
    pub fn new(file: &Arc<str>, text: &str, whitespace: Whitespace) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
        Self {
            file: file.clone(),
            ends_with_newline: text.ends_with('\n'),
            looks_around_loop: has_any(&[
                "loop.last",
                "loop.length",
                "loop.rev",
                "loop.next",
                "loop.prev",
            ]),
            takes_extra_arguments: has_any(&["varargs", "kwargs"]),
            names_a_secret: text
                .split(|it: char| !it.is_alphanumeric() && it != '_')
                .any(redact::is_secret_word),
            parsed: parse(file, &text, whitespace),
        }
    }

    /// A file that exists, but whose text cannot be used.
    pub fn failed(file: &Arc<str>, failure: Failure) -> Self {
        Self {
            parsed: Err(failure),
            ..Self::new(file, "", Whitespace::default())
        }
    }

    pub(super) fn root(&self) -> Result<&ast::Stmt<'_>, Failure> {
        let parsed = self.parsed.as_ref().map_err(Failure::clone)?;
        Ok(parsed.borrow_dependent())
    }

    /// Whether these words are in its text, and so are no computed value.
    pub(super) fn has(&self, words: &str) -> bool {
        self.parsed
            .as_ref()
            .is_ok_and(|it| it.borrow_owner().contains(words))
    }

    pub(super) fn sets_at_top_level(&self, name: &str) -> bool {
        let Ok(ast::Stmt::Template(root)) = self.root() else {
            return false;
        };
        root.children.iter().any(|it| matches!(it, ast::Stmt::Set(set) if matches!(&set.target, ast::Expr::Var(it) if it.id == name)))
    }

    /// Whether the statement ends in `WORD context`, which the syntax tree does not record.
    pub(super) fn says_context(&self, statement: Span, word: &str) -> bool {
        let text = self.parsed.as_ref().map_or("", |it| it.borrow_owner());
        let before = text
            .get(..statement.end_offset as usize)
            .unwrap_or_default();
        before
            .split_whitespace()
            .rev()
            .take(2)
            .eq(["context", word])
    }
}

fn parse(file: &Arc<str>, text: &str, whitespace: Whitespace) -> Result<Parsed, Failure> {
    let explain = |error: minijinja::Error| {
        let place = Place::new(file, error.line().unwrap_or(1));
        let detail = error.detail().unwrap_or("a syntax error");
        // Jinja2 also takes names that are not ASCII.
        let is_sure = SURE_ERRORS.iter().any(|it| detail.contains(it))
            || (detail == "unexpected character" && text.is_ascii());
        if is_sure && !detail.ends_with("statement print") {
            Failure::Error(place, format!("Jinja cannot be parsed: {detail}"))
        } else {
            let message = format!("saltscope cannot parse this Jinja: {detail}");
            Failure::Unknown(Unknown::new(place, message))
        }
    };
    let syntax = SyntaxConfig::builder()
        .trim_blocks(whitespace.trim_blocks)
        .lstrip_blocks(whitespace.lstrip_blocks)
        .build()
        .map_err(explain)?;
    let tokens: Result<Vec<_>, _> = machinery::tokenize(text, false, syntax.clone()).collect();
    let text = rewritten(text, &tokens.map_err(explain)?).map_err(|(span, message)| {
        Failure::Unknown(Unknown::new(
            Place::new(file, span.start_line.into()),
            message,
        ))
    })?;
    Parsed::try_new(text, |text| machinery::parse(text, "", syntax)).map_err(explain)
}

type Edit = (Range<usize>, String);

/// Every line keeps its number.
fn rewritten(text: &str, tokens: &[(Token, Span)]) -> Result<String, (Span, &'static str)> {
    let mut edits = Vec::new();
    let mut elifs = 0;
    let is_end = |(token, _): &(Token, Span)| {
        matches!(
            token,
            Token::BlockEnd | Token::VariableEnd | Token::TemplateData(_)
        )
    };
    for tag in tokens.split(is_end) {
        elifs += usize::from(matches!(tag, [_, (Token::Ident("elif"), _), ..]));
        if let [(_, span), ..] = tag
            && longest_chain(tag).max(elifs) > MAX_CHAIN
        {
            return Err((*span, "the template is nested too deeply for saltscope"));
        }
        for (token, span) in tag {
            match (token, text[range(*span)].as_bytes()) {
                (Token::String(_), _) => edits.extend(escapes(text, *span)?),
                (Token::Int(_), [b'0', b'0'..=b'9', ..]) | (Token::Float(_), [.., b'.']) => {
                    return Err((*span, "Jinja2 may refuse the spelling of this number"));
                }
                _ => {}
            }
        }
        if let [
            (Token::BlockStart, _),
            (Token::Ident(keyword), span),
            rest @ ..,
        ] = tag
        {
            edits.extend(statement(text, keyword, range(*span), rest));
        }
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut out, mut done) = (String::with_capacity(text.len()), 0);
    for (range, new) in edits {
        out.extend([text.get(done..range.start).unwrap_or_default(), &new]);
        done = range.end;
    }
    Ok(out + &text[done..])
}

/// The tokens of a tag, without those that long literals are made of.
fn longest_chain(tag: &[(Token, Span)]) -> usize {
    use Token::*;
    let is_link = |(token, _): &&(Token, Span)| match token {
        Ident(word) => matches!(*word, "not" | "and" | "or" | "if" | "is"),
        Plus | Minus | Mul | Div | FloorDiv | Pow | Mod | Tilde | Pipe | Dot => true,
        _ => false,
    };
    let is_postfix = |pair: &&[(Token, Span)]| {
        matches!(
            pair,
            [(BracketClose | ParenClose, _), (BracketOpen | ParenOpen, _)]
        )
    };
    tag.iter().filter(is_link).count() + tag.windows(2).filter(is_postfix).count()
}

fn statement(text: &str, keyword: &str, at: Range<usize>, rest: &[(Token, Span)]) -> Vec<Edit> {
    let end = rest.last().map_or(at.end, |(_, span)| range(*span).end);
    let after = |span: &Span| at.start..range(*span).end;
    match (keyword, rest) {
        ("do", [_, ..]) => vec![(at, format!("do {DO}(")), (end..end, ")".into())],
        ("import_yaml" | "import_json" | "import_text", _) => {
            let mut pairs = rest.windows(2).rev();
            let Some([_, (_, name)]) = pairs.find(|it| matches!(it[0].0, Token::Ident("as")))
            else {
                return Vec::new();
            };
            let (name, filter) = (&text[range(*name)], keyword.replace("import", "load"));
            let load = format!(" %}}{{% set {name} = {name} | {filter} ");
            vec![(at, "import".into()), (end..end, load)]
        }
        ("load_yaml" | "load_json" | "load_text", [(Token::Ident("as"), span), ..]) => {
            vec![
                (after(span), "set".into()),
                (end..end, format!(" | {keyword}")),
            ]
        }
        ("endload", _) => vec![(at, "endset".into())],
        ("profile", [(Token::Ident("as"), span), ..]) => vec![(after(span), "if true or".into())],
        ("endprofile", _) => vec![(at, "endif".into())],
        ("if" | "elif" | "else" | "for" | "macro", [.., (Token::Colon, span)]) => {
            vec![(range(*span), " ".into())]
        }
        _ => Vec::new(),
    }
}

/// Python keeps the backslash of `\/`, and has some escapes that minijinja lacks.
fn escapes(text: &str, literal: Span) -> Result<Vec<Edit>, (Span, &'static str)> {
    let (mut edits, start) = (Vec::new(), range(literal).start);
    let mut chars = text[range(literal)].char_indices();
    while let Some((at, _)) = chars.find(|(_, char)| *char == '\\') {
        let escape = start + at..start + at + 2;
        match chars.next().map(|(_, char)| char) {
            Some('/') => edits.push((escape, r"\\/".into())),
            Some('a') => edits.push((escape, r"\x07".into())),
            Some('v') => edits.push((escape, r"\x0b".into())),
            Some('N' | 'U' | '\n' | '\u{80}'..) => {
                return Err((literal, "saltscope cannot read an escape in this string"));
            }
            _ => {}
        }
    }
    Ok(edits)
}

fn range(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}
