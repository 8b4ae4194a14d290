//! The records that go in. They are numbered from 0, and each one follows from its number.

use wasmill_e2e::Record;

/// How many digits of a value hold the record's number.
pub const DIGITS: usize = 10;
const KEY_DIGITS: usize = 8;
/// The keys of slow records start here, above all others.
const SLOW_KEYS: u64 = 10_000_000;
/// How much text values are drawn from: more than a codec finds repeats in.
const TEXT_BYTES: usize = 4 << 20;
const ZIPF_DRAWS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub struct Load {
    pub values: Values,
    pub keys: Keys,
    pub partitions: i32,
    pub headers: usize,
    /// The codec of the input's batches.
    pub codec: &'static str,
    /// One record in this many has a key of its own, and tells the puppet to wait 100 ms.
    pub slow_every: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// Random letters, so many bytes in all.
    Text(usize),
    /// JSON of 1 KiB.
    Orders,
    /// Avro of 1 KiB, in the Schema Registry's wire format.
    AvroOrders,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    /// So many, in turn.
    Even(u64),
    /// So many, at random, the nth 1/n as often as the first.
    Zipf(u64),
    None,
}

impl Default for Load {
    fn default() -> Self {
        Self {
            values: Values::Text(100),
            keys: Keys::Even(10_000),
            partitions: 8,
            headers: 0,
            codec: "uncompressed",
            slow_every: None,
        }
    }
}

impl Load {
    pub fn value_bytes(&self) -> usize {
        match self.values {
            Values::Text(bytes) => bytes,
            Values::Orders | Values::AvroOrders => crate::order::BYTES,
        }
    }

    /// About how much a record takes in a batch.
    pub fn record_bytes(&self) -> usize {
        self.value_bytes() + 20 + 32 * self.headers
    }

    pub fn key_count(&self) -> u64 {
        match self.keys {
            Keys::Even(count) | Keys::Zipf(count) => count,
            Keys::None => 0,
        }
    }
}

/// Values that are a fixed head, the record's number, and one of many tails.
pub struct Texts {
    pub head: &'static [u8],
    pub tails: Vec<Vec<u8>>,
}

impl Texts {
    pub fn tail(&self, n: u64) -> &[u8] {
        &self.tails[n as usize % self.tails.len()]
    }
}

pub struct Records {
    pub load: Load,
    pub values: Texts,
    headers: Vec<(Vec<u8>, Vec<u8>)>,
    slow_header: [(Vec<u8>, Vec<u8>); 1],
    zipf: Vec<u64>,
}

impl Records {
    pub fn new(load: Load) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut letters =
            |count| -> Vec<u8> { (0..count).map(|_| rng.alphabetic() as u8).collect() };
        let values = match load.values {
            Values::Text(bytes) => Texts {
                head: b"",
                tails: (0..TEXT_BYTES / bytes.max(100))
                    .map(|_| letters(bytes - DIGITS))
                    .collect(),
            },
            Values::Orders => crate::order::plain(),
            Values::AvroOrders => crate::avro::orders(false),
        };
        Self {
            load,
            values,
            headers: (0..load.headers)
                .map(|i| (format!("header-{i:03}").into(), letters(20)))
                .collect(),
            slow_header: [("do".into(), "sleep=100".into())],
            zipf: match load.keys {
                Keys::Zipf(count) => zipf(count),
                _ => Vec::new(),
            },
        }
    }

    pub fn record(&self, n: u64) -> Record {
        let value = [self.values.head, &digits::<DIGITS>(n), self.values.tail(n)];
        let headers = self.headers(n).iter().cloned();
        Record {
            key: self.key(n).map(|key| key_bytes(key).into()),
            value: Some(value.concat()),
            headers: headers.map(|(name, value)| (name, Some(value))).collect(),
            timestamp: None,
        }
    }

    pub fn key(&self, n: u64) -> Option<u64> {
        match self.load.keys {
            _ if self.is_slow(n) => Some(SLOW_KEYS + n),
            Keys::Even(count) => Some(n % count),
            Keys::Zipf(_) => Some(self.zipf[n as usize % ZIPF_DRAWS]),
            Keys::None => None,
        }
    }

    pub fn headers(&self, n: u64) -> &[(Vec<u8>, Vec<u8>)] {
        match self.is_slow(n) {
            true => &self.slow_header,
            false => &self.headers,
        }
    }

    fn is_slow(&self, n: u64) -> bool {
        (self.load.slow_every).is_some_and(|every| n.is_multiple_of(every))
    }
}

pub fn key_bytes(key: u64) -> [u8; KEY_DIGITS] {
    digits(key)
}

fn digits<const WIDTH: usize>(mut n: u64) -> [u8; WIDTH] {
    let mut text = [0; WIDTH];
    for digit in text.iter_mut().rev() {
        *digit = b'0' + (n % 10) as u8;
        n /= 10;
    }
    text
}

fn zipf(keys: u64) -> Vec<u64> {
    let mut sum = 0.0;
    let add = |rank| {
        sum += 1.0 / rank as f64;
        sum
    };
    let bounds: Vec<f64> = (1..=keys).map(add).collect();
    let mut rng = fastrand::Rng::with_seed(2);
    let draw = |_| {
        let point = rng.f64() * sum;
        bounds.partition_point(|&bound| bound < point) as u64
    };
    (0..ZIPF_DRAWS).map(draw).collect()
}
