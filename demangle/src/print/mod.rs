//! From a tree to text, in GNU's spelling. Each method gives `None` if the name is beyond the limits,
//! or refers to a template argument that is not there.

mod declarators;
mod templates;

use crate::tree::{Id, Node, Tree};
use crate::{MAX_DEPTH, MAX_NAME_BYTES, Spelling, with_stack};
use std::collections::HashMap;

/// Nodes that print nothing, as empty packs do, could be visited endlessly within the limit on bytes.
const MAX_VISITS: usize = 4 * MAX_NAME_BYTES;

pub(crate) fn name(tree: &Tree<'_>, spelling: Spelling) -> Option<String> {
    let mut printer = Printer {
        tree,
        out: String::new(),
        last: ' ',
        frames: Vec::new(),
        first_scopes: HashMap::new(),
        active: vec![0; tree.nodes.len()],
        pack_index: None,
        lambda_head: None,
        depth: 0,
        visits: 0,
    };
    let name = match tree.nodes[tree.root] {
        Node::Function(name, _) => name,
        _ => tree.root,
    };
    match spelling {
        Spelling::Brief => printer.print(name, None)?,
        Spelling::Base => printer.print(tree.base(name), None)?,
        Spelling::Whole | Spelling::Mangled => {
            printer.print(tree.root, None)?;
            for suffix in &tree.suffixes {
                printer.write(&format!(" [clone {suffix}]"))?;
            }
        }
    }
    Some(printer.out)
}

/// The function template in which a node is printed, as an index in [`Printer::frames`].
type Scope = Option<usize>;

struct Printer<'a> {
    tree: &'a Tree<'a>,
    out: String,
    /// The last character that was written, even if it was taken back. GNU spaces by that.
    last: char,
    /// A template's arguments, and the scope in which they are printed in turn.
    frames: Vec<(&'a [Id], Scope)>,
    /// Where a reference to each template parameter was first printed.
    first_scopes: HashMap<Id, Scope>,
    /// By node, how many calls are in the middle of printing it.
    active: Vec<u32>,
    /// Within an expansion, the element whose turn it is.
    pack_index: Option<usize>,
    /// Within a lambda's parameters, the declarations of its template parameters.
    lambda_head: Option<&'a [Id]>,
    depth: usize,
    visits: usize,
}

impl<'a> Printer<'a> {
    fn node(&self, id: Id) -> &'a Node<'a> {
        &self.tree.nodes[id]
    }

    fn write(&mut self, text: &str) -> Option<()> {
        self.out.push_str(text);
        self.last = text.chars().next_back().unwrap_or(self.last);
        (self.out.len() <= MAX_NAME_BYTES).then_some(())
    }

    fn count_visit(&mut self) -> Option<()> {
        self.visits += 1;
        (self.visits <= MAX_VISITS).then_some(())
    }

    /// Every recursion passes through here.
    fn visit<T>(&mut self, id: Id, step: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.count_visit()?;
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        self.active[id] += 1;
        let done = with_stack(|| step(self));
        self.active[id] -= 1;
        self.depth -= 1;
        done
    }

    fn print(&mut self, id: Id, scope: Scope) -> Option<()> {
        self.left(id, scope)?;
        self.right(id, scope)
    }

    /// A node that is no declarator, and so is printed in one piece.
    fn plain(&mut self, id: Id, scope: Scope) -> Option<()> {
        match *self.node(id) {
            Node::Name(text) | Node::Text(text) => self.write(text),
            Node::Number(number) => self.write(&number.to_string()),
            Node::Format(format, ref parts) => self.format(format, parts, scope),
            Node::List(ref items) | Node::Pack(ref items) => self.list(items, scope),
            Node::Scoped(outer, inner) | Node::Local(outer, inner) => {
                self.format("$::$", &[outer, inner], scope)
            }
            Node::Tagged(name, tag) => {
                self.print(name, scope)?;
                self.write(&format!("[abi:{tag}]"))
            }
            Node::Special(sign, name) => {
                self.write(sign)?;
                self.print(name, scope)
            }
            Node::Template(name, arguments) => self.template(name, arguments, scope),
            Node::Parameter(index) => self.lambda_parameter(index),
            Node::Expansion(pattern) => self.expansion(pattern, scope),
            Node::PackLength(pack) => {
                let length = self.pack_length(pack, scope)?;
                self.write(&length.unwrap_or(0).to_string())
            }
            Node::Lambda { ref head, parameters, number } => {
                self.lambda(head, parameters, scope)?;
                self.write(&format!("#{number}}}"))
            }
            Node::Function(name, signature) => self.function(name, signature, scope),
            Node::Literal(of_type, value) => self.literal(of_type, value, scope),
            Node::Signature { .. }
            | Node::Pointer(..)
            | Node::MemberPointer(..)
            | Node::Qualified(..)
            | Node::Array(..) => None,
        }
    }

    fn format(&mut self, format: &str, parts: &[Id], scope: Scope) -> Option<()> {
        let mut parts = parts.iter().copied();
        let mut rest = format;
        while let Some(at) = rest.find(['$', '@']) {
            self.write(&rest[..at])?;
            if rest[at..].starts_with('$') {
                self.print(parts.next()?, scope)?;
            } else {
                self.operand(parts.next()?, scope)?;
            }
            rest = &rest[at + 1..];
        }
        self.write(rest)
    }

    fn operand(&mut self, id: Id, scope: Scope) -> Option<()> {
        match self.node(id) {
            Node::Name(_) | Node::Scoped(..) | Node::Format("{parm#$}" | "{$}" | "${$}", _) => {
                self.print(id, scope)
            }
            _ => self.format("($)", &[id], scope),
        }
    }

    /// Empty packs at its end get no comma, and those before that do.
    fn list(&mut self, items: &[Id], scope: Scope) -> Option<()> {
        let mut end = self.out.len();
        for (index, &item) in items.iter().enumerate() {
            if index != 0 {
                self.write(", ")?;
            }
            let start = self.out.len();
            self.print(item, scope)?;
            if self.out.len() != start {
                end = self.out.len();
            }
        }
        self.out.truncate(end);
        Some(())
    }

    fn literal(&mut self, of_type: Id, value: &str, scope: Scope) -> Option<()> {
        let number = value.strip_prefix('n').map_or(value.into(), |digits| format!("-{digits}"));
        let name = if let Node::Text(name) = *self.node(of_type) { name } else { "" };
        let suffix = match name {
            "bool" if value == "0" => return self.write("false"),
            "bool" if value == "1" => return self.write("true"),
            "int" => "",
            "unsigned int" => "u",
            "long" => "l",
            "unsigned long" => "ul",
            "long long" => "ll",
            "unsigned long long" => "ull",
            // The value is the bits, in hexadecimal.
            "float" | "double" | "long double" | "__float128" | "half" => {
                return self.write(&format!("({name})[{number}]"));
            }
            _ => {
                self.format("($)", &[of_type], scope)?;
                ""
            }
        };
        self.write(&number)?;
        self.write(suffix)
    }
}
