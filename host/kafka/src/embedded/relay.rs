//! Stands in front of the mock for clients that are not librdkafka.
//!
//! Most clients open with a newer ApiVersions request than the mock knows. KIP-511 has a broker
//! refuse that in version 0's encoding, but the mock uses another, which the Java client reads as
//! an order to wait for 20 minutes. So the relay refuses it, and passes all the rest through.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

const API_VERSIONS: i16 = 18;
const NEWEST_KNOWN: i16 = 2;
const UNSUPPORTED_VERSION: i16 = 35;

pub async fn serve(listener: TcpListener, mock: String) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(relay(client, mock.clone()));
        // A connection's error is for its client to report.
        while connections.try_join_next().is_some() {}
    }
}

async fn relay(mut client: TcpStream, mock: String) -> io::Result<()> {
    let mut mock = TcpStream::connect(mock).await?;
    client.set_nodelay(true)?;
    mock.set_nodelay(true)?;
    loop {
        let length = client.read_u32().await?;
        let (api, version) = (client.read_i16().await?, client.read_i16().await?);
        if api != API_VERSIONS || version <= NEWEST_KNOWN {
            mock.write_u32(length).await?;
            mock.write_i16(api).await?;
            mock.write_i16(version).await?;
            return copy_bidirectional(&mut client, &mut mock).await.map(drop);
        }
        let correlation = client.read_i32().await?;
        let mut rest = (&mut client).take(length.saturating_sub(8).into());
        copy(&mut rest, &mut sink()).await?;
        client.write_all(&refusal(correlation)).await?;
    }
}

/// The error, and a list of one range: the versions of ApiVersions to try next.
fn refusal(correlation: i32) -> Vec<u8> {
    let range = [API_VERSIONS, 0, NEWEST_KNOWN].map(i16::to_be_bytes);
    let body = [
        &correlation.to_be_bytes()[..],
        &UNSUPPORTED_VERSION.to_be_bytes(),
        &1i32.to_be_bytes(),
        range.as_flattened(),
    ]
    .concat();
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}
