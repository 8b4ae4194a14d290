//! The bytes of a Kafka record.

use std::fmt;

pub type Header = (Vec<u8>, Option<Vec<u8>>);

/// A record apart from where it is stored. The default has a null key and a null value.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Record {
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    pub timestamp: Option<i64>,
}

impl Record {
    pub fn new(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self {
            key: Some(key.into()),
            ..Self::keyless(value)
        }
    }

    pub fn keyless(value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::default()
        }
    }

    pub fn with_header(mut self, name: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), Some(value.into())));
        self
    }

    pub fn at(mut self, timestamp: i64) -> Self {
        self.timestamp = Some(timestamp);
        self
    }

    /// The last header of this name, if its value is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().rfind(|(n, _)| n == name.as_bytes())?;
        str::from_utf8(value.as_deref()?).ok()
    }

    /// The value, if it is text.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.value.as_deref()?).ok()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            show(self.key.as_deref()),
            show(self.value.as_deref())
        )?;
        for (name, value) in &self.headers {
            write!(f, " [{}={}]", name.escape_ascii(), show(value.as_deref()))?;
        }
        match self.timestamp {
            Some(timestamp) => write!(f, " at {timestamp}"),
            None => Ok(()),
        }
    }
}

fn show(bytes: Option<&[u8]>) -> String {
    const SHOWN: usize = 200;
    match bytes {
        None => "null".into(),
        Some(bytes) if bytes.len() <= SHOWN => format!("\"{}\"", bytes.escape_ascii()),
        Some(bytes) => format!(
            "\"{}\"... ({} bytes)",
            bytes[..SHOWN].escape_ascii(),
            bytes.len()
        ),
    }
}
