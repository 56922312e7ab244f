//! Names, with their scopes and template arguments.

use super::{Parser, operators};
use crate::tree::{Id, Node};

/// The ABI's abbreviations: the code, the name in `std`, and its arguments.
const ABBREVIATIONS: [(&str, &str, &str); 6] = [
    ("Sa", "allocator", ""),
    ("Sb", "basic_string", ""),
    ("Ss", "basic_string", "<char, std::char_traits<char>, std::allocator<char> >"),
    ("Si", "basic_istream", "<char, std::char_traits<char> >"),
    ("So", "basic_ostream", "<char, std::char_traits<char> >"),
    ("Sd", "basic_iostream", "<char, std::char_traits<char> >"),
];

impl<'a> Parser<'a> {
    /// Also gives the qualifiers of a member function, which are encoded in its name.
    pub(super) fn name(&mut self) -> Option<(Id, Vec<Id>)> {
        if self.eat("N") {
            let mut qualifiers = self.qualifiers();
            qualifiers.extend(self.reference_qualifier());
            return Some((self.scopes(true)?, qualifiers));
        }
        if self.eat("Z") {
            return self.nested(Self::local_name);
        }
        let is_substitution = self.peek() == b'S' && self.peek_second() != b't';
        let mut name = if is_substitution {
            self.substitution()?
        } else if self.eat("St") {
            let std = self.add(Node::Name("std"));
            self.unqualified_name(Some(std))?
        } else {
            self.unqualified_name(None)?
        };
        if self.peek() == b'I' {
            if !is_substitution {
                self.substitutions.push(name);
            }
            name = self.with_arguments(name)?;
        }
        Some((name, Vec::new()))
    }

    /// The parts of `a::b<c>::d`, up to an `E`.
    pub(super) fn scopes(&mut self, are_substitutable: bool) -> Option<Id> {
        let mut scope = None;
        while !self.eat("E") {
            // It follows a variable in whose initialiser a lambda is.
            if self.eat("M") {
                continue;
            }
            if self.eat("St") {
                scope = Some(self.add(Node::Name("std")));
                continue;
            }
            let name = match (self.peek(), self.peek_second()) {
                (b'S', _) => {
                    scope = Some(self.substitution()?);
                    continue;
                }
                (b'I', _) => self.with_arguments(scope?)?,
                (b'T', _) => self.template_parameter()?,
                (b'D', b'T' | b't') => self.decltype()?,
                _ => self.unqualified_name(scope)?,
            };
            scope = Some(name);
            if are_substitutable && self.peek() != b'E' {
                self.substitutions.push(name);
            }
        }
        scope
    }

    fn local_name(&mut self) -> Option<(Id, Vec<Id>)> {
        let mut function = self.encoding()?;
        self.expect("E")?;
        // Its return type would seem to be that of the whole name.
        if let Node::Function(_, signature) = self.tree.nodes[function]
            && let Node::Signature { returns, .. } = &mut self.tree.nodes[signature]
        {
            *returns = None;
        }
        if self.eat("d") {
            let number = self.index(10)? + 1;
            let number = self.add(Node::Number(number));
            function = self.format("$::{default arg#$}", [function, number]);
        }
        let (name, qualifiers) = if self.eat("s") {
            (self.add(Node::Text("string literal")), Vec::new())
        } else {
            self.name()?
        };
        self.skip_discriminator();
        Some((self.add(Node::Local(function, name)), qualifiers))
    }

    /// The number that tells apart local things of one name.
    fn skip_discriminator(&mut self) {
        if self.eat("__") {
            self.digits();
            self.eat("_");
        } else if self.peek() == b'_' && self.peek_second().is_ascii_digit() {
            self.take(2);
        }
    }

    pub(super) fn unqualified_name(&mut self, scope: Option<Id>) -> Option<Id> {
        // Internal linkage.
        self.eat("L");
        let mut name = match self.peek() {
            b'0'..=b'9' => self.source_name()?,
            b'a'..=b'z' => self.operator_name()?,
            b'C' | b'D' => self.constructor_or_destructor()?,
            _ if self.eat("Ul") => self.lambda()?,
            _ => {
                self.expect("Ut")?;
                let number = self.index(10)? + 1;
                let number = self.add(Node::Number(number));
                self.format("{unnamed type#$}", [number])
            }
        };
        while self.eat("B") {
            let tag = self.identifier()?;
            name = self.add(Node::Tagged(name, tag));
        }
        Some(scope.map_or(name, |scope| self.add(Node::Scoped(scope, name))))
    }

