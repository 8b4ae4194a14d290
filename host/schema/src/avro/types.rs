//! An Avro schema: a graph of types, which may refer to each other in circles.

use std::collections::HashMap;

use super::clock::Clock;

/// A place in [`Schema::nodes`].
pub type Id = usize;

#[derive(Default)]
pub struct Schema {
    pub(super) nodes: Vec<Node>,
    pub(super) root: Id,
    /// Of the full names that it holds.
    pub name_bytes: usize,
}

pub struct Node {
    pub kind: Kind,
    pub logical: Option<Logical>,
    /// A named type's full name, or else a word such as `array`. A union's branches go by it.
    pub name: String,
    /// Full names.
    pub aliases: Vec<String>,
}

pub enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    Bytes,
    Fixed(usize),
    Enum(Enum),
    Array(Id),
    Map(Id),
    Union(Union),
    Record(Record),
}

pub struct Enum {
    pub symbols: Vec<String>,
    pub places: Places,
    /// What a reader makes of a symbol that it lacks.
    pub default: Option<usize>,
}

pub struct Union {
    pub branches: Vec<Id>,
    pub places: Places,
    /// Which branch is `null`.
    pub null: Option<usize>,
}

#[derive(Default)]
pub struct Record {
    pub fields: Vec<Field>,
    pub places: Places,
}

pub struct Field {
    pub name: String,
    /// `"name":`
    pub key: Box<[u8]>,
    pub aliases: Vec<String>,
    pub node: Id,
    /// Encoded.
    pub default: Option<Box<[u8]>>,
}

/// Where each name is in a list.
pub type Places = HashMap<Box<[u8]>, usize>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    Decimal { precision: usize, scale: i64 },
    BigDecimal,
    Uuid,
    Duration,
    Clock(Clock),
}

/// The members of a duration's object, in the order of their bytes.
pub const DURATION: [&str; 3] = ["months", "days", "milliseconds"];

impl Schema {
    /// Confluent's serializers write a schema of just `bytes` with no length before them.
    pub(super) fn is_bare(&self) -> bool {
        matches!(self.nodes[self.root].kind, Kind::Bytes)
    }
}

impl Union {
    /// Whether a value must say which branch it is of, as there are several beside `null`.
    pub fn is_tagged(&self) -> bool {
        self.branches.len() > 1 + usize::from(self.null.is_some())
    }
}
