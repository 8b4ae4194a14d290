//! What a system does with each record, and so what must come out.

use crate::load::{Load, Records, Texts};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    /// Reads the value and returns it.
    Forward,
    /// The same, in batches.
    Batches,
    /// Masks an order.
    Json,
    /// Masks one field of an order in Avro.
    Avro,
    /// Waits 10 ms, then forwards.
    Wait,
    /// Calls a service that takes 10 ms, then forwards.
    Http,
    /// Replaces the value with how many records its key has had.
    Count,
    /// Writes 100 copies.
    FanOut,
    /// Keeps one record in 100.
    Filter,
    /// Rejects one record in 100.
    Reject,
    /// Waits if the record's header says so, then forwards.
    Obey,
    /// What `wasmill new` writes in this language: the value in capitals.
    Shout(&'static str),
}

impl Job {
    /// Its name to the peers' drivers.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// How many outputs a record has.
    pub fn copies(self, n: u64) -> u8 {
        match self {
            Self::FanOut => 100,
            Self::Filter => n.is_multiple_of(100).into(),
            Self::Reject => (!n.is_multiple_of(100)).into(),
            _ => 1,
        }
    }

    /// The outputs' values, unless they are counts.
    pub fn values(self, load: Load) -> Texts {
        match self {
            Self::Json => return crate::order::masked(),
            Self::Avro => return crate::avro::orders(true),
            _ => {}
        }
        let mut values = Records::new(load).values;
        if let Self::Shout(_) = self {
            (values.tails.iter_mut()).for_each(|tail| tail.make_ascii_uppercase());
        }
        values
    }
}
