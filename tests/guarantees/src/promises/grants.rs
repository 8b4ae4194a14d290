//! A guest gets nothing that was not granted, and cannot take another pipeline's share.

use crate::{Event, History};

pub fn check(history: &History) -> Vec<String> {
    let finding = |event: &Event| match event {
        Event::Used { capability } if !history.grants.contains(capability) => Some(format!(
            "the guest used {capability}, which was not granted"
        )),
        Event::Shared { what, got, share } if got < share => Some(format!(
            "a pipeline got {got} of {what}, below its share of {share}"
        )),
        _ => None,
    };
    history.events.iter().filter_map(finding).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    #[test]
    fn catches_the_use_of_what_was_not_granted() {
        let mut history = history(
            "",
            [Event::Used {
                capability: "topic audit".into(),
            }],
        );
        assert_finds(check(&history), "topic audit");
        history.grants.push("topic audit".into());
        assert_passes(check(&history));
    }

    #[test]
    fn catches_a_starved_neighbour() {
        let got = |got| {
            check(&history(
                "",
                [Event::Shared {
                    what: "calls",
                    got,
                    share: 4,
                }],
            ))
        };
        assert_passes(got(4));
        assert_finds(got(3), "below its share");
    }
}
