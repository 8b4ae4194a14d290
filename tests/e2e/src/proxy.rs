//! A proxy in front of a test's brokers that makes chosen requests fail.

use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use crate::Kafka;
use crate::wire::{Api, exchange, read_frame, write_frame};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection is closed, and the broker never sees the request.
    Disconnect,
    /// The request vanishes, and the connection carries on.
    Swallow,
    /// The broker acts on the request, and its reply vanishes.
    SwallowReply,
    /// The connection is closed, and the request waits for [`Proxy::release`].
    Hold,
}

/// Clients that bootstrap from [`bootstrap`](Self::bootstrap) stay behind the proxy, because it
/// puts its own addresses in place of the brokers' in every reply that lists them.
pub struct Proxy(Arc<Shared>);

struct Shared {
    /// Each broker's address, and the proxy's for it.
    routes: Vec<(SocketAddr, SocketAddr)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    hits: usize,
    /// Requests by API key, whatever became of them.
    seen: HashMap<i16, usize>,
    held: Vec<(SocketAddr, Vec<u8>)>,
    connections: Vec<Weak<TcpStream>>,
}

struct Rule {
    /// `None` matches every request.
    api: Option<Api>,
    text: String,
    fault: Fault,
    once: bool,
}

impl Proxy {
    pub fn to(kafka: &Kafka) -> Self {
        let brokers = kafka
            .bootstrap()
            .split(',')
            .map(|broker| broker.parse().unwrap());
        let doors: Vec<(SocketAddr, _)> = brokers
            .map(|broker| (broker, TcpListener::bind("127.0.0.1:0").unwrap()))
            .collect();
        let shared = Arc::new(Shared {
            routes: doors
                .iter()
                .map(|(broker, door)| (*broker, door.local_addr().unwrap()))
                .collect(),
            state: Mutex::default(),
        });
        for (broker, door) in doors {
            let shared = Arc::downgrade(&shared);
            thread::spawn(move || {
                for client in door.incoming().flatten() {
                    let Some(shared) = shared.upgrade() else {
                        break;
                    };
                    thread::spawn(move || shared.relay(client, broker));
                }
            });
        }
        Self(shared)
    }

    pub fn bootstrap(&self) -> String {
        let doors: Vec<_> = self
            .0
            .routes
            .iter()
            .map(|(_, door)| door.to_string())
            .collect();
        doors.join(",")
    }

    /// Applies a fault to every request of one kind, until [`heal`](Self::heal).
    pub fn fail(&self, api: Api, fault: Fault) {
        self.fail_containing(api, "", fault);
    }

    /// As [`fail`](Self::fail), for the requests that hold this text, such as a topic's name.
    pub fn fail_containing(&self, api: Api, text: &str, fault: Fault) {
        self.add_rule(Some(api), text, fault, false);
    }

    /// Applies a fault to the next request of one kind.
    pub fn fail_once(&self, api: Api, fault: Fault) {
        self.add_rule(Some(api), "", fault, true);
    }

    /// Applies a fault to every request: the brokers seem down, or cut off.
    pub fn fail_all(&self, fault: Fault) {
        self.add_rule(None, "", fault, false);
    }

    fn add_rule(&self, api: Option<Api>, text: &str, fault: Fault, once: bool) {
        let rule = Rule {
            api,
            text: text.into(),
            fault,
            once,
        };
        self.0.state.lock().unwrap().rules.push(rule);
    }

    /// How many requests have met a fault.
    pub fn hits(&self) -> usize {
        self.0.state.lock().unwrap().hits
    }

    /// How many requests of this kind have come by.
    pub fn seen(&self, api: Api) -> usize {
        let state = self.0.state.lock().unwrap();
        state.seen.get(&(api as i16)).copied().unwrap_or(0)
    }

    /// Lets the first request that was held reach its broker at last, and returns the reply.
    pub fn release(&self) -> Vec<u8> {
        let (broker, request) = self.0.state.lock().unwrap().held.remove(0);
        exchange(&broker.to_string(), &request).unwrap()
    }

