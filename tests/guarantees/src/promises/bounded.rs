//! Everything is bounded, and unhealthy means no progress with no known cause.

use crate::{Event, History};

pub fn check(history: &History) -> Vec<String> {
    let finding = |event: &Event| match *event {
        Event::Sampled { what, used, limit } if used > limit => {
            Some(format!("{what} reached {used}, over the limit of {limit}"))
        }
        Event::Health {
            healthy,
            progressed,
            known_cause,
        } if healthy != (progressed || known_cause) => {
            Some(format!("health was misjudged: {event:?}"))
        }
        _ => None,
    };
    history.events.iter().filter_map(finding).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    #[test]
    fn catches_a_queue_over_its_budget() {
        let sample = |used| {
            history(
                "",
                [Event::Sampled {
                    what: "buffer",
                    used,
                    limit: 10,
                }],
            )
        };
        assert_passes(check(&sample(10)));
        assert_finds(check(&sample(11)), "buffer reached 11");
    }

    #[test]
    fn catches_both_a_false_alarm_and_a_hidden_stall() {
        let stuck = |healthy, known_cause| {
            check(&history(
                "",
                [Event::Health {
                    healthy,
                    progressed: false,
                    known_cause,
                }],
            ))
        };
        assert_passes(stuck(true, true));
        assert_passes(stuck(false, false));
        assert_finds(stuck(false, true), "misjudged");
        assert_finds(stuck(true, false), "misjudged");
    }
}
