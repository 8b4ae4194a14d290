//! From JSON to Avro.

use std::mem;
use std::ops::Range;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::types::{DURATION, Field, Id, Kind, Logical, Node, Places, Record, Schema, Union};
use crate::decimal::Decimal;
use crate::json::Tokens;
use crate::limits::{MAX_BYTES, descend, too_large};
use crate::misfit::{Misfit, Result};
use crate::wire::{read_bytes, write_bytes, write_long};

struct Encoding<'a> {
    nodes: &'a [Node],
    json: Tokens<'a>,
    out: Vec<u8>,
    /// How many more bytes defaults may add, as a little JSON can call for many.
    allowance: usize,
    /// How long `out` may grow.
    limit: usize,
}

/// Appends to `out`.
pub fn encode(schema: &Schema, json: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    let mut encoding = Encoding {
        nodes: &schema.nodes,
        json: Tokens(json),
        out: mem::take(out),
        allowance: MAX_BYTES,
        limit: start + MAX_BYTES,
    };
    let result = encoding.value(schema.root, 0);
    *out = encoding.out;
    result?;
    if schema.is_bare() {
        let length = read_bytes(&mut &out[start..])?.len();
        out.drain(start..out.len() - length);
    }
    match encoding.json.peek() {
        None => Ok(()),
        Some(_) => Err(encoding.json.unexpected("the end")),
    }
}

impl<'a> Encoding<'a> {
    /// The commonest types are taken here, with no call.
    #[inline(always)]
    fn value(&mut self, id: Id, depth: usize) -> Result<()> {
        let node = &self.nodes[id];
        match &node.kind {
            Kind::String => write_bytes(&self.json.string("a string")?, &mut self.out),
            Kind::Int | Kind::Long => {
                let number = match node.logical {
                    Some(Logical::Clock(clock)) => {
                        let text = self.json.scalar(clock.example())?;
                        plain_integer(&text).map_or_else(|| clock.parse(&text), Ok)?
                    }
                    _ => integer(&self.json.scalar("an integer")?)?,
                };
                if matches!(node.kind, Kind::Int) && i32::try_from(number).is_err() {
                    return Err(Misfit::new("the number is outside an int's range"));
                }
                write_long(number, &mut self.out);
            }
            Kind::Record(record) => self.record(record, descend(depth)?)?,
            _ => self.other(node, depth)?,
        }
        Ok(())
    }

    fn other(&mut self, node: &'a Node, depth: usize) -> Result<()> {
        let (json, out) = (&mut self.json, &mut self.out);
        match &node.kind {
            Kind::String | Kind::Int | Kind::Long | Kind::Record(_) => {
                unreachable!("`value` takes these")
            }
            Kind::Null if json.eat(b"null") => {}
            Kind::Null => return Err(json.unexpected("null")),
            Kind::Boolean if json.eat(b"true") => out.push(1),
            Kind::Boolean if json.eat(b"false") => out.push(0),
            Kind::Boolean => return Err(json.unexpected("a boolean")),
            Kind::Float => out.extend(float::<f32>(&json.scalar("a number")?)?.to_le_bytes()),
            Kind::Double => out.extend(float::<f64>(&json.scalar("a number")?)?.to_le_bytes()),
            Kind::Bytes => bytes(json, node.logical, |bytes| write_bytes(bytes, out))?,
            Kind::Fixed(size) => bytes(json, node.logical, |bytes| {
                let is_number = matches!(node.logical, Some(Logical::Decimal { .. }));
                match size.checked_sub(bytes.len()) {
                    Some(0) => {}
                    Some(padding) if is_number => {
                        spend(&mut self.allowance, padding)?;
                        out.resize(out.len() + padding, if bytes[0] < 0x80 { 0 } else { 0xff });
                    }
                    _ => {
                        let found = bytes.len();
                        return Err(Misfit::new(format!(
                            "expected {size} bytes, but found {found}"
                        )));
                    }
                }
                out.extend_from_slice(bytes);
                Ok(())
            })??,
            Kind::Enum(of) => {
                let symbol = json.string("an enum's symbol")?;
                // Comparing a few is quicker than hashing one.
                let early = (of.symbols.iter().take(8)).position(|own| own.as_bytes() == &*symbol);
                let place = early.map_or_else(|| find(&of.places, &symbol, "symbol"), Ok)?;
                write_long(place as i64, out);
            }
            Kind::Array(items) => self.block(*b"[]", *items, descend(depth)?)?,
            Kind::Map(items) => self.block(*b"{}", *items, descend(depth)?)?,
            Kind::Union(union) => self.union(union, depth)?,
        }
        Ok(())
    }

