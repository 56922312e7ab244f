//! A parsed symbol. A substitution names an earlier node again, so nodes are shared, by index.

/// An index in [`Tree::nodes`].
pub(crate) type Id = usize;

#[derive(Default)]
pub(crate) struct Tree<'a> {
    pub(crate) nodes: Vec<Node<'a>>,
    /// By node, [`Tree::innermost`] and [`Tree::base`]. Walking to them each time would take the
    /// square of a symbol's length, since a substitution can repeat a long chain.
    last_parts: Vec<(Id, Id)>,
    /// The function or object that the symbol names.
    pub(crate) root: Id,
    /// What a compiler appended, such as `.part.0`.
    pub(crate) suffixes: Vec<&'a str>,
}

pub(crate) enum Node<'a> {
    /// An identifier.
    Name(&'a str),
    /// Other fixed text, such as `int` or `+`.
    Text(&'a str),
    Number(usize),
    /// Text with a node in the place of each `$`, and an operand in that of each `@`. An operand
    /// gets parentheses unless it is a name.
    Format(&'static str, Vec<Id>),
    /// With commas.
    List(Vec<Id>),
    /// `scope::name`
    Scoped(Id, Id),
    /// The same, where the scope is a function.
    Local(Id, Id),
    /// `name[abi:tag]`
    Tagged(Id, &'a str),
    /// A constructor, a destructor or a conversion, none of which has a return type.
    Special(&'static str, Id),
    /// A name, and the [`Node::List`] of its arguments.
    Template(Id, Id),
    /// The argument at this index, of the function template in which it is printed.
    Parameter(usize),
    /// Any number of arguments for one parameter.
    Pack(Vec<Id>),
    /// A pattern that is printed for each element of the pack in it.
    Expansion(Id),
    /// `sizeof...`
    PackLength(Id),
    /// The type of a lambda. `head` declares its template parameters, if it names any.
    Lambda {
        head: Vec<Id>,
        parameters: Id,
        number: usize,
    },
    /// A function's name and its [`Node::Signature`].
    Function(Id, Id),
    /// `qualifiers` follow the parameters, as `const` and `noexcept` do.
    Signature {
        returns: Option<Id>,
        parameters: Id,
        qualifiers: Vec<Id>,
    },
    /// A type and its sign: `*`, `&` or `&&`.
    Pointer(Id, &'static str),
    /// The class, and the member's type.
    MemberPointer(Id, Id),
    /// A type and a word that follows it, such as `const`.
    Qualified(Id, Id),
    /// The element's type, and the length.
    Array(Id, Id),
    /// A type and its value, which begins with `n` if it is negative.
    Literal(Id, &'a str),
}

impl<'a> Tree<'a> {
    pub(crate) fn add(&mut self, node: Node<'a>) -> Id {
        let id = self.nodes.len();
        self.last_parts.push(match node {
            Node::Scoped(_, inner) | Node::Local(_, inner) => self.last_parts[inner],
            Node::Template(inner, _) | Node::Tagged(inner, _) => (id, self.base(inner)),
            _ => (id, id),
        });
        self.nodes.push(node);
        id
    }

    /// The last part of a name, with its template arguments if it has any.
    pub(crate) fn innermost(&self, name: Id) -> Id {
        self.last_parts[name].0
    }

    /// The same without template arguments and tags.
    pub(crate) fn base(&self, name: Id) -> Id {
        self.last_parts[name].1
    }
}
