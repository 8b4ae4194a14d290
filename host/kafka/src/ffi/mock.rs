//! The mock cluster's advertised address.

use super::{Client, sys};

impl Client {
    /// Makes the first broker of this client's mock cluster name another loopback port as its own.
    pub fn advertise_mock_port(&self, port: u16) {
        // SAFETY: the cluster lives as long as its client, and copies the host's name.
        unsafe {
            let cluster = sys::rd_kafka_handle_mock_cluster(self.ptr());
            assert!(!cluster.is_null(), "the client has no mock cluster");
            sys::rd_kafka_mock_broker_set_host_port(cluster, 1, c"127.0.0.1".as_ptr(), port.into());
        }
    }
}