    fn union(&mut self, union: &Union, depth: usize) -> Result<()> {
        if let Some(null) = union.null.filter(|_| self.json.eat(b"null")) {
            write_long(null as i64, &mut self.out);
            return Ok(());
        }
        if !union.is_tagged() {
            let place = usize::from(union.null == Some(0));
            let branch = (union.branches.get(place)).ok_or_else(|| self.json.unexpected("null"))?;
            write_long(place as i64, &mut self.out);
            return self.value(*branch, depth);
        }
        if !self.json.eat(b"{") {
            let names = union
                .branches
                .iter()
                .take(10)
                .map(|&id| &*self.nodes[id].name);
            let names = names.collect::<Vec<_>>().join(", ");
            let what = format!("an object whose one member is named for a branch ({names})");
            return Err(self.json.unexpected(&what));
        }
        let place = find(&union.places, &self.json.name()?, "branch")?;
        write_long(place as i64, &mut self.out);
        self.value(union.branches[place], descend(depth)?)?;
        self.json.expect(b'}', "one member, for the union's branch")
    }

    /// Writes all of an array or a map as one block.
    fn block(&mut self, [open, close]: [u8; 2], items: Id, depth: usize) -> Result<()> {
        let is_map = open == b'{';
        (self.json).expect(open, if is_map { "an object" } else { "an array" })?;
        let (start, mut count) = (self.out.len(), 0);
        self.out.push(0);
        while self.json.has_more(count, close)? {
            if is_map {
                write_bytes(&self.json.name()?, &mut self.out);
            }
            (self.value(items, depth)).map_err(|misfit| misfit.in_item(count))?;
            // A decimal such as 1e999 takes seventy times the room of its text.
            if self.out.len() > self.limit {
                return Err(too_large());
            }
            count += 1;
        }
        if count > 0 {
            let end = self.out.len();
            write_long(count as i64, &mut self.out);
            // The count belongs in front, where there is room for its last byte.
            self.out[start] = self.out.pop().expect("a number has a byte");
            let more = self.out.len() - end;
            self.out[start..].rotate_right(more);
            self.out.push(0);
        }
        Ok(())
    }

    /// Fields that come in the schema's order are written where they belong, and need no more.
    fn record(&mut self, record: &'a Record, depth: usize) -> Result<()> {
        self.json.expect(b'{', "an object")?;
        let mut in_order = 0;
        while self.json.has_more(in_order, b'}')? {
            let next = record.fields.get(in_order);
            let Some(field) = next.filter(|field| self.json.eat(&field.key)) else {
                return self.shuffled(record, in_order, depth);
            };
            (self.value(field.node, depth)).map_err(|misfit| misfit.in_field(&field.name))?;
            in_order += 1;
        }
        (record.fields[in_order..].iter()).try_for_each(|field| self.absent(field))
    }

    /// Writes the rest of a record as it comes, and then sorts it.
    fn shuffled(&mut self, record: &'a Record, in_order: usize, depth: usize) -> Result<()> {
        let start = self.out.len();
        let mut spans: Vec<Option<Range<usize>>> = vec![None; record.fields.len() - in_order];
        loop {
            let place = find(&record.places, &self.json.name()?, "field")?;
            let (field, from) = (&record.fields[place], self.out.len());
            let result = match place.checked_sub(in_order).map(|place| &mut spans[place]) {
                Some(span @ None) => {
                    (self.value(field.node, depth)).map(|()| *span = Some(from..self.out.len()))
                }
                _ => Err(Misfit::new("the field is given twice")),
            };
            result.map_err(|misfit| misfit.in_field(&field.name))?;
            if !self.json.has_more(1, b'}')? {
                break;
            }
        }
        let end = self.out.len();
        for (field, span) in record.fields[in_order..].iter().zip(spans) {
            match span {
                Some(span) => self.out.extend_from_within(span),
                None => self.absent(field)?,
            }
        }
        self.out.drain(start..end);
        Ok(())
    }

