//! Schema resolution: how data of a writer's schema is spelled as JSON of a reader's.
//!
//! Types that do not match become a step that fails, because a union may never take that branch.

use std::collections::HashMap;
use std::mem::discriminant;

use anyhow::{Result, ensure};

use super::clock::Clock;
use super::types::{Id, Kind, Logical, Node, Record, Schema, Union};
use crate::{Longs, Misfit, json};

/// The most types, fields and branches that are held against each other.
const MAX_WORK: usize = 2_000_000;
/// Each of the writer's types can meet each of the reader's, so their texts do not bound a plan.
const MAX_PLAN_BYTES: usize = 16 << 20;
/// What a failure holds beside its text, or a little more.
const MISFIT_BYTES: usize = 128;

pub struct Plan {
    /// The first is the root's.
    pub(super) steps: Vec<Step>,
    /// Whether the writer's schema [is bare](Schema::is_bare).
    pub(super) is_bare: bool,
    /// Roughly, in bytes.
    pub size: usize,
}

/// Each `usize` but a size is a place in the plan.
pub enum Step {
    Null,
    Boolean,
    Int,
    Long(Longs),
    IntegerAsFloat,
    IntegerAsDouble,
    Float,
    FloatAsDouble,
    Double,
    Clock(Clock),
    String,
    /// Of a fixed size, or else after a length.
    Bytes(Option<usize>, Option<Logical>),
    /// Each symbol as JSON.
    Enum(Vec<Result<Box<[u8]>, Misfit>>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    /// `{"name":`, and the value within.
    Tagged(Box<[u8]>, usize),
    Record(Vec<Member>),
    Fail(Misfit),
}

pub struct Member {
    pub name: String,
    /// `,"name":`
    pub key: Box<[u8]>,
    pub step: usize,
    pub origin: Origin,
}

pub enum Origin {
    Written,
    /// The reader has no such field.
    Dropped,
    /// The writer has none. This is the reader's default, encoded.
    Default(Box<[u8]>),
}

/// A type of one of the two schemas.
#[derive(Clone, Copy)]
struct Type<'a>(&'a Schema, Id);

struct Planner<'a> {
    longs: Longs,
    /// The writer's type and the reader's, for each step.
    pairs: Vec<(Type<'a>, Type<'a>)>,
    places: HashMap<(*const Node, *const Node), usize>,
    work: usize,
    size: usize,
}

impl Plan {
    pub fn new(writer: &Schema, reader: &Schema, longs: Longs) -> Result<Self> {
        let mut planner = Planner {
            longs,
            pairs: Vec::new(),
            places: HashMap::new(),
            work: 0,
            size: 0,
        };
        planner.place(Type(writer, writer.root), Type(reader, reader.root));
        // A queue, as named types can refer to each other to any depth.
        let mut steps = Vec::new();
        while let Some(&(writer, reader)) = planner.pairs.get(steps.len()) {
            let step = planner.step(writer, reader);
            planner.size += step.held();
            steps.push(step);
            ensure!(
                planner.size <= MAX_PLAN_BYTES,
                "resolving it to the reader's schema is over the limit of {} MiB",
                MAX_PLAN_BYTES >> 20
            );
            ensure!(planner.work <= MAX_WORK, "the schemas are too intricate");
        }
        let is_bare = writer.is_bare();
        Ok(Self {
            steps,
            is_bare,
            size: planner.size,
        })
    }
}

impl Step {
    /// The bytes that it points to. An enum's are counted as they are made.
    fn held(&self) -> usize {
        let member = |member: &Member| {
            let default = match &member.origin {
                Origin::Default(default) => default.len(),
                _ => 0,
            };
            size_of::<Member>() + member.name.len() + member.key.len() + default
        };
        match self {
            Self::Union(branches) => size_of_val(&branches[..]),
            Self::Tagged(tag, _) => tag.len(),
            Self::Record(members) => members.iter().map(member).sum(),
            Self::Fail(misfit) => MISFIT_BYTES + misfit.to_string().len(),
            _ => 0,
        }
    }
}

