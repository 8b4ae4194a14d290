//! Bytes survive: a forwarded record and a dead letter keep all that the input had.

use crate::{Event, History, Record};

pub fn check(history: &History) -> Vec<String> {
    let inputs = history.inputs_by_id();
    let finding = |event: &Event| {
        let (id, stored, intact): (_, _, fn(&Record, &Record) -> bool) = match event {
            Event::Output { id, forwarded, .. } => (id, forwarded.as_ref()?, is_forward_of),
            Event::DeadLetter { id, stored } => (id, stored.as_ref()?, is_dead_letter_of),
            _ => return None,
        };
        match inputs.get(id).map(|input| &input.record) {
            Some(input) if intact(stored, input) => None,
            Some(input) => Some(format!("{id} was {input:?} and became {stored:?}")),
            None => Some(format!("{stored:?} comes from {id}, which is no input")),
        }
    };
    history.events.iter().filter_map(finding).collect()
}

fn is_forward_of(stored: &Record, input: &Record) -> bool {
    // librdkafka takes a timestamp of 0 to mean the current time.
    let same_time = stored.timestamp == input.timestamp || input.timestamp == Some(0);
    same_time
        && (&stored.key, &stored.value, &stored.headers)
            == (&input.key, &input.value, &input.headers)
}

/// A dead letter is stamped with the time of failure, and keeps the input's in a header.
fn is_dead_letter_of(stored: &Record, input: &Record) -> bool {
    let timestamp = input.timestamp.map(|timestamp| timestamp.to_string());
    let theirs = |record: &Record| {
        let mut headers = record.headers.clone();
        headers.retain(|(name, _)| !name.starts_with(b"wasmill."));
        headers
    };
    (&stored.key, &stored.value) == (&input.key, &input.value)
        && theirs(stored) == theirs(input)
        && stored.header("wasmill.timestamp") == timestamp.as_deref()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    const DAMAGE: [fn(&mut Record); 5] = [
        |record| record.key = Some(Vec::new()),
        |record| record.value = None,
        |record| record.headers.swap(0, 1),
        |record| drop(record.headers.remove(0)),
        |record| record.headers[0].1 = None,
    ];

    fn original() -> Record {
        Record::keyless("")
            .with_header("a", "")
            .with_header("a", "2")
            .at(7)
    }

    fn check_one(event: Event) -> Vec<String> {
        let mut history = history("a", [event]);
        history.inputs[0].record = original();
        check(&history)
    }

    #[test]
    fn catches_each_change_to_a_forwarded_record() {
        let forward = |record| Event::Output {
            id: id(0),
            index: 0,
            log: 0,
            forwarded: Some(record),
        };
        assert_passes(check_one(forward(original())));
        assert_finds(check_one(forward(original().at(8))), "became");
        for damage in DAMAGE {
            let mut record = original();
            damage(&mut record);
            assert_finds(check_one(forward(record)), "became");
        }
    }

    #[test]
    fn catches_each_change_to_a_dead_letter() {
        let letter = || original().with_header("wasmill.timestamp", "7").at(9);
        let dead = |record| Event::DeadLetter {
            id: id(0),
            stored: Some(record),
        };
        assert_passes(check_one(dead(letter())));
        assert_finds(check_one(dead(original())), "became");
        for damage in DAMAGE {
            let mut record = letter();
            damage(&mut record);
            assert_finds(check_one(dead(record)), "became");
        }
    }
}
