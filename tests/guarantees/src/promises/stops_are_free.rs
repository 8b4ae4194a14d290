//! A trap is an error and a stop is not: only a guest's failure costs an attempt, an error count
//! or a dead letter.

use std::collections::HashMap;

use crate::{CallEnd, Event, History, Member, RecordId};

pub fn check(history: &History) -> Vec<String> {
    let inputs = history.inputs_by_id();
    // Without the calls, all that is known is which inputs can make the handler fail.
    let unseen_failures = !history.records_calls() && inputs.values().any(|input| input.may_fail);
    let may_fail = |id| unseen_failures && inputs.get(id).is_some_and(|input| input.may_fail);

    let mut by_record: HashMap<RecordId, u32> = HashMap::new();
    let mut by_member: HashMap<Member, u64> = HashMap::new();
    let mut findings = Vec::new();
    for event in &history.events {
        match event {
            Event::CallEnded {
                member,
                id,
                end: CallEnd::Failed,
            } => {
                *by_record.entry(*id).or_default() += 1;
                *by_member.entry(*member).or_default() += 1;
            }
            Event::CallStarted { id, attempt, .. } => {
                let failures = by_record.get(id).unwrap_or(&0);
                if *attempt > failures + 1 {
                    findings.push(format!(
                        "{id} is on attempt {attempt} after {failures} failures"
                    ));
                }
            }
            Event::DeadLetter { id, .. } if !by_record.contains_key(id) && !may_fail(id) => {
                findings.push(format!("{id} became a dead letter without failing"));
            }
            Event::ErrorsCounted { member, errors } if !unseen_failures => {
                let failures = by_member.get(member).unwrap_or(&0);
                if errors > failures {
                    findings.push(format!(
                        "member {member} counts {errors} errors for {failures}"
                    ));
                }
            }
            _ => {}
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    fn after(end: CallEnd, consequence: Event) -> Vec<String> {
        check(&history("a", [started(0, 1), ended(0, end), consequence]))
    }

    #[test]
    fn catches_each_cost_of_a_failure_charged_to_a_stop() {
        let costs = [
            (started(0, 2), "attempt 2"),
            (dead_letter(0), "dead letter"),
            (
                Event::ErrorsCounted {
                    member: 1,
                    errors: 1,
                },
                "counts 1 errors",
            ),
        ];
        for (cost, finding) in costs {
            assert_passes(after(CallEnd::Failed, cost.clone()));
            assert_finds(after(CallEnd::Interrupted, cost), finding);
        }
    }

    #[test]
    fn catches_the_dead_letter_of_a_good_record_without_seeing_calls() {
        let mut history = history("ab", [dead_letter(0)]);
        history.inputs[0].may_fail = true;
        assert_passes(check(&history));
        history.push(dead_letter(1));
        assert_finds(check(&history), "offset 1");
    }
}
