//! Templates, and what their parameters and packs stand for.
//!
//! A symbol says only "the first parameter", and a substitution may repeat that within another
//! template. So a parameter gets its meaning when it is printed.

use super::{Printer, Scope};
use crate::tree::{Id, Node};

impl<'a> Printer<'a> {
    pub(super) fn function(&mut self, name: Id, signature: Id, scope: Scope) -> Option<()> {
        let inner = match *self.node(self.tree.innermost(name)) {
            Node::Template(_, arguments) => self.enter(arguments, scope),
            _ => scope,
        };
        self.left(signature, inner)?;
        self.print(name, scope)?;
        self.right(signature, inner)
    }

    pub(super) fn template(&mut self, name: Id, arguments: Id, scope: Scope) -> Option<()> {
        let is_conversion =
            matches!(self.node(self.tree.base(name)), Node::Special("operator ", _));
        let inner = if is_conversion { self.enter(arguments, scope) } else { scope };
        self.print(name, inner)?;
        self.format(if self.last == '<' { " <$" } else { "<$" }, &[arguments], scope)?;
        self.write(if self.last == '>' { " >" } else { ">" })
    }

    fn enter(&mut self, arguments: Id, outer: Scope) -> Scope {
        let Node::List(arguments) = self.node(arguments) else { return outer };
        self.frames.push((arguments, outer));
        Some(self.frames.len() - 1)
    }

    fn argument(&self, index: usize, scope: Scope) -> Option<(Id, Scope)> {
        let (arguments, outer) = self.frames[scope?];
        Some((*arguments.get(index)?, outer))
    }

    /// What a node stands for, which is itself unless it is a parameter.
    pub(super) fn resolve(&mut self, mut id: Id, mut scope: Scope) -> Option<(Id, Scope)> {
        while let (&Node::Parameter(index), None) = (self.node(id), self.lambda_head) {
            self.count_visit()?;
            (id, scope) = self.argument(index, scope)?;
            if let (Node::Pack(elements), Some(element)) = (self.node(id), self.pack_index) {
                id = *elements.get(element)?;
            }
        }
        Some((id, scope))
    }

    /// Where a substitution repeats a reference to a parameter, GNU gives it its first meaning.
    pub(super) fn scope_of_reference(&mut self, reference: Id, target: Id, scope: Scope) -> Scope {
        if !matches!(self.node(target), Node::Parameter(_)) || self.lambda_head.is_some() {
            return scope;
        }
        let first = *self.first_scopes.entry(target).or_insert(scope);
        let is_within_itself = self.active[target] != 0 || self.active[reference] > 1;
        if is_within_itself { scope } else { first }
    }

    pub(super) fn expansion(&mut self, pattern: Id, scope: Scope) -> Option<()> {
        let Some(length) = self.pack_length(pattern, scope)? else {
            return self.format("@...", &[pattern], scope);
        };
        let outer = self.pack_index;
        for index in 0..length {
            if index != 0 {
                self.write(", ")?;
            }
            self.pack_index = Some(index);
            self.print(pattern, scope)?;
        }
        self.pack_index = outer;
        Some(())
    }

    /// That of the first pack in a pattern, if it has one.
    pub(super) fn pack_length(&mut self, id: Id, scope: Scope) -> Option<Option<usize>> {
        let parts = match *self.node(id) {
            Node::Parameter(index) if self.lambda_head.is_none() => {
                let argument = self.argument(index, scope).map(|(id, _)| self.node(id));
                let Some(Node::Pack(elements)) = argument else { return Some(None) };
                return Some(Some(elements.len()));
            }
            Node::Format(_, ref parts) | Node::List(ref parts) | Node::Pack(ref parts) => parts,
            Node::Scoped(first, second)
            | Node::Local(first, second)
            | Node::Template(first, second)
            | Node::Function(first, second)
            | Node::MemberPointer(first, second)
            | Node::Qualified(first, second)
            | Node::Array(first, second)
            | Node::Signature { returns: Some(first), parameters: second, .. } => {
                &[first, second][..]
            }
            Node::Pointer(inner, _)
            | Node::Literal(inner, _)
            | Node::PackLength(inner)
            | Node::Signature { parameters: inner, .. } => &[inner],
            _ => return Some(None),
        };
        for &part in parts {
            if let Some(length) = self.visit(id, |printer| printer.pack_length(part, scope))? {
                return Some(Some(length));
            }
        }
        Some(None)
    }

    pub(super) fn lambda(&mut self, head: &'a [Id], parameters: Id, scope: Scope) -> Option<()> {
        let outer = self.lambda_head.replace(head);
        self.write("{lambda")?;
        for (index, &declaration) in head.iter().enumerate() {
            self.format(if index == 0 { "<$ " } else { ", $ " }, &[declaration], scope)?;
            self.lambda_parameter(index)?;
        }
        self.format(if head.is_empty() { "($)" } else { ">($)" }, &[parameters], scope)?;
        self.lambda_head = outer;
        Some(())
    }

    pub(super) fn lambda_parameter(&mut self, index: usize) -> Option<()> {
        let name = match self.lambda_head?.get(index).map(|&declaration| self.node(declaration)) {
            None => format!("auto:{}", index + 1),
            Some(Node::Text("typename") | Node::Format("$...", _)) => format!("$T{index}"),
            Some(Node::Format("template<$> class", _)) => format!("$TT{index}"),
            Some(_) => format!("$N{index}"),
        };
        self.write(&name)
    }
}