    /// Lifts every fault. A client still waits for what was swallowed, until it times out or is
    /// [`disconnect`](Self::disconnect)ed.
    pub fn heal(&self) {
        self.0.state.lock().unwrap().rules.clear();
    }

    /// Closes the connections that are open now.
    pub fn disconnect(&self) {
        let mut state = self.0.state.lock().unwrap();
        for connection in state
            .connections
            .drain(..)
            .filter_map(|weak| weak.upgrade())
        {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.fail_all(Fault::Disconnect);
        self.disconnect();
    }
}

/// The requests that a broker has yet to answer, by correlation id, with their API key and fault.
type Pending = Mutex<HashMap<[u8; 4], (i16, Option<Fault>)>>;

impl Shared {
    fn relay(&self, client: TcpStream, broker: SocketAddr) -> io::Result<()> {
        let (client, broker) = (Arc::new(client), TcpStream::connect(broker)?);
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        self.state
            .lock()
            .unwrap()
            .connections
            .push(Arc::downgrade(&client));
        let pending = Pending::default();
        // However one direction ends, the other must end too.
        let close = |_: io::Result<()>| {
            let _ = client.shutdown(Shutdown::Both);
            let _ = broker.shutdown(Shutdown::Both);
        };
        thread::scope(|scope| {
            scope.spawn(|| close(self.pass_replies(&broker, &client, &pending)));
            close(self.pass_requests(&client, &broker, &pending));
        });
        Ok(())
    }

    fn pass_requests(
        &self,
        mut from: &TcpStream,
        mut to: &TcpStream,
        pending: &Pending,
    ) -> io::Result<()> {
        loop {
            let request = read_frame(&mut from)?;
            let key = i16::from_be_bytes([request[0], request[1]]);
            let id = request[4..8].try_into().unwrap();
            match self.fault_for(key, &request, to.peer_addr()?) {
                Some(Fault::Disconnect | Fault::Hold) => return Ok(()),
                Some(Fault::Swallow) => {}
                fault => {
                    pending.lock().unwrap().insert(id, (key, fault));
                    write_frame(&mut to, &request)?;
                }
            }
        }
    }

    fn pass_replies(
        &self,
        mut from: &TcpStream,
        mut to: &TcpStream,
        pending: &Pending,
    ) -> io::Result<()> {
        const LIST_BROKERS: [Api; 3] = [Api::Metadata, Api::FindCoordinator, Api::DescribeCluster];
        loop {
            let mut reply = read_frame(&mut from)?;
            let (key, fault) = pending.lock().unwrap().remove(&reply[..4]).unwrap();
            if LIST_BROKERS.iter().any(|&api| api as i16 == key) {
                self.readdress(&mut reply);
            }
            if fault.is_none() {
                write_frame(&mut to, &reply)?;
            }
        }
    }

    fn fault_for(&self, key: i16, request: &[u8], broker: SocketAddr) -> Option<Fault> {
        let mut state = self.state.lock().unwrap();
        *state.seen.entry(key).or_default() += 1;
        let matches = |rule: &Rule| {
            rule.api.is_none_or(|api| api as i16 == key)
                && find(request, rule.text.as_bytes()).is_some()
        };
        let index = state.rules.iter().position(matches)?;
        let fault = state.rules[index].fault;
        if state.rules[index].once {
            state.rules.remove(index);
        }
        state.hits += 1;
        if fault == Fault::Hold {
            state.held.push((broker, request.to_vec()));
        }
        Some(fault)
    }

    /// In every version of these replies a host is directly followed by its port, so the port can
    /// be changed in place without parsing the rest.
    fn readdress(&self, reply: &mut [u8]) {
        let on_wire = |address: &SocketAddr| {
            [
                address.ip().to_string().as_bytes(),
                &i32::from(address.port()).to_be_bytes(),
            ]
            .concat()
        };
        for (broker, door) in &self.routes {
            let (old, new) = (on_wire(broker), on_wire(door));
            while let Some(at) = find(reply, &old) {
                reply[at..at + new.len()].copy_from_slice(&new);
            }
        }
    }
}

fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    (0..haystack.len()).find(|&at| haystack[at..].starts_with(needle))
}
