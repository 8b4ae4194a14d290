//! The HTTP service of the `http` workload. It shares the cores with what is measured, so it does
//! the least that will do: it answers each request, which must have no body, after 10 ms.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::runtime::{Builder, Runtime};

const WAIT: Duration = Duration::from_millis(10);
const BACKLOG: u32 = 4096;
const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

pub struct Service {
    address: SocketAddr,
    calls: Arc<AtomicU64>,
    _runtime: Runtime,
}

impl Service {
    pub fn start() -> Self {
        let runtime = (Builder::new_multi_thread().worker_threads(1).enable_all())
            .build()
            .unwrap();
        let listener = runtime.block_on(async {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
            socket.listen(BACKLOG).unwrap()
        });
        let (address, calls) = (listener.local_addr().unwrap(), Arc::default());
        let counter = Arc::clone(&calls);
        runtime.spawn(async move {
            loop {
                let accepted = listener.accept().await;
                let (stream, _) = accepted.expect("a connection is accepted; raise `ulimit -n`");
                tokio::spawn(serve(stream, Arc::clone(&counter)));
            }
        });
        Self {
            address,
            calls,
            _runtime: runtime,
        }
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }
}

async fn serve(mut stream: TcpStream, calls: Arc<AtomicU64>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut request = Vec::with_capacity(1024);
    while stream.read_buf(&mut request).await? > 0 {
        if request.ends_with(b"\r\n\r\n") {
            request.clear();
            tokio::time::sleep(WAIT).await;
            calls.fetch_add(1, Ordering::Relaxed);
            stream.write_all(ANSWER).await?;
        }
    }
    Ok(())
}