impl<'a> Type<'a> {
    fn node(self) -> &'a Node {
        &self.0.nodes[self.1]
    }

    fn at(self, id: Id) -> Self {
        Self(self.0, id)
    }
}

impl<'a> Planner<'a> {
    fn place(&mut self, writer: Type<'a>, reader: Type<'a>) -> usize {
        self.work += 1;
        let place = self.places.entry((writer.node(), reader.node()));
        *place.or_insert_with(|| {
            self.size += size_of::<Step>();
            self.pairs.push((writer, reader));
            self.pairs.len() - 1
        })
    }

    fn step(&mut self, writer: Type<'a>, reader: Type<'a>) -> Step {
        let (from, to) = (writer.node(), reader.node());
        if let Kind::Union(union) = &from.kind {
            let branches = union.branches.iter();
            return Step::Union(
                branches
                    .map(|&id| self.place(writer.at(id), reader))
                    .collect(),
            );
        }
        if let Kind::Union(union) = &to.kind {
            return self.branch(writer, reader, union);
        }
        let logical = match (from.logical, to.logical) {
            _ if !resolves(from, to) => return mismatch(from, to),
            // The text holds the scale or the unit, so the writer's is the right one.
            (Some(written), Some(read)) if is_alike(written, read) => Some(written),
            (Some(_), Some(_)) => return fail("the reader has another logical type".into()),
            (_, read) => read,
        };
        match (&from.kind, &to.kind, logical) {
            (_, _, Some(Logical::Clock(clock))) => Step::Clock(clock),
            (_, Kind::Null, _) => Step::Null,
            (_, Kind::Boolean, _) => Step::Boolean,
            (_, Kind::Int, _) => Step::Int,
            (_, Kind::Long, _) => Step::Long(self.longs),
            (Kind::Float, Kind::Float, _) => Step::Float,
            (_, Kind::Float, _) => Step::IntegerAsFloat,
            (Kind::Double, Kind::Double, _) => Step::Double,
            (Kind::Float, Kind::Double, _) => Step::FloatAsDouble,
            (_, Kind::Double, _) => Step::IntegerAsDouble,
            (_, Kind::String, _) => Step::String,
            (_, Kind::Bytes, _) => Step::Bytes(None, logical),
            (_, Kind::Fixed(size), _) => Step::Bytes(Some(*size), logical),
            (Kind::Enum(written), Kind::Enum(read), _) => {
                self.work += written.symbols.len();
                let symbol = |symbol: &String| {
                    let place = read.places.get(symbol.as_bytes()).copied().or(read.default);
                    let lacks = || Misfit::new(format!("the reader lacks the symbol `{symbol}`"));
                    let spelled = place.ok_or_else(lacks).map(|place| {
                        let mut spelled = Vec::new();
                        json::write(&read.symbols[place], &mut spelled);
                        Box::<[u8]>::from(spelled)
                    });
                    let held =
                        (spelled.as_ref()).map_or(MISFIT_BYTES + symbol.len(), |own| own.len());
                    self.size += size_of_val(&spelled) + held;
                    // Each may be a copy of a long default. A plan that is cut short is refused.
                    (self.size <= MAX_PLAN_BYTES).then_some(spelled)
                };
                Step::Enum(written.symbols.iter().map_while(symbol).collect())
            }
            (Kind::Array(from), Kind::Array(to), _) => {
                Step::Array(self.place(writer.at(*from), reader.at(*to)))
            }
            (Kind::Map(from), Kind::Map(to), _) => {
                Step::Map(self.place(writer.at(*from), reader.at(*to)))
            }
            (Kind::Record(from), Kind::Record(to), _) => self.record((writer, from), (reader, to)),
            _ => mismatch(from, to),
        }
    }

