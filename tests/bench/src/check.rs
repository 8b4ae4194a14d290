//! The proof that a system did its job: every output there, once, intact and in its key's order.
//!
//! Outputs are judged as they pass, since a history of millions would not fit beside what is
//! measured.

use anyhow::{Context, Result, bail, ensure};
use rdkafka::Message;
use rdkafka::message::Headers;

use crate::job::Job;
use crate::load::{DIGITS, Load, Records, Texts, key_bytes};

pub struct Check {
    inputs: Records,
    job: Job,
    values: Texts,
    in_order: bool,
    /// For each record of the burst, how many outputs are still to come.
    due: Vec<u8>,
    all_due: u64,
    /// For each key, its latest record in the burst.
    latest: Vec<Option<u64>>,
    /// For each key, its outputs in all bursts. Only [`Job::Count`] keeps this.
    counts: Vec<u64>,
}

impl Check {
    pub fn new(load: Load, job: Job, in_order: bool) -> Self {
        let keys = load.key_count() as usize;
        Self {
            inputs: Records::new(load),
            job,
            values: job.values(load),
            in_order,
            due: Vec::new(),
            all_due: 0,
            latest: vec![None; keys],
            counts: vec![0; keys],
        }
    }

    /// Expects the outputs of the load's first records, and returns how many those are.
    pub fn begin(&mut self, records: u64) -> u64 {
        self.due = (0..records).map(|n| self.job.copies(n)).collect();
        self.all_due = self.due.iter().map(|&copies| u64::from(copies)).sum();
        self.latest.fill(None);
        self.all_due
    }

    /// Judges the next output of a partition, and returns the number of its record.
    pub fn next(&mut self, output: &impl Message) -> Result<u64> {
        let value = output.payload().unwrap_or_default();
        let n = match self.job {
            Job::Count => self.judge_count(output.key().unwrap_or_default(), value)?,
            _ => self.judge_value(value)?,
        };
        let key = self.inputs.key(n);
        ensure!(
            output.key() == key.map(key_bytes).as_ref().map(|bytes| &bytes[..]),
            "the key of record {n} changed"
        );
        let headers = output.headers().into_iter().flat_map(Headers::iter);
        let expected = self.inputs.headers(n).iter();
        ensure!(
            (headers.map(|header| (header.key.as_bytes(), header.value)))
                .eq(expected.map(|(name, value)| (&name[..], Some(&value[..])))),
            "the headers of record {n} changed"
        );
        match self.due.get_mut(n as usize) {
            Some(due @ 1..) => *due -= 1,
            _ => bail!("record {n} came out too often"),
        }
        self.all_due -= 1;
        if let Some(latest) = key.and_then(|key| self.latest.get_mut(key as usize))
            && let Some(other) = latest.replace(n)
        {
            ensure!(other <= n || !self.in_order, "record {other} overtook {n}");
        }
        Ok(n)
    }

    pub fn is_complete(&self) -> bool {
        self.all_due == 0
    }

    pub fn finish(&self) -> Result<()> {
        match self.due.iter().position(|&due| due > 0) {
            Some(n) => bail!("record {n} is missing"),
            None => Ok(()),
        }
    }

    fn judge_value(&self, value: &[u8]) -> Result<u64> {
        let parts = (value.strip_prefix(self.values.head))
            .and_then(|rest| rest.split_at_checked(DIGITS))
            .and_then(|(digits, tail)| Some((number(digits)?, tail)));
        match parts {
            Some((n, tail)) if tail == self.values.tail(n) => Ok(n),
            _ => bail!("a value is wrong: {:.1200}", String::from_utf8_lossy(value)),
        }
    }