    /// A field that is left out has its default, or else is null if it can be.
    fn absent(&mut self, field: &Field) -> Result<()> {
        let start = self.out.len();
        match (&field.default, &self.nodes[field.node].kind) {
            (Some(default), _) => self.out.extend_from_slice(default),
            (
                None,
                Kind::Union(Union {
                    null: Some(null), ..
                }),
            ) => {
                write_long(*null as i64, &mut self.out);
            }
            _ => {
                let misfit = Misfit::new("the field is missing, and has no default");
                return Err(misfit.in_field(&field.name));
            }
        }
        spend(&mut self.allowance, (self.out.len() - start).max(1))
    }
}

fn spend(allowance: &mut usize, bytes: usize) -> Result<()> {
    *allowance = allowance.checked_sub(bytes).ok_or_else(too_large)?;
    Ok(())
}

fn find(places: &Places, name: &[u8], what: &str) -> Result<usize> {
    places.get(name).copied().ok_or_else(|| {
        let name = String::from_utf8_lossy(name);
        Misfit::new(format!("the schema has no {what} `{name:.64}`"))
    })
}

/// Digits with an optional minus, within 64 bits.
#[inline]
fn plain_integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    digits.first()?;
    digits.iter().try_fold(0i64, |number, byte| {
        let digit = byte.is_ascii_digit().then(|| i64::from(byte - b'0'))?;
        number.checked_mul(10)?.checked_add(sign * digit)
    })
}

/// Some languages write a whole number as `1.0` or `1e18`.
#[inline]
fn integer(text: &[u8]) -> Result<i64> {
    if let Some(number) = plain_integer(text) {
        return Ok(number);
    }
    let whole = Decimal::parse(text)?.rescaled(0);
    let whole = whole.ok_or_else(|| Misfit::new("expected an integer, but found a fraction"))?;
    (whole.native().and_then(|number| number.try_into().ok()))
        .ok_or_else(|| Misfit::new("the number is longer than 64 bits"))
}

fn float<T: FromStr + Into<f64> + Copy>(text: &[u8]) -> Result<T> {
    let is_word = matches!(text, b"NaN" | b"Infinity" | b"-Infinity");
    let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    (number.filter(|&number: &T| is_word || number.into().is_finite()))
        .ok_or_else(|| Misfit::new("expected a number within its type's range"))
}

/// Reads what stands for a `bytes` or a `fixed`, and gives `take` its bytes.
fn bytes<T>(
    json: &mut Tokens,
    logical: Option<Logical>,
    take: impl FnOnce(&[u8]) -> T,
) -> Result<T> {
    let mut bytes = Vec::new();
    match logical {
        Some(Logical::Decimal { precision, scale }) => {
            let text = json.scalar("a decimal")?;
            let number = Decimal::parse(&text)?.rescaled(scale);
            let number = number.filter(|number| number.precision() <= precision);
            return number.map(|number| number.with_bytes(take)).ok_or_else(|| {
                Misfit::new(format!(
                    "the decimal does not fit {precision} digits with {scale} after the point"
                ))
            });
        }
        Some(Logical::BigDecimal) => {
            let text = json.scalar("a decimal")?;
            let number = Decimal::parse(&text)?;
            number.with_bytes(|unscaled| write_bytes(unscaled, &mut bytes));
            write_long(number.scale, &mut bytes);
        }
        Some(Logical::Uuid) => {
            let uuid = uuid::Uuid::try_parse_ascii(&json.string("a UUID")?);
            let uuid = uuid.map_err(|_| Misfit::new("expected a UUID, but found other text"))?;
            return Ok(take(uuid.as_bytes()));
        }
        Some(Logical::Duration) => bytes.extend(duration(json)?.as_flattened()),
        Some(Logical::Clock(_)) | None => BASE64_STANDARD
            .decode_vec(json.string("a string of Base64")?, &mut bytes)
            .map_err(|_| Misfit::new("expected Base64, but found other text"))?,
    }
    Ok(take(&bytes))
}

/// A member that is left out is 0.
fn duration(json: &mut Tokens) -> Result<[[u8; 4]; 3]> {
    let what = "an object of `months`, `days` and `milliseconds`, each from 0 to 2^32 - 1";
    json.expect(b'{', what)?;
    let (mut parts, mut count) = ([[0; 4]; 3], 0);
    while json.has_more(count, b'}')? {
        let name = json.name()?;
        let place = DURATION.iter().position(|own| own.as_bytes() == &*name);
        let number = u32::try_from(integer(&json.scalar("an integer")?)?).ok();
        let expected = || Misfit::new(format!("expected {what}"));
        let (place, number) = place.zip(number).ok_or_else(expected)?;
        parts[place] = number.to_le_bytes();
        count += 1;
    }
    Ok(parts)
}
