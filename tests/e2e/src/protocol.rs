//! The three ways in which a group hands out partitions.

use crate::Pipeline;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Eager,
    Cooperative,
    Kip848,
}

/// Makes a test for each protocol of a function that takes one.
#[macro_export]
macro_rules! on_each_protocol {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn eager() {
                super::$test($crate::Protocol::Eager);
            }

            #[test]
            fn cooperative() {
                super::$test($crate::Protocol::Cooperative);
            }

            #[test]
            fn kip848() {
                super::$test($crate::Protocol::Kip848);
            }
        }
    )+};
}

impl Pipeline {
    /// Has members use this protocol, notice a rebalance at once, and expire after this many seconds.
    pub fn use_protocol(&mut self, protocol: Protocol, session_seconds: u32) -> &mut Self {
        let session = (session_seconds * 1000).to_string();
        let timing = [
            ("heartbeat.interval.ms", "100"),
            ("session.timeout.ms", &session),
        ];
        for (name, value) in timing {
            if protocol == Protocol::Kip848 {
                self.kafka
                    .configure_group(&self.name, &format!("consumer.{name}"), value);
            } else {
                self.set(&format!("kafka.{name}"), value);
            }
        }
        match protocol {
            Protocol::Eager => self.set("kafka.partition.assignment.strategy", "range"),
            Protocol::Cooperative => self,
            Protocol::Kip848 => self.set("kafka.group.protocol", "consumer"),
        }
    }
}
