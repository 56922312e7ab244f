//! Expressions, which a symbol has in template arguments and in `decltype`.

use super::{Parser, operators};
use crate::tree::{Id, Node};

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Option<Id> {
        self.nested(|parser| {
            if parser.peek() == b'T' {
                let parameter = parser.template_parameter()?;
                parser.with_arguments(parameter)
            } else if parser.eat("L") {
                parser.literal()
            } else if parser.peek().is_ascii_digit() || parser.rest.starts_with("on") {
                parser.unresolved_name(None)
            } else if parser.eat("u") {
                let name = parser.source_name()?;
                let arguments = parser.list("E", Self::template_argument)?;
                Some(parser.format("$($)", [name, arguments]))
            } else {
                parser.operation()
            }
        })
    }

    /// What follows an `L`: a value, or the address of something.
    pub(super) fn literal(&mut self) -> Option<Id> {
        let found = if self.eat("_Z") || self.eat("Z") {
            self.encoding()?
        } else {
            let of_type = self.r#type()?;
            match self.take_while(|byte| byte != b'E') {
                "" => of_type,
                value => self.add(Node::Literal(of_type, value)),
            }
        };
        self.expect("E")?;
        Some(found)
    }

    fn unresolved_name(&mut self, scope: Option<Id>) -> Option<Id> {
        let name = self.unqualified_name(scope)?;
        self.with_arguments(name)
    }

    fn list(&mut self, end: &str, item: fn(&mut Self) -> Option<Id>) -> Option<Id> {
        let items = self.until(end, item)?;
        Some(self.add(Node::List(items)))
    }

    fn operation(&mut self) -> Option<Id> {
        let (format, parts) = match self.take(2)? {
            "sr" => {
                let is_list = self.scopes_are_closed && self.peek().is_ascii_digit();
                let scope = if is_list { self.scopes(false)? } else { self.r#type()? };
                return self.unresolved_name(Some(scope));
            }
            "fp" if self.eat("T") => return Some(self.add(Node::Name("this"))),
            "fp" => return self.function_parameter(),
            "fL" if self.peek().is_ascii_digit() => {
                self.digits();
                self.expect("p")?;
                return self.function_parameter();
            }
            code @ ("fl" | "fr" | "fL" | "fR") => return self.fold(code),
            "sp" => {
                let pattern = self.expression()?;
                return Some(self.add(Node::Expansion(pattern)));
            }
            "sZ" => {
                let pack = self.expression()?;
                return Some(self.add(Node::PackLength(pack)));
            }
            "sP" => ("sizeof...($)", vec![self.list("E", Self::template_argument)?]),
            "rq" => ("requires {$}", vec![self.list("E", Self::requirement)?]),
            "gs" => ("::$", vec![self.expression()?]),
            "dn" => ("~$", vec![self.r#type()?]),
            "tr" => ("throw", Vec::new()),
            "st" => ("sizeof ($)", vec![self.r#type()?]),
            "at" => ("alignof ($)", vec![self.r#type()?]),
            "ti" => ("typeid ($)", vec![self.r#type()?]),
            "te" => ("typeid ($)", vec![self.expression()?]),
            "nx" => ("noexcept($)", vec![self.expression()?]),
            "il" => ("{$}", vec![self.list("E", Self::expression)?]),
            "tl" => ("${$}", vec![self.r#type()?, self.list("E", Self::expression)?]),
            "di" => (".$=@", vec![self.source_name()?, self.expression()?]),
            "dx" => ("[$]=@", vec![self.expression()?, self.expression()?]),
            "ix" => ("@[$]", vec![self.expression()?, self.expression()?]),
            "qu" => ("@?@ : @", vec![self.expression()?, self.expression()?, self.expression()?]),
            "sc" => ("static_cast<$>($)", vec![self.r#type()?, self.expression()?]),
            "dc" => ("dynamic_cast<$>($)", vec![self.r#type()?, self.expression()?]),
            "cc" => ("const_cast<$>($)", vec![self.r#type()?, self.expression()?]),
            "rc" => ("reinterpret_cast<$>($)", vec![self.r#type()?, self.expression()?]),
            "cv" => {
                let target = self.r#type()?;
                let is_list = self.eat("_");
                let value =
                    if is_list { self.list("E", Self::expression)? } else { self.expression()? };
                ("($)@", vec![target, value])
            }
            "cl" => {
                let mut callee = self.expression()?;
                if let Node::Function(name, _) = self.tree.nodes[callee] {
                    callee = name;
                }
                ("@($)", vec![callee, self.list("E", Self::expression)?])
            }
            "nw" | "na" => return self.new_expression(),
            code => return self.operator(code),
        };
        Some(self.format(format, parts))
    }

    fn operator(&mut self, code: &str) -> Option<Id> {
        let (sign, operands) = operators::find(code)?;
        let sign = self.add(Node::Text(sign));
        let is_postfix = matches!(code, "pp" | "mm") && !self.eat("_");
        let mut first = self.expression()?;
        if operands == 2 {
            // A bare `>` would seem to end the template's arguments.
            let format = if code == "gt" { "(@$@)" } else { "@$@" };
            let second = self.expression()?;
            return Some(self.format(format, [first, sign, second]));
        }
        if is_postfix {
            return Some(self.format("@$", [first, sign]));
        }
        if let ("ad", &Node::Function(name, signature)) = (code, &self.tree.nodes[first])
            && let Node::Scoped(..) = self.tree.nodes[name]
            && let Node::Signature { qualifiers, .. } = &self.tree.nodes[signature]
            && qualifiers.is_empty()
        {
            first = name;
        }
        Some(self.format("$@", [sign, first]))
    }

    fn requirement(&mut self) -> Option<Id> {
        if self.eat("T") {
            return self.wrap("typename $", Self::r#type);
        }
        if self.eat("Q") {
            return self.wrap("requires $", Self::expression);
        }
        self.expect("X")?;
        let mut required = self.expression()?;
        if self.eat("N") {
            required = self.format("{$} noexcept", [required]);
        }
        if self.eat("R") {
            let (concept, _) = self.name()?;
            required = self.format("$ -> $", [required, concept]);
        }
        Some(required)
    }

    fn function_parameter(&mut self) -> Option<Id> {
        self.qualifiers();
        let number = self.index(10)? + 1;
        let number = self.add(Node::Number(number));
        Some(self.format("{parm#$}", [number]))
    }

    fn fold(&mut self, code: &str) -> Option<Id> {
        let (sign, _) = operators::find(self.take(2)?)?;
        let sign = self.add(Node::Text(sign));
        let first = self.expression()?;
        Some(match code {
            "fl" => self.format("(...$@)", [sign, first]),
            "fr" => self.format("(@$...)", [first, sign]),
            _ => {
                let second = self.expression()?;
                self.format("(@$...$@)", [first, sign, sign, second])
            }
        })
    }

    fn new_expression(&mut self) -> Option<Id> {
        let placement = self.until("_", Self::expression)?;
        let mut made = self.r#type()?;
        if !placement.is_empty() {
            let placement = self.add(Node::List(placement));
            made = self.format("($) $", [placement, made]);
        }
        if self.eat("E") {
            return Some(self.format("new $", [made]));
        }
        let value =
            if self.eat("pi") { self.list("E", Self::expression)? } else { self.expression()? };
        Some(self.format("new $@", [made, value]))
    }
}