    /// The reader's branch of the same name, or else its first that the writer's type resolves to.
    fn branch(&mut self, writer: Type<'a>, reader: Type<'a>, union: &Union) -> Step {
        let from = writer.node();
        let same = union.places.get(from.name.as_bytes());
        let branch = same.map(|&place| union.branches[place]).or_else(|| {
            self.work += union.branches.len();
            (union.branches.iter().copied()).find(|&id| resolves(from, reader.at(id).node()))
        });
        match branch.map(|id| reader.at(id)) {
            Some(branch) if union.is_tagged() && !matches!(from.kind, Kind::Null) => {
                let tag = json::key("{", &branch.node().name);
                Step::Tagged(tag, self.place(writer, branch))
            }
            Some(branch) => self.step(writer, branch),
            None => fail(format!(
                "the reader's union has no branch for `{}`",
                from.name
            )),
        }
    }

    fn record(
        &mut self,
        (writer, written): (Type<'a>, &Record),
        (reader, read): (Type<'a>, &Record),
    ) -> Step {
        let mut readers = vec![None; written.fields.len()];
        let mut absent = Vec::new();
        for field in &read.fields {
            let is_free = |alias: &&String| !read.places.contains_key(alias.as_bytes());
            let mut names = [&field.name]
                .into_iter()
                .chain(field.aliases.iter().filter(is_free));
            match names.find_map(|name| written.places.get(name.as_bytes())) {
                Some(&place) if readers[place].is_none() => readers[place] = Some(field),
                _ => absent.push(field),
            }
        }
        let mut members = Vec::new();
        let mut add = |name: &String, from, to, origin| {
            let default = match &origin {
                Origin::Default(default) => default.len(),
                _ => 0,
            };
            self.work += (name.len() + default) / 64;
            members.push(Member {
                name: name.clone(),
                key: json::key(",", name),
                step: self.place(from, to),
                origin,
            });
        };
        for (field, read) in written.fields.iter().zip(readers) {
            let from = writer.at(field.node);
            match read {
                Some(read) => add(&read.name, from, reader.at(read.node), Origin::Written),
                None => add(&field.name, from, from, Origin::Dropped),
            }
        }
        for field in absent {
            let Some(default) = field.default.clone() else {
                let why = "the writer has no such field, and the reader's has no default";
                return Step::Fail(Misfit::new(why).in_field(&field.name));
            };
            let own = reader.at(field.node);
            add(&field.name, own, own, Origin::Default(default));
        }
        Step::Record(members)
    }
}

/// Whether the types match, or the first is promoted to the second. What they hold may yet differ.
fn resolves(from: &Node, to: &Node) -> bool {
    let short = |node: &'_ Node| node.name.rsplit('.').next().map(str::to_owned);
    let is_named_alike = || short(from) == short(to) || to.aliases.contains(&from.name);
    match (&from.kind, &to.kind) {
        (Kind::Int, Kind::Long)
        | (Kind::Int | Kind::Long, Kind::Float)
        | (Kind::Int | Kind::Long | Kind::Float, Kind::Double)
        | (Kind::String, Kind::Bytes)
        | (Kind::Bytes, Kind::String) => true,
        (Kind::Fixed(from), Kind::Fixed(to)) => from == to && is_named_alike(),
        (from, to) => discriminant(from) == discriminant(to) && is_named_alike(),
    }
}

fn is_alike(written: Logical, read: Logical) -> bool {
    match (written, read) {
        (Logical::Clock(written), Logical::Clock(read)) => {
            discriminant(&written) == discriminant(&read)
        }
        _ => discriminant(&written) == discriminant(&read),
    }
}

fn mismatch(from: &Node, to: &Node) -> Step {
    fail(format!(
        "the writer's `{}` cannot be read as the reader's `{}`",
        from.name, to.name
    ))
}

fn fail(why: String) -> Step {
    Step::Fail(Misfit::new(why))
}
