//! Confluent's framing, and the zigzag varints that it shares with Avro.

use integer_encoding::VarInt;

use crate::misfit::{Misfit, Result};

/// Splits a key or a value into its schema's id and the rest.
#[inline]
pub fn unframe(bytes: &[u8]) -> Result<(u32, &[u8])> {
    match bytes {
        [0, a, b, c, d, rest @ ..] => Ok((u32::from_be_bytes([*a, *b, *c, *d]), rest)),
        _ => Err(Misfit::new(
            "it does not begin with a zero byte and a schema's id, as the registry's wire format does",
        )),
    }
}

#[inline]
pub fn frame(id: u32, out: &mut Vec<u8>) {
    out.push(0);
    out.extend_from_slice(&id.to_be_bytes());
}

#[inline]
pub fn read_long(input: &mut &[u8]) -> Result<i64> {
    if let [byte @ 0..0x80, rest @ ..] = *input {
        *input = rest;
        return Ok(i64::from(byte >> 1) ^ -i64::from(byte & 1));
    }
    let (number, read) = i64::decode_var(input)
        .ok_or_else(|| Misfit::new("a number is cut short, or longer than 64 bits"))?;
    *input = &input[read..];
    Ok(number)
}

#[inline]
pub fn write_long(number: i64, out: &mut Vec<u8>) {
    if let 0..64 = number {
        return out.push((number as u8) << 1);
    }
    let (mut bytes, start) = ([0; 10], out.len());
    let length = number.encode_var(&mut bytes);
    // A copy of a fixed length is no call.
    out.extend_from_slice(&bytes);
    out.truncate(start + length);
}

#[inline]
pub fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    (input.split_off(..length)).ok_or_else(|| Misfit::new("the data ends too soon"))
}

/// Reads a length, and that many bytes.
#[inline]
pub fn read_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = usize::try_from(read_long(input)?);
    take(
        input,
        length.map_err(|_| Misfit::new("a length is negative"))?,
    )
}

#[inline]
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}
