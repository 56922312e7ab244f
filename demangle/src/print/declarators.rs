//! The types that C++ writes around a name, as in `void (*name)(int)`. Each has a left part and a
//! right part.

use super::{Printer, Scope};
use crate::tree::{Id, Node};

/// What a pointer points to, which decides whether the pointer needs parentheses.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Function,
    Array,
    Plain,
}

impl Printer<'_> {
    pub(super) fn left(&mut self, id: Id, scope: Scope) -> Option<()> {
        self.visit(id, |printer| match *printer.node(id) {
            Node::Parameter(_) if printer.lambda_head.is_none() => {
                let (argument, scope) = printer.resolve(id, scope)?;
                printer.left(argument, scope)
            }
            Node::Pointer(..) => {
                let (target, scope, sign) = printer.target(id, scope)?;
                printer.left(target, scope)?;
                printer.open(target, scope, "")?;
                printer.write(sign)
            }
            Node::MemberPointer(class, member) => {
                printer.left(member, scope)?;
                printer.open(member, scope, " ")?;
                printer.format("$::*", &[class], scope)
            }
            Node::Qualified(inner, qualifier) => {
                printer.left(inner, scope)?;
                if printer.has_qualifier(inner, qualifier, scope)? {
                    return Some(());
                }
                let is_function = printer.shape(inner, scope)? == Shape::Function;
                printer.format(if is_function { "( $" } else { " $" }, &[qualifier], scope)
            }
            Node::Array(element, _) => printer.left(element, scope),
            Node::Signature { returns: None, .. } => Some(()),
            Node::Signature { returns: Some(returns), .. } => {
                printer.left(returns, scope)?;
                let gap = if printer.has_right(returns, scope)? { "" } else { " " };
                printer.write(gap)
            }
            _ => printer.plain(id, scope),
        })
    }

    pub(super) fn right(&mut self, id: Id, scope: Scope) -> Option<()> {
        self.visit(id, |printer| match *printer.node(id) {
            Node::Parameter(_) if printer.lambda_head.is_none() => {
                let (argument, scope) = printer.resolve(id, scope)?;
                printer.right(argument, scope)
            }
            Node::Pointer(..) => {
                let (target, scope, _) = printer.target(id, scope)?;
                printer.close(target, scope)
            }
            Node::MemberPointer(_, member) => printer.close(member, scope),
            Node::Qualified(inner, _) => {
                if printer.shape(inner, scope)? == Shape::Function {
                    printer.write(")")?;
                }
                printer.right(inner, scope)
            }
            Node::Array(element, length) => {
                printer.format(
                    if printer.last == ']' { "[$]" } else { " [$]" },
                    &[length],
                    scope,
                )?;
                printer.right(element, scope)
            }
            Node::Signature { returns, parameters, ref qualifiers } => {
                printer.format("($)", &[parameters], scope)?;
                for &qualifier in qualifiers {
                    printer.format(" $", &[qualifier], scope)?;
                }
                returns.map_or(Some(()), |returns| printer.right(returns, scope))
            }
            _ => Some(()),
        })
    }

    /// What a pointer or a reference leads to, and its sign. A reference to a reference is one.
    fn target(&mut self, pointer: Id, scope: Scope) -> Option<(Id, Scope, &'static str)> {
        let Node::Pointer(target, sign) = *self.node(pointer) else { return None };
        if sign == "*" {
            return Some((target, scope, sign));
        }
        let scope = self.scope_of_reference(pointer, target, scope);
        let (argument, outer) = self.resolve(target, scope)?;
        Some(match *self.node(argument) {
            Node::Pointer(inner, "&") => (inner, outer, "&"),
            Node::Pointer(inner, "&&") => (inner, outer, sign),
            _ => (target, scope, sign),
        })
    }

    fn open(&mut self, target: Id, scope: Scope, otherwise: &str) -> Option<()> {
        let text = match self.shape(target, scope)? {
            Shape::Function if otherwise.is_empty() || self.last == ' ' => "(",
            Shape::Function | Shape::Array => " (",
            Shape::Plain => otherwise,
        };
        self.write(text)
    }

    fn close(&mut self, target: Id, scope: Scope) -> Option<()> {
        if self.shape(target, scope)? != Shape::Plain {
            self.write(")")?;
        }
        self.right(target, scope)
    }

    fn shape(&mut self, id: Id, scope: Scope) -> Option<Shape> {
        let (id, scope) = self.resolve(id, scope)?;
        match *self.node(id) {
            Node::Signature { .. } => Some(Shape::Function),
            Node::Array(..) => Some(Shape::Array),
            Node::Qualified(inner, _) => match self.visit(id, |it| it.shape(inner, scope))? {
                // The qualifier has opened the parentheses.
                Shape::Function => Some(Shape::Plain),
                shape => Some(shape),
            },
            _ => Some(Shape::Plain),
        }
    }

    fn has_right(&mut self, id: Id, scope: Scope) -> Option<bool> {
        let (id, scope) = self.resolve(id, scope)?;
        let (inner, scope) = match *self.node(id) {
            Node::Signature { .. } | Node::Array(..) => return Some(true),
            Node::Qualified(inner, _) | Node::MemberPointer(_, inner) => (inner, scope),
            Node::Pointer(..) => {
                let (target, scope, _) = self.target(id, scope)?;
                (target, scope)
            }
            _ => return Some(false),
        };
        self.visit(id, |printer| printer.has_right(inner, scope))
    }

    /// `T const` has one `const`, even if `T` is `int const`.
    fn has_qualifier(&mut self, id: Id, wanted: Id, scope: Scope) -> Option<bool> {
        let (id, scope) = self.resolve(id, scope)?;
        let inner = match *self.node(id) {
            Node::Qualified(inner, qualifier) => match (self.node(qualifier), self.node(wanted)) {
                (Node::Text(found), Node::Text(wanted)) if found == wanted => return Some(true),
                _ => inner,
            },
            Node::Array(element, _) => element,
            _ => return Some(false),
        };
        self.visit(id, |printer| printer.has_qualifier(inner, wanted, scope))
    }
}
