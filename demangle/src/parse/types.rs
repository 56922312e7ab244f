//! Types.

use super::Parser;
use crate::tree::{Id, Node};

#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 32] = [
    ("v", "void"), ("w", "wchar_t"), ("b", "bool"), ("c", "char"), ("a", "signed char"),
    ("h", "unsigned char"), ("s", "short"), ("t", "unsigned short"), ("i", "int"),
    ("j", "unsigned int"), ("l", "long"), ("m", "unsigned long"), ("x", "long long"),
    ("y", "unsigned long long"), ("n", "__int128"), ("o", "unsigned __int128"), ("f", "float"),
    ("d", "double"), ("e", "long double"), ("g", "__float128"), ("z", "..."), ("Dd", "decimal64"),
    ("De", "decimal128"), ("Df", "decimal32"), ("Dh", "half"), ("Di", "char32_t"),
    ("Ds", "char16_t"), ("Du", "char8_t"), ("Da", "auto"), ("Dc", "decltype(auto)"),
    ("Dn", "decltype(nullptr)"), ("DF16b", "std::bfloat16_t"),
];

impl Parser<'_> {
    pub(super) fn r#type(&mut self) -> Option<Id> {
        if let Some((_, name)) = BUILT_IN.iter().find(|(code, _)| self.eat(code)) {
            return Some(self.add(Node::Text(name)));
        }
        if self.eat("DF") {
            let bits = self.length()?;
            let format = if self.take(1)? == "x" { "_Float$x" } else { "_Float$" };
            return Some(self.format(format, [bits]));
        }
        let found = if self.peek() == b'S' && self.peek_second() != b't' {
            let known = self.substitution()?;
            if self.peek() != b'I' {
                return Some(known);
            }
            self.with_arguments(known)?
        } else {
            self.nested(Self::compound_type)?
        };
        self.substitutions.push(found);
        Some(found)
    }

    fn compound_type(&mut self) -> Option<Id> {
        let qualifiers = self.qualifiers();
        if self.peek() == b'F' || (self.peek() == b'D' && b"oO".contains(&self.peek_second())) {
            return self.function_type(qualifiers);
        }
        if !qualifiers.is_empty() {
            let mut found = self.r#type()?;
            for qualifier in qualifiers {
                found = self.add(Node::Qualified(found, qualifier));
            }
            return Some(found);
        }
        let node = match (self.peek(), self.peek_second()) {
            (b'D', b'T' | b't') => return self.decltype(),
            (b'T', _) => return self.parameter_type(),
            _ if self.eat("P") => Node::Pointer(self.r#type()?, "*"),
            _ if self.eat("R") => Node::Pointer(self.r#type()?, "&"),
            _ if self.eat("O") => Node::Pointer(self.r#type()?, "&&"),
            _ if self.eat("C") => return self.wrap("$ _Complex", Self::r#type),
            _ if self.eat("M") => Node::MemberPointer(self.r#type()?, self.r#type()?),
            _ if self.eat("Dp") => Node::Expansion(self.r#type()?),
            _ if self.eat("A") => {
                let length = self.closed_length()?;
                Node::Array(self.r#type()?, length)
            }
            _ if self.eat("Dv") => {
                self.eat("_");
                let length = self.closed_length()?;
                Node::Format("$ __vector($)", vec![self.r#type()?, length])
            }
            _ if self.eat("DB") => return self.wrap("_BitInt($)", Self::closed_length),
            _ if self.eat("DU") => return self.wrap("unsigned _BitInt($)", Self::closed_length),
            // A vendor's type, such as `__bf16`.
            _ if self.eat("u") => {
                let name = self.source_name()?;
                return self.with_arguments(name);
            }
            // A vendor's qualifier, such as an address space.
            (b'U', b'0'..=b'9') => {
                self.expect("U")?;
                let name = self.source_name()?;
                let qualifier = self.with_arguments(name)?;
                Node::Qualified(self.r#type()?, qualifier)
            }
            (b'N' | b'Z' | b'S' | b'L' | b'U' | b'0'..=b'9', _) => return Some(self.name()?.0),
            _ => return None,
        };
        Some(self.add(node))
    }

    fn parameter_type(&mut self) -> Option<Id> {
        let parameter = self.template_parameter()?;
        if self.peek() != b'I' || self.in_conversion {
            return Some(parameter);
        }
        self.substitutions.push(parameter);
        self.with_arguments(parameter)
    }

    /// Digits, an expression or nothing.
    fn length(&mut self) -> Option<Id> {
        if !matches!(self.peek(), b'_' | b'0'..=b'9') {
            return self.expression();
        }
        let digits = self.digits();
        Some(self.add(Node::Text(digits)))
    }

    fn closed_length(&mut self) -> Option<Id> {
        let length = self.length()?;
        self.expect("_")?;
        Some(length)
    }

    pub(super) fn decltype(&mut self) -> Option<Id> {
        self.take(2)?;
        let found = self.wrap("decltype ($)", Self::expression)?;
        self.expect("E")?;
        Some(found)
    }

    /// In the order in which they are printed, which is the reverse of that in a symbol.
    pub(super) fn qualifiers(&mut self) -> Vec<Id> {
        let mut found = Vec::new();
        for (code, word) in [("r", "restrict"), ("V", "volatile"), ("K", "const")] {
            if self.eat(code) {
                found.insert(0, self.add(Node::Text(word)));
            }
        }
        found
    }

    pub(super) fn reference_qualifier(&mut self) -> Option<Id> {
        let (_, sign) = [("R", "&"), ("O", "&&")].into_iter().find(|(code, _)| self.eat(code))?;
        Some(self.add(Node::Text(sign)))
    }

    fn function_type(&mut self, mut qualifiers: Vec<Id>) -> Option<Id> {
        if self.eat("Do") {
            qualifiers.insert(0, self.add(Node::Text("noexcept")));
        } else if self.eat("DO") {
            qualifiers.insert(0, self.wrap("noexcept($)", Self::expression)?);
            self.expect("E")?;
        }
        self.expect("F")?;
        // `extern "C"`
        self.eat("Y");
        let returns = Some(self.r#type()?);
        let parameters = self.parameters()?;
        qualifiers.extend(self.reference_qualifier());
        self.expect("E")?;
        Some(self.add(Node::Signature { returns, parameters, qualifiers }))
    }

    /// A function's, as a list.
    pub(super) fn parameters(&mut self) -> Option<Id> {
        let mut types = vec![self.r#type()?];
        while !matches!(
            self.rest.as_bytes(),
            [] | [b'E' | b'.' | b'Q', ..] | [b'R' | b'O', b'E', ..]
        ) {
            types.push(self.r#type()?);
        }
        if types.len() == 1 && matches!(self.tree.nodes[types[0]], Node::Text("void")) {
            types.clear();
        }
        Some(self.add(Node::List(types)))
    }
}
