//! Asks who is in a group, and what this login may do.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::bindings as sys;
use sys::rd_kafka_AclOperation_t::{
    RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS, RD_KAFKA_ACL_OPERATION_READ,
    RD_KAFKA_ACL_OPERATION_WRITE,
};
use sys::rd_kafka_admin_op_t::{
    RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
};

use super::list::entries;
use super::{Client, Error, c_name, check, take_error, text};
use crate::{Group, Member, Rights};

impl Client {
    pub fn describe_group(&self, group: &str, timeout: Duration) -> Result<Group, Error> {
        let name = c_name(group);
        // SAFETY: `request` passes live options, queue and event. The name is copied, and the
        // result owns one description for each group that was asked about.
        unsafe {
            self.request(
                RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS,
                timeout,
                |options, queue| {
                    ask_for_rights(options)?;
                    let mut names = [name.as_ptr()];
                    let names = names.as_mut_ptr();
                    sys::rd_kafka_DescribeConsumerGroups(self.ptr(), names, 1, options, queue);
                    Ok(())
                },
                |event| {
                    let mut count = 0;
                    let result = sys::rd_kafka_event_DescribeConsumerGroups_result(event);
                    let all =
                        sys::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
                    assert_eq!(count, 1);
                    read_group(*all)
                },
            )?
        }
    }

    /// For those of the topics that exist, where the broker tells.
    pub fn topic_rights(
        &self,
        broker: i32,
        topics: &[String],
        timeout: Duration,
    ) -> Result<BTreeMap<String, Rights>, Error> {
        let topics = topics.iter().map(String::as_str);
        // SAFETY: `describe_topics` passes live descriptions, which own their names and operations.
        let read = |topic| unsafe {
            let mut count = 0;
            let operations =
                sys::rd_kafka_TopicDescription_authorized_operations(topic, &mut count);
            rights(operations, count)
        };
        let found = self.describe_topics(broker, topics, true, timeout, read)?;
        let told = |(name, rights): (String, Option<Rights>)| Some((name, rights?));
        Ok(found.into_iter().filter_map(told).collect())
    }

    /// What `read` makes of each of the topics that exists.
    pub(super) fn describe_topics<'a, T>(
        &self,
        broker: i32,
        topics: impl IntoIterator<Item = &'a str>,
        with_rights: bool,
        timeout: Duration,
        read: impl Fn(*const sys::rd_kafka_TopicDescription_t) -> T,
    ) -> Result<BTreeMap<String, T>, Error> {
        let names: Vec<_> = topics.into_iter().map(c_name).collect();
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: `request` passes live options, queue and event. The collection copies the names
        // and is copied in turn, and the result owns `count` descriptions.
        unsafe {
            self.request(
                RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
                timeout,
                |options, queue| {
                    let mut reason = [0; 128];
                    check(sys::rd_kafka_AdminOptions_set_broker(
                        options,
                        broker,
                        reason.as_mut_ptr(),
                        reason.len(),
                    ))?;
                    if with_rights {
                        ask_for_rights(options)?;
                    }
                    let topics = sys::rd_kafka_TopicCollection_of_topic_names(
                        pointers.as_mut_ptr(),
                        pointers.len(),
                    );
                    sys::rd_kafka_DescribeTopics(self.ptr(), topics, options, queue);
                    sys::rd_kafka_TopicCollection_destroy(topics);
                    Ok(())
                },
                |event| {
                    let mut count = 0;
                    let result = sys::rd_kafka_event_DescribeTopics_result(event);
                    let topics = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
                    (0..count)
                        .map(|index| *topics.add(index))
                        .filter(|&topic| sys::rd_kafka_TopicDescription_error(topic).is_null())
                        .map(|topic| {
                            (
                                text(sys::rd_kafka_TopicDescription_name(topic)),
                                read(topic),
                            )
                        })
                        .collect()
                },
            )
        }
    }
}

/// # Safety
/// `options` is live.
unsafe fn ask_for_rights(options: *mut sys::rd_kafka_AdminOptions_t) -> Result<(), Error> {
    // SAFETY: by the caller's promise. The error is ours.
    unsafe { take_error(sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1)) }
}

/// # Safety
/// `group` is live.
unsafe fn read_group(
    group: *const sys::rd_kafka_ConsumerGroupDescription_t,
) -> Result<Group, Error> {
    // SAFETY: a description owns its error, members and operations, and all is copied. Every
    // member has an id, a host and an assignment, whose list may be null.
    unsafe {
        let error = sys::rd_kafka_ConsumerGroupDescription_error(group);
        if !error.is_null() {
            check(sys::rd_kafka_error_code(error))?;
        }
        let member = |index| {
            let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
            let assignment = sys::rd_kafka_MemberDescription_assignment(member);
            let owned = entries(sys::rd_kafka_MemberAssignment_partitions(assignment));
            let host = text(sys::rd_kafka_MemberDescription_host(member));
            Member {
                id: text(sys::rd_kafka_MemberDescription_consumer_id(member)),
                host: host.trim_start_matches('/').to_owned(),
                partitions: owned.into_iter().map(|entry| entry.partition).collect(),
            }
        };
        let members = 0..sys::rd_kafka_ConsumerGroupDescription_member_count(group);
        let mut count = 0;
        let operations =
            sys::rd_kafka_ConsumerGroupDescription_authorized_operations(group, &mut count);
        Ok(Group {
            members: members.map(member).collect(),
            rights: rights(operations, count),
        })
    }
}

/// # Safety
/// `operations` is null, which means that the broker did not tell, or points to `count` of them.
unsafe fn rights(operations: *const sys::rd_kafka_AclOperation_t, count: usize) -> Option<Rights> {
    // SAFETY: by the caller's promise.
    let has = |wanted| (0..count).any(|index| unsafe { *operations.add(index) } == wanted);
    (!operations.is_null()).then(|| Rights {
        read: has(RD_KAFKA_ACL_OPERATION_READ),
        write: has(RD_KAFKA_ACL_OPERATION_WRITE),
        see_settings: has(RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS),
    })
}
