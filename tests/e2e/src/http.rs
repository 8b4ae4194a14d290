//! As much of an HTTP client as it takes to send any headers at all.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use crate::DEADLINE;

/// The status code and body.
pub fn http_get(address: &str, path: &str, headers: &[(&str, &str)]) -> io::Result<(u16, String)> {
    let mut request = format!("GET {path} HTTP/1.1\r\nconnection: close\r\n");
    for (name, value) in headers {
        request += &format!("{name}: {value}\r\n");
    }
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(DEADLINE))?;
    stream.write_all((request + "\r\n").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let parts = || {
        let (head, body) = response.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
    };
    parts().ok_or(io::ErrorKind::UnexpectedEof.into())
}
