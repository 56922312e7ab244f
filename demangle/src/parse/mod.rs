//! From a symbol to its tree. Each method reads one production of the ABI's grammar, and gives `None`
//! if the symbol has something else there.

mod expressions;
mod names;
mod operators;
mod types;

use crate::tree::{Id, Node, Tree};
use crate::{MAX_DEPTH, with_stack};

pub(crate) fn symbol(symbol: &str) -> Option<Tree<'_>> {
    // Without the prefix, a kernel called `f` would become the type `float`.
    let encoding = symbol.strip_prefix("_Z")?;
    Parser::new(encoding, true).whole().or_else(|| Parser::new(encoding, false).whole())
}

struct Parser<'a> {
    rest: &'a str,
    tree: Tree<'a>,
    /// What `S_`, `S0_` and so on stand for.
    substitutions: Vec<Id>,
    /// The latest identifier outside template arguments, which a constructor repeats.
    last_name: Option<Id>,
    /// Whether the scopes of a name in an expression end with `E`. Older compilers left it out, and
    /// only a failure tells.
    scopes_are_closed: bool,
    /// In `operator T<A>`, the arguments are the operator's and not those of `T`.
    in_conversion: bool,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(rest: &'a str, scopes_are_closed: bool) -> Self {
        Self {
            rest,
            tree: Tree::default(),
            substitutions: Vec::new(),
            last_name: None,
            scopes_are_closed,
            in_conversion: false,
            depth: 0,
        }
    }

    fn whole(mut self) -> Option<Tree<'a>> {
        self.tree.root = self.encoding()?;
        while !self.rest.is_empty() {
            let start = self.rest;
            self.expect(".")?;
            if self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_').is_empty() {
                return None;
            }
            // Parts that are numbers belong to the part before them.
            while let Some(part) = self.rest.strip_prefix('.').and_then(|it| it.split('.').next())
                && part.parse::<u64>().is_ok()
            {
                self.take(1 + part.len())?;
            }
            self.tree.suffixes.push(&start[..start.len() - self.rest.len()]);
        }
        Some(self.tree)
    }

    /// A function with its types, an object, or something that the compiler made.
    fn encoding(&mut self) -> Option<Id> {
        self.nested(|parser| {
            if matches!(parser.peek(), b'T' | b'G') {
                return parser.special_name();
            }
            let (name, mut qualifiers) = parser.name()?;
            if matches!(parser.peek(), 0 | b'E') {
                return Some(name);
            }
            let returns = if parser.has_return_type(name) { Some(parser.r#type()?) } else { None };
            let parameters = parser.parameters()?;
            if parser.eat("Q") {
                qualifiers.push(parser.wrap("requires $", Self::expression)?);
            }
            let signature = parser.add(Node::Signature { returns, parameters, qualifiers });
            Some(parser.add(Node::Function(name, signature)))
        })
    }

    fn has_return_type(&self, name: Id) -> bool {
        let tree = &self.tree;
        matches!(tree.nodes[tree.innermost(name)], Node::Template(..))
            && !matches!(tree.nodes[tree.base(name)], Node::Special(..))
    }

    fn special_name(&mut self) -> Option<Id> {
        match self.take(2)? {
            "TV" => self.wrap("vtable for $", Self::r#type),
            "TT" => self.wrap("VTT for $", Self::r#type),
            "TI" => self.wrap("typeinfo for $", Self::r#type),
            "TS" => self.wrap("typeinfo name for $", Self::r#type),
            "TA" => self.wrap("template parameter object for $", Self::template_argument),
            "TH" => self.wrap("TLS init function for $", Self::encoding),
            "TW" => self.wrap("TLS wrapper function for $", Self::encoding),
            "GV" => self.wrap("guard variable for $", Self::encoding),
            "GT" if self.eat("t") => self.wrap("transaction clone for $", Self::encoding),
            "Th" => {
                self.offset()?;
                self.wrap("non-virtual thunk to $", Self::encoding)
            }
            "Tv" => {
                self.offset()?;
                self.offset()?;
                self.wrap("virtual thunk to $", Self::encoding)
            }
            "TC" => {
                let derived = self.r#type()?;
                self.offset()?;
                let base = self.r#type()?;
                Some(self.format("construction vtable for $-in-$", [base, derived]))
            }
            _ => None,
        }
    }

    fn offset(&mut self) -> Option<()> {
        self.eat("n");
        self.digits();
        self.expect("_")
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let found = with_stack(|| read(self));
        self.depth -= 1;
        found
    }

    /// Reads items up to the text `end`, and takes that too.
    fn until(&mut self, end: &str, item: fn(&mut Self) -> Option<Id>) -> Option<Vec<Id>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn add(&mut self, node: Node<'a>) -> Id {
        self.tree.add(node)
    }

    fn format(&mut self, format: &'static str, parts: impl Into<Vec<Id>>) -> Id {
        self.add(Node::Format(format, parts.into()))
    }

    /// A format with one part, which comes next.
    fn wrap(&mut self, format: &'static str, read: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let part = read(self)?;
        Some(self.format(format, [part]))
    }

    /// 0 at the end.
    fn peek(&self) -> u8 {
        self.rest.bytes().next().unwrap_or(0)
    }

    fn peek_second(&self) -> u8 {
        self.rest.as_bytes().get(1).copied().unwrap_or(0)
    }

    /// Takes `text` if it comes next.
    fn eat(&mut self, text: &str) -> bool {
        self.expect(text).is_some()
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(text)?;
        Some(())
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(bytes)?;
        self.rest = rest;
        Some(taken)
    }

    fn take_while(&mut self, is_wanted: fn(u8) -> bool) -> &'a str {
        let bytes = self.rest.bytes().take_while(|&byte| is_wanted(byte)).count();
        self.take(bytes).unwrap_or_default()
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(|byte| byte.is_ascii_digit())
    }

    /// `_` is 0, `0_` is 1, and so on.
    fn index(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
        self.expect("_")?;
        if digits.is_empty() {
            return Some(0);
        }
        Some(u32::from_str_radix(digits, radix).ok()? as usize + 1)
    }
}
