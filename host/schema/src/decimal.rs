//! Decimal numbers, between text and an unscaled integer in big-endian two's complement.

use num_bigint::{BigInt, Sign};

use crate::limits::MAX_DIGITS;
use crate::misfit::{Misfit, Result};

/// The digits that an `i128` always has room for.
const NATIVE_DIGITS: usize = 38;

/// Writes `unscaled` × 10 ^ -`scale` as a JSON string.
pub fn write(unscaled: &[u8], scale: i64, out: &mut Vec<u8>) -> Result<()> {
    if unscaled.len() > MAX_DIGITS || scale.unsigned_abs() > MAX_DIGITS as u64 {
        return Err(too_long());
    }
    let (mut buffer, long);
    let text = if unscaled.len() <= size_of::<i128>() {
        let sign = -i128::from(unscaled.first().is_some_and(|byte| *byte >= 0x80));
        let number = (unscaled.iter()).fold(sign, |number, &byte| number << 8 | i128::from(byte));
        buffer = itoa::Buffer::new();
        match i64::try_from(number) {
            Ok(number) => buffer.format(number),
            Err(_) => buffer.format(number),
        }
    } else {
        long = BigInt::from_signed_bytes_be(unscaled).to_string();
        &long
    };
    let (sign, digits) = (text.as_bytes()).split_at(usize::from(text.starts_with('-')));
    if digits.len() > MAX_DIGITS {
        return Err(too_long());
    }
    out.push(b'"');
    out.extend_from_slice(sign);
    if let Ok(scale @ 1..) = usize::try_from(scale) {
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    } else {
        out.extend_from_slice(digits);
        if scale < 0 {
            out.extend_from_slice(format!("E+{}", -scale).as_bytes());
        }
    }
    out.push(b'"');
    Ok(())
}

/// A number as it was written: its digits without leading zeros, and where its point is.
pub struct Decimal<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    /// After the digits.
    zeros: usize,
    pub scale: i64,
}

impl<'a> Decimal<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self> {
        let digits =
            |text: &'a [u8]| text.split_at(text.iter().take_while(|c| c.is_ascii_digit()).count());
        let negative = text.starts_with(b"-");
        let (mut whole, rest) = digits(&text[usize::from(negative)..]);
        let (mut fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
        let exponent = match rest {
            [] => Some(0),
            [b'e' | b'E', rest @ ..] => str::from_utf8(rest).ok().and_then(|e| e.parse().ok()),
            _ => None,
        };
        let exponent: i32 = (exponent.filter(|_| !whole.is_empty()))
            .ok_or_else(|| Misfit::new("expected a number, but found other text"))?;
        let scale = fraction.len() as i64 - i64::from(exponent);
        while let [b'0', rest @ ..] = whole {
            whole = rest;
        }
        while let ([], [b'0', rest @ ..]) = (whole, fraction) {
            fraction = rest;
        }
        if whole.len() + fraction.len() > MAX_DIGITS || scale.unsigned_abs() > MAX_DIGITS as u64 {
            return Err(too_long());
        }
        Ok(Self {
            negative,
            whole,
            fraction,
            zeros: 0,
            scale,
        })
    }

    /// The same number with `scale` digits after the point, unless that would round it.
    pub fn rescaled(mut self, scale: i64) -> Option<Self> {
        while self.scale > scale && self.precision() > 0 {
            match (self.whole, self.fraction) {
                (_, [rest @ .., b'0']) => self.fraction = rest,
                ([rest @ .., b'0'], []) => self.whole = rest,
                _ => return None,
            }
            self.scale -= 1;
        }
        if self.precision() > 0 {
            self.zeros = (scale - self.scale) as usize;
        }
        Some(Self { scale, ..self })
    }

    pub fn precision(&self) -> usize {
        self.whole.len() + self.fraction.len() + self.zeros
    }

    /// The unscaled integer, unless it is too large.
    pub fn native(&self) -> Option<i128> {
        (self.precision() <= NATIVE_DIGITS).then(|| {
            let number = (self.digits()).fold(0, |number, digit| number * 10 + i128::from(digit));
            if self.negative { -number } else { number }
        })
    }

    /// Gives `take` the unscaled integer, in as few bytes as hold it.
    pub fn with_bytes<T>(&self, take: impl FnOnce(&[u8]) -> T) -> T {
        if let Some(number) = self.native() {
            let sign_bits = (if number < 0 { !number } else { number }).leading_zeros();
            return take(&number.to_be_bytes()[(sign_bits as usize - 1) / 8..]);
        }
        let number = BigInt::from_radix_be(Sign::Plus, &Vec::from_iter(self.digits()), 10);
        let number = number.expect("each is a digit");
        take(&(if self.negative { -number } else { number }).to_signed_bytes_be())
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        let written = self.whole.iter().chain(self.fraction);
        (written.map(|digit| digit - b'0')).chain(std::iter::repeat_n(0, self.zeros))
    }
}

fn too_long() -> Misfit {
    Misfit::new(format!(
        "a decimal is over the limit of {MAX_DIGITS} digits"
    ))
}