    fn judge_count(&mut self, key: &[u8], value: &[u8]) -> Result<u64> {
        let keys = self.counts.len() as u64;
        let key = (number(key).filter(|&key| key < keys)).context("a key changed")?;
        let count = &mut self.counts[key as usize];
        *count += 1;
        ensure!(
            number(value) == Some(*count),
            "the count of key {key} is wrong: {} for {count}",
            String::from_utf8_lossy(value)
        );
        Ok(self.latest[key as usize].map_or(key, |latest| latest + keys))
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use rdkafka::Timestamp;
    use rdkafka::message::{Header, OwnedHeaders, OwnedMessage};
    use wasmill_e2e::Record;

    use super::*;
    use crate::load::{Keys, Values};

    const KEYS: usize = 10;
    const RECORDS: u64 = 200;

    fn load() -> Load {
        Load {
            keys: Keys::Even(KEYS as u64),
            headers: 2,
            ..Load::default()
        }
    }

    /// Passes a burst through `damage`, and returns what the check says of it.
    fn burst(check: &mut Check, damage: impl FnOnce(&mut Vec<Record>)) -> String {
        let mut records = (0..RECORDS).map(|n| check.inputs.record(n)).collect();
        damage(&mut records);
        check.begin(RECORDS);
        let judged = records.into_iter().try_for_each(|record: Record| {
            let mut headers = OwnedHeaders::new();
            for (name, value) in &record.headers {
                let (key, value) = (str::from_utf8(name).unwrap(), value.as_deref());
                headers = headers.insert(Header { key, value });
            }
            let (Record { key, value, .. }, time) = (record, Timestamp::NotAvailable);
            let output = OwnedMessage::new(value, key, String::new(), time, 0, 0, Some(headers));
            check.next(&output).map(drop)
        });
        (judged.and_then(|()| check.finish())).map_or_else(|e| e.to_string(), |()| "fine".into())
    }

    fn verdict(job: Job, damage: impl FnOnce(&mut Vec<Record>)) -> String {
        burst(&mut Check::new(load(), job, true), damage)
    }

    #[test]
    fn only_records_of_different_keys_may_swap() {
        assert_eq!(verdict(Job::Forward, |all| all.swap(1, 2)), "fine");
        let within_a_key = |all: &mut Vec<Record>| all.swap(1, 1 + KEYS);
        assert_eq!(verdict(Job::Forward, within_a_key), "record 11 overtook 1");
        let mut unordered = Check::new(load(), Job::Forward, false);
        assert_eq!(burst(&mut unordered, within_a_key), "fine");
    }

    #[test]
    fn a_lost_repeated_or_changed_record_is_caught() {
        let says = |damage: fn(&mut Vec<Record>)| verdict(Job::Forward, damage);
        assert_eq!(says(|all| drop(all.remove(7))), "record 7 is missing");
        assert!(says(|all| all.insert(7, all[7].clone())).ends_with("7 came out too often"));
        assert!(says(|all| all[7].value.as_mut().unwrap()[50] ^= 1).contains("value is wrong"));
        assert!(says(|all| all[7].value = None).contains("value is wrong"));
        assert_eq!(says(|all| all[7].key = None), "the key of record 7 changed");
        assert!(says(|all| all[7].headers.reverse()).contains("headers of record 7"));
    }

    #[test]
    fn a_system_that_only_forwards_fails_every_other_job() {
        assert_eq!(verdict(Job::FanOut, |_| ()), "record 0 is missing");
        assert_eq!(verdict(Job::Filter, |_| ()), "record 1 came out too often");
        assert_eq!(verdict(Job::Reject, |_| ()), "record 0 came out too often");
        assert!(verdict(Job::Shout("c"), |_| ()).contains("value is wrong"));
        let values = Values::Orders;
        let mut json = Check::new(Load { values, ..load() }, Job::Json, true);
        assert!(burst(&mut json, |_| ()).contains("value is wrong"));
        let values = Values::AvroOrders;
        let mut avro = Check::new(Load { values, ..load() }, Job::Avro, true);
        assert!(burst(&mut avro, |_| ()).contains("value is wrong"));
    }

    #[test]
    fn counts_must_go_on_from_the_last_burst() {
        let counting_from = |first: usize| {
            move |all: &mut Vec<Record>| {
                for (n, record) in all.iter_mut().enumerate() {
                    record.value = Some((first + n / KEYS).to_string().into());
                }
            }
        };
        let mut check = Check::new(load(), Job::Count, true);
        assert_eq!(burst(&mut check, counting_from(1)), "fine");
        assert_eq!(burst(&mut check, counting_from(21)), "fine");
        assert_eq!(
            burst(&mut check, counting_from(40)),
            "the count of key 0 is wrong: 40 for 41"
        );
    }
}
