//! Admin requests that the rdkafka crate lacks.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::bindings as sys;
use sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_LISTOFFSETS;
use wasmill_core::TopicId;

use super::list::{Entry, entry};
use super::{Client, Error, List, Queue, check, millis, take_error};
use crate::TopicShape;

/// What counts as the end of a log.
#[derive(Clone, Copy)]
pub enum LogEnd {
    /// Where the oldest open transaction begins.
    LastStable,
    HighWatermark,
}

impl Client {
    /// Asks each partition's leader for the offset at the time, or logical offset, in the list.
    pub fn list_offsets(
        &self,
        list: &List,
        end: LogEnd,
        timeout: Duration,
    ) -> Result<Vec<Entry>, Error> {
        use sys::rd_kafka_IsolationLevel_t::*;
        let isolation = match end {
            LogEnd::LastStable => RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED,
            LogEnd::HighWatermark => RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED,
        };
        // SAFETY: `request` passes live options, queue and event. The list is copied, and the
        // result owns `count` infos.
        unsafe {
            self.request(
                RD_KAFKA_ADMIN_OP_LISTOFFSETS,
                timeout,
                |options, queue| {
                    take_error(sys::rd_kafka_AdminOptions_set_isolation_level(
                        options, isolation,
                    ))?;
                    sys::rd_kafka_ListOffsets(self.ptr(), list.ptr(), options, queue);
                    Ok(())
                },
                |event| {
                    let mut count = 0;
                    let result = sys::rd_kafka_event_ListOffsets_result(event);
                    let infos = sys::rd_kafka_ListOffsets_result_infos(result, &mut count);
                    let element = |index| {
                        sys::rd_kafka_ListOffsetsResultInfo_topic_partition(*infos.add(index))
                    };
                    (0..count).map(|index| entry(element(index))).collect()
                },
            )
        }
    }

    /// Describes those of the topics that exist.
    pub fn topic_shapes<'a>(
        &self,
        broker: i32,
        topics: impl IntoIterator<Item = &'a str>,
        timeout: Duration,
    ) -> Result<BTreeMap<String, TopicShape>, Error> {
        // SAFETY: `describe_topics` passes live descriptions, which own their ids.
        self.describe_topics(broker, topics, false, timeout, |topic| unsafe {
            let id = sys::rd_kafka_TopicDescription_topic_id(topic);
            let high = i128::from(sys::rd_kafka_Uuid_most_significant_bits(id)) << 64;
            let low = i128::from(sys::rd_kafka_Uuid_least_significant_bits(id) as u64);
            let mut partitions = 0;
            sys::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
            let id = TopicId((high | low).to_be_bytes());
            TopicShape { id, partitions }
        })
    }

    /// Has `send` make a request, and `read` copy what it needs out of a successful answer.
    pub(super) fn request<T>(
        &self,
        operation: sys::rd_kafka_admin_op_t,
        timeout: Duration,
        send: impl FnOnce(
            *mut sys::rd_kafka_AdminOptions_t,
            *mut sys::rd_kafka_queue_t,
        ) -> Result<(), Error>,
        read: impl FnOnce(*mut sys::rd_kafka_event_t) -> T,
    ) -> Result<T, Error> {
        let replies = Queue::new(self);
        // SAFETY: the options are ours until destroyed here, and a request copies them.
        unsafe {
            let options = sys::rd_kafka_AdminOptions_new(self.ptr(), operation);
            let mut reason = [0; 128];
            let set = sys::rd_kafka_AdminOptions_set_request_timeout(
                options,
                millis(timeout),
                reason.as_mut_ptr(),
                reason.len(),
            );
            let sent = check(set).and_then(|()| send(options, replies.ptr));
            sys::rd_kafka_AdminOptions_destroy(options);
            sent?;
        }
        let event = replies.poll_raw(2 * timeout).ok_or_else(|| Error {
            code: super::Code::OperationTimedOut,
            text: "the broker did not answer".into(),
        })?;
        event.result()?;
        Ok(read(event.ptr))
    }
}
