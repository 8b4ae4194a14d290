//! From Avro to JSON, by a plan.

use std::mem;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::plan::{Member, Origin, Plan, Step};
use super::types::{DURATION, Logical};
use crate::limits::{MAX_BYTES, descend, too_large};
use crate::misfit::{Misfit, Result};
use crate::wire::{self, read_bytes, read_long, take};
use crate::{Longs, decimal, json};

struct Decoding<'a> {
    steps: &'a [Step],
    input: &'a [u8],
    out: Vec<u8>,
    /// How long `out` may grow. Dropped fields count too, so it bounds the time as well.
    limit: usize,
}

/// Appends to `out`.
pub fn decode(plan: &Plan, input: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let mut with_length = Vec::new();
    if plan.is_bare {
        wire::write_bytes(input, &mut with_length);
    }
    let mut decoding = Decoding {
        steps: &plan.steps,
        input: if plan.is_bare { &with_length } else { input },
        limit: out.len() + MAX_BYTES,
        out: mem::take(out),
    };
    let result = (decoding.value(0, 0)).and_then(|()| decoding.check_room(0));
    *out = decoding.out;
    match (result?, decoding.input.len()) {
        ((), 0) => Ok(()),
        ((), left) => Err(Misfit::new(format!("{left} byte(s) follow the data"))),
    }
}

impl<'a> Decoding<'a> {
    /// The commonest steps are taken here, with no call.
    #[inline(always)]
    fn value(&mut self, step: usize, depth: usize) -> Result<()> {
        match &self.steps[step] {
            Step::String => json::write_string(read_bytes(&mut self.input)?, &mut self.out),
            Step::Int => {
                let number = i32::try_from(read_long(&mut self.input)?);
                let number = number.map_err(|_| Misfit::new("an int is longer than 32 bits"))?;
                self.text(itoa::Buffer::new().format(number).as_bytes());
                Ok(())
            }
            Step::Record(members) => self.record(members, descend(depth)?),
            step => self.other(step, depth),
        }
    }

    fn other(&mut self, step: &'a Step, depth: usize) -> Result<()> {
        let input = &mut self.input;
        match step {
            Step::String | Step::Int | Step::Record(_) => unreachable!("`value` takes these"),
            Step::Null => self.text(b"null"),
            Step::Boolean => match take(input, 1)? {
                [0] => self.text(b"false"),
                [1] => self.text(b"true"),
                _ => return Err(Misfit::new("a boolean is neither 0 nor 1")),
            },
            Step::Long(longs) => {
                let mut buffer = itoa::Buffer::new();
                let digits = buffer.format(read_long(input)?).as_bytes();
                match longs {
                    Longs::Strings => json::write_plain(digits, &mut self.out),
                    Longs::Numbers => self.text(digits),
                }
            }
            Step::IntegerAsFloat => write_float(read_long(input)? as f32, &mut self.out),
            Step::IntegerAsDouble => write_float(read_long(input)? as f64, &mut self.out),
            Step::Float => write_float(f32::from_le_bytes(array(input)?), &mut self.out),
            Step::FloatAsDouble => {
                write_float(f64::from(f32::from_le_bytes(array(input)?)), &mut self.out);
            }
            Step::Double => write_float(f64::from_le_bytes(array(input)?), &mut self.out),
            Step::Clock(clock) => clock.write(read_long(input)?, &mut self.out),
            Step::Bytes(size, logical) => {
                let bytes = match size {
                    Some(size) => take(input, *size)?,
                    None => read_bytes(input)?,
                };
                write_bytes(bytes, *logical, &mut self.out)?;
            }
            Step::Enum(symbols) => {
                let symbol = choose(symbols, input, "an enum's symbol")?;
                self.text(symbol.as_ref().map_err(Misfit::clone)?);
            }
            Step::Array(items) => self.blocks(*b"[]", *items, descend(depth)?)?,
            Step::Map(items) => self.blocks(*b"{}", *items, descend(depth)?)?,
            Step::Union(branches) => {
                let branch = *choose(branches, input, "a union's branch")?;
                self.value(branch, depth)?;
            }
            Step::Tagged(tag, step) => {
                self.text(tag);
                self.value(*step, descend(depth)?)?;
                self.out.push(b'}');
            }
            Step::Fail(misfit) => return Err(misfit.clone()),
        }
        Ok(())
    }

