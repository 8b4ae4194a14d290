//! Exponential-Golomb codes for run lengths.
//!
//! Their length grows with the logarithm of the run, so one very long run cannot blow up a map,
//! and the order tunes them to the typical run.

use std::io;

use bitstream_io::{BitRead, BitWrite};

/// The code's order: the number of low bits that are written plainly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order(pub u32);

impl Order {
    /// The bits that an order itself takes in a map.
    pub const BITS: u32 = 4;

    pub fn all() -> impl Iterator<Item = Self> {
        (0..1 << Self::BITS).map(Self)
    }

    /// The order that codes `lengths` shortest, and the bits it then takes.
    pub fn best(lengths: impl Iterator<Item = u64> + Clone) -> (Self, u64) {
        Self::all()
            .map(|order| (order, lengths.clone().map(|n| order.cost(n)).sum()))
            .min_by_key(|&(_, bits)| bits)
            .expect("there are orders")
    }

    /// The bits in the code for `length`, which is at least 1.
    pub fn cost(self, length: u64) -> u64 {
        u64::from(2 * self.shifted(length).ilog2() + 1 - self.0)
    }

    pub fn write(self, bits: &mut impl BitWrite, length: u64) -> io::Result<()> {
        let shifted = self.shifted(length);
        let width = shifted.ilog2();
        bits.write_unary::<1>(width - self.0)?;
        bits.write_var(width, shifted - (1 << width))
    }

    /// Reads one length. `None` is the end: only zeros were left.
    pub fn read(self, bits: &mut impl BitRead) -> io::Result<Option<u64>> {
        let Ok(zeros) = bits.read_unary::<1>() else {
            return Ok(None);
        };
        let width = zeros + self.0;
        if width >= u64::BITS {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let shifted = (1 << width) + bits.read_var::<u64>(width)?;
        Ok(Some(shifted - (1 << self.0) + 1))
    }

    fn shifted(self, length: u64) -> u64 {
        length - 1 + (1 << self.0)
    }
}