    fn identifier(&mut self) -> Option<&'a str> {
        let bytes = self.digits().parse().ok().filter(|&bytes| bytes != 0)?;
        self.take(bytes)
    }

    pub(super) fn source_name(&mut self) -> Option<Id> {
        let text = self.identifier()?;
        let text = if text.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { text };
        self.last_name = Some(self.add(Node::Name(text)));
        self.last_name
    }

    fn operator_name(&mut self) -> Option<Id> {
        self.eat("on");
        if self.eat("cv") {
            let outer = std::mem::replace(&mut self.in_conversion, true);
            let target = self.r#type()?;
            self.in_conversion = outer;
            return Some(self.add(Node::Special("operator ", target)));
        }
        if self.eat("li") {
            return self.wrap("operator\"\" $", Self::source_name);
        }
        let (sign, _) = operators::find(self.take(2)?)?;
        let is_word = sign.starts_with(char::is_alphabetic);
        let sign = self.add(Node::Text(sign.trim_end()));
        Some(self.format(if is_word { "operator $" } else { "operator$" }, [sign]))
    }

    fn constructor_or_destructor(&mut self) -> Option<Id> {
        let is_inherited = self.eat("CI");
        let sign = if is_inherited || self.take(1)? == "C" { "" } else { "~" };
        self.take(1).filter(|variant| ("0"..="5").contains(variant))?;
        if is_inherited {
            self.r#type()?;
        }
        Some(self.add(Node::Special(sign, self.last_name?)))
    }

    fn lambda(&mut self) -> Option<Id> {
        let mut head = Vec::new();
        while self.has_declaration() {
            head.push(self.declaration()?);
        }
        let parameters = self.parameters()?;
        self.expect("E")?;
        let number = self.index(10)? + 1;
        Some(self.add(Node::Lambda { head, parameters, number }))
    }

    /// Whether that of a template parameter comes next.
    fn has_declaration(&self) -> bool {
        self.peek() == b'T' && b"ynptk".contains(&self.peek_second())
    }

    fn declaration(&mut self) -> Option<Id> {
        self.nested(|parser| match parser.take(2)? {
            "Ty" => Some(parser.add(Node::Text("typename"))),
            "Tn" | "Tk" => parser.r#type(),
            "Tp" => parser.wrap("$...", Self::declaration),
            "Tt" => {
                let head = parser.until("E", Self::declaration)?;
                let head = parser.add(Node::List(head));
                Some(parser.format("template<$> class", [head]))
            }
            _ => None,
        })
    }

    pub(super) fn substitution(&mut self) -> Option<Id> {
        for (code, name, arguments) in ABBREVIATIONS {
            if self.eat(code) {
                let name = self.add(Node::Name(name));
                let arguments = self.add(Node::Text(arguments));
                self.last_name = Some(name);
                return Some(self.format("std::$$", [name, arguments]));
            }
        }
        self.expect("S")?;
        let index = self.index(36)?;
        self.substitutions.get(index).copied()
    }

    pub(super) fn template_parameter(&mut self) -> Option<Id> {
        self.expect("T")?;
        // Its level of nesting, which only a constraint has.
        if self.eat("L") {
            self.index(10)?;
        }
        let index = self.index(10)?;
        Some(self.add(Node::Parameter(index)))
    }

    /// `name`, with the template arguments that come next if any do.
    pub(super) fn with_arguments(&mut self, name: Id) -> Option<Id> {
        if !self.eat("I") {
            return Some(name);
        }
        let last_name = self.last_name;
        let in_conversion = std::mem::take(&mut self.in_conversion);
        let mut arguments = Vec::new();
        while !self.eat("E") {
            if self.eat("Q") {
                self.expression()?;
            } else {
                arguments.push(self.template_argument()?);
            }
        }
        self.last_name = last_name;
        self.in_conversion = in_conversion;
        let arguments = self.add(Node::List(arguments));
        Some(self.add(Node::Template(name, arguments)))
    }

    pub(super) fn template_argument(&mut self) -> Option<Id> {
        self.nested(|parser| {
            // Clang 18 and later say which parameter it is for.
            if parser.has_declaration() {
                parser.declaration()?;
            }
            if parser.eat("X") {
                let value = parser.expression()?;
                parser.expect("E")?;
                Some(value)
            } else if parser.eat("J") || parser.eat("I") {
                let elements = parser.until("E", Self::template_argument)?;
                Some(parser.add(Node::Pack(elements)))
            } else if parser.eat("L") {
                parser.literal()
            } else {
                parser.r#type()
            }
        })
    }
}