    fn record(&mut self, members: &'a [Member], depth: usize) -> Result<()> {
        let start = self.out.len();
        for member in members {
            let result = match &member.origin {
                Origin::Written => {
                    self.text(&member.key);
                    self.value(member.step, depth)
                }
                _ => self.evolved(member, depth),
            };
            result.map_err(|misfit| misfit.in_field(&member.name))?;
        }
        self.close(start, *b"{}")
    }

    /// A field that only one of the schemas has.
    fn evolved(&mut self, member: &'a Member, depth: usize) -> Result<()> {
        let (start, input) = (self.out.len(), self.input);
        self.text(&member.key);
        if let Origin::Default(default) = &member.origin {
            self.input = default;
            self.value(member.step, depth)?;
            self.input = input;
        } else {
            self.value(member.step, depth)?;
            self.limit = self.limit.saturating_sub(self.out.len() - start);
            self.out.truncate(start);
        }
        self.check_room(0)
    }

    fn blocks(&mut self, brackets: [u8; 2], items: usize, depth: usize) -> Result<()> {
        let (start, mut index) = (self.out.len(), 0);
        loop {
            let count = read_long(&mut self.input)?;
            match count {
                0 => return self.close(start, brackets),
                // The block's size follows, for readers that skip.
                ..0 => _ = read_long(&mut self.input)?,
                _ => {}
            }
            // Nulls take no room in Avro, so a few bytes can promise billions.
            self.check_room(count.unsigned_abs())?;
            for _ in 0..count.unsigned_abs() {
                self.out.push(b',');
                if brackets == *b"{}" {
                    json::write_string(read_bytes(&mut self.input)?, &mut self.out)?;
                    self.out.push(b':');
                }
                (self.value(items, depth)).map_err(|misfit| misfit.in_item(index))?;
                self.check_room(0)?;
                index += 1;
            }
        }
    }

    /// Each member since `start` began with a comma. The first one's becomes the bracket.
    #[inline]
    fn close(&mut self, start: usize, [open, close]: [u8; 2]) -> Result<()> {
        match self.out.get_mut(start) {
            Some(comma) => *comma = open,
            None => self.out.push(open),
        }
        self.out.push(close);
        self.check_room(0)
    }

    #[inline]
    fn check_room(&self, more: u64) -> Result<()> {
        match self.out.len() as u64 + more <= self.limit as u64 {
            true => Ok(()),
            false => Err(too_large()),
        }
    }

    #[inline]
    fn text(&mut self, text: &[u8]) {
        self.out.extend_from_slice(text);
    }
}

#[inline]
fn choose<'a, T>(choices: &'a [T], input: &mut &[u8], what: &str) -> Result<&'a T> {
    let place = read_long(input)?;
    let choice = usize::try_from(place).ok().and_then(|at| choices.get(at));
    choice.ok_or_else(|| Misfit::new(format!("{what} is number {place}, which the schema lacks")))
}

fn array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    Ok(take(input, N)?.try_into().expect("it has that length"))
}

fn write_float(number: impl Into<f64> + Copy + serde::Serialize, out: &mut Vec<u8>) {
    match number.into() {
        f64::INFINITY => json::write_plain(b"Infinity", out),
        f64::NEG_INFINITY => json::write_plain(b"-Infinity", out),
        wide if wide.is_nan() => json::write_plain(b"NaN", out),
        _ => json::write(&number, out),
    }
}

fn write_bytes(mut bytes: &[u8], logical: Option<Logical>, out: &mut Vec<u8>) -> Result<()> {
    match logical {
        Some(Logical::Decimal { scale, .. }) => decimal::write(bytes, scale, out)?,
        Some(Logical::BigDecimal) => {
            let unscaled = read_bytes(&mut bytes)?;
            decimal::write(unscaled, read_long(&mut bytes)?, out)?;
        }
        Some(Logical::Uuid) => {
            let (uuid, mut text) = (uuid::Uuid::from_bytes(array(&mut bytes)?), [0; 36]);
            json::write_plain(uuid.hyphenated().encode_lower(&mut text).as_bytes(), out);
        }
        Some(Logical::Duration) => {
            for (before, name) in ["{", ",", ","].into_iter().zip(DURATION) {
                out.extend_from_slice(&json::key(before, name));
                json::write(&u32::from_le_bytes(array(&mut bytes)?), out);
            }
            out.push(b'}');
        }
        Some(Logical::Clock(_)) | None => {
            out.push(b'"');
            let start = out.len();
            out.resize(start + bytes.len().div_ceil(3) * 4, 0);
            (BASE64_STANDARD.encode_slice(bytes, &mut out[start..])).expect("there is room");
            out.push(b'"');
        }
    }
    Ok(())
}
