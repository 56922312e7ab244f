//! The language of derived counters, as AMD's definitions use it.

use super::dimension;
use crate::Error;
use std::ops::RangeInclusive;

const MAX_BYTES: usize = 16 * 1024;
const MAX_NESTING: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reduction {
    Sum,
    Mean,
    Min,
    Max,
}

/// One step of a stack machine.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Number(f64),
    Name(String),
    /// A level that the hardware adds up over time, in the mode that aqlprofile numbers so.
    Accumulate(String, u32),
    Arithmetic(Operator),
    /// Over these axes, or all if there is none.
    Reduce(Reduction, Vec<usize>),
    /// Keeps the values whose coordinate on this axis is in one of the ranges.
    Select(usize, Vec<RangeInclusive<u16>>),
}

/// A formula such as `100 * reduce(TCC_HIT, sum) / reduce(TCC_REQ, sum)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    text: String,
    pub(super) steps: Vec<Step>,
}

impl Expression {
    /// Checks the syntax. Names are looked up later.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error(format!("an expression may have at most {MAX_BYTES} bytes")));
        }
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut parser = Parser { rest: &text, steps: Vec::new(), nesting: 0 };
        parser.sum()?;
        if !parser.rest.is_empty() {
            return Err(parser.expected("an operator"));
        }
        Ok(Self { steps: parser.steps, text })
    }

    /// As it was written, on one line.
    pub fn text(&self) -> &str {
        &self.text
    }
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_in_name)
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

struct Parser<'a> {
    /// Never begins with a space.
    rest: &'a str,
    steps: Vec<Step>,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Result<(), Error> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(Error(format!("an expression may nest at most {MAX_NESTING} deep")));
        }
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], |parser| {
            parser.chain([('*', Operator::Multiply), ('/', Operator::Divide)], Self::operand)
        })?;
        self.nesting -= 1;
        Ok(())
    }

    fn chain(
        &mut self,
        operators: [(char, Operator); 2],
        operand: fn(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        operand(self)?;
        while let Some((_, operator)) = operators.into_iter().find(|&(sign, _)| self.eat(sign)) {
            operand(self)?;
            self.steps.push(Step::Arithmetic(operator));
        }
        Ok(())
    }

    fn operand(&mut self) -> Result<(), Error> {
        if self.eat('(') {
            self.sum()?;
            return self.require(')');
        }
        if self.rest.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return self.number();
        }
        let name = self.word("a number, a name or `(`", |word| is_name(word).then_some(word))?;
        if !self.eat('(') {
            self.steps.push(Step::Name(name.into()));
            return Ok(());
        }
        match name {
            "reduce" => self.reduce()?,
            "select" => self.select()?,
            "accumulate" => self.accumulate()?,
            _ => {
                let known = "use reduce, select or accumulate";
                return Err(Error(format!("there is no function {name}: {known}")));
            }
        }
        self.require(')')
    }

    fn number(&mut self) -> Result<(), Error> {
        let mut previous = ' ';
        let end = self.rest.find(|next: char| {
            let after_exponent = matches!(std::mem::replace(&mut previous, next), 'e' | 'E');
            !(is_in_name(next) || next == '.' || (after_exponent && matches!(next, '+' | '-')))
        });
        let (digits, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let number = digits.parse().ok().filter(|number: &f64| number.is_finite());
        self.steps.push(Step::Number(number.ok_or_else(|| self.expected("a number"))?));
        self.rest = rest.trim_start();
        Ok(())
    }

    fn reduce(&mut self) -> Result<(), Error> {
        self.sum()?;
        self.require(',')?;
        let reduction = self.word("sum, avr, min or max", |word| match word {
            "sum" => Some(Reduction::Sum),
            "avr" => Some(Reduction::Mean),
            "min" => Some(Reduction::Min),
            "max" => Some(Reduction::Max),
            _ => None,
        })?;
        let axes = if self.eat(',') { self.list(Self::axis)? } else { Vec::new() };
        self.steps.push(Step::Reduce(reduction, axes));
        Ok(())
    }

    fn select(&mut self) -> Result<(), Error> {
        self.sum()?;
        self.require(',')?;
        let filters = self.list(|parser| {
            let axis = parser.axis()?;
            parser.require('=')?;
            Ok(Step::Select(axis, parser.list(Self::range)?))
        })?;
        self.steps.extend(filters);
        Ok(())
    }

    fn accumulate(&mut self) -> Result<(), Error> {
        let name = self.word("a counter's name", |word| is_name(word).then_some(word))?;
        self.require(',')?;
        let modes = ["NONE", "LOW_RES", "HIGH_RES"];
        let mode =
            self.word("NONE, LOW_RES or HIGH_RES", |word| modes.iter().position(|&m| m == word))?;
        self.steps.push(Step::Accumulate(name.into(), mode as u32));
        Ok(())
    }

    fn axis(&mut self) -> Result<usize, Error> {
        self.word("a dimension such as DIMENSION_SHADER_ENGINE", dimension)
    }

    fn range(&mut self) -> Result<RangeInclusive<u16>, Error> {
        let index = |parser: &mut Self| parser.word("an index", |word| word.parse().ok());
        let first = index(self)?;
        Ok(first..=if self.eat(':') { index(self)? } else { first })
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        self.require('[')?;
        let mut items = vec![item(self)?];
        while self.eat(',') {
            items.push(item(self)?);
        }
        self.require(']').map(|()| items)
    }

    fn word<T>(&mut self, what: &str, read: impl Fn(&'a str) -> Option<T>) -> Result<T, Error> {
        let end = self.rest.find(|next| !is_in_name(next)).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(end);
        let value = read(word).ok_or_else(|| self.expected(what))?;
        self.rest = rest.trim_start();
        Ok(value)
    }

    fn eat(&mut self, sign: char) -> bool {
        let Some(rest) = self.rest.strip_prefix(sign) else { return false };
        self.rest = rest.trim_start();
        true
    }

    fn require(&mut self, sign: char) -> Result<(), Error> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        match self.rest.chars().take(20).collect::<String>() {
            rest if rest.is_empty() => Error(format!("expected {what} at the expression's end")),
            rest => Error(format!("expected {what} at {rest:?}")),
        }
    }
}
