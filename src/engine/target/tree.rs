//! The grammar of a compound target.

use self::SyntaxErrorKind::*;
use super::truth::Truth;
use super::words::Operator;
use super::{MAX_NESTING, Verdict};
use crate::engine::fleet::MinionSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Operator(Operator),
    /// The number of a term.
    Term(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tree {
    Term(usize),
    Not(Box<Tree>),
    And(Vec<Tree>),
    Or(Vec<Tree>),
}

/// An error, and the position of the token that shows it.
pub type SyntaxError = (SyntaxErrorKind, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyntaxErrorKind {
    Empty,
    /// Nothing joins this token to the one before.
    Adjacent,
    /// This operator lacks a term on one side.
    Dangling,
    DoubleNot,
    EmptyParentheses,
    Unclosed,
    Unopened,
    TooDeep,
}

impl Tree {
    pub fn parse(tokens: &[Token]) -> Result<Self, SyntaxError> {
        let (opening, closing) = tokens.split_at(tokens.len() / 2);
        let all = |tokens: &[Token], wanted| tokens.iter().all(|&it| it == Token::Operator(wanted));
        if tokens.is_empty() {
            return Err((Empty, 0));
        }
        // Python reads bare parentheses as an empty tuple, on the master and on minions alike.
        if opening.len() == closing.len()
            && all(opening, Operator::Open)
            && all(closing, Operator::Close)
        {
            return Ok(Self::Or(Vec::new()));
        }
        let mut parser = Parser {
            tokens,
            at: 0,
            depth: 0,
        };
        let tree = parser.any_of()?;
        match parser.peek() {
            None => Ok(tree),
            Some(Token::Operator(Operator::Close)) => Err((Unopened, parser.at)),
            Some(_) => Err((Adjacent, parser.at)),
        }
    }

    pub fn evaluate(&self, term: &impl Fn(usize) -> Truth, nobody: &MinionSet) -> Truth {
        let none = || Truth::certain(nobody.clone());
        let evaluate = |tree: &Tree| tree.evaluate(term, nobody);
        match self {
            Self::Term(number) => term(*number),
            Self::Not(inner) => evaluate(inner).not(),
            Self::And(parts) => parts
                .iter()
                .fold(none().not(), |all, it| all.and(&evaluate(it))),
            Self::Or(parts) => parts.iter().fold(none(), |any, it| any.or(&evaluate(it))),
        }
    }

    /// As [`Self::evaluate`], for one minion.
    pub fn verdict(&self, term: &impl Fn(usize) -> Verdict) -> Verdict {
        let (parts, decisive, otherwise) = match self {
            Self::Term(number) => return term(*number),
            Self::Not(inner) => return inner.verdict(term).not(),
            Self::And(parts) => (parts, Verdict::NoMatch, Verdict::Match),
            Self::Or(parts) => (parts, Verdict::Match, Verdict::NoMatch),
        };
        parts
            .iter()
            .fold(otherwise, |so_far, part| match part.verdict(term) {
                verdict if so_far == decisive || verdict == otherwise => so_far,
                verdict => verdict,
            })
    }

    /// Calls `visit` with each term, and whether it is under an odd number of `not`s.
    pub fn each_term(&self, negated: bool, visit: &mut impl FnMut(usize, bool)) {
        match self {
            Self::Term(number) => visit(*number, negated),
            Self::Not(inner) => inner.each_term(!negated, visit),
            Self::And(parts) | Self::Or(parts) => {
                for part in parts {
                    part.each_term(negated, visit);
                }
            }
        }
    }

    /// The expression with parentheses around each group, and nowhere else.
    pub fn grouped(&self, term: &impl Fn(usize) -> String) -> String {
        let operand = |tree: &Tree| match tree {
            Self::And(_) | Self::Or(_) => format!("( {} )", tree.grouped(term)),
            _ => tree.grouped(term),
        };
        let joined =
            |parts: &[Tree], word| parts.iter().map(operand).collect::<Vec<_>>().join(word);
        match self {
            Self::Term(number) => term(*number),
            Self::Not(inner) if matches!(**inner, Self::Not(_)) => {
                format!("not ( {} )", inner.grouped(term))
            }
            Self::Not(inner) => format!("not {}", operand(inner)),
            Self::And(parts) => joined(parts, " and "),
            Self::Or(parts) => joined(parts, " or "),
        }
    }
}

struct Parser<'a> {
    tokens: &'a [Token],
    at: usize,
    depth: usize,
}

impl Parser<'_> {
    fn any_of(&mut self) -> Result<Tree, SyntaxError> {
        let mut parts = vec![self.all_of()?];
        while self.eat(Operator::Or) {
            parts.push(self.all_of()?);
        }
        Ok(one_or(parts, Tree::Or))
    }

    fn all_of(&mut self) -> Result<Tree, SyntaxError> {
        let mut parts = vec![self.negation()?];
        // Salt reads `a not b` as `a and not b`.
        while self.eat(Operator::And) || self.sees(Operator::Not) {
            parts.push(self.negation()?);
        }
        Ok(one_or(parts, Tree::And))
    }

    fn negation(&mut self) -> Result<Tree, SyntaxError> {
        if !self.eat(Operator::Not) {
            return self.operand();
        }
        if self.sees(Operator::Not) {
            return Err((DoubleNot, self.at));
        }
        Ok(Tree::Not(self.operand()?.into()))
    }

    fn operand(&mut self) -> Result<Tree, SyntaxError> {
        let at = self.at;
        let before = at.checked_sub(1).map(|before| self.tokens[before]);
        let after_open = before == Some(Token::Operator(Operator::Open));
        let token = self.peek();
        self.at += 1;
        match token {
            Some(Token::Term(number)) => Ok(Tree::Term(number)),
            Some(Token::Operator(Operator::Open)) => self.group(at),
            Some(Token::Operator(Operator::Close)) if after_open => Err((EmptyParentheses, at)),
            Some(Token::Operator(Operator::Close)) if before.is_none() => Err((Unopened, at)),
            None if after_open => Err((Unclosed, at - 1)),
            None | Some(Token::Operator(Operator::Close)) => Err((Dangling, at - 1)),
            Some(_) => Err((Dangling, at)),
        }
    }

    fn group(&mut self, opened: usize) -> Result<Tree, SyntaxError> {
        if self.depth == MAX_NESTING {
            return Err((TooDeep, opened));
        }
        self.depth += 1;
        let inner = self.any_of()?;
        self.depth -= 1;
        match self.peek() {
            None => Err((Unclosed, opened)),
            _ if self.eat(Operator::Close) => Ok(inner),
            _ => Err((Adjacent, self.at)),
        }
    }

    fn peek(&self) -> Option<Token> {
        self.tokens.get(self.at).copied()
    }

    fn sees(&self, operator: Operator) -> bool {
        self.peek() == Some(Token::Operator(operator))
    }

    fn eat(&mut self, operator: Operator) -> bool {
        let seen = self.sees(operator);
        self.at += usize::from(seen);
        seen
    }
}

fn one_or(parts: Vec<Tree>, group: fn(Vec<Tree>) -> Tree) -> Tree {
    match <[Tree; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) => group(parts),
    }
}
